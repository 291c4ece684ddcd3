//! What vllm-gaudi's model runner does with a plan: its warm-up, batching and two decode look-ups.

use super::{Problem, Unwarmed};
use crate::{BucketSet, Limits, Phase, Plan, Shape, SlidingWindow};

/// What goes wrong with one bucket that the engine has kept.
pub(super) fn bucket_problem(
    plan: &Plan,
    limits: &Limits,
    phase: Phase,
    bucket: Shape,
) -> Option<Problem> {
    let never_warmed = |reason| Problem::NeverWarmed { phase, bucket, reason };
    match phase {
        Phase::Prompt if bucket.query < limits.mamba_chunk_size => {
            Some(Problem::BelowChunk { bucket, chunk: limits.mamba_chunk_size })
        }
        Phase::Prompt => unwarmed_prompt(&plan.prompt, limits, bucket).map(never_warmed),
        Phase::Decode if limits.contiguous_pa => {
            let cache = limits.cache_blocks(phase);
            // The cache has one spare block, for padding.
            let runs = Shape { blocks: bucket.blocks.min(cache.saturating_add(1)), ..bucket };
            let changed = (runs != bucket).then_some(Problem::Changed { bucket, to: runs });
            neighbour(&plan.decode, bucket, cache).map(never_warmed).or(changed)
        }
        Phase::Decode => {
            let limit = limits.most_decode_blocks(bucket.batch);
            (bucket.blocks > limit).then_some(Problem::AboveCache { bucket, limit })
        }
    }
}

fn unwarmed_prompt(set: &BucketSet, limits: &Limits, bucket: Shape) -> Option<Unwarmed> {
    let (rows, budget) = (most_prompt_rows(limits), limits.max_num_batched_tokens);
    if bucket.query > budget {
        Some(Unwarmed::QueryAboveBudget { limit: budget })
    } else if bucket.batch > rows {
        Some(Unwarmed::BatchTooLarge { limit: rows })
    } else if limits.merged_prefill {
        None
    } else if bucket.batch > 1 && bucket.blocks > 0 {
        Some(Unwarmed::BatchWithContext)
    } else {
        let room = limits.max_model_len.saturating_sub(bucket.query) / limits.block_size;
        neighbour(set, bucket, room)
    }
}

/// Warm-up invents a batch with at most `most_blocks` and looks it up like any other.
fn neighbour(set: &BucketSet, bucket: Shape, most_blocks: u32) -> Option<Unwarmed> {
    let found = set.first_fit(Shape { blocks: bucket.blocks.min(most_blocks), ..bucket })?;
    (found != bucket).then_some(Unwarmed::LandsInNeighbour { neighbour: found })
}

fn most_prompt_rows(limits: &Limits) -> u32 {
    if limits.merged_prefill || limits.mamba_chunk_size > 0 {
        1
    } else {
        limits.max_num_prefill_seqs
    }
}

/// The contiguous decode rows that end before a later row does.
pub(super) fn mixed_decodes(set: &BucketSet, limits: &Limits) -> impl Iterator<Item = Problem> {
    let ends = set.rows().map(|row| row[row.len() - 1]);
    // A row is in use if the one before it is too small for the largest batch.
    let in_use = ends.scan(0, |previous, end| {
        (std::mem::replace(previous, end.batch) < limits.max_num_seqs).then_some(end)
    });
    in_use
        .filter(|end| limits.contiguous_pa && end.blocks < limits.cache_blocks(Phase::Decode))
        .filter_map(|end| {
            let later = set.first_fit(Shape { blocks: end.blocks + 1, ..end })?;
            Some(Problem::MixedDecode { bucket: end, runs: Shape { blocks: later.blocks, ..end } })
        })
}

/// A batch of fresh prompts that no bucket holds and the engine forms all the same.
///
/// It tries a larger batch by looking it up, and accepts a made-up bucket within the budget.
pub(super) fn unplanned_group(
    set: &BucketSet,
    limits: &Limits,
    window: Option<SlidingWindow>,
) -> Option<Problem> {
    let (rows, budget) = (most_prompt_rows(limits), limits.max_num_batched_tokens);
    let mut planned = set.rows().rev().map(|row| row[0]).peekable();
    let (mut longest_planned, mut smallest) = (1, None);
    for batch in (2..=rows.min(limits.max_num_seqs)).rev() {
        while let Some(row) = planned.next_if(|row| row.batch >= batch) {
            longest_planned = longest_planned.max(row.query);
        }
        let padded_batch = fallback(batch, 2).min(limits.max_num_seqs);
        let longest = (budget / padded_batch).min(limits.max_model_len);
        if padded_batch > rows || longest_planned >= longest {
            continue;
        }
        // The made-up query rises with the real one, but can drop just past a cube, and where
        // slicing starts.
        let first = longest_planned + 1;
        let past_cubes = (cube_root(first)..).map(|root| root.pow(3) + 1);
        let first_sliced = window.map(|window| window.threshold.max(first));
        let mut queries = [first]
            .into_iter()
            .chain(past_cubes)
            .take_while(|&q| q <= longest)
            .chain(first_sliced.filter(|&q| q <= longest));
        let group = queries.find_map(|query| {
            let padded_query = match window {
                Some(SlidingWindow { slice, threshold }) if query >= threshold => {
                    query.next_multiple_of(slice)
                }
                _ => fallback(query, 32),
            };
            let runs = Shape::new(padded_batch, padded_query, 0);
            let example = Shape::new(batch, query, 0);
            (runs.query <= budget / padded_batch)
                .then_some(Problem::UnplannedGroup { example, runs })
        });
        smallest = group.or(smallest);
    }
    smallest
}

/// The size that the engine makes up for a value, of at least 2, that has no bucket.
fn fallback(value: u32, step: u32) -> u32 {
    value.next_multiple_of(step * cube_root(value))
}

/// Rounded up.
fn cube_root(value: u32) -> u32 {
    let estimate = libm::cbrt(value.into()) as u32;
    estimate + u32::from(estimate.pow(3) < value)
}

/// Where paged decode falls off the end of the plan. The limits are those without speculation.
pub(super) fn decode_cliff(set: &BucketSet, limits: &Limits) -> Option<Problem> {
    let top = set.iter().map(|bucket| bucket.blocks).max()?;
    let fully_shared = Limits { sharing_factor: u32::MAX, ..*limits };
    [(limits, true), (&fully_shared, false)].into_iter().find_map(|(limits, reachable)| {
        let most = limits.most_decode_blocks(limits.max_num_seqs);
        (top < most).then_some(Problem::DecodeCliff { top, most, reachable })
    })
}
