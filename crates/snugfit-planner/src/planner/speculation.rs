//! Translates between a bucket file's entries and the steps of speculative decoding.
//!
//! A file counts decode in sequences. A step has a row for each of a sequence's tokens, and the
//! engine derives the buckets for that itself. Without speculation, entries are simply buckets.

use snugfit_bucketing::{Limits, Phase, Shape};

/// The limits on a bucket file's entries.
pub(super) fn entry_limits(limits: &Limits) -> Limits {
    Limits { num_speculative_tokens: 0, ..*limits }
}

/// The smallest entry that leads to a bucket for this step.
pub(super) fn entry_for(limits: &Limits, phase: Phase, step: Shape) -> Shape {
    let (rows, blocks) = multipliers(limits, phase);
    Shape::new(step.batch.div_ceil(rows), step.query, step.blocks.div_ceil(blocks))
}

/// The step that an entry stands for, with all its draft tokens.
pub(super) fn step_for(limits: &Limits, phase: Phase, entry: Shape) -> Shape {
    let (rows, blocks) = multipliers(limits, phase);
    Shape::new(entry.batch * rows, entry.query, entry.blocks.saturating_mul(blocks))
}

/// The buckets that the engine compiles for one entry.
pub(super) fn compiled(limits: &Limits, phase: Phase, entry: Shape) -> impl Iterator<Item = Shape> {
    let derived = limits.speculative_buckets(entry).filter(move |_| phase == Phase::Decode);
    std::iter::once(entry).chain(derived)
}

fn multipliers(limits: &Limits, phase: Phase) -> (u32, u32) {
    let tokens = if phase == Phase::Decode { limits.tokens_per_decode() } else { 1 };
    (tokens, if limits.contiguous_pa { 1 } else { tokens })
}
