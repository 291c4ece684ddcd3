//! Plans from settings and limits, at the edges.

use snugfit_bucketing::{Limits, Phase, Settings, SettingsError, Shape, Strategy};

use crate::support::{assert_mentions, set, settings, small};

#[test]
fn a_clash_names_the_variable_and_the_limit() {
    let limits = Limits { max_num_batched_tokens: 8192, ..Limits::default() };
    let min = "VLLM_BUCKETING_STRATEGY=lin;VLLM_PROMPT_QUERY_BUCKET_MIN=24576";
    for vars in [min, &format!("{min};VLLM_PROMPT_QUERY_BUCKET_MAX=32768")] {
        let settings = settings(vars);
        for plan in [settings.plan(&limits), settings.engine_plan(&limits)] {
            let parts = ["VLLM_PROMPT_QUERY_BUCKET_MIN", "24576", "max_num_batched_tokens", "8192"];
            assert_mentions(plan.unwrap_err(), &parts);
        }
    }
}

#[test]
fn senseless_axes_are_refused_by_name() {
    for (vars, problem) in [
        ("VLLM_DECODE_BS_BUCKET_STEP=0", "step is 0"),
        ("VLLM_DECODE_BS_BUCKET_MIN=0", "at least 1"),
        ("VLLM_PROMPT_QUERY_BUCKET_MIN=0", "at least 1"),
        ("VLLM_PROMPT_SEQ_BUCKET_MIN=0", "at least 1"),
        ("VLLM_DECODE_BS_BUCKET_MAX=0", "above"),
        ("VLLM_DECODE_BS_BUCKET_MAX=4000000000", "raise its step"),
        ("PT_HPU_SDPA_BC_FACTOR=0;PT_HPU_SDPA_QKV_SLICE_MODE_FWD=1", "at least 1"),
    ] {
        for strategy in ["lin", "pad"] {
            let settings = settings(&format!("VLLM_BUCKETING_STRATEGY={strategy};{vars}"));
            let name = vars.split_once('=').unwrap().0;
            assert_mentions(settings.plan(&small()).unwrap_err(), &[name, problem]);
        }
    }
    let no_cache = Limits { num_blocks: 0, ..small() };
    assert_mentions(Settings::default().plan(&no_cache).unwrap_err(), &["num_blocks is 0"]);
}

#[test]
fn a_plan_too_large_to_compile_is_refused() {
    for block_size in [1, 32] {
        let limits = Limits { block_size, max_model_len: 1 << 20, ..Limits::default() };
        let error = Settings::new(Strategy::Linear).plan(&limits).unwrap_err();
        assert!(
            matches!(error, SettingsError::TooManyBuckets { phase: Phase::Prompt, .. }),
            "{error}"
        );
    }
}

#[test]
fn defaults_that_stop_the_engine_give_way_when_serving() {
    let tiny = Limits { max_model_len: 100, ..small() };
    for settings in Strategy::ALL.map(Settings::new) {
        assert!(settings.engine_plan(&tiny).is_err());
        assert_eq!(settings.plan(&tiny).unwrap().prompt, set([[1, 100, 1]]));
    }

    let low_max = settings("VLLM_BUCKETING_STRATEGY=pad;VLLM_DECODE_BLOCK_BUCKET_MAX=64");
    assert_mentions(low_max.engine_plan(&small()).unwrap_err(), &["BLOCK_BUCKET_MIN is 128", "64"]);
    assert!(low_max.plan(&small()).unwrap().decode.contains(Shape::new(32, 1, 64)));
}

#[test]
fn a_served_plan_stays_within_the_sharing_factor() {
    let limits = Limits { max_model_len: 40_960, num_blocks: 7593, ..Limits::default() };
    let pad = Settings::new(Strategy::PaddingAware);
    assert_eq!(most_decode_blocks(&pad, &limits), 81_920);
    for settings in Strategy::ALL.map(Settings::new) {
        for sharing_factor in [1, 3, 5] {
            let plan = settings.plan(&Limits { sharing_factor, ..limits }).unwrap();
            assert_eq!(plan.decode.iter().map(|b| b.blocks).max(), Some(sharing_factor * 7593));
        }
    }
}

fn most_decode_blocks(settings: &Settings, limits: &Limits) -> u32 {
    let plan = settings.engine_plan(limits).expect("a plan");
    plan.decode.iter().map(|bucket| bucket.blocks).max().expect("a bucket")
}

#[test]
fn the_decode_clamp_is_lifted_for_the_models_that_need_it() {
    let limits = Limits { max_model_len: 32_768, ..small() };
    let mut settings = Settings::default();
    assert_eq!(most_decode_blocks(&settings, &limits), 3000);
    assert_eq!(most_decode_blocks(&settings, &Limits { mamba_chunk_size: 128, ..limits }), 8192);
    settings.decode_clamp = false;
    assert_eq!(most_decode_blocks(&settings, &limits), 8192);
}

#[test]
fn each_phase_can_have_its_own_block_size() {
    let same = Limits { block_size: 640, max_model_len: 6400, ..small() };
    let split = Limits { decode_block_size: Some(128), ..same };
    let settings = Settings::default();
    assert_eq!(
        settings.engine_plan(&split).unwrap().prompt,
        settings.engine_plan(&same).unwrap().prompt
    );
    assert_eq!(most_decode_blocks(&settings, &same), 32 * 10);
    assert_eq!(most_decode_blocks(&settings, &split), 32 * 50);
}

#[test]
fn queries_are_rounded_only_to_a_stated_mamba_chunk() {
    let limits = Limits { mamba_chunk_size: 256, ..small() };
    let mut settings = Settings::default();
    let is_rounded = |settings: &Settings| {
        settings.engine_plan(&limits).unwrap().prompt.iter().all(|bucket| bucket.query % 256 == 0)
    };
    assert!(is_rounded(&settings));
    settings.chunk_rounding = false;
    assert!(!is_rounded(&settings));
}

#[test]
fn without_bucketing_there_is_no_plan() {
    assert!(settings("VLLM_ENABLE_BUCKETING=false").plan(&small()).unwrap().is_empty());
}
