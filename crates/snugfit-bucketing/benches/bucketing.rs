//! Each operation on a small and a large input, beside the obvious way to do it.

use std::{
    collections::{BTreeMap, BTreeSet},
    hint::black_box,
};

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use snugfit_bucketing::{
    BoundedHistogram, BucketFile, BucketSet, Ladder, Limits, Phase, Plan, Settings, Shape, Spacing,
    Strategy, lint,
};

/// Too many for the branch predictor to learn.
const REQUESTS: usize = 1 << 14;

fn limits() -> Limits {
    Limits {
        max_num_batched_tokens: 8192,
        max_model_len: 131_072,
        num_blocks: 8192,
        ..Limits::default()
    }
}

/// `exp`'s 266 buckets and `lin`'s 74,961, each with its label.
fn plans() -> [(String, Settings, Plan); 2] {
    [Strategy::Exponential, Strategy::Linear].map(|strategy| {
        let settings = Settings::new(strategy);
        let plan = settings.engine_plan(&limits()).expect("valid limits");
        (format!("{} buckets", plan.len()), settings, plan)
    })
}

/// Uniformly random reachable steps of these phases.
fn steps(phases: &[Phase]) -> Vec<(Phase, Shape)> {
    let (limits, mut random) = (limits(), fastrand::Rng::with_seed(1));
    let step = |_| {
        let phase = phases[random.usize(..phases.len())];
        let batch = random.u32(1..=limits.largest_batch(phase));
        let query =
            if phase == Phase::Prompt { random.u32(1..=limits.longest_query(1)) } else { 1 };
        let most = limits.most_blocks(phase, batch, query).expect("a reachable step");
        (phase, Shape::new(batch, query, random.u32(..=most)))
    };
    (0..REQUESTS).map(step).collect()
}

fn bisect_and_scan(buckets: &[Shape], shape: Shape) -> Option<Shape> {
    let start = buckets.partition_point(|&bucket| bucket < shape);
    buckets[start..].iter().copied().find(|bucket| bucket.holds(shape))
}

/// Times `operation` on each of the inputs in turn, so that an iteration is one call.
fn each<T: Copy, R>(
    bencher: &mut criterion::Bencher,
    inputs: &[T],
    mut operation: impl FnMut(T) -> R,
) {
    let inputs: &[T; REQUESTS] = inputs.try_into().expect("one input for each request");
    let mut next = 0;
    bencher.iter(|| {
        next = (next + 1) % REQUESTS;
        operation(inputs[next])
    });
}

fn look_up(c: &mut Criterion) {
    let [(_, _, small), (_, _, large)] = plans();
    let mut group = c.benchmark_group("look up");
    for (label, plan, steps) in [
        (format!("{} buckets", small.len()), &small, steps(&Phase::ALL)),
        (format!("{} prompt buckets", large.prompt.len()), &large, steps(&[Phase::Prompt])),
    ] {
        group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
            each(b, &steps, |(phase, shape)| plan.first_fit(phase, shape));
        });
        group.bench_function(BenchmarkId::new("bisect and scan", &label), |b| {
            each(b, &steps, |(phase, shape)| bisect_and_scan(plan[phase].as_slice(), shape));
        });
    }
}

fn ladder(c: &mut Criterion) {
    let counts: Vec<u32> = steps(&[Phase::Prompt]).iter().map(|(_, shape)| shape.query).collect();
    let ladder = Ladder::spaced(Spacing::Linear { min: 1, step: 128, max: 8192 }).expect("valid");
    let (sizes, label) = (ladder.sizes(), format!("{} sizes", ladder.sizes().len()));
    let mut group = c.benchmark_group("fit a ladder");
    group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
        each(b, &counts, |count| ladder.fit(count));
    });
    group.bench_function(BenchmarkId::new("bisect", &label), |b| {
        each(b, &counts, |count| sizes.get(sizes.partition_point(|&size| size < count)).copied());
    });
}

fn build(c: &mut Criterion) {
    let mut group = c.benchmark_group("build a set");
    for (label, _, plan) in plans() {
        let buckets: Vec<Shape> = plan.iter().map(|(_, bucket)| bucket).collect();
        let (prompt, decode) = buckets.split_at(plan.prompt.len());
        group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
            b.iter(|| [prompt, decode].map(|set| BucketSet::new(black_box(set).iter().copied())));
        });
        group.bench_function(BenchmarkId::new("BTreeSet", &label), |b| {
            b.iter(|| {
                [prompt, decode].map(|set| BTreeSet::from_iter(black_box(set).iter().copied()))
            });
        });
    }
}

