//! The generating sequences, kept so that a step costs nothing for those that it does not change.
//!
//! All advance together, so each is a fixed offset from one count of generated tokens, and a heap
//! holds the count at which each next needs a block or ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use snugfit_bucketing::{Limits, Phase};

use super::cache::{Cache, Seat};
use crate::Sizes;

/// Speculation yields a fractional mean of tokens a step, which is counted in these parts.
const PARTS: u64 = 256;
/// Longest sequences are counted in multiples of this.
const LENGTH_STEP: u32 = 16;

#[derive(Debug, Clone, Copy)]
struct Decoder {
    request: u64,
    /// Its computed tokens less the common count.
    offset: i64,
    /// The computed tokens at which it is finished.
    end: u32,
    /// The blocks that its rows read.
    blocks: u64,
}

#[derive(Debug)]
pub(super) struct Decoding {
    block_size: u32,
    rows_each: u32,
    parts_per_step: u64,
    /// The tokens that a sequence running from the start would have generated, in parts.
    parts: u64,
    seats: Vec<Option<Decoder>>,
    changes: BinaryHeap<Reverse<(u64, Seat)>>,
    blocks: u64,
    largest_offset: i64,
}

impl Decoding {
    pub(super) fn new(limits: &Limits, acceptance_rate: f64) -> Self {
        let rows_each = limits.tokens_per_decode();
        let tokens_per_step = (0..rows_each).fold(0.0, |rest, _| 1.0 + acceptance_rate * rest);
        Self {
            block_size: limits.block_size_for(Phase::Decode),
            rows_each,
            parts_per_step: (tokens_per_step * PARTS as f64).round() as u64,
            parts: 0,
            seats: Vec::new(),
            changes: BinaryHeap::new(),
            blocks: 0,
            largest_offset: i64::MIN,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }

    pub(super) fn contains(&self, seat: Seat) -> bool {
        matches!(self.seats.get(seat), Some(Some(_)))
    }

    /// The batch of the next step: a row for each token and draft.
    pub(super) fn rows(&self) -> u32 {
        self.len() as u32 * self.rows_each
    }

    /// The blocks of the next step under paged attention.
    pub(super) fn blocks(&self) -> u32 {
        self.blocks.try_into().unwrap_or(u32::MAX)
    }

    /// Each sequence's seat, request and computed tokens.
    pub(super) fn sequences(&self) -> impl Iterator<Item = (Seat, u64, u32)> {
        self.seats.iter().enumerate().filter_map(|(seat, decoder)| {
            decoder.map(|decoder| (seat, decoder.request, computed(self.parts, decoder.offset)))
        })
    }

    /// How many steps run before a sequence's blocks change or it ends.
    pub(super) fn steps_until_change(&self) -> u64 {
        let next = self.changes.peek().map(|&Reverse((count, _))| count);
        next.map_or(u64::MAX, |count| (count * PARTS - self.parts).div_ceil(self.parts_per_step))
    }

    /// Counts the longest sequence of each of the next `steps` steps.
    pub(super) fn count_longest(&self, mut steps: u64, lengths: &mut Sizes) {
        let mut parts = self.parts;
        while steps > 0 {
            let length = computed(parts, self.largest_offset) + self.rows_each;
            let rounded = length.next_multiple_of(LENGTH_STEP);
            let room = u64::from(rounded - length + 1) * PARTS - parts % PARTS;
            let alike = room.div_ceil(self.parts_per_step).min(steps);
            lengths.add(rounded, alike);
            parts += alike * self.parts_per_step;
            steps -= alike;
        }
    }

    /// Adds a sequence that will have each count of computed tokens in `span`.
    pub(super) fn join(&mut self, seat: Seat, request: u64, span: Range<u32>, cache: &mut Cache) {
        let count = self.parts / PARTS;
        let offset = i64::from(span.start) - count as i64;
        let (blocks, lasts) = measure(span.clone(), self.rows_each, self.block_size);
        if seat >= self.seats.len() {
            self.seats.resize(seat + 1, None);
        }
        self.seats[seat] = Some(Decoder { request, offset, end: span.end, blocks });
        self.changes.push(Reverse((count + lasts, seat)));
        self.blocks += blocks;
        self.largest_offset = self.largest_offset.max(offset);
        cache.grow(seat, span.start + self.rows_each);
    }

    /// Runs `steps` steps, at most [`steps_until_change`](Self::steps_until_change).
    pub(super) fn advance(&mut self, steps: u64, cache: &mut Cache) {
        if self.changes.is_empty() {
            return;
        }
        self.parts += steps * self.parts_per_step;
        let count = self.parts / PARTS;
        let mut longest_ended = false;
        while let Some(mut change) = self.changes.peek_mut()
            && let Reverse((due, seat)) = *change
            && due <= count
            && let Some(decoder) = &mut self.seats[seat]
        {
            let span = computed(self.parts, decoder.offset)..decoder.end;
            self.blocks -= decoder.blocks;
            if span.is_empty() {
                longest_ended |= decoder.offset == self.largest_offset;
                self.seats[seat] = None;
                PeekMut::pop(change);
                cache.release(seat);
            } else {
                cache.grow(seat, span.start + self.rows_each);
                let (blocks, lasts) = measure(span, self.rows_each, self.block_size);
                decoder.blocks = blocks;
                self.blocks += blocks;
                *change = Reverse((count + lasts, seat));
            }
        }
        if longest_ended {
            let running = self.changes.iter().filter_map(|&Reverse((_, seat))| self.seats[seat]);
            self.largest_offset = running.map(|decoder| decoder.offset).max().unwrap_or(i64::MIN);
        }
    }
}

fn computed(parts: u64, offset: i64) -> u32 {
    (parts / PARTS).wrapping_add_signed(offset) as u32
}

/// The blocks that a sequence's rows read at the start of `span`, and for how many tokens that
/// stays so. Each row sees the tokens up to its own.
fn measure(span: Range<u32>, rows: u32, block_size: u32) -> (u64, u64) {
    let (first, last) = (span.start + 1, span.start + rows);
    let blocks = (first..=last).map(|length| u64::from(length.div_ceil(block_size))).sum();
    let room = first.next_multiple_of(block_size).saturating_sub(last);
    (blocks, (room + 1).min(span.end - span.start).into())
}
