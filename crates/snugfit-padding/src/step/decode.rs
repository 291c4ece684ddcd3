//! The shape and inputs of a decode step, paged or contiguous.

use super::element::{Element, TOKEN_LIMIT, all_below, copy_ids, count_from, element};
use super::{Layout, Measure, Mode, Sequence, Step, StepInputs, check_ids, check_sequence};
use crate::Error;
use crate::buffer::Cursor;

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

#[inline(always)]
pub(super) fn for_each_row<'a>(step: &Step<'a>, mut visit: impl FnMut(Row<'a>)) {
    let layout = step.layout;
    let row = |index, sequence: &Sequence<'a>, nth: usize| {
        let position = sequence.computed as usize + nth;
        let (last, offset) = layout.locate(position);
        let blocks = &sequence.block_table[..last + 1];
        Row { index, token: sequence.tokens[nth], position, blocks, usage: offset + 1 }
    };
    // With no speculation, a single loop is much faster.
    if step.tokens as usize == step.sequences.len() {
        for (index, sequence) in step.sequences.iter().enumerate() {
            visit(row(index, sequence, 0));
        }
    } else {
        let mut index = 0;
        for sequence in step.sequences {
            for nth in 0..sequence.tokens.len() {
                visit(row(index, sequence, nth));
                index += 1;
            }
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
        // The rows before the last, if the sequence is speculating.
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

/// Writes one array at a time, because a few long, simple passes beat one pass over them all.
pub(super) fn write<I: Element>(
    step: &Step<'_>,
    mut out: StepInputs<&mut [I]>,
) -> Result<(), Error> {
    let mut in_range = true;
    if step.layout.mode() == Mode::ContiguousDecode {
        write_contiguous_blocks(step, out.block_list, out.block_groups, out.block_usage)?;
    } else {
        in_range &= write_paged_list(step, out.block_list);
        write_paged_groups(step, out.block_groups);
        let (real, padding) = out.block_usage.split_at_mut(step.blocks as usize);
        real.fill(element(step.layout.block_size() as usize));
        padding.fill(element(PAD_USAGE));
    }
    in_range &= write_rows(step, &mut out);
    if in_range { Ok(()) } else { check_ids(&step.layout, step.sequences) }
}

/// Writes the per-row arrays and the usage of each row's last block. Says whether every token id
/// is in range.
fn write_rows<I: Element>(step: &Step<'_>, out: &mut StepInputs<&mut [I]>) -> bool {
    let contiguous = step.layout.mode() == Mode::ContiguousDecode;
    let (block_size, rows) = (step.layout.block_size() as usize, step.tokens as usize);
    let [tokens, positions, slots, logits_indices] =
        [&mut out.tokens, &mut out.positions, &mut out.slots, &mut out.logits_indices]
            .map(|array| array.split_at_mut(rows));
    let usage = &mut *out.block_usage;
    let mut listed = 0;
    for_each_row(step, |row| {
        let block = row.blocks[row.blocks.len() - 1] as usize;
        listed += row.blocks.len();
        tokens.0[row.index] = I::from(row.token as i32);
        positions.0[row.index] = element(row.position);
        // Wrapping, because a block outside the cache is reported only afterwards.
        slots.0[row.index] = element(block.wrapping_mul(block_size).wrapping_add(row.usage - 1));
        usage[if contiguous { block } else { listed - 1 }] = element(row.usage);
    });
    count_from(logits_indices.0, 0);
    for padding in [tokens.1, positions.1, logits_indices.1] {
        padding.fill(0.into());
    }
    for run in slots.1.chunks_mut(block_size) {
        count_from(run, step.layout.num_blocks() as usize * block_size);
    }
    all_below(tokens.0, TOKEN_LIMIT)
}

/// Lists each row's blocks in turn, and says whether all are in the cache.
fn write_paged_list<I: Element>(step: &Step<'_>, list: &mut [I]) -> bool {
    let mut out = Cursor::new(list);
    for_each_row(
        step,
        #[inline(always)]
        |row| copy_ids(out.take(row.blocks.len()), row.blocks),
    );
    out.finish(element(step.layout.num_blocks() as usize));
    all_below(&list[..step.blocks as usize], step.layout.num_blocks())
}

fn write_paged_groups<I: Element>(step: &Step<'_>, groups: &mut [I]) {
    // Rows are short and of any length, so an exact fill would spend its time on the last few
    // elements. Whole chunks spill over instead, and the next row overwrites the excess.
    const CHUNK: usize = 16;
    let mut next = 0;
    for_each_row(step, |row| {
        let (group, end) = (element(row.index), next + row.blocks.len());
        while next < end {
            match groups[next..].first_chunk_mut() {
                Some(chunk) => *chunk = [group; CHUNK],
                None => groups[next..end].fill(group),
            }
            next += CHUNK;
        }
        next = end;
    });
    groups[next..].fill(NO_GROUP.into());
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
    for (((list, usage), &group), block) in list.iter_mut().zip(usage).zip(&*groups).zip(0..) {
        let used = group.into() as i32 != NO_GROUP;
        *list = I::from(if used { block } else { pad_block });
        *usage = I::from(if used { block_size } else { PAD_USAGE as i32 });
        owned += u32::from(used);
    }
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
