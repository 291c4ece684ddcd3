//! How the steps of one server's traffic vary from hour to hour.

use snugfit_bucketing::{Limits, Phase, Shape};

use super::dice::{Dice, whole};

/// Load swings widely, and takes the batch and its blocks with it.
const LOAD_SPREAD: f64 = 0.25;
/// The mean length of the sequences in a batch is far steadier.
const MEAN_LENGTH_SPREAD: f64 = 0.1;
/// Prompts are independent of each other, so a histogram describes them well.
const QUERY_SPREAD: f64 = 0.1;
const CONTEXT_SPREAD: f64 = 0.2;

/// A prompt step like `step`.
pub(crate) fn prompt(limits: &Limits, step: Shape, dice: &mut Dice) -> Shape {
    let batch = if step.batch == 1 {
        1
    } else {
        dice.vary(step.batch, LOAD_SPREAD, limits.largest_batch(Phase::Prompt))
    };
    let query = dice.vary(step.query, QUERY_SPREAD, limits.longest_query(batch));
    let blocks = match step.blocks {
        0 => 0,
        blocks => dice.vary(blocks, CONTEXT_SPREAD, u32::MAX),
    };
    Shape::new(batch, query, blocks.min(limits.most_prompt_blocks(query)))
}

/// A decode step like `step`.
pub(crate) fn decode(limits: &Limits, step: Shape, dice: &mut Dice) -> Shape {
    let (batch, blocks) = (f64::from(step.batch), f64::from(step.blocks.max(1)));
    let length = dice.factor(MEAN_LENGTH_SPREAD);
    // Load rises until the batch or the cache is full. A step beyond the cache shows sharing.
    let cache = f64::from(limits.cache_blocks(Phase::Decode));
    let room = if blocks > cache { f64::INFINITY } else { cache / (blocks * length) };
    let load = dice.factor(LOAD_SPREAD).min(f64::from(limits.max_num_seqs) / batch).min(room);
    let batch = whole(batch * load, limits.max_num_seqs);
    let load = (f64::from(batch) / f64::from(step.batch)).min(room);
    Shape::new(batch, 1, whole(blocks * length * load, limits.most_decode_blocks(batch)))
}
