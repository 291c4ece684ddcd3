//! Traffic as the single numbers that other engines pad.

use std::collections::BTreeMap;
use std::fmt;

use snugfit_bucketing::{Histogram, Limits, Phase};

/// A number that an engine pads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Axis {
    /// All the tokens of a scheduler step.
    StepTokens,
    /// All the tokens of a scheduler step that has a prompt among them.
    MixedTokens,
    /// The tokens of a pass that holds only prompts.
    PrefillTokens,
    /// The requests in a decode step.
    DecodeRequests,
    /// The length of a whole prompt.
    PromptLength,
    /// The longest sequence in a decode step.
    SequenceLength,
}

impl Axis {
    /// The name used in stored plans and in messages.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::StepTokens => "step_tokens",
            Self::MixedTokens => "mixed_tokens",
            Self::PrefillTokens => "prefill_tokens",
            Self::DecodeRequests => "decode_requests",
            Self::PromptLength => "prompt_length",
            Self::SequenceLength => "sequence_length",
        }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How many steps had each size, along each axis that is known.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AxisCounts {
    counts: BTreeMap<(Axis, u32), u64>,
}

impl AxisCounts {
    /// What shapes alone can tell. Each pass counts as a step of its own, and the lengths of whole
    /// prompts and sequences stay unknown. Add better figures [`with`](Self::with) them.
    pub fn from_shapes(shapes: &Histogram, limits: &Limits) -> Self {
        let mut sizes = Self::default();
        for (phase, shape, count) in shapes.iter_unsorted() {
            let tokens = shape.batch.saturating_mul(shape.query);
            sizes.add(Axis::StepTokens, tokens, count);
            if phase == Phase::Prompt {
                sizes.add(Axis::MixedTokens, tokens, count);
                sizes.add(Axis::PrefillTokens, tokens, count);
            } else {
                let requests = shape.batch.div_ceil(limits.tokens_per_decode());
                sizes.add(Axis::DecodeRequests, requests, count);
            }
        }
        sizes
    }

    /// Replaces what is known of `axis` by these sizes and their counts, unless there are none.
    #[must_use]
    pub fn with(mut self, axis: Axis, steps: impl IntoIterator<Item = (u32, u64)>) -> Self {
        let mut steps = steps.into_iter().peekable();
        if steps.peek().is_some() {
            self.counts.retain(|&(other, _), _| other != axis);
            steps.for_each(|(size, count)| self.add(axis, size, count));
        }
        self
    }

    /// The sizes along `axis` in ascending order, with their counts.
    pub fn along(&self, axis: Axis) -> impl Iterator<Item = (u32, u64)> + Clone {
        self.counts.range((axis, 0)..=(axis, u32::MAX)).map(|(&(_, size), &count)| (size, count))
    }

    fn add(&mut self, axis: Axis, size: u32, count: u64) {
        if size > 0 && count > 0 {
            let total = self.counts.entry((axis, size)).or_default();
            *total = total.saturating_add(count);
        }
    }
}
