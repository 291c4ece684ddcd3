//! Step inputs and masks. Our times include measuring and checking the batch.

use std::hint::black_box;

use criterion::Criterion;
use fastrand::Rng;
use snugfit_padding::ndarray::Dimension;
use snugfit_padding::{Element, Layout, MaskValues, Mode, Sequence};

use crate::{Case, variants};

const BLOCK_SIZE: u32 = 128;
const NUM_BLOCKS: u32 = 8192;

/// What an engine holds for a sequence: new tokens, computed tokens and a block table.
type Request = (Vec<u32>, u32, Vec<u32>);

pub(crate) fn bench(criterion: &mut Criterion) {
    for (rows, blocks, bucket) in [(7, 200, [8, 1, 256]), (256, 8000, [256, 1, 8192])] {
        let input = &format!("{rows} sequences, {blocks} blocks");
        let requests = variants(|rng| decoding(rng, rows, blocks, bucket[2]));
        let batches = &borrow(&requests);
        for (mode, operation) in [
            (Mode::PagedDecode, "paged decode inputs"),
            (Mode::ContiguousDecode, "contiguous decode inputs"),
        ] {
            inputs::<i32>(Case { criterion, operation, input }, mode, batches, bucket);
            let contiguous = mode == Mode::ContiguousDecode;
            Case { criterion, operation, input }
                .time("obvious Rust", batches, |batch| obvious_decode(batch, bucket, contiguous));
        }
        if rows == 256 {
            scattered_floors(criterion, input, batches, bucket);
            let operation = "paged decode inputs in i64";
            inputs::<i64>(Case { criterion, operation, input }, Mode::PagedDecode, batches, bucket);
            mask(
                Case { criterion, operation: "decode bias", input },
                Mode::PagedDecode,
                batches,
                bucket,
            );
        }
    }

    // CI runs each benchmark once unoptimised, where a mask of 8,192 tokens takes too long.
    for query in [256, if cfg!(debug_assertions) { 1024 } else { 8192 }] {
        let (input, mode, bucket) =
            (&format!("{query} tokens"), Mode::RectangularPrefill, [1, query, 0]);
        let requests = variants(|rng| {
            let tokens = (0..rng.u32(query * 3 / 4..=query)).collect();
            vec![(tokens, 0, shuffled(rng, NUM_BLOCKS))]
        });
        let batches = &borrow(&requests);
        inputs::<i32>(
            Case { criterion, operation: "prefill inputs", input },
            mode,
            batches,
            bucket,
        );
        let operation = "prefill bias";
        let mut out = mask(Case { criterion, operation, input }, mode, batches, bucket);
        Case { criterion, operation, input }.time("obvious Rust", batches, |batch| {
            for (row, line) in black_box(&mut out).chunks_exact_mut(query as usize).enumerate() {
                for (column, bias) in line.iter_mut().enumerate() {
                    let visible = column <= row && column < batch[0].tokens.len();
                    *bias = if visible { 0.0 } else { f32::NEG_INFINITY };
                }
            }
        });
    }
}

fn shuffled(rng: &mut Rng, blocks: u32) -> Vec<u32> {
    let mut ids: Vec<u32> = (0..blocks).collect();
    rng.shuffle(&mut ids);
    ids
}

/// Sequences of random lengths that together hold `blocks` distinct ids below `ids`.
fn decoding(rng: &mut Rng, rows: usize, blocks: u32, ids: u32) -> Vec<Request> {
    let ids = shuffled(rng, ids);
    let mut cuts: Vec<_> =
        shuffled(rng, blocks - 1).iter().take(rows - 1).map(|cut| cut + 1).collect();
    cuts.extend([0, blocks]);
    cuts.sort_unstable();
    let request = |cut: &[u32]| {
        let computed = (cut[1] - cut[0]) * BLOCK_SIZE - rng.u32(1..=BLOCK_SIZE);
        (vec![rng.u32(..100_000)], computed, ids[cut[0] as usize..cut[1] as usize].to_vec())
    };
    cuts.windows(2).map(request).collect()
}

fn borrow(batches: &[Vec<Request>]) -> Vec<Vec<Sequence<'_>>> {
    fn sequence((tokens, computed, block_table): &Request) -> Sequence<'_> {
        Sequence { tokens, computed: *computed, block_table }
    }
    batches.iter().map(|requests| requests.iter().map(sequence).collect()).collect()
}

