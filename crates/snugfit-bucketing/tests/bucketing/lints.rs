//! The dry run by vllm-gaudi's rules.

use serde_json::json;
use snugfit_bucketing::{
    BucketFile, Limits, Settings, SlidingWindow, Strategy,
    lint::{self, Report},
};

use crate::support::{assert_mentions, settings, small};

/// Complete and faultless under [`small`] limits, as lines 1 and 2.
const SOUND: &str = "(1, 2048, 32)\n(32, 1, 1024)\n";

fn check(text: &str, limits: Limits) -> Report {
    let file: BucketFile = text.parse().expect("a valid file");
    lint::check_file(&file, &Settings::default(), &limits).expect("valid limits")
}

/// Each finding, in order, must mention the parts given for it.
#[track_caller]
fn assert_findings(report: &Report, expected: &[&[&str]]) {
    let found: Vec<_> = report.findings.iter().map(|f| format!("{}: {f}", f.severity())).collect();
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    found.iter().zip(expected).for_each(|(finding, parts)| assert_mentions(finding, parts));
}

#[test]
fn a_sound_file_has_no_findings() {
    let report = check(SOUND, small());
    assert_findings(&report, &[]);
    assert_eq!(lint::check_plan(&report.plan, &small()).unwrap(), report);
}

#[test]
fn each_bad_entry_is_reported_on_its_line() {
    for (entry, parts) in [
        ("(1, 128, [33, 34, 35])", ["(1, 128, 33) is dropped", "32 blocks", "and 2 more"]),
        ("(2, 2048, 0)", ["dropped", "max_num_batched_tokens", "2048"]),
        ("(8, 1, 4)", ["dropped", "fewer blocks", "rows"]),
        ("(2, 1, 100)", ["changed", "(2, 1, 100)", "(2, 1, 64)"]),
        ("(2, 128, 0)", ["never warmed", "batch", "at most 1"]),
        ("(1, 128, [31, 32])", ["(1, 128, 32) is never warmed", "compiles (1, 128, 31)", "remove"]),
    ] {
        let report = check(&format!("{SOUND}{entry}"), small());
        assert_findings(&report, &[&[&["fault: line 3: "], parts.as_slice()].concat()]);
    }
    let report = check(&format!("{SOUND}(1, range(512, 128), 0)"), small());
    assert_findings(&report, &[&["advice: line 3", "no bucket"]]);
    assert!(!report.has_faults());
}

#[test]
fn the_last_context_block_is_kept_and_the_next_dropped() {
    let limits = Limits { max_model_len: 131_072, block_size: 528, max_num_seqs: 1, ..small() };
    let report = check("(1, 528, 249)\n(1, 1056, 250)\n(1, 2048, 248)\n(1, 1, 249)", limits);
    assert_findings(
        &report,
        &[&["line 2: (1, 1056, 250) is dropped", "249 blocks", "max_model_len"]],
    );
    assert!(report.plan.prompt.contains([1, 528, 249].into()));
}

#[test]
fn a_bucket_above_the_shared_cache_is_a_fault() {
    let limits = Limits { max_model_len: 40_960, num_blocks: 7593, ..Limits::default() };
    let text = "(1, 2048, 320)\n(256, 1, [22779, 81920])";
    assert_findings(
        &check(text, limits),
        &[&["fault: line 2: (256, 1, 81920)", "22779", "memory"]],
    );
    assert_findings(&check(text, Limits { sharing_factor: 11, ..limits }), &[]);
}

#[test]
fn holes_and_the_decode_cliff_are_reported() {
    let limits = Limits { max_model_len: 32_768, ..small() };
    assert_findings(
        &check("(1, 1024, 256)\n(32, 1, 2000)", limits),
        &[
            &["fault", "prompt shape (1, 2048, 0)", "add (1, 2048, 248)"],
            &["fault", "decode shape (32, 1, 2001)", "add (32, 1, 3000)"],
            &["fault: decode cliff", "2000", "3000"],
        ],
    );
    let complete = check("(1, 2048, 256)\n(32, 1, 3000)", limits);
    assert_findings(&complete, &[&["advice: decode cliff at 3000", "8192"]]);
}

#[test]
fn a_missing_phase_is_named() {
    assert_findings(
        &check("(1, 2048, 32)", small()),
        &[&["no decode bucket"], &["add (32, 1, 1024)"]],
    );
}

