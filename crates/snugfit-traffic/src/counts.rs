//! What is counted about a stretch of traffic, and how a long stretch is cut into slices.

use foldhash::HashMap;
use snugfit_bucketing::Histogram;

/// The most slices that an input is cut into.
pub(crate) const SLICES: usize = 10;

/// How often each value of one number occurred.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sizes(HashMap<u32, u64>);

impl Sizes {
    /// Counts `count` more occurrences of `size`.
    #[inline]
    pub fn add(&mut self, size: u32, count: u64) {
        if count > 0 {
            let total = self.0.entry(size).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// Adds every count of `other`.
    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&size, &count)| self.add(size, count));
    }

    /// The number of occurrences.
    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |total, &count| total.saturating_add(count))
    }

    /// The number of distinct sizes.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether nothing was counted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every size with its count, ascending. Each call sorts a copy.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u32, u64)> + use<> {
        let mut entries: Vec<_> = self.0.iter().map(|(&size, &count)| (size, count)).collect();
        entries.sort_unstable();
        entries.into_iter()
    }
}

/// The steps of a stretch of traffic, by shape and by the single numbers that other engines
/// bucket. A count that the source cannot tell is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Steps by phase and shape.
    pub histogram: Histogram,
    /// Scheduler rounds by their new tokens, prompt and decode together.
    pub step_tokens: Sizes,
    /// Those of `step_tokens` that hold some prompt, which vLLM calls mixed.
    pub mixed_step_tokens: Sizes,
    /// Requests by the length of the whole prompt.
    pub prompt_lengths: Sizes,
    /// Decode steps by their longest sequence, in tokens rounded up to a multiple of 16.
    pub longest_sequences: Sizes,
}

impl Counts {
    /// Adds every count of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.histogram.merge(&other.histogram);
        self.step_tokens.merge(&other.step_tokens);
        self.mixed_step_tokens.merge(&other.mixed_step_tokens);
        self.prompt_lengths.merge(&other.prompt_lengths);
        self.longest_sequences.merge(&other.longest_sequences);
    }

    /// Whether no step was counted.
    pub fn is_empty(&self) -> bool {
        self.entries() == 0
    }

    /// The distinct shapes and token counts, which is what memory follows.
    pub(crate) fn entries(&self) -> usize {
        self.histogram.len() + self.step_tokens.len()
    }
}

impl<'a> std::iter::Sum<&'a Self> for Counts {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut whole = Self::default();
        parts.for_each(|part| whole.merge(part));
        whole
    }
}

/// Counts in consecutive slices of equal width, which doubles whenever the slices run out.
#[derive(Debug)]
pub(crate) struct Timeline {
    slices: Vec<Counts>,
    width: u64,
}

impl Timeline {
    /// Slices for positions below `expected`. Positions beyond it still work.
    pub(crate) fn new(expected: u64) -> Self {
        Self { slices: Vec::new(), width: expected.div_ceil(SLICES as u64).max(1) }
    }

    /// The slice that holds `position`, which numbers the requests or steps of an input.
    #[inline]
    pub(crate) fn at(&mut self, position: u64) -> &mut Counts {
        while position / self.width >= SLICES as u64 {
            self.slices = self.slices.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.width *= 2;
        }
        let index = (position / self.width) as usize;
        if index >= self.slices.len() {
            self.slices.resize_with(index + 1, Counts::default);
        }
        &mut self.slices[index]
    }

    /// The distinct shapes and token counts of each slice, added up.
    pub(crate) fn entries(&self) -> usize {
        self.slices.iter().map(Counts::entries).sum()
    }

    pub(crate) fn into_slices(mut self) -> Vec<Counts> {
        self.slices.retain(|slice| !slice.is_empty());
        self.slices
    }
}
