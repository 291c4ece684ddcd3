//! Finds the reachable shapes that a plan has no bucket for.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{BucketSet, Limits, Phase, Plan, Shape};

/// A range of reachable shapes that no bucket holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Hole {
    /// The phase of the shapes.
    pub phase: Phase,
    /// One of the shapes.
    pub example: Shape,
    /// A bucket that holds them all.
    pub fix: Shape,
}

impl fmt::Display for Hole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no bucket holds the {} shape {}; add {}", self.phase, self.example, self.fix)
    }
}

impl Plan {
    /// Every hole, prompts first. The time follows the plan's size, not the number of shapes.
    pub fn holes(&self, limits: &Limits) -> Vec<Hole> {
        let mut holes = lone_prompt_holes(&self.prompt, limits);
        holes.extend(grouped_prompt_holes(&self.prompt, limits));
        holes.extend(decode_holes(&self.decode, limits));
        holes
    }

    /// This plan with one more bucket for each hole, so that every reachable shape has a bucket.
    #[must_use]
    pub fn complete(mut self, limits: &Limits) -> Self {
        let holes = self.holes(limits);
        for phase in Phase::ALL {
            let mut fixes = holes.iter().filter(|hole| hole.phase == phase).peekable();
            if fixes.peek().is_some() {
                self[phase] = self[phase].iter().chain(fixes.map(|hole| hole.fix)).collect();
            }
        }
        self
    }
}

/// A stretch of a leading axis whose values all have the same buckets at or above them.
struct Span {
    first: u32,
    last: u32,
    /// The most that those buckets hold on the trailing axis, if there are any.
    reach: Option<u32>,
}

/// Cuts `1..=top` at the leading values of `corners`, which are (leading, trailing) pairs.
fn spans(corners: impl Iterator<Item = (u32, u32)>, top: u32) -> Vec<Span> {
    let mut reaches = BTreeMap::from([(top, None)]);
    for (leading, trailing) in corners {
        let reach = reaches.entry(leading.min(top)).or_default();
        *reach = Some(trailing).max(*reach);
    }
    let mut spans: Vec<Span> = Vec::new();
    for (last, mut reach) in reaches.into_iter().rev().filter(|&(last, _)| last > 0) {
        if let Some(above) = spans.last_mut() {
            above.first = last + 1;
            reach = reach.max(above.reach);
        }
        spans.push(Span { first: 1, last, reach });
    }
    spans.reverse();
    spans
}

/// The last bucket of each row that can hold anything.
fn row_ends(set: &BucketSet) -> impl Iterator<Item = Shape> {
    set.rows().map(|row| row[row.len() - 1]).filter(|end| end.batch > 0 && end.query > 0)
}

pub(crate) fn lone_prompt_holes(set: &BucketSet, limits: &Limits) -> Vec<Hole> {
    let corners = row_ends(set).map(|end| (end.query, end.blocks));
    let holes = spans(corners, limits.longest_query(1)).into_iter().filter_map(|span| {
        // The shortest query has room for the longest context.
        let needed = limits.most_prompt_blocks(span.first);
        let example = match span.reach {
            Some(reach) if reach >= needed => return None,
            Some(reach) => {
                let room = limits.max_model_len - reach * limits.block_size.max(1) - 1;
                Shape::new(1, span.last.min(room), reach + 1)
            }
            None => Shape::new(1, span.last, 0),
        };
        let fix = Shape::new(1, whole_chunks(span.last, limits), needed);
        Some(Hole { phase: Phase::Prompt, example, fix })
    });
    holes.collect()
}

/// The token budget makes a staircase of batch against query. Each of its corners gets a bucket
/// of its own, since one that held two corners would be over the budget.
fn grouped_prompt_holes(set: &BucketSet, limits: &Limits) -> Vec<Hole> {
    let corners = row_ends(set).map(|end| (end.batch, end.query));
    let mut holes = Vec::new();
    for span in spans(corners, limits.largest_batch(Phase::Prompt)) {
        let mut batch = span.first.max(2);
        while batch <= span.last && span.reach.unwrap_or(0) < limits.longest_query(batch) {
            let query = limits.longest_query(batch);
            let widest = (limits.max_num_batched_tokens / query).min(span.last);
            let fix = Shape::new(widest, whole_chunks(query, limits), 0);
            holes.push(Hole { phase: Phase::Prompt, example: Shape::new(batch, query, 0), fix });
            let Some(next) = widest.checked_add(1) else { break };
            batch = next;
        }
    }
    holes
}

pub(crate) fn decode_holes(set: &BucketSet, limits: &Limits) -> Vec<Hole> {
    let corners = row_ends(set).map(|end| (end.batch, end.blocks));
    let holes =
        spans(corners, limits.largest_batch(Phase::Decode)).into_iter().filter_map(|span| {
            let needed = limits.most_decode_blocks(span.last);
            // Each row has at least one block.
            let blocks = match span.reach {
                Some(reach) if reach >= needed => return None,
                Some(reach) => span.last.max(reach + 1),
                None => span.last,
            };
            let example = Shape::new(span.last, 1, blocks.min(needed));
            Some(Hole { phase: Phase::Decode, example, fix: Shape::new(span.last, 1, needed) })
        });
    holes.collect()
}

fn whole_chunks(query: u32, limits: &Limits) -> u32 {
    query.checked_next_multiple_of(limits.mamba_chunk_size).unwrap_or(query)
}
