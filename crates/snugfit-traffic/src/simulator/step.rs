//! A step with its sequences, as an engine would be handed it.

use std::ops::ControlFlow;
use std::time::Duration;

use snugfit_bucketing::{Limits, Phase, Shape};

use super::scheduler::Round;

/// One forward pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step<'a> {
    /// Prompt or decode.
    pub phase: Phase,
    /// The real, unpadded shape.
    pub shape: Shape,
    /// The simulated time at which it starts.
    pub time: Duration,
    /// What it computes.
    pub sequences: &'a [Sequence<'a>],
}

/// One request's part in a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sequence<'a> {
    /// The request's position in the trace.
    pub request: u64,
    /// The tokens that are in the cache already.
    pub computed: u32,
    /// The tokens to compute: a chunk of the prompt, or one token and its drafts.
    pub new_tokens: u32,
    /// The blocks of the computed and new tokens, in order. Ids are below the phase's
    /// [`cache_blocks`](Limits::cache_blocks), and can change between steps, as they do when a
    /// server defragments its cache.
    pub blocks: &'a [u32],
}

pub(super) fn visit_steps(
    round: &Round<'_>,
    limits: &Limits,
    visit: &mut impl FnMut(&Step<'_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    // The cache is kept in decode's blocks. Where prompts count others, they are numbered afresh.
    let mut fresh_ids = Vec::new();
    if limits.block_size_for(Phase::Decode) != limits.block_size {
        let ends = round.chunks.iter().map(|chunk| chunk.prompt.computed + chunk.tokens);
        let blocks = ends.map(|end| limits.blocks_for(Phase::Prompt, end) as usize).sum();
        fresh_ids.extend((0..limits.num_blocks).cycle().take(blocks));
    }
    let mut fresh_ids = &fresh_ids[..];

    let mut sequences = Vec::with_capacity(round.decoding.len().max(round.chunks.len()));
    for step in round.steps {
        sequences.clear();
        let mut add = |seat, request, computed, new_tokens| {
            let length = limits.blocks_for(step.phase, computed + new_tokens) as usize;
            let fresh = (step.phase == Phase::Prompt).then(|| fresh_ids.split_off(..length));
            let blocks = fresh.flatten().unwrap_or_else(|| &round.cache.table(seat)[..length]);
            sequences.push(Sequence { request, computed, new_tokens, blocks });
        };
        match step.phase {
            Phase::Decode => {
                for (seat, request, computed) in round.decoding.sequences() {
                    add(seat, request, computed, limits.tokens_per_decode());
                }
            }
            Phase::Prompt => {
                for chunk in &round.chunks[step.chunks.clone()] {
                    let prompt = chunk.prompt;
                    add(prompt.seat, prompt.request, prompt.computed, chunk.tokens);
                }
            }
        }
        let time = Duration::from_nanos(step.start);
        visit(&Step { phase: step.phase, shape: step.shape, time, sequences: &sequences })?;
    }
    ControlFlow::Continue(())
}
