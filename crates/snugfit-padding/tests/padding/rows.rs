//! Ragged rows, their masks and their lengths.

use snugfit_padding::ndarray::array;
use snugfit_padding::{Error, MaskValues, Overflow, Padding, Side, Width};

const ROWS: [&[i64]; 2] = [&[1, 2, 3], &[4]];
const NO_ROWS: [&[i64]; 0] = [];

fn to(width: Width) -> Padding<i64> {
    Padding::new(9).width(width)
}

#[test]
fn pads_to_the_longest_an_aligned_or_an_exact_width() {
    assert_eq!(to(Width::Longest).pad(&ROWS).unwrap(), array![[1, 2, 3], [4, 9, 9]]);
    assert_eq!(to(Width::Aligned(2)).pad(&ROWS).unwrap(), array![[1, 2, 3, 9], [4, 9, 9, 9]]);
    assert_eq!(to(Width::Aligned(3)).dims(&ROWS), Ok([2, 3]));
    assert_eq!(to(Width::Exact(5)).dims(&ROWS), Ok([2, 5]));
}

#[test]
fn rows_mask_and_lengths_all_get_the_batch_size() {
    let padding = to(Width::Longest).side(Side::Left).batch(3);
    assert_eq!(padding.pad(&ROWS).unwrap(), array![[1, 2, 3], [9, 9, 4], [9, 9, 9]]);
    let mask = padding.mask(&ROWS, MaskValues::<u8>::binary()).unwrap();
    assert_eq!(mask, array![[1, 1, 1], [0, 0, 1], [0, 0, 0]]);
    assert_eq!(padding.lengths::<i32>(&ROWS).unwrap(), array![3, 1, 0]);
}

#[test]
fn a_long_row_is_cut_only_on_request() {
    let padding = to(Width::Exact(2));
    let too_long = Error::RowTooLong { row: 0, len: 3, width: 2 };
    assert_eq!(padding.pad(&ROWS).unwrap_err(), too_long);
    assert_eq!(padding.batch(2).mask(&ROWS, MaskValues::BOOL).unwrap_err(), too_long);
    assert_eq!(padding.overflow(Overflow::KeepStart).pad(&ROWS).unwrap(), array![[1, 2], [4, 9]]);
    assert_eq!(padding.overflow(Overflow::KeepEnd).pad(&ROWS).unwrap(), array![[2, 3], [4, 9]]);
    let cut = padding.overflow(Overflow::KeepEnd).batch(1).pad(&ROWS);
    assert_eq!(cut, Err(Error::TooManyRows { rows: 2, batch: 1 }));
}

#[test]
fn no_rows_keep_an_exact_width() {
    assert_eq!(to(Width::Exact(4)).pad(&NO_ROWS).unwrap().dim(), (0, 4));
    assert_eq!(to(Width::Aligned(4)).pad(&NO_ROWS).unwrap().dim(), (0, 0));
    assert_eq!(to(Width::Aligned(4)).pad(&[[], []]).unwrap().dim(), (2, 0));
    assert_eq!(to(Width::Exact(1)).pad(&[[], []]).unwrap(), array![[9], [9]]);
}

#[test]
fn a_pad_beyond_the_precision_of_floats_is_exact() {
    for pad in [(1 << 53) + 1, i64::MAX] {
        assert_eq!(Padding::new(pad).pad(&ROWS).unwrap(), array![[1, 2, 3], [4, pad, pad]]);
    }
}

#[test]
fn bad_sizes_are_named() {
    let error = to(Width::Aligned(0)).pad(&ROWS).unwrap_err();
    assert_eq!(error.to_string(), "the alignment is 0; it must be at least 1");
    for len in [5, 7] {
        let error = to(Width::Longest).pad_into(&ROWS, &mut vec![0; len]).unwrap_err();
        assert_eq!(error, Error::BufferSize { array: "the padded rows", len, dims: vec![2, 3] });
    }
    let lengths = to(Width::Longest).lengths::<u8>(&[[0; 256]]);
    assert_eq!(lengths, Err(Error::LengthOverflow { len: 256, element: "u8" }));
}

#[test]
fn enormous_sizes_are_refused() {
    let enormous = [
        to(Width::Exact(usize::MAX)),
        to(Width::Exact(1 << 58)),
        to(Width::Aligned(usize::MAX)),
        to(Width::Longest).batch(usize::MAX),
    ];
    for padding in enormous {
        assert!(matches!(padding.pad(&ROWS), Err(Error::OutOfMemory { .. })), "{padding:?}");
        assert!(padding.pad_into(&ROWS, &mut [0; 6]).is_err());
    }
}

#[test]
fn new_arrays_and_reused_buffers_agree_with_each_cell_worked_out_alone() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let rows: Vec<Vec<i64>> = (0..rng.usize(..5))
            .map(|_| (0..rng.usize(..9)).map(|_| rng.i64(10..)).collect())
            .collect();
        let (batch, width) = (rows.len() + rng.usize(..3), rng.usize(..11));
        let side = rng.choice([Side::Left, Side::Right]).unwrap();
        let overflow = rng.choice([Overflow::KeepStart, Overflow::KeepEnd]).unwrap();
        let padding = to(Width::Exact(width)).batch(batch).side(side).overflow(overflow);

        let cell = |row: usize, column: usize| {
            let row = rows.get(row)?;
            let kept = row.len().min(width);
            let nth = if side == Side::Left { (column + kept).checked_sub(width)? } else { column };
            let skipped = if overflow == Overflow::KeepEnd { row.len() - kept } else { 0 };
            row.get(skipped + nth).copied()
        };
        let cells: Vec<_> = (0..batch * width).map(|i| cell(i / width, i % width)).collect();

        let (mut padded, mut mask) = (vec![-7; cells.len()], vec![7_u8; cells.len()]);
        let mut lengths = vec![77; batch];
        let allocations = allocation_counter::measure(|| {
            padding.pad_into(&rows, &mut padded).unwrap();
            padding.mask_into(&rows, MaskValues::binary(), &mut mask).unwrap();
            padding.lengths_into(&rows, &mut lengths).unwrap();
        });
        assert_eq!(allocations.count_total, 0);
        assert!(cells.iter().map(|cell| cell.unwrap_or(9)).eq(padded.iter().copied()));
        assert!(cells.iter().map(|cell| u8::from(cell.is_some())).eq(mask.iter().copied()));
        assert!((0..batch).map(|r| (0..width).filter_map(|c| cell(r, c)).count()).eq(lengths));
        assert_eq!(padding.pad(&rows).unwrap().as_slice().unwrap(), padded);
        assert_eq!(
            padding.mask(&rows, MaskValues::<u8>::binary()).unwrap().as_slice().unwrap(),
            mask
        );
    }
}
