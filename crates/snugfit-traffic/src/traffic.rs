//! The sum of any number of inputs: what a planner is given.

use std::mem;

use snugfit_bucketing::Histogram;

use crate::counts::Timeline;
use crate::{Counts, Sizes, Skipped};

/// The steps that some inputs amount to. Inputs add up, as the replicas of one service do.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Traffic {
    /// The steps of inputs that have an order in time, in up to ten consecutive slices.
    pub slices: Vec<Counts>,
    /// The steps of the other inputs.
    pub unordered: Counts,
    /// The token counts of steps whose shapes are unknown. They are in `step_tokens` too.
    pub shapeless: Sizes,
    /// Whether some shapes are the buckets that ran, not the real sizes inside them.
    pub padded_only: bool,
    /// The requests that were simulated.
    pub requests: u64,
    /// What was left out.
    pub skipped: Skipped,
}

impl Traffic {
    pub(crate) fn ordered(timeline: Timeline) -> Self {
        Self { slices: timeline.into_slices(), ..Self::default() }
    }

    /// Every step, added up.
    pub fn counts(&self) -> Counts {
        self.slices.iter().chain([&self.unordered]).sum()
    }

    /// Every step by shape, added up.
    pub fn histogram(&self) -> Histogram {
        let parts = self.slices.iter().chain([&self.unordered]);
        parts.flat_map(|part| part.histogram.iter_unsorted()).collect()
    }

    /// The number of steps, with or without a shape.
    pub fn steps(&self) -> u64 {
        let parts = self.slices.iter().chain([&self.unordered]);
        parts.fold(self.shapeless.total(), |steps, part| {
            steps.saturating_add(part.histogram.total())
        })
    }

    /// Splits off about the last `share` of the slices, at least one, so that a plan fitted to
    /// the rest can be judged on it. Returns (the rest, that later part), or `None` if there are
    /// not two slices. Steps without an order stay with the rest.
    pub fn hold_out(&self, share: f64) -> Option<(Counts, Counts)> {
        let most = self.slices.len().checked_sub(1).filter(|&most| most > 0)?;
        let later = ((self.slices.len() as f64 * share).round() as usize).clamp(1, most);
        let (earlier, later) = self.slices.split_at(self.slices.len() - later);
        Some((earlier.iter().chain([&self.unordered]).sum(), later.iter().sum()))
    }

    /// Adds `other`, laying the slices of both side by side from start to end.
    pub fn merge(&mut self, mut other: Self) {
        if other.slices.len() > self.slices.len() {
            mem::swap(&mut self.slices, &mut other.slices);
        }
        let (ours, theirs) = (self.slices.len(), other.slices.len());
        for (index, slice) in other.slices.iter().enumerate() {
            self.slices[index * ours / theirs].merge(slice);
        }
        self.unordered.merge(&other.unordered);
        self.shapeless.merge(&other.shapeless);
        self.padded_only |= other.padded_only;
        self.requests = self.requests.saturating_add(other.requests);
        self.skipped.merge(&other.skipped);
    }
}

impl From<Histogram> for Traffic {
    fn from(histogram: Histogram) -> Self {
        Self { unordered: Counts { histogram, ..Counts::default() }, ..Self::default() }
    }
}