#[test]
fn contiguous_rows_must_end_at_the_cache() {
    let limits = Limits { contiguous_pa: true, ..small() };
    let check = |decode: &str| check(&format!("(1, 2048, 32)\n{decode}"), limits);
    assert_findings(&check("([4, 32], 1, [16, 1000])"), &[]);
    assert_findings(
        &check("(4, 1, 16)\n(32, 1, 1000)"),
        &[&["ends at (4, 1, 16)", "runs (4, 1, 1000)"]],
    );
    assert_findings(&check("(32, 1, [1000, 2000])"), &[&["(32, 1, 2000) is never warmed"]]);
    assert_findings(&check("(32, 1, 2000)"), &[&["changed to (32, 1, 1001)"]]);
}

#[test]
fn prompt_batches_that_the_engine_forms_need_a_bucket() {
    let limits = Limits { max_num_prefill_seqs: 4, ..small() };
    assert_findings(&check(SOUND, limits), &[&["batches the prompts (2, 2, 0) into (4, 64, 0)"]]);
    assert_findings(&check(&format!("{SOUND}(4, 512, 0)"), limits), &[]);
    let with_context = check(&format!("{SOUND}(4, 512, [0, 4])"), limits);
    assert_findings(&with_context, &[&["(4, 512, 4) is never warmed", "runs alone"]]);
    // Any batch that it makes up has four rows, which it then refuses.
    assert_findings(&check(SOUND, Limits { max_num_prefill_seqs: 3, ..small() }), &[]);
}

#[test]
fn a_sliding_window_makes_up_batches_of_whole_slices() {
    let limits = Limits { max_num_prefill_seqs: 4, ..small() };
    let file = format!("{SOUND}(4, 500, 0)").parse().unwrap();
    let check = |slice| {
        let window = SlidingWindow { slice, threshold: 501 };
        lint::check_file(&file, &Settings::default().with_sliding_window(window), &limits).unwrap()
    };
    assert_findings(&check(5), &[&["(2, 501, 0) into (4, 505, 0)"]]);
    assert_findings(&check(1024), &[]);
}

#[test]
fn model_specific_rules_apply() {
    let mamba = check(&format!("{SOUND}(1, 128, 0)"), Limits { mamba_chunk_size: 256, ..small() });
    assert_findings(&mamba, &[&["fault: line 3", "crashes", "mamba_chunk_size 256"]]);

    let sliced =
        Settings::default().with_sliding_window(SlidingWindow { slice: 512, threshold: 600 });
    let file = format!("{SOUND}(1, [500, 700], [0, 1])").parse().unwrap();
    let report = lint::check_file(&file, &sliced, &small()).unwrap();
    assert_findings(&report, &[&["(1, 700, 0) is dropped", "512"]]);
}

#[test]
fn what_no_file_can_make_safe_is_advice() {
    let check = |limits| check(SOUND, limits);
    assert_findings(
        &check(Limits { merged_prefill: true, ..small() }),
        &[&["advice: merged prefill"]],
    );
    assert_findings(&check(Limits { num_speculative_tokens: 1, ..small() }), &[]);
    assert_findings(
        &check(Limits { num_speculative_tokens: 3, ..small() }),
        &[&["advice", "only some"]],
    );
}

#[test]
fn strategies_are_checked_like_files() {
    let report = lint::check(&settings("VLLM_PROMPT_QUERY_BUCKET_MAX=512"), &small()).unwrap();
    assert_findings(
        &report,
        &[&["never warmed", "(1, 2048, 16)"], &["(1, 127, 32)"], &["advice", "no effect"]],
    );
    // vllm-gaudi's own warm-up skips 120 of these 512 buckets.
    let linear = lint::check(&Settings::new(Strategy::Linear), &small()).unwrap();
    assert_eq!((linear.plan.prompt.len(), linear.findings[0].count), (512, 120));

    let off = lint::check(&settings("VLLM_ENABLE_BUCKETING=0"), &small()).unwrap();
    assert_findings(&off, &[&["fault: bucketing is off"]]);
}

#[test]
fn findings_serialise_flat() {
    let report = check(&format!("{SOUND}(1, 128, 33)"), small());
    let expected = json!([{
        "severity": "fault", "line": 3, "count": 1, "message": report.findings[0].to_string(),
        "kind": "dropped", "bucket": [1, 128, 33],
        "rule": {"name": "context_above_model_len", "limit": 32},
    }]);
    assert_eq!(json!(report.findings), expected);
    let hole = json!(check("(1, 2048, 32)", small()).findings[1]);
    assert_eq!((&hole["kind"], &hole["fix"]), (&json!("hole"), &json!([32, 1, 1024])));
}
