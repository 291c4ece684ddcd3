//! Limits, and the largest values of limits and variables.

use snugfit_bucketing::{
    Bucketer, Limits, LimitsBuilder, Phase, Settings, SettingsError, Shape, Strategy, lint,
};

use crate::support::{assert_mentions, environment, small};

const MAX: u32 = u32::MAX;

#[test]
fn a_limit_out_of_range_is_refused_with_its_name_and_range() {
    for name in serde_json::json!(Limits { decode_block_size: Some(1), ..small() })
        .as_object()
        .unwrap()
        .iter()
        .filter_map(|(name, value)| value.is_number().then_some(name))
    {
        let limits: Limits = serde_json::from_value(serde_json::json!({name: MAX})).unwrap();
        let error = LimitsBuilder::from(limits).build().unwrap_err();
        assert_mentions(error, &[&format!("{name} is {MAX}"), "between"]);
    }
}

#[test]
fn the_budget_is_whole_mamba_chunks_with_a_file_too() {
    let limits = Limits { mamba_chunk_size: 300, ..small() };
    for settings in [Settings::default(), Settings::default().with_file("unread.txt")] {
        assert_mentions(settings.plan(&limits).unwrap_err(), &["2048", "multiple of 300"]);
    }
}

#[test]
fn the_largest_limits_do_not_overflow() {
    for block_size in [1, 1 << 20] {
        for mode in [false, true] {
            let limits = Limits {
                max_num_seqs: 1 << 16,
                max_num_batched_tokens: 1 << 26,
                max_model_len: 1 << 26,
                block_size,
                num_blocks: 1 << 26,
                num_speculative_tokens: 255,
                max_num_prefill_seqs: 4,
                sharing_factor: 1 << 16,
                contiguous_pa: mode,
                ..Limits::default()
            };
            assert_eq!(Settings::default().plan(&limits).unwrap().holes(&limits), []);
        }
    }
}

#[test]
fn limits_that_were_never_validated_cause_no_panic() {
    for (count, size) in [(0, 0), (0, MAX), (MAX, 0), (MAX, MAX)] {
        let limits = Limits {
            max_num_seqs: count,
            max_num_batched_tokens: count,
            max_model_len: count,
            block_size: size,
            num_blocks: count,
            num_speculative_tokens: count,
            mamba_chunk_size: size,
            sharing_factor: count,
            ..Limits::default()
        };
        let bucketer = Bucketer::new(Settings::default().plan(&small()).unwrap(), limits);
        for phase in Phase::ALL {
            let largest = Shape::new(MAX, MAX, MAX);
            assert_eq!(bucketer.lookup(phase, largest).unwrap().padded(), largest);
        }
        assert!(matches!(
            lint::check(&Settings::default(), &limits),
            Err(SettingsError::Limits(_))
        ));
    }
}

#[test]
fn the_largest_value_of_any_variable_gives_a_complete_plan_or_a_named_error() {
    let axes =
        ["PROMPT_BS", "PROMPT_QUERY", "PROMPT_SEQ", "PROMPT_CTX", "DECODE_BS", "DECODE_BLOCK"];
    let fields = ["MIN", "STEP", "MAX", "PAD_MAX", "PAD_PERCENT"];
    let names = axes.iter().flat_map(|a| fields.map(|field| format!("VLLM_{a}_BUCKET_{field}")));
    let names = names.chain(["PT_HPU_SDPA_BC_FACTOR", "VLLM_FUSEDSDPA_SLIDE_THLD"].map(Into::into));
    let base = Limits { max_num_seqs: 4, max_model_len: 1024, block_size: 512, ..small() };
    for name in names {
        for strategy in Strategy::ALL {
            for mode in ["MERGED_PREFILL", "CONTIGUOUS_PA", "ENABLE_BUCKETING"] {
                let vars = format!(
                    "{name}={MAX};VLLM_BUCKETING_STRATEGY={strategy};VLLM_{mode}=1;\
                     PT_HPU_SDPA_QKV_SLICE_MODE_FWD=1"
                );
                let outcome = environment(&vars).and_then(|env| {
                    let limits = env.limits.or(base.into()).build()?;
                    lint::check(&env.settings, &limits)?;
                    Ok(env.settings.plan(&limits)?.holes(&limits))
                });
                match outcome {
                    Ok(holes) => assert_eq!(holes, [], "{vars}"),
                    Err(error) => assert_mentions(error, &[&name]),
                }
            }
        }
    }
}

#[test]
fn a_default_beyond_32_bits_is_blamed_on_the_limits() {
    let limits =
        Limits { max_num_seqs: 1 << 16, max_model_len: 1 << 26, block_size: 1 << 10, ..small() };
    let error = Settings::new(Strategy::PaddingAware).plan(&limits).unwrap_err();
    assert_mentions(error, &["VLLM_DECODE_BLOCK_BUCKET_MAX comes to 4294967296", "these limits"]);
}
