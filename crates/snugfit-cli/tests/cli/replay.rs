//! `snugfit replay`.

use std::fs;

use serde_json::Value;

use crate::support::{run, snugfit};

const LIMITS: &str = "--max-num-seqs 8 --max-model-len 3000 --max-num-batched-tokens 700";

/// Sixty requests of scattered lengths, and one that is too long for [`LIMITS`].
fn trace() -> String {
    let row = |n: u32| format!("{},{},{}\n", n / 4, 1 + n * n * 37 % 2900, 1 + n * 7 % 40);
    let rows: String = (0..60).map(row).collect();
    format!("arrived_at,num_prefill_tokens,num_decode_tokens\n{rows}20,5000,1\n")
}

fn replay(flags: &str) -> Value {
    let mut command = snugfit(&format!("replay - --format json {LIMITS} {flags}"));
    serde_json::from_str(&run(command.write_stdin(trace()), 0).stdout).unwrap()
}

#[test]
fn no_strategy_or_mode_compiles_after_warm_up() {
    for strategy in ["fitted", "exp", "lin", "pad"] {
        for mode in [
            "",
            "--contiguous-pa",
            "--merged-prefill",
            "--max-num-prefill-seqs 4",
            "--num-speculative-tokens 2",
            "--decode-block-size 32",
        ] {
            let result = replay(&format!("--strategy {strategy} {mode}"));
            assert_eq!(result["compiles_after_warmup"], 0, "{strategy} {mode}");
            assert_eq!(result["misses"], 0, "{strategy} {mode}");
            assert_eq!(result["requests"], 60);
            assert!(result["steps"].as_u64() > Some(100));
        }
    }
}

#[test]
fn the_default_is_fitted_and_shown_beside_exp() {
    let result = replay("");
    assert_eq!(result["plan"], "fitted");
    assert!(result["buckets"].as_u64() <= result["exp"]["buckets"].as_u64());
    assert!(result["overhead_percent"].as_f64() < result["exp"]["overhead_percent"].as_f64());
    assert!(result["host_ns_per_step"].as_u64().is_some());
    assert_eq!(result["skipped"].as_object().unwrap().values().collect::<Vec<_>>(), [1]);
}

#[test]
fn the_built_in_workload_says_what_it_did_not_run() {
    let mut command = snugfit(&format!("replay --max-steps 50 {LIMITS}"));
    let text = run(command.env("VLLM_BUCKETING_STRATEGY", "pad"), 0).stdout;
    for part in ["in 50 steps", "pad (replayed)", "Compiles after warm-up: 0", "No language model"]
    {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
}

#[test]
fn the_holes_of_a_file_are_filled_unless_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (file, page) = (folder.path().join("buckets.txt"), folder.path().join("metrics.txt"));
    fs::write(&file, "(1, 256, 0)\n(8, 1, 32)\n").unwrap();
    let flags = format!("--buckets {} --metrics-out {}", file.display(), page.display());
    assert_eq!(replay(&flags)["compiles_after_warmup"], 0);

    let kept = replay(&format!("{flags} --keep-holes"));
    assert_eq!(kept["buckets"], 2);
    assert!(kept["compiles_after_warmup"].as_u64() > Some(0));
    let page = fs::read_to_string(page).unwrap();
    let sum = |series: &str| -> u64 {
        let lines = page.lines().filter(|line| line.starts_with(series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    for total in
        ["steps", "misses", "compiles_after_warmup", "real_tokens", "padded_tokens", "requests"]
    {
        assert_eq!(kept[total], sum(&format!("snugfit_{total}_total{{")), "{total}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn cards_are_handed_the_same_steps_as_the_host() {
    // Small, since the stand-in interprets every thread of a kernel.
    let flags = "replay --max-num-seqs 4 --max-model-len 300 --max-steps 40 --format json --device";
    let drivers = stand_in::library_folder();
    let [host, cuda, hpu] = ["host", "cuda", "hpu"].map(|device| {
        let mut command = snugfit(&format!("{flags} {device}"));
        let outcome = run(command.env("LD_LIBRARY_PATH", drivers.path()), 0);
        serde_json::from_str::<Value>(&outcome.stdout).unwrap()
    });
    for card in [&cuda, &hpu] {
        assert_ne!(card["device"], host["device"]);
        assert_eq!(card["steps"], 40);
        assert_eq!(card["padded_tokens"], host["padded_tokens"]);
        assert_eq!(card["compiles_after_warmup"], 0);
    }
    assert!(hpu["note"].as_str().unwrap().contains("nothing was compiled"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_driver_that_cannot_be_loaded_is_named_and_nothing_runs_in_its_place() {
    let folder = tempfile::tempdir().unwrap();
    for (device, library) in [("cuda", "libcuda.so.1"), ("hpu", "libSynapse.so")] {
        fs::write(folder.path().join(library), "").unwrap();
        let mut command = snugfit(&format!("replay --device {device}"));
        let outcome = run(command.env("LD_LIBRARY_PATH", folder.path()), 2);
        assert!(outcome.stderr.contains(library), "{}", outcome.stderr);
        assert_eq!(outcome.stdout, "");
    }
}