fn inputs<I: Element>(mut case: Case, mode: Mode, batches: &[Vec<Sequence>], bucket: [u32; 3]) {
    let layout = Layout::new(mode, BLOCK_SIZE, NUM_BLOCKS).unwrap();
    let mut out = layout.dims(bucket).unwrap().map(|dims| vec![I::from(0); dims.size()]);
    case.time("snugfit", batches, |batch| {
        let out = black_box(&mut out).each_mut().map(Vec::as_mut_slice);
        black_box(&layout).step(batch).unwrap().write(bucket, out).unwrap();
    });
    let source = |batch: &Vec<Sequence>| {
        let step = layout.step(batch).unwrap();
        vec![I::from(1); (step.real_tokens() + step.real_blocks()) as usize]
    };
    let sources: Vec<_> = batches.iter().map(source).collect();
    case.floor(&sources, I::from(1), &mut out.into_iter().flatten().collect::<Vec<_>>());
}

/// Floors that, like real decode, have to gather the ids from one table for each sequence.
fn scattered_floors(
    criterion: &mut Criterion,
    input: &str,
    batches: &[Vec<Sequence>],
    bucket: [u32; 3],
) {
    let mut out = vec![0; 4 * bucket[0] as usize + 3 * bucket[2] as usize];
    let mut case = Case { criterion, operation: "paged decode inputs", input };
    case.time("floor: copy each table and fill", batches, |batch| {
        let mut rest = black_box(out.as_mut_slice());
        for Sequence { block_table, .. } in batch {
            rest.split_off_mut(..block_table.len()).unwrap().copy_from_slice(block_table);
        }
        rest.fill(black_box(1));
    });
    case.operation = "contiguous decode inputs";
    case.time("floor: fill and scatter", batches, |batch| {
        let out = black_box(out.as_mut_slice());
        out.fill(black_box(1));
        for Sequence { block_table, computed, .. } in batch {
            block_table.iter().for_each(|&block| out[block as usize] = *computed);
        }
    });
}

/// Returns the buffer, for other contenders.
fn mask(mut case: Case, mode: Mode, batches: &[Vec<Sequence>], bucket: [u32; 3]) -> Vec<f32> {
    let layout = Layout::new(mode, BLOCK_SIZE, NUM_BLOCKS).unwrap();
    let mut out = vec![1.0; layout.mask_dims(bucket).unwrap().size()];
    case.time("snugfit", batches, |batch| {
        layout
            .step(batch)
            .unwrap()
            .write_mask(bucket, MaskValues::BIAS, black_box(&mut out))
            .unwrap();
    });
    case.floor(&[Vec::new()], f32::NEG_INFINITY, &mut out);
    out
}

/// The real number of blocks and the same seven arrays, in new vectors and with no checks.
fn obvious_decode(
    batch: &[Sequence],
    bucket: [u32; 3],
    contiguous: bool,
) -> (usize, [Vec<i32>; 7]) {
    let [rows, _, blocks] = bucket.map(|size| size as usize);
    let block_size = black_box(BLOCK_SIZE);
    let [mut tokens, mut positions, mut logits] = [0; 3].map(|pad| vec![pad; rows]);
    let mut slots = vec![(NUM_BLOCKS * block_size) as i32; rows];
    let [mut list, mut groups, mut usage] = [NUM_BLOCKS as i32, -1, 1].map(|pad| vec![pad; blocks]);
    let tables = batch.iter().map(|sequence| sequence.block_table);
    let real = match contiguous {
        true => tables.flatten().copied().max().unwrap() as usize + 1,
        false => tables.map(<[u32]>::len).sum(),
    };
    let mut listed = 0;
    for (row, sequence) in batch.iter().enumerate() {
        let (last, offset) =
            ((sequence.computed / block_size) as usize, sequence.computed % block_size);
        tokens[row] = sequence.tokens[0] as i32;
        positions[row] = sequence.computed as i32;
        slots[row] = (sequence.block_table[last] * block_size + offset) as i32;
        logits[row] = row as i32;
        for (nth, &block) in sequence.block_table[..=last].iter().enumerate() {
            let index = if contiguous { block as usize } else { listed };
            list[index] = block as i32;
            groups[index] = row as i32;
            usage[index] = if nth == last { offset + 1 } else { block_size } as i32;
            listed += 1;
        }
    }
    (real, [tokens, positions, slots, logits, list, groups, usage])
}
