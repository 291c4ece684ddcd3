//! Settings from variables, serde and the builder.

use std::{
    io,
    sync::{Arc, Mutex},
};

use snugfit_bucketing::{Axis, Field, Limits, Settings, SlidingWindow, Strategy};

use crate::support::{assert_mentions, environment, settings, small};

#[test]
fn variables_serde_and_the_builder_agree() {
    let built = Settings::new(Strategy::PaddingAware)
        .with(Axis::DecodeBlocks, Field::PadMax, 1024)
        .with_sliding_window(SlidingWindow { slice: 512, ..SlidingWindow::default() });
    let json = r#"{"strategy": "pad", "axes": {"decode_blocks": {"pad_max": 1024}},
                   "sliding_window": {"slice": 512}}"#;
    let vars = "VLLM_BUCKETING_STRATEGY=pad;VLLM_DECODE_BLOCK_BUCKET_PAD_MAX= +1_024 ;\
                PT_HPU_SDPA_QKV_SLICE_MODE_FWD=On;PT_HPU_SDPA_BC_FACTOR=512;HOME=/;VLLM_PORT=80";
    assert_eq!(settings(vars), built);
    assert_eq!(serde_json::from_str::<Settings>(json).unwrap(), built);
    assert_eq!(serde_json::from_value::<Settings>(serde_json::json!(built)).unwrap(), built);
    assert!(serde_json::from_str::<Settings>(r#"{"stratgy": "pad"}"#).is_err());
}

#[test]
fn a_switch_that_the_engine_would_misread_is_refused() {
    for vars in [
        "VLLM_CONTIGUOUS_PA=ture",
        "VLLM_CONTIGUOUS_PA=true ",
        "VLLM_CONTIGUOUS_PA= true",
        "VLLM_MERGED_PREFILL=\"true\"",
        "VLLM_ENABLE_BUCKETING=",
        "VLLM_PREFIX_CACHING=",
        "VLLM_CONTIGUOUS_PA=;VLLM_PREFIX_CACHING=0",
        "VLLM_EXPONENTIAL_BUCKETING=;VLLM_BUCKETING_STRATEGY=pad",
    ] {
        let name = vars.split_once('=').unwrap().0;
        assert_mentions(environment(vars).unwrap_err(), &[name, "read as false"]);
    }
}

#[test]
fn attention_is_contiguous_when_asked_for_or_when_prefix_caching_is_off() {
    for (vars, contiguous) in [
        ("", None),
        ("VLLM_CONTIGUOUS_PA=", None),
        ("VLLM_CONTIGUOUS_PA=YES", Some(true)),
        ("VLLM_CONTIGUOUS_PA= false ", Some(false)),
        ("VLLM_PREFIX_CACHING=1", None),
        ("VLLM_PREFIX_CACHING=false", Some(true)),
        ("VLLM_PREFIX_CACHING=false;VLLM_CONTIGUOUS_PA=0", Some(false)),
        ("VLLM_contiguous_pa=1", None),
    ] {
        assert_eq!(environment(vars).unwrap().limits.contiguous_pa, contiguous, "{vars}");
    }
}

#[test]
fn the_old_switch_chooses_the_strategy_but_excuses_no_bad_name() {
    let strategy = |vars| settings(vars).strategy;
    assert_eq!(strategy(""), Strategy::Exponential);
    assert_eq!(strategy("VLLM_EXPONENTIAL_BUCKETING=no"), Strategy::Linear);
    let both = "VLLM_BUCKETING_STRATEGY=pad;VLLM_EXPONENTIAL_BUCKETING=T";
    assert_eq!(strategy(both), Strategy::Exponential);
    for name in ["", "Pad", "linear", "exp "] {
        let vars = format!("VLLM_BUCKETING_STRATEGY={name};VLLM_EXPONENTIAL_BUCKETING=1");
        assert_mentions(environment(&vars).unwrap_err(), &["STRATEGY", "exp, lin or pad"]);
    }
}

#[test]
fn an_empty_file_name_leaves_the_strategy_in_charge() {
    assert_eq!(settings("VLLM_BUCKETING_FROM_FILE="), Settings::default());
}

#[test]
fn a_bad_number_names_its_variable() {
    for value in ["", "-1", "1.5", "1__0", "_1", "4k", "1000000000000", "++1"] {
        let error = environment(&format!("VLLM_PROMPT_CTX_BUCKET_MIN={value}")).unwrap_err();
        assert_mentions(error, &["VLLM_PROMPT_CTX_BUCKET_MIN", &format!("{value:?}")]);
    }
    let error = environment("VLLM_PROMPT_BS_BUCKET_MAX=0").unwrap_err();
    assert_mentions(error, &["VLLM_PROMPT_BS_BUCKET_MAX", "at least 1"]);
}

#[test]
fn settings_without_effect_are_named_with_the_reason() {
    let merged = Limits { merged_prefill: true, ..small() };
    let contiguous = Limits { contiguous_pa: true, ..small() };
    for (strategy, vars, limits, reason) in [
        ("exp", "VLLM_PROMPT_QUERY_BUCKET_MIN=24576", small(), "exp strategy ignores"),
        ("exp", "VLLM_PROMPT_QUERY_BUCKET_MAX=32768", small(), "exp strategy ignores"),
        ("exp", "VLLM_PROMPT_SEQ_BUCKET_MIN=1", small(), "exp strategy ignores"),
        ("exp", "VLLM_PROMPT_CTX_BUCKET_MAX=8", small(), "exp strategy ignores"),
        ("lin", "VLLM_DECODE_BS_BUCKET_PAD_MAX=4", small(), "only pad"),
        ("lin", "VLLM_PROMPT_QUERY_BUCKET_MAX=512", merged, "merged prefill"),
        ("pad", "VLLM_DECODE_BLOCK_BUCKET_MAX=5000", contiguous, "replaces it"),
        (
            "pad",
            "VLLM_PROMPT_SEQ_BUCKET_MIN=1;VLLM_PROMPT_QUERY_BUCKET_MIN=2",
            small(),
            "precedence",
        ),
        ("pad", "VLLM_BUCKETING_STRATEGY=pad;VLLM_EXPONENTIAL_BUCKETING=1", small(), "precedence"),
        ("exp", "VLLM_DECODE_BS_BUCKET_MIN=2;VLLM_BUCKETING_FROM_FILE=f", small(), "bucket file"),
        ("exp", "VLLM_DECODE_BS_BUCKET_MIN=2;VLLM_ENABLE_BUCKETING=0", small(), "is false"),
        ("pad", "VLLM_DECODE_BLOCKS_BUCKET_MAX=64", small(), "no variable of that name"),
        ("pad", "VLLM_decode_bs_BUCKET_MAX=64", small(), "no variable of that name"),
        ("exp", "PT_HPU_SDPA_BC_FACTOR=512", small(), "is off"),
    ] {
        let unused =
            settings(&format!("VLLM_BUCKETING_STRATEGY={strategy};{vars}")).unused(&limits);
        assert_eq!(unused.len(), 1, "{vars}: {unused:?}");
        assert_mentions(&unused[0], &[vars.split_once('=').unwrap().0, "no effect", reason]);
    }
}

#[test]
fn the_three_variables_that_exp_reads_are_not_called_unused() {
    let vars =
        "VLLM_PROMPT_QUERY_BUCKET_MIN=1;VLLM_PROMPT_BS_BUCKET_MAX=4;VLLM_PROMPT_CTX_BUCKET_MAX=8";
    assert_eq!(settings(vars).unused(&Limits::default()), []);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().expect("no writer panics").write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn each_value_is_logged_with_its_source_and_the_old_alias_with_a_warning() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
    // With a single subscriber, tracing lets whichever thread reaches an event first decide for
    // all threads whether it is wanted.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber, || {
        let vars = "VLLM_BUCKETING_STRATEGY=lin;VLLM_PROMPT_SEQ_BUCKET_STEP=512";
        settings(vars).plan(&small()).unwrap();
    });
    assert_mentions(
        String::from_utf8_lossy(&log.0.lock().unwrap()),
        &[
            "VLLM_BUCKETING_STRATEGY value=lin source=\"environment\"",
            "VLLM_CONTIGUOUS_PA value=false source=\"default\"",
            "VLLM_PROMPT_SEQ_BUCKET_STEP is deprecated; set VLLM_PROMPT_QUERY_BUCKET_STEP",
            "VLLM_PROMPT_SEQ_BUCKET_STEP value=512 source=\"setting\"",
            "VLLM_PROMPT_QUERY_BUCKET_MAX value=2048 source=\"default\"",
        ],
    );
}
