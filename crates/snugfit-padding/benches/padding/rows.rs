//! Ragged rows and M-RoPE positions.

use std::hint::black_box;

use criterion::Criterion;
use snugfit_padding::ndarray::{Array2, ArrayView1, s};
use snugfit_padding::{MaskValues, Padding, RowPositions, Width};

use crate::{Case, variants};

type Rows = Vec<Vec<i64>>;

pub(crate) fn bench(criterion: &mut Criterion) {
    for (batch, width) in [(8, 128), (64, 2048), (256, 8192)] {
        let input = &format!("{batch}x{width}");
        let batches: Vec<Rows> = variants(|rng| {
            let len = |row| if row == 0 { width } else { rng.i64(1..=width) };
            (0..batch).map(len).map(|len| (0..len).collect()).collect()
        });
        let width = width as usize;
        reused(Case { criterion, operation: "pad rows", input }, &batches, width);
        if batch < 256 {
            allocating(Case { criterion, operation: "new rows and mask", input }, &batches, width);
        }
        if batch == 64 {
            positions(
                Case { criterion, operation: "pad M-RoPE positions", input },
                &batches,
                width,
            );
        }
    }
}

fn flattened(batches: &[Rows]) -> Vec<Vec<i64>> {
    batches.iter().map(|rows| rows.concat()).collect()
}

fn reused(mut case: Case, batches: &[Rows], width: usize) {
    let padding = Padding::new(-1).width(Width::Exact(width));
    let mut out = vec![0; batches[0].len() * width];
    case.time("snugfit", batches, |rows| {
        black_box(padding).pad_into(rows, black_box(&mut out)).unwrap()
    });
    case.floor(&flattened(batches), -1, &mut out);
}

fn positions(mut case: Case, batches: &[Rows], width: usize) {
    let padding = Padding::new(-1).width(Width::Exact(width));
    let mut out = vec![0; 3 * batches[0].len() * width];
    let thrice: Vec<Rows> =
        batches.iter().map(|rows| rows.iter().map(|row| row.repeat(3)).collect()).collect();
    fn axes(row: &[i64]) -> RowPositions<'_, i64> {
        RowPositions::ThreeAxis([0, 1, 2].map(|axis| &row[axis * row.len() / 3..][..row.len() / 3]))
    }
    let positions: Vec<Vec<_>> =
        thrice.iter().map(|rows| rows.iter().map(|row| axes(row)).collect()).collect();
    case.time("snugfit", &positions, |rows| {
        padding.three_axis_positions_into(rows, black_box(&mut out)).unwrap()
    });
    case.floor(&flattened(&thrice), -1, &mut out);
}

fn allocating(mut case: Case, batches: &[Rows], width: usize) {
    let padding = Padding::new(-1);
    let dims = (batches[0].len(), width);
    case.time("snugfit", batches, |rows| {
        (padding.pad(rows).unwrap(), padding.mask(rows, MaskValues::BOOL).unwrap())
    });
    case.time("floor: allocate, copy and fill", &flattened(batches), |source| {
        let mut padded = Vec::with_capacity(dims.0 * dims.1);
        padded.extend_from_slice(source);
        padded.resize(dims.0 * dims.1, -1);
        (padded, vec![true; dims.0 * dims.1])
    });
    case.time("obvious ndarray", batches, |rows| {
        let (mut padded, mut mask) = (Array2::from_elem(dims, -1), Array2::from_elem(dims, false));
        for (index, row) in rows.iter().enumerate() {
            padded.slice_mut(s![index, ..row.len()]).assign(&ArrayView1::from(row));
            mask.slice_mut(s![index, ..row.len()]).fill(true);
        }
        (padded, mask)
    });
    #[cfg(feature = "bench-tokenizers")]
    tokenizers(case, batches);
}

/// `tokenizers` pads in place, so making its input is left out of the time, as is flattening the
/// result. It pads token strings and offsets too; there is no way to ask for ids alone.
#[cfg(feature = "bench-tokenizers")]
fn tokenizers(case: Case, batches: &[Rows]) {
    use criterion::{BatchSize, BenchmarkId};
    use tokenizers::{Encoding, PaddingParams, Token, pad_encodings};

    let encode = |row: &Vec<i64>| {
        let tokens = row.iter().map(|&id| Token::new(id as u32, String::new(), (0, 0)));
        Encoding::from_tokens(tokens.collect(), 0)
    };
    // An empty pad token spares it an allocation for each pad.
    let params = PaddingParams { pad_token: String::new(), ..PaddingParams::default() };
    let mut batches = batches.iter().cycle();
    let id = BenchmarkId::new("tokenizers 0.23", case.input);
    case.criterion.benchmark_group(case.operation).bench_function(id, |bencher| {
        bencher.iter_batched_ref(
            || batches.next().unwrap().iter().map(encode).collect::<Vec<_>>(),
            |encodings| pad_encodings(encodings, &params).unwrap(),
            BatchSize::PerIteration,
        );
    });
}
