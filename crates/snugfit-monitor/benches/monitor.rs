//! The cache and the monitor beside what an engine would otherwise write.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a broken benchmark")]

use std::collections::{HashMap, HashSet};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Barrier, Mutex, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion};
use snugfit_monitor::{Component, Counter, Error, LogOnce, Monitor, ShapeCache};

type Shape = (u32, u32, u32);
type LockedMap = RwLock<HashMap<Shape, Arc<u32>>>;

fn shapes(count: u32) -> Vec<Shape> {
    (0..count).map(|n| (1 << (n % 8), 128 * (n / 8 % 16), 32 * (n / 128))).collect()
}

fn compile(shape: &Shape) -> Result<u32, Error> {
    Ok(shape.0)
}

fn warm_cache(shapes: &[Shape]) -> ShapeCache<Shape, u32> {
    let cache = ShapeCache::new();
    cache.warm_up(shapes.iter().copied()).run(compile).unwrap();
    cache
}

fn warm_map(shapes: &[Shape]) -> LockedMap {
    let map = LockedMap::default();
    for shape in shapes {
        map.write().unwrap().insert(*shape, Arc::new(compile(shape).unwrap()));
    }
    map
}

/// The time for each of `threads` threads to make `count` look-ups at once.
fn look_ups(
    threads: usize,
    count: u64,
    wanted: &[Shape],
    get: impl Fn(&Shape) -> u32 + Sync,
) -> Duration {
    let start = Barrier::new(threads);
    let run = || {
        start.wait();
        let started = Instant::now();
        for shape in wanted.iter().cycle().take(count as usize) {
            black_box(get(shape));
        }
        started.elapsed()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
    })
}

fn hits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("warm cache hit");
    for count in [250, 65_000] {
        let shapes = shapes(count);
        let mut rng = fastrand::Rng::with_seed(0);
        let wanted: Vec<_> = (0..4096).map(|_| *rng.choice(&shapes).unwrap()).collect();
        let (cache, map) = (warm_cache(&shapes), warm_map(&shapes));
        for (threads, label) in [(1, "1 thread"), (2, "2 threads")] {
            let input = &format!("{count} shapes, {label}");
            group.bench_function(BenchmarkId::new("snugfit", input), |bencher| {
                let get = |shape: &Shape| *cache.get_or_compile(shape, compile).unwrap();
                bencher.iter_custom(|count| look_ups(threads, count, &wanted, get));
            });
            // The clone is what lets a step run without holding the lock.
            group.bench_function(BenchmarkId::new("RwLock<HashMap>", input), |bencher| {
                let get = |shape: &Shape| *black_box(Arc::clone(&map.read().unwrap()[shape]));
                bencher.iter_custom(|count| look_ups(threads, count, &wanted, get));
            });
        }
    }
}

/// The cache's own share of a warm-up, which must stay linear. Compiling takes no time here.
fn warm_ups(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("warm-up bookkeeping");
    for count in [250, 65_000] {
        let (shapes, input) = (shapes(count), &format!("{count} shapes"));
        group
            .bench_function(BenchmarkId::new("snugfit", input), |b| b.iter(|| warm_cache(&shapes)));
    }
}

fn scopes_and_counters(criterion: &mut Criterion) {
    let monitor = Monitor::new();
    criterion
        .benchmark_group("compile scope")
        .bench_function(BenchmarkId::new("snugfit", "empty body"), |bencher| {
            bencher
                .iter(|| monitor.compile(Component::Backbone, "", |_| Ok::<_, Error>(())).unwrap());
        })
        .bench_function(BenchmarkId::new("floor: two clock reads", "empty body"), |bencher| {
            bencher.iter(|| Instant::now().elapsed());
        });

    let atomic = AtomicU64::new(0);
    criterion
        .benchmark_group("count an event")
        .bench_function(BenchmarkId::new("snugfit", "1"), |bencher| {
            bencher.iter(|| monitor.counters().increment(black_box(Counter::GraphsSeen)));
        })
        .bench_function(BenchmarkId::new("floor: atomic add", "1"), |bencher| {
            bencher.iter(|| black_box(&atomic).fetch_add(1, Ordering::Relaxed));
        });

    let (once, set) = (LogOnce::<String>::default(), Mutex::new(HashSet::new()));
    let keys: Vec<_> = (0..8).map(|n| format!("shape {n} was not warmed up")).collect();
    let mut keys = keys.iter().cycle();
    criterion
        .benchmark_group("suppress a repeated message")
        .bench_function(BenchmarkId::new("snugfit", "8 keys"), |bencher| {
            bencher.iter(|| once.should_log(keys.next().unwrap().as_str()));
        })
        .bench_function(BenchmarkId::new("Mutex<HashSet>", "8 keys"), |bencher| {
            bencher.iter(|| set.lock().unwrap().insert(keys.next().unwrap().clone()));
        });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    hits(&mut criterion);
    warm_ups(&mut criterion);
    scopes_and_counters(&mut criterion);
    criterion.final_summary();
}
