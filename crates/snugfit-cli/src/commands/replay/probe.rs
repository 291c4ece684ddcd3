//! What every back end's probe program computes, and what it should find.
//!
//! A probe reduces each input array to a [`checksum`]. [`expected`] works the same numbers out from
//! the unpadded sequences, and on purpose shares no code with the padding that it checks.

use snugfit::bucketing::{Limits, Phase};
use snugfit::device::Backend;
use snugfit::padding::{Sequence, StepInputs};
use snugfit::{Bucket, Model};

/// The number of a step's arrays.
pub(super) const ARRAYS: usize = 9;

/// What runs in place of a language model.
pub(super) trait Probe<B: Backend>: Model<B, Output = Checksums> {
    /// How it sees the inputs, for the summary.
    const METHOD: &str = "for each bucket a probe program read every input on the device";
}

/// A probe's result: one checksum for each array, in the order of [`StepInputs`]' fields.
pub(super) type Checksums = [u32; ARRAYS];

/// The wrapping sum of `values[i] × (2i + 1)`. Odd weights lose no bit of a value, and make a
/// value in the wrong place show.
pub(super) fn checksum(values: &[i32]) -> u32 {
    let weighted =
        values.iter().zip(0_u32..).map(|(&v, i)| v.cast_unsigned().wrapping_mul(2 * i + 1));
    weighted.fold(0, u32::wrapping_add)
}

/// The checksum of an array that starts as all padding.
#[derive(Clone, Copy)]
struct Array {
    pad: u32,
    sum: u32,
}

impl Array {
    fn new(len: u32, pad: u32) -> Self {
        // The first n odd numbers add up to n².
        Self { pad, sum: pad.wrapping_mul(len).wrapping_mul(len) }
    }

    fn set(&mut self, index: u32, value: u32) {
        self.sum = self.sum.wrapping_add(value.wrapping_sub(self.pad).wrapping_mul(2 * index + 1));
    }
}

const MINUS_ONE: u32 = u32::MAX;

/// The checksums of `batch` once it is padded to `bucket`.
pub(super) fn expected(limits: &Limits, bucket: Bucket, batch: &[Sequence<'_>]) -> StepInputs<u32> {
    let arrays = match bucket.phase {
        Phase::Prompt => prompt(limits, bucket, batch),
        Phase::Decode => decode(limits, bucket, batch),
    };
    arrays.map(|array| array.sum)
}

fn prompt(
    limits: &Limits,
    Bucket { shape, .. }: Bucket,
    batch: &[Sequence<'_>],
) -> StepInputs<Array> {
    let size = limits.block_size;
    let per_token = Array::new(shape.batch * shape.query, MINUS_ONE);
    let zeros = Array::new(0, 0);
    let mut arrays = StepInputs {
        tokens: per_token,
        positions: per_token,
        slots: per_token,
        block_list: Array::new(shape.batch * shape.blocks, MINUS_ONE),
        ..StepInputs::NAMES.map(|_| zeros)
    };
    let (mut cell, mut listed) = (0, 0);
    for (sequence, row) in batch.iter().zip(0..) {
        if !limits.merged_prefill {
            (cell, listed) = (row * shape.query, row * shape.blocks);
        }
        for (&token, position) in sequence.tokens.iter().zip(sequence.computed..) {
            arrays.tokens.set(cell, token);
            arrays.positions.set(cell, position);
            arrays.slots.set(cell, slot(sequence, position, size));
            cell += 1;
        }
        for &block in &sequence.block_table[..sequence.computed.div_ceil(size) as usize] {
            arrays.block_list.set(listed, block);
            listed += 1;
        }
        arrays.logits_indices.set(row, cell - 1);
        arrays.query_lens.set(row, sequence.tokens.len() as u32);
        arrays.context_lens.set(row, sequence.computed);
    }
    arrays
}

fn decode(
    limits: &Limits,
    Bucket { shape, .. }: Bucket,
    batch: &[Sequence<'_>],
) -> StepInputs<Array> {
    let (size, pad_block) =
        (limits.block_size_for(Phase::Decode), limits.cache_blocks(Phase::Decode));
    let blocks = if limits.contiguous_pa { shape.blocks.min(pad_block + 1) } else { shape.blocks };
    let mut arrays = StepInputs {
        block_list: Array::new(blocks, pad_block),
        block_groups: Array::new(blocks, MINUS_ONE),
        block_usage: Array::new(blocks, 1),
        ..StepInputs::NAMES.map(|_| Array::new(0, 0))
    };
    let (mut row, mut listed) = (0, 0);
    for sequence in batch {
        for (&token, position) in sequence.tokens.iter().zip(sequence.computed..) {
            arrays.tokens.set(row, token);
            arrays.positions.set(row, position);
            arrays.slots.set(row, slot(sequence, position, size));
            arrays.logits_indices.set(row, row);
            let last = position / size;
            for (&block, nth) in sequence.block_table.iter().zip(0..=last) {
                let index = if limits.contiguous_pa { block } else { listed };
                arrays.block_list.set(index, block);
                arrays.block_groups.set(index, row);
                arrays.block_usage.set(index, if nth == last { position % size + 1 } else { size });
                listed += 1;
            }
            row += 1;
        }
    }
    for spare in row..shape.batch {
        arrays.slots.set(spare, pad_block * size + (spare - row) % size);
    }
    arrays
}

fn slot(sequence: &Sequence<'_>, position: u32, block_size: u32) -> u32 {
    sequence.block_table[(position / block_size) as usize] * block_size + position % block_size
}

#[test]
fn the_expected_checksums_are_those_of_arrays_worked_out_by_hand() {
    let limits = Limits { block_size: 4, num_blocks: 10, ..Limits::default() };
    let batch = [
        Sequence { tokens: &[7], computed: 5, block_table: &[5, 2] },
        Sequence { tokens: &[8], computed: 2, block_table: &[3] },
    ];
    let sums = expected(&limits, Bucket { phase: Phase::Decode, shape: [4, 1, 4].into() }, &batch);
    assert_eq!(sums.slots, checksum(&[9, 14, 40, 41]));
    assert_eq!(sums.block_groups, checksum(&[0, 0, 1, -1]));
    assert_eq!(sums.block_usage, checksum(&[4, 2, 3, 1]));
    assert_eq!(sums.block_list, checksum(&[5, 2, 3, 10]));
    assert_ne!(sums.block_list, checksum(&[2, 5, 3, 10]));
}
