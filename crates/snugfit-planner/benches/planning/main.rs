//! Planning, beside the plain dynamic programmes that one would otherwise write.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a broken benchmark")]

mod plain;

use std::collections::BTreeMap;

use criterion::{BenchmarkId, Criterion};
use fastrand::Rng;
use snugfit_bucketing::{Histogram, Limits, Phase, Shape};
use snugfit_planner::{Budget, CostModel, LadderPlanner, Planner};

const BUCKETS: usize = 150;

fn server(sequences: u32, token_budget: u32, model_length: u32, block_size: u32) -> Limits {
    Limits {
        max_num_seqs: sequences,
        max_num_batched_tokens: token_budget,
        max_model_len: model_length,
        block_size,
        num_blocks: (1 << 19) / block_size,
        ..Limits::default()
    }
}

/// A number up to `most`, usually far below it.
fn skewed(rng: &mut Rng, most: u32) -> u32 {
    ((f64::from(most) * rng.f64() * rng.f64() * rng.f64()) as u32).max(1)
}

/// The chunks of 5,000 prompts, and as many different decode steps.
fn traffic(limits: &Limits) -> Histogram {
    let (mut rng, mut traffic) = (Rng::with_seed(1), Histogram::new());
    let chunk = limits.max_num_batched_tokens;
    for _ in 0..5000 {
        let length = skewed(&mut rng, limits.max_model_len);
        for done in (0..length).step_by(chunk as usize) {
            let shape = Shape::new(1, (length - done).min(chunk), done / limits.block_size);
            traffic.add(Phase::Prompt, shape, 1);
        }
        let batch = skewed(&mut rng, limits.max_num_seqs);
        let blocks = (batch * length.div_ceil(limits.block_size)).min(limits.num_blocks);
        traffic.add(Phase::Decode, Shape::new(batch, 1, blocks), 20);
    }
    traffic
}

fn servers(criterion: &mut Criterion) {
    let cost = CostModel::default();
    let mut group = criterion.benchmark_group("plan 150 buckets");
    group.sample_size(10);
    // The plain programme is too slow to run often on the last.
    for (input, limits, has_baseline) in [
        ("32 sequences, 8k context", server(32, 2048, 8192, 128), true),
        ("128 sequences, 32k context", server(128, 4096, 32_768, 128), true),
        ("256 sequences, 256k context, 16-token blocks", server(256, 8192, 262_144, 16), false),
    ] {
        let traffic = traffic(&limits);
        let planner = Planner::new(&limits, &cost).traffic(&traffic);
        group.bench_function(BenchmarkId::new("snugfit", input), |bencher| {
            bencher.iter(|| planner.plan(Budget::Buckets(BUCKETS)).unwrap());
        });
        if has_baseline {
            group.bench_function(BenchmarkId::new("plain dynamic programme", input), |bencher| {
                bencher.iter(|| plain::plan(&limits, &cost, &traffic, BUCKETS));
            });
        }
    }
}

fn ladders(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("plan a ladder");
    group.sample_size(10);
    for (top, length) in [(256, 16), (4096, 48)] {
        let (mut rng, mut steps) = (Rng::with_seed(2), BTreeMap::from([(top, 1)]));
        (0..20_000).for_each(|_| *steps.entry(skewed(&mut rng, top)).or_default() += 1);
        let steps: Vec<(u32, u64)> = steps.into_iter().collect();
        // With no reserve, both solve the same problem exactly.
        let ours = || LadderPlanner::new(top).traffic(steps.clone()).reserve(0.0).plan(length);
        let input = format!("{length} sizes up to {top}");
        group.bench_function(BenchmarkId::new("snugfit", &input), |bencher| {
            bencher.iter(|| ours().unwrap());
        });
        group.bench_function(BenchmarkId::new("plain dynamic programme", &input), |bencher| {
            bencher.iter(|| plain::ladder(&steps, length));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    servers(&mut criterion);
    ladders(&mut criterion);
    criterion.final_summary();
}
