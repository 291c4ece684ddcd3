//! The shape and inputs of a decode step, paged or contiguous.

use super::prefill::count_from;
use super::{
    Element, Layout, Measure, Mode, Sequence, Step, StepInputs, check_ids, check_sequence,
    copy_ids, element,
};
use crate::Error;
use crate::buffer::{Cursor, Sink};

/// The group of a block that no row reads.
const NO_GROUP: i32 = -1;
/// One visible slot keeps the softmax over a padding block finite.
pub(super) const PAD_USAGE: usize = 1;

/// One new token, and what it attends to.
pub(super) struct Row<'a> {
    pub(super) index: usize,
    token: u32,
    position: usize,
    /// The row's blocks, the one that its token goes into last.
    pub(super) blocks: &'a [u32],
    /// The visible slots of the last block.
    pub(super) usage: usize,
}

#[inline]
pub(super) fn for_each_row<'a>(step: &Step<'a>, mut visit: impl FnMut(Row<'a>)) {
    let mut index = 0;
    for sequence in step.sequences {
        for (&token, position) in sequence.tokens.iter().zip(sequence.computed as usize..) {
            let (last, offset) = step.layout.locate(position);
            let blocks = &sequence.block_table[..last + 1];
            visit(Row { index, token, position, blocks, usage: offset + 1 });
            index += 1;
        }
    }
}

pub(super) fn measure(layout: &Layout, sequences: &[Sequence<'_>]) -> Result<Measure, Error> {
    let contiguous = layout.mode() == Mode::ContiguousDecode;
    let (mut rows, mut blocks, mut highest) = (0, 0_u64, 0);
    for (index, sequence) in sequences.iter().enumerate() {
        let filled = check_sequence(layout, index, sequence)?;
        let tokens = sequence.tokens.len();
        rows += tokens as u64;
        blocks += filled as u64;
        if contiguous {
            if tokens > 1 {
                return Err(Error::ContiguousSpeculation { sequence: index, tokens });
            }
            highest = sequence.block_table[..filled].iter().copied().fold(highest, u32::max);
        }
        for length in sequence.computed as usize + 1..sequence.end() {
            blocks = blocks.saturating_add(layout.blocks_for(length) as u64);
        }
    }
    if highest >= layout.num_blocks() {
        check_ids(layout, sequences)?;
    }
    let listed = if contiguous && rows > 0 { u64::from(highest) + 1 } else { blocks };
    Ok(Measure { shape: [rows, 1, listed], tokens: rows, blocks })
}

pub(super) fn write<I: Element>(step: &Step<'_>, out: StepInputs<&mut [I]>) -> Result<(), Error> {
    let StepInputs { block_list: list, block_groups: groups, block_usage: usage, .. } = out;
    let mut in_range = write_rows(step, out.tokens, out.positions, out.slots);
    let (real, padding) = out.logits_indices.split_at_mut(step.tokens as usize);
    count_from(real, 0);
    padding.fill(0.into());
    if step.layout.mode() == Mode::ContiguousDecode {
        write_contiguous_blocks(step, list, groups, usage)?;
    } else {
        in_range &= write_paged_blocks(step, list, groups, usage);
    }
    if in_range { Ok(()) } else { check_ids(&step.layout, step.sequences) }
}

/// Writes the per-row arrays, and says whether every token id is in range.
fn write_rows<I: Element>(
    step: &Step<'_>,
    tokens: &mut [I],
    positions: &mut [I],
    slots: &mut [I],
) -> bool {
    let block_size = step.layout.block_size() as usize;
    let mut signs = 0;
    for_each_row(step, |row| {
        let block = row.blocks[row.blocks.len() - 1] as usize;
        signs |= row.token;
        tokens[row.index] = I::from(row.token as i32);
        positions[row.index] = element(row.position);
        slots[row.index] = element(block.wrapping_mul(block_size).wrapping_add(row.usage - 1));
    });
    let real = step.tokens as usize;
    tokens[real..].fill(0.into());
    positions[real..].fill(0.into());
    for run in slots[real..].chunks_mut(block_size) {
        count_from(run, step.layout.num_blocks() as usize * block_size);
    }
    signs as i32 >= 0
}

/// Lists each row's blocks in turn, and says whether all are in the cache.
fn write_paged_blocks<I: Element>(
    step: &Step<'_>,
    list: &mut [I],
    groups: &mut [I],
    usage: &mut [I],
) -> bool {
    let layout = &step.layout;
    let [mut list, mut groups, mut usage] = [list, groups, usage].map(Cursor::new);
    let mut in_range = true;
    for_each_row(step, |row| {
        let len = row.blocks.len();
        in_range &= copy_ids(list.take(len), row.blocks, layout.num_blocks() - 1);
        groups.repeat(element(row.index), len);
        usage.repeat(element(layout.block_size() as usize), len - 1);
        usage.push(element(row.usage));
    });
    list.finish(element(layout.num_blocks() as usize));
    groups.finish(NO_GROUP.into());
    usage.finish(element(PAD_USAGE));
    in_range
}

/// Scatters only the groups. The other two arrays follow from them in one sequential pass.
fn write_contiguous_blocks<I: Element>(
    step: &Step<'_>,
    list: &mut [I],
    groups: &mut [I],
    usage: &mut [I],
) -> Result<(), Error> {
    let (pad_block, block_size) =
        (step.layout.num_blocks() as i32, step.layout.block_size() as i32);
    groups.fill(NO_GROUP.into());
    for_each_row(step, |row| {
        for &block in row.blocks {
            groups[block as usize] = element(row.index);
        }
    });
    let mut owned = 0;
    for (((list, usage), group), block) in list.iter_mut().zip(&mut *usage).zip(&*groups).zip(0..) {
        let used = *group != NO_GROUP.into();
        *list = I::from(if used { block } else { pad_block });
        *usage = I::from(if used { block_size } else { PAD_USAGE as i32 });
        owned += u32::from(used);
    }
    for_each_row(step, |row| usage[row.blocks[row.blocks.len() - 1] as usize] = element(row.usage));
    if owned == step.blocks { Ok(()) } else { check_unshared(step) }
}

/// Names the first block that is used twice.
#[cold]
fn check_unshared(step: &Step<'_>) -> Result<(), Error> {
    let mut seen = std::collections::HashSet::new();
    for (index, sequence) in step.sequences.iter().enumerate() {
        let blocks = &sequence.block_table[..step.layout.blocks_for(sequence.end())];
        if let Some(&block) = blocks.iter().find(|&&block| !seen.insert(block)) {
            return Err(Error::SharedBlock { sequence: index, block });
        }
    }
    Ok(())
}