/// `lin` with its defaults, for long contexts and round limits.
fn linear_with_loops(limits: &Limits) -> [BTreeSet<Shape>; 2] {
    let &Limits { max_num_seqs: sequences, max_model_len: length, block_size: block, .. } = limits;
    let axis = |min, step, max| Spacing::Linear { min, step, max }.values().expect("valid");
    let (mut prompt, mut decode) = (Vec::new(), Vec::new());
    for query in axis(block, block, limits.max_num_batched_tokens) {
        let contexts = (0..length / block - 1).chain([(length - query) / block]);
        prompt.extend(contexts.map(|blocks| Shape::new(1, query, blocks)));
    }
    let blocks = axis(1, block, length / block * sequences);
    for batch in axis(1, 32, sequences) {
        let kept = blocks.iter().filter(|&&blocks| blocks >= batch);
        decode.extend(kept.map(|&blocks| Shape::new(batch, 1, blocks.min(length / block * batch))));
    }
    [prompt, decode].map(BTreeSet::from_iter)
}

fn generate(c: &mut Criterion) {
    let settings = Settings::new(Strategy::Linear);
    let small =
        Limits { max_num_seqs: 8, max_num_batched_tokens: 512, max_model_len: 8192, ..limits() };
    let mut group = c.benchmark_group("generate a plan");
    for limits in [small, limits()] {
        let plan = settings.engine_plan(&limits).expect("valid limits");
        let looped = linear_with_loops(&limits).into_iter().flatten();
        assert!(looped.eq(plan.iter().map(|(_, bucket)| bucket)));
        let label = format!("{} buckets", plan.len());
        group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
            b.iter(|| settings.engine_plan(black_box(&limits)));
        });
        group.bench_function(BenchmarkId::new("loops and BTreeSet", &label), |b| {
            b.iter(|| linear_with_loops(black_box(&limits)));
        });
    }
}

fn coverage(c: &mut Criterion) {
    let limits = limits();
    let prompts = (1..=limits.longest_query(1))
        .map(|query| (Phase::Prompt, Shape::new(1, query, limits.most_prompt_blocks(query))));
    let decodes = (1..=limits.max_num_seqs)
        .map(|batch| (Phase::Decode, Shape::new(batch, 1, limits.most_decode_blocks(batch))));
    let largest: Vec<_> = prompts.chain(decodes).collect();

    let mut group = c.benchmark_group("find holes");
    for (label, _, plan) in plans() {
        group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
            b.iter(|| black_box(&plan).holes(&limits));
        });
        let misses = |&&(phase, shape): &&(Phase, Shape)| {
            bisect_and_scan(plan[phase].as_slice(), shape).is_none()
        };
        group.bench_function(BenchmarkId::new("look up each largest shape", &label), |b| {
            b.iter(|| black_box(&largest).iter().filter(misses).count());
        });
    }
    group.finish();

    let mut group = c.benchmark_group("lint settings");
    for (label, settings, _) in plans() {
        group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
            b.iter(|| lint::check(black_box(&settings), &limits));
        });
    }
}

/// Handles only one bare triple on each line, and reports nothing.
fn split_and_parse(text: &str) -> Option<Vec<Shape>> {
    let triple = |line: &str| {
        let mut fields = line.strip_prefix('(')?.strip_suffix(')')?.split(',');
        let mut number = || fields.next()?.trim().parse().ok();
        Some(Shape::new(number()?, number()?, number()?))
    };
    text.lines().map(triple).collect()
}

fn files(c: &mut Criterion) {
    let mut group = c.benchmark_group("parse a bucket file");
    for (label, _, plan) in plans() {
        let text: String = plan.iter().map(|(_, bucket)| format!("{bucket}\n")).collect();
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
            b.iter(|| black_box(&text).parse::<BucketFile>());
        });
        group.bench_function(BenchmarkId::new("split and parse", &label), |b| {
            b.iter(|| split_and_parse(black_box(&text)));
        });
    }
}

fn lists(c: &mut Criterion) {
    let mut group = c.benchmark_group("parse a bucket file");
    let [(label, _, plan), _] = plans();
    let text = plan.to_string();
    let rows = text.lines().filter(|line| line.contains('['));
    let json = rows.collect::<Vec<_>>().join(",").replace('(', "[").replace(')', "]");
    let (json, label) = (format!("[{json}]"), format!("{label} in lists"));
    group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
        b.iter(|| black_box(&text).parse::<BucketFile>());
    });
    group.bench_function(BenchmarkId::new("serde_json", &label), |b| {
        b.iter(|| {
            serde_json::from_str::<Vec<(u32, u32, Vec<u32>)>>(black_box(&json)).expect("JSON")
        });
    });
}

fn record(c: &mut Criterion) {
    let steps = steps(&Phase::ALL);
    let label = format!("{REQUESTS} shapes");
    let mut group = c.benchmark_group("record a shape");
    let mut histogram = BoundedHistogram::new(4096);
    group.bench_function(BenchmarkId::new("snugfit", &label), |b| {
        each(b, &steps, |(phase, shape)| histogram.record(phase, shape));
    });
    let mut counts = BTreeMap::new();
    group.bench_function(BenchmarkId::new("BTreeMap", &label), |b| {
        each(b, &steps, |step| *counts.entry(step).or_insert(0u64) += 1);
    });
}

criterion_group!(benches, look_up, ladder, build, generate, coverage, files, lists, record);
criterion_main!(benches);
