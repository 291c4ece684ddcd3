//! Recording and scraping, beside the same work done with prometheus-client alone.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use snugfit_metrics::{Format, Metrics, Phase, Registry, Step};

/// A decode step, and the index of its bucket.
struct Sample {
    bucket: usize,
    shape: [u32; 3],
    host_time: Duration,
}

fn bucket_shape(index: usize) -> [u32; 3] {
    [8 * (index as u32 / 25 + 1), 1, 128 * (index as u32 % 25 + 1)]
}

/// A power of two of steps that visit every bucket, in no order.
fn samples(buckets: usize) -> Vec<Sample> {
    let mut random = fastrand::Rng::with_seed(1);
    let sample = |index| {
        let bucket = index % buckets;
        let [batch, query, blocks] = bucket_shape(bucket);
        let shape = [batch - random.u32(..8), query, blocks - random.u32(..128)];
        Sample { bucket, shape, host_time: Duration::from_nanos(random.u64(1_000..200_000)) }
    };
    let mut samples: Vec<_> = (0..4096).map(sample).collect();
    random.shuffle(&mut samples);
    samples
}

fn snugfit(registry: &mut Registry, buckets: usize) -> impl Fn(&Sample) + Sync + use<> {
    let model = Metrics::register(registry).model("llama");
    let plan: Vec<_> = (0..buckets).map(|i| model.bucket(Phase::Decode, bucket_shape(i))).collect();
    move |sample| {
        let step = Step::new(Phase::Decode, sample.shape).host_time(sample.host_time);
        plan[sample.bucket].record(step);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct PhaseLabels {
    model: &'static str,
    phase: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct BucketLabels {
    model: &'static str,
    phase: &'static str,
    bucket: String,
}

const DECODE: PhaseLabels = PhaseLabels { model: "llama", phase: "decode" };

/// The same series as prometheus-client's families, with every label set built in advance.
struct Plain {
    labels: Vec<BucketLabels>,
    steps: Family<BucketLabels, Counter>,
    real_shape: [Family<BucketLabels, Counter>; 3],
    totals: [Family<PhaseLabels, Counter>; 4],
    host_time: Family<PhaseLabels, Histogram>,
}

impl Plain {
    fn register(registry: &mut Registry, buckets: usize) -> Self {
        let labels = (0..buckets).map(bucket_shape).map(|[batch, query, blocks]| BucketLabels {
            model: DECODE.model,
            phase: DECODE.phase,
            bucket: format!("{batch}x{query}x{blocks}"),
        });
        let plain = Self {
            labels: labels.collect(),
            steps: Family::default(),
            real_shape: Default::default(),
            totals: Default::default(),
            host_time: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(1e-6, 2.15, 22))
            }),
        };
        registry.register("snugfit_bucket_steps", "", plain.steps.clone());
        for (axis, family) in ["batch", "query", "blocks"].iter().zip(&plain.real_shape) {
            registry.register(format!("snugfit_bucket_real_{axis}"), "", family.clone());
        }
        let totals = ["real_tokens", "padded_tokens", "real_blocks", "padded_blocks"];
        for (name, family) in totals.iter().zip(&plain.totals) {
            registry.register(format!("snugfit_{name}"), "", family.clone());
        }
        registry.register("snugfit_step_host_seconds", "", plain.host_time.clone());
        plain
    }

    /// Six observations. The real shape's three sums are left out, in the baseline's favour.
    fn look_up_and_record(&self, sample: &Sample) {
        self.steps.get_or_create(&self.labels[sample.bucket]).inc();
        for (family, amount) in self.totals.iter().zip(amounts(sample)) {
            family.get_or_create(&DECODE).inc_by(amount);
        }
        self.host_time.get_or_create(&DECODE).observe(sample.host_time.as_secs_f64());
    }

    /// The same six, on handles that were looked up once.
    fn cached(&self) -> impl Fn(&Sample) + Sync + use<> {
        let steps: Vec<_> = self.labels.iter().map(|l| self.steps.get_or_create_owned(l)).collect();
        let totals = self.totals.each_ref().map(|family| family.get_or_create_owned(&DECODE));
        let host_time = self.host_time.get_or_create_owned(&DECODE);
        move |sample| {
            steps[sample.bucket].inc();
            for (counter, amount) in totals.iter().zip(amounts(sample)) {
                counter.inc_by(amount);
            }
            host_time.observe(sample.host_time.as_secs_f64());
        }
    }

    fn record_real_shape(&self, sample: &Sample) {
        for (family, size) in self.real_shape.iter().zip(sample.shape) {
            family.get_or_create(&self.labels[sample.bucket]).inc_by(size.into());
        }
    }
}

fn amounts(sample: &Sample) -> [u64; 4] {
    let padded = bucket_shape(sample.bucket);
    [sample.shape[0], padded[0], sample.shape[2], padded[2]].map(u64::from)
}

/// The time until each of `threads` has recorded `steps` steps.
fn time(
    threads: usize,
    steps: u64,
    samples: &[Sample],
    record: impl Fn(&Sample) + Sync,
) -> Duration {
    let ready = Barrier::new(threads);
    let work = |thread: usize| {
        let own = samples.iter().cycle().skip(thread * samples.len() / threads);
        ready.wait();
        let start = Instant::now();
        own.take(steps as usize).for_each(|sample| record(black_box(sample)));
        start.elapsed()
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        workers.into_iter().map(|w| w.join().expect("no worker panics")).max().unwrap_or_default()
    })
}

fn record_a_step(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("record a step");
    for (input, buckets, threads) in [
        ("1 bucket", 1, 1),
        ("1,000 buckets", 1000, 1),
        ("1 bucket, 2 threads", 1, 2),
        ("1,000 buckets, 2 threads", 1000, 2),
    ] {
        let samples = samples(buckets);
        let ours = snugfit(&mut Registry::default(), buckets);
        let plain = Plain::register(&mut Registry::default(), buckets);
        let cached = plain.cached();
        group.bench_function(BenchmarkId::new("snugfit", input), |b| {
            b.iter_custom(|steps| time(threads, steps, &samples, &ours));
        });
        group.bench_function(BenchmarkId::new("Family look-ups", input), |b| {
            b.iter_custom(|steps| time(threads, steps, &samples, |s| plain.look_up_and_record(s)));
        });
        group.bench_function(BenchmarkId::new("prometheus-client handles", input), |b| {
            b.iter_custom(|steps| time(threads, steps, &samples, &cached));
        });
    }
}

fn scrape(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("scrape");
    for (input, buckets) in [("50 buckets", 50), ("1,000 buckets", 1000)] {
        let (mut ours, mut theirs) = (Registry::default(), Registry::default());
        let record = snugfit(&mut ours, buckets);
        let plain = Plain::register(&mut theirs, buckets);
        for sample in &samples(buckets) {
            record(sample);
            plain.look_up_and_record(sample);
            plain.record_real_shape(sample);
        }
        for (name, registry) in [("snugfit", &ours), ("prometheus-client", &theirs)] {
            group.bench_function(BenchmarkId::new(name, input), |b| {
                b.iter(|| Format::Text.encode(registry));
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    record_a_step(&mut criterion);
    scrape(&mut criterion);
    criterion.final_summary();
}
