//! The shape and inputs of a prefill step, rectangular or merged.

use super::element::{Element, TOKEN_LIMIT, all_below, copy_ids, count_from, element};
use super::{Extent, Layout, Measure, Mode, Sequence, Step, StepInputs, check_ids, check_sequence};
use crate::Error;
use crate::buffer::Cursor;

/// Pads tokens, positions, slots and context blocks.
pub(super) const PAD: i32 = -1;

pub(super) fn measure(layout: &Layout, sequences: &[Sequence<'_>]) -> Result<Measure, Error> {
    let (mut tokens, mut blocks, mut most_tokens, mut most_blocks) = (0, 0, 0, 0);
    for (index, sequence) in sequences.iter().enumerate() {
        check_sequence(layout, index, sequence)?;
        let query = sequence.tokens.len() as u64;
        let context = context_blocks(layout, sequence).len() as u64;
        (tokens, most_tokens) = (tokens + query, query.max(most_tokens));
        (blocks, most_blocks) = (blocks + context, context.max(most_blocks));
    }
    let shape = match layout.mode() {
        Mode::MergedPrefill { max_sequences } if sequences.len() > max_sequences as usize => {
            return Err(Error::TooManySequences { sequences: sequences.len(), max_sequences });
        }
        Mode::MergedPrefill { .. } => [1, tokens, blocks],
        _ => [sequences.len() as u64, most_tokens, most_blocks],
    };
    Ok(Measure { shape, tokens, blocks })
}

/// The blocks that hold a sequence's computed tokens.
pub(super) fn context_blocks<'a>(layout: &Layout, sequence: &Sequence<'a>) -> &'a [u32] {
    &sequence.block_table[..layout.blocks_for(sequence.computed as usize)]
}

/// The sequences in each of the bucket's real rows: one apiece, or all in the first when merged.
pub(super) fn rows<'a>(step: &Step<'a>) -> impl Iterator<Item = &'a [Sequence<'a>]> {
    let merged = matches!(step.layout.mode(), Mode::MergedPrefill { .. });
    step.sequences.chunks(if merged { usize::MAX } else { 1 })
}

pub(super) fn write<I: Element>(
    step: &Step<'_>,
    extent: Extent,
    out: StepInputs<&mut [I]>,
) -> Result<(), Error> {
    let layout = &step.layout;
    let mut out = out.map(Cursor::new);
    let mut in_range = true;
    for (row, sequences) in rows(step).enumerate() {
        let [mut tokens, mut positions, mut slots] =
            [&mut out.tokens, &mut out.positions, &mut out.slots]
                .map(|array| Cursor::new(array.take(extent.query)));
        let mut block_list = Cursor::new(out.block_list.take(extent.blocks));
        let mut end = row * extent.query;
        for sequence in sequences {
            let (query, context) = (sequence.tokens.len(), context_blocks(layout, sequence));
            in_range &= copy_checked(tokens.take(query), sequence.tokens, TOKEN_LIMIT);
            in_range &= copy_checked(block_list.take(context.len()), context, layout.num_blocks());
            in_range &= write_slots(slots.take(query), layout, sequence);
            count_from(positions.take(query), sequence.computed as usize);
            end += query;
            out.logits_indices.push(element(end - 1));
            out.query_lens.push(element(query));
            out.context_lens.push(element(sequence.computed as usize));
        }
        for array in [tokens, positions, slots, block_list] {
            array.finish(PAD.into());
        }
    }
    for array in [out.tokens, out.positions, out.slots, out.block_list] {
        array.finish(PAD.into());
    }
    for array in [out.logits_indices, out.query_lens, out.context_lens] {
        array.finish(0.into());
    }
    if in_range { Ok(()) } else { check_ids(layout, step.sequences) }
}

fn copy_checked<I: Element>(out: &mut [I], ids: &[u32], limit: u32) -> bool {
    copy_ids(out, ids);
    all_below(out, limit)
}

/// Writes one run of consecutive slots for each block, and says whether all are in the cache.
fn write_slots<I: Element>(mut out: &mut [I], layout: &Layout, sequence: &Sequence<'_>) -> bool {
    let block_size = layout.block_size() as usize;
    let (first, mut offset) = layout.locate(sequence.computed as usize);
    for &block in &sequence.block_table[first..layout.blocks_for(sequence.end())] {
        if block >= layout.num_blocks() {
            return false;
        }
        let (run, rest) = out.split_at_mut(out.len().min(block_size - offset));
        count_from(run, block as usize * block_size + offset);
        (out, offset) = (rest, 0);
    }
    true
}
