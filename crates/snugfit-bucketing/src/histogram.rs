//! Counts of steps by phase and shape.

use foldhash::HashMap;

use crate::{Phase, Shape};

/// How many steps had each shape. Histograms add up, which is how replicas are merged.
///
/// Counts saturate at `u64::MAX`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: HashMap<(Phase, Shape), u64>,
}

impl Histogram {
    /// An empty histogram.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts `count` more steps of this shape.
    #[inline]
    pub fn add(&mut self, phase: Phase, shape: Shape, count: u64) {
        if count > 0 {
            let total = self.counts.entry((phase, shape)).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// Adds every count of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.extend(other.iter_unsorted());
    }

    /// The steps that had exactly this shape.
    pub fn count(&self, phase: Phase, shape: Shape) -> u64 {
        self.counts.get(&(phase, shape)).copied().unwrap_or(0)
    }

    /// The number of steps.
    pub fn total(&self) -> u64 {
        self.counts.values().fold(0, |total, &count| total.saturating_add(count))
    }

    /// The number of distinct shapes.
    pub fn len(&self) -> usize {
        self.counts.len()
    }

    /// Whether no step was counted.
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// Every shape with its count, ascending, prompts first. Each call sorts a copy.
    pub fn iter(&self) -> std::vec::IntoIter<(Phase, Shape, u64)> {
        let mut entries: Vec<_> = self.iter_unsorted().collect();
        entries.sort_unstable();
        entries.into_iter()
    }

    /// Every shape with its count, in an order that differs from run to run.
    pub fn iter_unsorted(&self) -> impl ExactSizeIterator<Item = (Phase, Shape, u64)> {
        self.counts.iter().map(|(&(phase, shape), &count)| (phase, shape, count))
    }
}

impl Extend<(Phase, Shape, u64)> for Histogram {
    fn extend<I: IntoIterator<Item = (Phase, Shape, u64)>>(&mut self, entries: I) {
        for (phase, shape, count) in entries {
            self.add(phase, shape, count);
        }
    }
}

impl FromIterator<(Phase, Shape, u64)> for Histogram {
    fn from_iter<I: IntoIterator<Item = (Phase, Shape, u64)>>(entries: I) -> Self {
        let mut histogram = Self::new();
        histogram.extend(entries);
        histogram
    }
}

impl IntoIterator for &Histogram {
    type Item = (Phase, Shape, u64);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// A histogram of fixed size, for a running server. Recording never allocates.
///
/// When it is full it rounds shapes up to fewer significant bits, so no step is lost and a bucket
/// that holds a recorded shape holds the real one. No axis is rounded past its largest real value,
/// but a shape rounded on two axes at once can lie slightly beyond what is reachable.
///
/// ```
/// use snugfit_bucketing::{BoundedHistogram, Phase, Shape};
///
/// let mut recent = BoundedHistogram::new(64);
/// for blocks in 1..=10_000 {
///     recent.record(Phase::Decode, Shape::new(8, 1, blocks));
/// }
/// assert!(recent.histogram().len() <= 64);
/// assert_eq!(recent.histogram().total(), 10_000);
/// ```
#[derive(Debug)]
pub struct BoundedHistogram {
    histogram: Histogram,
    /// Holds the entries while they are rounded.
    scratch: Vec<(Phase, Shape, u64)>,
    capacity: usize,
    /// Significant bits kept on each axis.
    bits: u32,
    /// The largest real value of each axis, by phase.
    largest: [Shape; 2],
}

impl BoundedHistogram {
    const NOTHING: [Shape; 2] = [Shape::new(0, 0, 0); 2];

    /// A histogram of at most `capacity` shapes, which is kept between 8 and 2²².
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.clamp(8, 1 << 22);
        let counts = HashMap::with_capacity_and_hasher(capacity, Default::default());
        Self {
            histogram: Histogram { counts },
            scratch: Vec::with_capacity(capacity),
            capacity,
            bits: u32::BITS,
            largest: Self::NOTHING,
        }
    }

    /// Counts one step.
    #[inline]
    pub fn record(&mut self, phase: Phase, shape: Shape) {
        self.largest[phase as usize] = self.largest[phase as usize].union(shape);
        self.histogram.add(phase, self.rounded(phase, shape), 1);
        if self.histogram.len() == self.capacity {
            self.coarsen();
        }
    }

    /// The counts so far.
    pub fn histogram(&self) -> &Histogram {
        &self.histogram
    }

    /// Whether every shape is still as it was recorded.
    pub fn is_exact(&self) -> bool {
        self.bits == u32::BITS
    }

    /// Forgets every step and returns to exact shapes.
    pub fn clear(&mut self) {
        self.histogram.counts.clear();
        self.bits = u32::BITS;
        self.largest = Self::NOTHING;
    }

    #[inline]
    fn rounded(&self, phase: Phase, shape: Shape) -> Shape {
        let round = |value: u32, largest: u32| {
            if self.bits == 0 {
                return largest;
            }
            let dropped = (u32::BITS - value.leading_zeros()).saturating_sub(self.bits);
            let mask = (1 << dropped) - 1;
            value.checked_add(mask).map_or(largest, |above| largest.min(above & !mask))
        };
        let largest = self.largest[phase as usize];
        Shape {
            batch: round(shape.batch, largest.batch),
            query: round(shape.query, largest.query),
            blocks: round(shape.blocks, largest.blocks),
        }
    }

    /// Frees a quarter of the room. With no bits left there is one shape a phase, so this ends.
    #[cold]
    fn coarsen(&mut self) {
        let top = self.largest[0].union(self.largest[1]);
        let widest = u32::BITS - (top.batch | top.query | top.blocks).leading_zeros();
        // While values climb, old entries sit at what was then the largest value. Rounding again
        // at the same precision merges them, so that comes before giving up a bit.
        self.bits = self.bits.min(widest.saturating_sub(1));
        loop {
            let entries = self.histogram.counts.drain();
            self.scratch.extend(entries.map(|((phase, shape), count)| (phase, shape, count)));
            while let Some((phase, shape, count)) = self.scratch.pop() {
                self.histogram.add(phase, self.rounded(phase, shape), count);
            }
            if self.histogram.len() <= self.capacity / 4 * 3 {
                return;
            }
            self.bits -= 1;
        }
    }
}
