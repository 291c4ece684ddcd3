//! Each command from start to exit, beside starting the process and doing nothing.

#![expect(clippy::unwrap_used, reason = "a benchmark")]

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use criterion::{BenchmarkId, Criterion, SamplingMode};
use snugfit::traffic::Workload;

/// A name, the limits, and the number of requests.
const SERVERS: [(&str, &str, u64); 2] = [
    ("4k context, 300 requests", "--max-model-len 4096 --max-num-seqs 32 --num-blocks 1000", 300),
    (
        "128k context, 10,000 requests",
        "--max-model-len 131072 --max-num-batched-tokens 8192 --num-blocks 8192",
        10_000,
    ),
];

const COMMANDS: [(&str, &str); 8] = [
    ("buckets", "buckets --format json"),
    ("shapes", "shapes trace.csv"),
    ("plan, from the limits", "plan"),
    ("plan, from a trace", "plan trace.csv"),
    ("plan --report", "plan trace.csv --report report.html"),
    ("check", "check plan.txt"),
    ("check --traffic", "check plan.txt --traffic trace.csv"),
    ("replay", "replay trace.csv --buckets plan.txt"),
];

fn snugfit(folder: &Path, arguments: &str) -> Vec<u8> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_snugfit"));
    command.args(arguments.split(' ')).env_clear().current_dir(folder).stdin(Stdio::null());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn trace(requests: u64) -> String {
    let mut csv = "arrived_at,num_prefill_tokens,num_decode_tokens\n".to_owned();
    for request in
        (Workload { requests, seed: 11, ..Workload::default() }).trace().unwrap().requests()
    {
        let request = request.unwrap();
        let seconds = request.arrival.as_secs_f64();
        writeln!(csv, "{seconds},{},{}", request.prompt_tokens, request.output_tokens).unwrap();
    }
    csv
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    // CI runs each benchmark once unoptimised, where the large server takes too long.
    for &(server, limits, requests) in &SERVERS[..if cfg!(debug_assertions) { 1 } else { 2 }] {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path();
        fs::write(folder.join("trace.csv"), trace(requests)).unwrap();
        let plan = snugfit(folder, &format!("plan --format gaudi {limits}"));
        fs::write(folder.join("plan.txt"), plan).unwrap();

        for (name, arguments) in COMMANDS {
            let mut group = criterion.benchmark_group(format!("snugfit {name}"));
            group.sampling_mode(SamplingMode::Flat);
            group.bench_function(BenchmarkId::new("snugfit", server), |bencher| {
                bencher.iter(|| snugfit(folder, &format!("{arguments} {limits}")));
            });
            // The others' work dwarfs it, so it would be no floor for them.
            if matches!(name, "buckets" | "check") {
                group.bench_function(
                    BenchmarkId::new("floor: start and exit", server),
                    |bencher| {
                        bencher.iter(|| snugfit(folder, "--version"));
                    },
                );
            }
        }
    }
    criterion.final_summary();
}
