//! `snugfit buckets`.

use serde_json::{Value, json};

use crate::support::{run, snugfit};

/// Two sequences of up to four blocks.
const TINY: &str = "buckets --max-num-seqs 2 --max-model-len 512 --max-num-batched-tokens 256";

#[test]
fn json_lists_the_buckets_of_each_phase() {
    let outcome = run(&mut snugfit(&format!("{TINY} --strategy pad --format json")), 0);
    let json: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let prompt = [128, 256].map(|query| [0, 1, 2, 3].map(|blocks| [1, query, blocks])).concat();
    assert_eq!(json["prompt"], json!(prompt));
    assert_eq!(json["decode"], json!([[1, 1, 4], [2, 1, 8]]));
}

#[test]
fn the_text_is_a_bucket_file_that_gives_the_same_buckets() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("buckets.txt");
    let generated = run(snugfit("buckets").env("VLLM_BUCKETING_STRATEGY", "pad"), 0).stdout;
    std::fs::write(&path, &generated).unwrap();
    let loaded = run(snugfit("buckets").env("VLLM_BUCKETING_FROM_FILE", &path), 0).stdout;

    let (generated, loaded) =
        (generated.split_once('\n').unwrap(), loaded.split_once('\n').unwrap());
    assert!(generated.0.ends_with("the pad strategy") && loaded.0.contains("buckets.txt"));
    assert_eq!(generated.1, loaded.1);
}

#[test]
fn the_strategy_flag_replaces_the_variables_strategy_and_file() {
    let mut command = snugfit(&format!("{TINY} --strategy lin"));
    command.envs([("VLLM_BUCKETING_STRATEGY", "pad"), ("VLLM_BUCKETING_FROM_FILE", "unread.txt")]);
    assert!(run(&mut command, 0).stdout.contains("(2, 1, [2, 4, 8])"));
}

#[test]
fn ignored_variables_and_faults_are_noted_apart_from_the_list() {
    let names = ["VLLM_PROMPT_QUERY_BUCKET_MIN", "VLLM_PROMPT_QUERY_BUCKET_MAX"];
    let outcome = run(snugfit("buckets").envs(names.into_iter().zip(["24576", "32768"])), 0);
    for name in names {
        assert!(outcome.stderr.contains(&format!("{name} has no effect")), "{outcome:?}");
    }
    assert!(outcome.stderr.contains("snugfit check"));
    assert_eq!(outcome.stdout, run(&mut snugfit("buckets"), 0).stdout);
}

#[test]
fn a_variable_that_clashes_or_would_be_misread_prints_no_list() {
    for (name, value, cause) in [
        ("VLLM_PROMPT_QUERY_BUCKET_MIN", "24576", "max_num_batched_tokens"),
        ("VLLM_CONTIGUOUS_PA", "ture", "read as false"),
        ("VLLM_DECODE_BS_BUCKET_MAX", "1000000000000", "whole number"),
    ] {
        let outcome = run(snugfit("buckets --strategy lin").env(name, value), 2);
        assert!(outcome.stderr.contains(name) && outcome.stderr.contains(cause), "{outcome:?}");
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn a_file_that_would_crash_the_engine_says_where() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.txt");
    for (text, status, message) in [
        ("(1, 256, 0)\n\n(4, 1 64)", 2, "mine.txt: line 3, column 7"),
        ("(1, 256, 0)", 2, "no decode bucket"),
        ("(1, 256, 0),\n(4, 1, 64)", 0, "line 1: vllm-gaudi crashes"),
    ] {
        std::fs::write(&path, text).unwrap();
        let outcome = run(snugfit("buckets").env("VLLM_BUCKETING_FROM_FILE", &path), status);
        assert!(outcome.stderr.contains(message), "{outcome:?}");
    }
}

#[test]
fn verbose_logs_each_setting_with_its_source() {
    let mut command = snugfit(&format!("{TINY} --strategy lin --verbose"));
    let log = run(command.env("VLLM_DECODE_BS_BUCKET_STEP", "2"), 0).stderr;
    assert!(log.contains(r#"VLLM_DECODE_BS_BUCKET_STEP value=2 source="setting""#), "{log}");
    assert!(log.contains(r#"VLLM_DECODE_BS_BUCKET_MAX value=2 source="default""#), "{log}");
}

#[cfg(unix)]
#[test]
fn an_unrelated_variable_need_not_be_text() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    run(snugfit(TINY).env("VLLM_NICKNAME", OsStr::from_bytes(b"caf\xe9")), 0);
}
