//! The steps that a scheduler makes of traffic about which nothing is known.
//!
//! Lengths and loads are log-uniform, which favours no scale. The structure comes from the
//! scheduler: it cuts prompts into chunks at the token budget, and admits sequences until the batch
//! or the cache is full.

use snugfit_bucketing::{Limits, Phase, Shape};

use super::dice::{Dice, whole};

/// Shorter prompts take a negligible share of a server's time.
const SHORTEST_PROMPT: f64 = 128.0;
/// The mean length of a batch's sequences is less extreme than any one prompt's: at least this
/// many tokens, and at most this share of the model's length.
const SHORTEST_MEAN: f64 = 192.0;
const LONGEST_MEAN: f64 = 0.75;
/// The share of prompts that find a prefix in the cache.
const CACHE_HITS: f64 = 0.3;
/// The share of prompts that start in what another prompt left of the budget.
const LATE_STARTS: f64 = 0.3;
/// The share of fresh prompts that share a step, where the server allows it.
const GROUPED: f64 = 0.3;
/// Demand reaches this multiple of what the batch can hold, so a full batch is common.
const OVERLOAD: f64 = 1.25;
/// The share of workloads whose sequences have blocks in common.
const SHARING: f64 = 0.1;

/// Adds the steps of one prompt, with their counts.
pub(crate) fn prompt(limits: &Limits, dice: &mut Dice, mut add: impl FnMut(Shape, f64)) {
    let longest = limits.max_model_len;
    let length = whole(length_between(SHORTEST_PROMPT, longest.into(), dice), longest);
    let decodes = dice.log_uniform(1.0, f64::from(limits.largest_batch(Phase::Decode))) as u32;
    let budget = limits.max_num_batched_tokens;
    let chunk = budget - decodes.min(budget / 2);

    // Anything from a system prompt to all the earlier turns of a conversation.
    let prefix = dice.log_uniform(1.0, f64::from(length.div_ceil(limits.block_size))) as u32;
    let cached = if dice.chance(CACHE_HITS) { prefix * limits.block_size } else { 0 };
    let cached = cached.min(length - 1);
    let leftover = whole(dice.unit() * f64::from(chunk), chunk);
    let first = if dice.chance(LATE_STARTS) { leftover } else { chunk }.min(length - cached);

    let most_rows = if limits.merged_prefill {
        limits.max_num_seqs
    } else {
        limits.largest_batch(Phase::Prompt)
    };
    let rows = dice.log_uniform(1.0, f64::from(most_rows.min(chunk / first)) + 1.0) as u32;
    let rows = if dice.chance(GROUPED) && cached == 0 { rows.max(1) } else { 1 };
    let (batch, query) = if limits.merged_prefill { (1, rows * first) } else { (rows, first) };
    let blocks = |tokens| limits.blocks_for(Phase::Prompt, tokens);
    add(Shape::new(batch, query, blocks(cached)), 1.0);

    let done = cached + first;
    let (full_chunks, rest) = ((length - done) / chunk, (length - done) % chunk);
    if full_chunks > 0 {
        // One of them stands for all.
        let before = (dice.unit() * f64::from(full_chunks)) as u32;
        add(Shape::new(1, chunk, blocks(done + before * chunk)), f64::from(full_chunks));
    }
    if rest > 0 {
        add(Shape::new(1, rest, blocks(length - rest)), 1.0);
    }
}

/// One decode step.
pub(crate) fn decode(limits: &Limits, dice: &mut Dice) -> Shape {
    let most = limits.max_num_seqs;
    let wanted = dice.log_uniform(1.0, f64::from(most) * OVERLOAD);
    let mean = length_between(SHORTEST_MEAN, LONGEST_MEAN * f64::from(limits.max_model_len), dice);
    let per_sequence = mean / f64::from(limits.block_size_for(Phase::Decode)) + 0.5;
    let sharing = dice.log_uniform(1.0, f64::from(limits.sharing_factor));
    let sharing = if dice.chance(SHARING) && !limits.contiguous_pa { sharing } else { 1.0 };
    let cache = f64::from(limits.cache_blocks(Phase::Decode));
    let batch = (wanted.min(sharing * cache / per_sequence) as u32).clamp(1, most);
    let mut blocks = f64::from(batch) * per_sequence;
    if limits.contiguous_pa {
        // The highest block in use is anywhere from there to the end of the cache.
        blocks = dice.log_uniform(blocks, cache);
    }
    Shape::new(batch, 1, whole(blocks, limits.most_decode_blocks(batch)))
}

/// A length from this range, which is widened downwards for a model with a tiny context.
fn length_between(shortest: f64, longest: f64, dice: &mut Dice) -> f64 {
    dice.log_uniform(shortest.min(longest / 16.0), longest)
}
