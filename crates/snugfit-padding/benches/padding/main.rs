//! Padding beside the memory floor and the obvious way to write it.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a broken benchmark")]

mod rows;
mod steps;

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};

/// Each contender cycles through this many random inputs, so that it cannot learn their lengths.
const VARIANTS: u64 = 8;

/// One operation on one kind of input.
struct Case<'a> {
    criterion: &'a mut Criterion,
    operation: &'a str,
    input: &'a str,
}

impl Case<'_> {
    fn time<I, O>(&mut self, contender: &str, inputs: &[I], mut run: impl FnMut(&I) -> O) {
        let id = BenchmarkId::new(contender, self.input);
        let mut inputs = inputs.iter().cycle();
        self.criterion.benchmark_group(self.operation).bench_function(id, |bencher| {
            bencher.iter(|| run(black_box(inputs.next().unwrap())));
        });
    }

    /// The same bytes by one copy from a flat source and one fill.
    fn floor<T: Copy>(&mut self, sources: &[Vec<T>], pad: T, out: &mut [T]) {
        self.time("floor: copy and fill", sources, |source| {
            let (real, padding) = black_box(&mut *out).split_at_mut(source.len());
            real.copy_from_slice(source);
            padding.fill(black_box(pad));
        });
    }
}

fn variants<T>(mut make: impl FnMut(&mut fastrand::Rng) -> T) -> Vec<T> {
    (0..VARIANTS).map(|seed| make(&mut fastrand::Rng::with_seed(seed))).collect()
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    rows::bench(&mut criterion);
    steps::bench(&mut criterion);
    criterion.final_summary();
}
