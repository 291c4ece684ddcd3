//! The limit flags, which every command shares.

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::support::{run, snugfit};

/// Each flag that takes a number, with a value that is not its default.
const NUMBERS: [(&str, u32); 10] = [
    ("max-num-seqs", 6),
    ("max-num-batched-tokens", 512),
    ("max-model-len", 3000),
    ("block-size", 64),
    ("num-blocks", 900),
    ("num-speculative-tokens", 2),
    ("mamba-chunk-size", 256),
    ("max-num-prefill-seqs", 3),
    ("decode-block-size", 32),
    ("sharing-factor", 5),
];

fn buckets(flags: &str) -> Command {
    snugfit(&format!("buckets --format json {flags}"))
}

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&run(command, 0).stdout).expect("JSON")
}

#[test]
fn each_flag_sets_the_limit_of_its_name() {
    let flags = NUMBERS.map(|(flag, value)| format!("--{flag} {value}")).join(" ");
    let limits =
        &json(&mut buckets(&format!("{flags} --merged-prefill --contiguous-pa")))["limits"];
    for (flag, value) in NUMBERS {
        assert_eq!(limits[flag.replace('-', "_")], value, "{flag}");
    }
    assert_eq!([&limits["merged_prefill"], &limits["contiguous_pa"]], [true, true]);
}

#[test]
fn numbers_and_flags_can_be_spelt_as_for_vllm() {
    for (flag, length) in [
        ("--max-model-len 32k", 32_000),
        ("--max-model-len 25.6k", 25_600),
        ("--max-model-len=32K", 32_768),
        ("--max_model_len 1M", 1 << 20),
        ("--max-model-len 16_384", 16_384),
    ] {
        assert_eq!(json(&mut buckets(flag))["limits"]["max_model_len"], length, "{flag}");
    }
    for value in ["-1", "1.5", "1.5K", "32kb", "32,768", "4294967296", "4096M", "9e99k", ""] {
        let error = run(&mut buckets(&format!("--max-model-len={value}")), 2).stderr;
        assert!(error.contains("--max-model-len") && error.contains("such as 32768"), "{error}");
    }
}

#[test]
fn a_flag_wins_over_its_variable() {
    let limits = |flags| {
        let vars = [("VLLM_CONTIGUOUS_PA", "yes"), ("VLLM_PROMPT_BS_BUCKET_MAX", "4")];
        let limits = &json(buckets(flags).envs(vars))["limits"];
        json!([limits["contiguous_pa"], limits["max_num_prefill_seqs"]])
    };
    assert_eq!(limits(""), json!([true, 4]));
    assert_eq!(limits("--contiguous-pa=false --max-num-prefill-seqs 2"), json!([false, 2]));
}

#[test]
fn the_output_says_which_limits_are_defaults() {
    let text = |flags| run(&mut snugfit(&format!("buckets {flags}")), 0).stdout;
    assert!(text("").contains("4096 blocks of 128 tokens, sharing factor 3 (defaults;"));
    let partly = text("--max-num-seqs 8 --max-model-len 4K --num-blocks 99");
    assert!(partly.contains("(by default: --max-num-batched-tokens, --block-size)"), "{partly}");
}

#[test]
fn the_largest_number_is_refused_for_every_flag_with_its_range() {
    for (flag, _) in NUMBERS {
        let error = run(&mut buckets(&format!("--{flag} {}", u32::MAX)), 2).stderr;
        let expected = format!("{} is {}; set it between", flag.replace('-', "_"), u32::MAX);
        assert!(error.contains(&expected), "{error}");
    }
}

#[test]
fn the_model_switches_reach_the_strategy() {
    let last =
        |flags, phase: &str| json(&mut buckets(flags))[phase].as_array().unwrap().last().cloned();
    assert_eq!(last("", "decode"), Some(json!([256, 1, 3 * 4096])));
    assert_eq!(last("--no-decode-clamp", "decode"), Some(json!([256, 1, 256 * 256])));

    let shortest = |flags| json(&mut buckets(flags))["prompt"][0][1].clone();
    assert_eq!(shortest("--mamba-chunk-size 512"), 512);
    assert_eq!(shortest("--mamba-chunk-size 512 --no-chunk-rounding"), 128);
}
