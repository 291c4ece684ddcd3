//! A histogram that, unlike prometheus-client's, has no lock of its own and can be added up.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::tally::{add, add_each};

/// Upper bounds in microseconds, from a warm step in Rust to one that waits for a compile.
const MICROS: [u64; 22] = [
    1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000,
    200_000, 500_000, 1_000_000, 2_000_000, 5_000_000, 10_000_000,
];

/// For each power of two of nanoseconds, its slot and that slot's bound.
///
/// Bounds at least double, so a time short of the next power is in that slot or the one after.
const POWERS: [(usize, u64); 64] = {
    let mut powers = [(MICROS.len(), u64::MAX); 64];
    let (mut power, mut slot) = (0, 0);
    while slot < MICROS.len() {
        let bound = MICROS[slot] * 1000;
        if 1 << power <= bound {
            powers[power] = (slot, bound);
            power += 1;
        } else {
            slot += 1;
        }
    }
    powers
};

#[derive(Debug, Clone, Default)]
pub(super) struct HostTime {
    nanos: u64,
    counts: [u64; MICROS.len() + 1],
}

impl HostTime {
    #[inline]
    pub(super) fn observe(&mut self, elapsed: Duration) {
        let nanos = u64::try_from(elapsed.as_nanos()).unwrap_or(u64::MAX);
        add(&mut self.nanos, nanos);
        add(&mut self.counts[slot(nanos)], 1);
    }
}

/// The index of the first bound that is not below `nanos`.
#[inline]
fn slot(nanos: u64) -> usize {
    let (slot, bound) = POWERS[nanos.max(1).ilog2() as usize];
    slot + usize::from(nanos > bound)
}

impl AddAssign<&Self> for HostTime {
    fn add_assign(&mut self, other: &Self) {
        add(&mut self.nanos, other.nanos);
        add_each(&mut self.counts, &other.counts);
    }
}

impl EncodeMetric for HostTime {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let bounds = MICROS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
        let counts: Vec<_> = bounds.zip(self.counts).collect();
        let (seconds, count) = (self.nanos as f64 / 1e9, self.counts.iter().sum());
        encoder.encode_histogram::<NoLabelSet>(seconds, count, &counts, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

#[cfg(test)]
mod tests {
    use super::{MICROS, slot};

    #[test]
    fn the_table_agrees_with_a_search_around_every_bound_and_power() {
        let bounds = MICROS.map(|micros| micros * 1000);
        let edges = bounds.into_iter().chain((0..64).map(|power| 1 << power));
        for nanos in edges.flat_map(|edge| [edge - 1, edge, edge + 1]).chain([u64::MAX]) {
            assert_eq!(slot(nanos), bounds.partition_point(|&bound| bound < nanos), "{nanos}");
        }
    }
}
