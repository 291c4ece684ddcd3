//! Sums over steps, as plain integers.
//!
//! They wrap, which Prometheus reads as a counter reset; saturating would read as silence.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::Step;

/// Upper bounds in microseconds, from a warm step in Rust to one that waits for a compile.
const HOST_MICROS: [u64; 22] = [
    1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000,
    200_000, 500_000, 1_000_000, 2_000_000, 5_000_000, 10_000_000,
];

#[derive(Debug, Clone, Default)]
pub(super) struct Tally {
    pub(super) steps: u64,
    /// The steps that are missing from the sums below.
    pub(super) unmeasured: u64,
    pub(super) real_shape: [u64; 3],
    pub(super) real_tokens: u64,
    pub(super) padded_tokens: u64,
    pub(super) real_blocks: u64,
    pub(super) padded_blocks: u64,
    pub(super) host_time: HostTime,
}

impl Tally {
    #[inline]
    pub(super) fn record(&mut self, real: &Step, padded: &Step) {
        add(&mut self.steps, 1);
        add_each(&mut self.real_shape, &real.shape.map(u64::from));
        add(&mut self.real_tokens, real.tokens);
        add(&mut self.padded_tokens, padded.tokens);
        add(&mut self.real_blocks, real.blocks);
        add(&mut self.padded_blocks, padded.blocks);
        if let Some(elapsed) = real.host_time {
            self.host_time.observe(elapsed);
        }
    }

    pub(super) fn record_unmeasured(&mut self) {
        add(&mut self.steps, 1);
        add(&mut self.unmeasured, 1);
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        add(&mut self.steps, other.steps);
        add(&mut self.unmeasured, other.unmeasured);
        add_each(&mut self.real_shape, &other.real_shape);
        add(&mut self.real_tokens, other.real_tokens);
        add(&mut self.padded_tokens, other.padded_tokens);
        add(&mut self.real_blocks, other.real_blocks);
        add(&mut self.padded_blocks, other.padded_blocks);
        add(&mut self.host_time.nanos, other.host_time.nanos);
        add_each(&mut self.host_time.counts, &other.host_time.counts);
    }
}

/// A histogram that, unlike prometheus-client's, has no lock of its own and can be added up.
#[derive(Debug, Clone, Default)]
pub(super) struct HostTime {
    nanos: u64,
    counts: [u64; HOST_MICROS.len() + 1],
}

impl HostTime {
    #[inline]
    fn observe(&mut self, elapsed: Duration) {
        let nanos = u64::try_from(elapsed.as_nanos()).unwrap_or(u64::MAX);
        let micros = nanos.div_ceil(1000);
        add(&mut self.nanos, nanos);
        add(&mut self.counts[HOST_MICROS.partition_point(|&bound| bound < micros)], 1);
    }
}

impl EncodeMetric for HostTime {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let bounds = HOST_MICROS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
        let counts: Vec<_> = bounds.zip(self.counts).collect();
        let (seconds, count) = (self.nanos as f64 / 1e9, self.counts.iter().sum());
        encoder.encode_histogram::<NoLabelSet>(seconds, count, &counts, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

#[inline]
fn add(sum: &mut u64, value: u64) {
    *sum = sum.wrapping_add(value);
}

#[inline]
fn add_each<const N: usize>(sums: &mut [u64; N], values: &[u64; N]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        add(sum, value);
    }
}
