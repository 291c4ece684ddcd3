//! A whole warm step, beside the same work put together the obvious way.

#![expect(clippy::unwrap_used, reason = "a benchmark")]

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use snugfit::bucketing::{Limits, Phase, Plan, Settings, Shape};
use snugfit::device::Host;
use snugfit::metrics::ModelMetrics;
use snugfit::metrics::prometheus_client::metrics::{counter::Counter, family::Family};
use snugfit::padding::{Layout, Mode, Sequence};
use snugfit::{BoxError, Inputs, Model, Runner};

/// Batches to cycle through, so that no branch predictor learns one.
const BATCHES: usize = 64;

struct Idle;

impl Model<Host> for Idle {
    type Executable = ();
    type Output = ();

    fn compile(&self, _: Inputs<'_, Host>) -> Result<(), BoxError> {
        Ok(())
    }

    fn execute(&self, (): &(), inputs: Inputs<'_, Host>) -> Result<(), BoxError> {
        black_box(inputs);
        Ok(())
    }
}

/// Bisect and scan, new arrays, an upload of each, a locked map and labelled counters. It borrows
/// our padding and our device, so only the way that they are joined is compared.
fn obvious<'a>(
    plan: &'a Plan,
    phase: Phase,
    counters: &'a Family<Vec<(&'static str, String)>, Counter>,
) -> impl Fn(&[Sequence<'_>]) + use<'a> {
    let Limits { block_size, num_blocks, .. } = Limits::default();
    let mode = if phase == Phase::Prompt { Mode::RectangularPrefill } else { Mode::PagedDecode };
    let layout = Layout::new(mode, block_size, num_blocks).unwrap();
    let (device, buckets) = (Host::open().unwrap(), plan[phase].as_slice());
    let cache = Mutex::new(buckets.iter().map(|&bucket| (bucket, ())).collect::<HashMap<_, _>>());
    move |batch| {
        let step = layout.step(batch).unwrap();
        let shape = Shape::from(step.shape());
        let later = &buckets[buckets.partition_point(|&bucket| bucket < shape)..];
        let bucket = *later.iter().find(|bucket| bucket.holds(shape)).unwrap();
        let upload = |array: snugfit::padding::ndarray::ArrayD<i32>| {
            device.upload_slice(array.shape(), array.as_slice().unwrap()).unwrap()
        };
        black_box((step.inputs(bucket).unwrap().map(upload), cache.lock().unwrap().get(&bucket)));
        counters.get_or_create(&vec![("bucket", bucket.to_string())]).inc();
    }
}

/// The time for each of `threads` threads to run `steps` steps on a replica of its own.
fn race<S: Fn(&[Sequence<'_>])>(
    threads: usize,
    steps: u64,
    batches: &[Vec<Sequence<'_>>],
    replica: impl Fn() -> S + Sync,
) -> Duration {
    let ready = Barrier::new(threads);
    let run = || {
        let step = replica();
        batches.iter().for_each(|batch| step(batch));
        ready.wait();
        let start = Instant::now();
        batches.iter().cycle().take(steps as usize).for_each(|batch| step(batch));
        start.elapsed()
    };
    thread::scope(|scope| {
        let runs: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        runs.into_iter().map(|run| run.join().unwrap()).max().unwrap()
    })
}

fn warm_step(c: &mut Criterion) {
    let limits = Limits::default();
    let plan = Settings::default().plan(&limits).unwrap().complete(&limits);
    let (metrics, counters) = (ModelMetrics::default(), Family::default());
    let mut random = fastrand::Rng::with_seed(7);
    let ids: Vec<_> = (0..8192).map(|_| random.u32(..limits.num_blocks)).collect();

    let mut group = c.benchmark_group("warm step");
    for (name, phase, rows, new) in [
        ("decode 8", Phase::Decode, 5..=8, 1..=1),
        ("decode 256", Phase::Decode, 200..=256, 1..=1),
        ("prompt 2k", Phase::Prompt, 1..=1, 1000..=2048),
    ] {
        let mut batch = || {
            let rows = random.usize(rows.clone());
            let sequence = |_| Sequence {
                tokens: &ids[..random.usize(new.clone())],
                computed: random.u32(..8000),
                block_table: &ids[random.usize(..8000)..],
            };
            (0..rows).map(sequence).collect()
        };
        let batches: Vec<_> = (0..BATCHES).map(|_| batch()).collect();
        let ours = || {
            let runner = Runner::new(Host::open().unwrap(), Idle, limits).unwrap();
            let runner = runner.metrics(metrics.clone());
            runner.warm_up(plan.clone()).run().unwrap();
            move |batch: &[Sequence<'_>]| _ = runner.step(phase, batch).unwrap()
        };
        for (threads, label) in [(1, "1 thread"), (2, "2 threads")] {
            let input = format!("{name}, {label}");
            group.bench_function(BenchmarkId::new("snugfit", &input), |b| {
                b.iter_custom(|steps| race(threads, steps, &batches, ours));
            });
            group.bench_function(BenchmarkId::new("obvious Rust", &input), |b| {
                let theirs = || obvious(&plan, phase, &counters);
                b.iter_custom(|steps| race(threads, steps, &batches, theirs));
            });
        }
    }
}

criterion_group!(benches, warm_step);
criterion_main!(benches);
