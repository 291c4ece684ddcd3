//! Each reader and the simulator, beside the obvious Rust version of the same job.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a broken benchmark")]

mod inputs;
mod plain;

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use snugfit_traffic::bucketing::{Limits, Phase, Shape};
use snugfit_traffic::{ReadOptions, Request, Simulator, Trace, Workload, read};

/// Rows in the small and the large input. A debug build only checks that the benchmarks run.
const SIZES: [usize; 2] = if cfg!(debug_assertions) { [20, 200] } else { [1000, 100_000] };

type Reader = (&'static str, fn(&[Request]) -> String, &'static str, fn(&str) -> usize);

fn requests(count: usize) -> Vec<Request> {
    let workload = Workload { requests: count as u64, seed: 7, ..Workload::default() };
    workload.trace().unwrap().requests().map(Result::unwrap).collect()
}

fn readers(criterion: &mut Criterion) {
    let readers: [Reader; 7] = [
        ("read a CSV trace", inputs::csv_trace, "csv with serde", plain::csv_trace),
        ("read a JSON Lines trace", inputs::json_trace, "serde_json", plain::json_trace),
        ("read a histogram", inputs::histogram, "csv with serde", plain::histogram),
        ("read a log", inputs::log, "split lines", plain::log),
        ("read a profile", inputs::profile, "serde_json values", plain::profile),
        ("read a benchmark result", inputs::benchmark, "serde_json values", plain::benchmark),
        ("read a metrics page", inputs::page, "split lines", plain::page),
    ];
    let (options, requests) = (ReadOptions::default(), requests(SIZES[1]));
    for (name, write, baseline, read_plainly) in readers {
        let mut group = criterion.benchmark_group(name);
        group.sample_size(10);
        for size in SIZES {
            let (text, input) = (write(&requests[..size]), format!("{size} rows"));
            group.throughput(Throughput::Bytes(text.len() as u64));
            group.bench_function(BenchmarkId::new("snugfit", &input), |bencher| {
                bencher.iter(|| read(black_box(text.as_bytes()), &options).unwrap());
            });
            group.bench_function(BenchmarkId::new(baseline, &input), |bencher| {
                bencher.iter(|| read_plainly(black_box(&text)));
            });
        }
    }
}

fn simulator(criterion: &mut Criterion) {
    let limits = Limits::default();
    let cost = |_: Phase, shape: Shape| 8000.0 + 50.0 * f64::from(shape.batch * shape.query);
    let mut group = criterion.benchmark_group("simulate");
    group.sample_size(10);
    for size in SIZES {
        // The baseline has no prefix cache, so neither side is given prefixes.
        let unshared = |request| Request { prefix_hashes: Vec::new(), ..request };
        let requests: Vec<_> = requests(size).into_iter().map(unshared).collect();
        let (trace, input) = (Trace::new(requests.clone()).unwrap(), format!("{size} requests"));
        group.throughput(Throughput::Elements(size as u64));
        group.bench_function(BenchmarkId::new("snugfit", &input), |bencher| {
            bencher.iter(|| Simulator::new(&limits, cost).count(&trace, |_| {}).unwrap());
        });
        group.bench_function(BenchmarkId::new("step by step", &input), |bencher| {
            bencher.iter(|| plain::simulate(&requests, &limits, cost));
        });
    }
}

criterion_group!(benches, readers, simulator);
criterion_main!(benches);
