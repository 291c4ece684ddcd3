//! M-RoPE positions, for rows and for steps.

use snugfit_padding::RowPositions::{self, Flat, ThreeAxis};
use snugfit_padding::ndarray::array;
use snugfit_padding::{Error, Mode, Padding, Positions, Width};

use crate::steps::{MERGED, layout, sequence};

const IMAGE: RowPositions<i64> = ThreeAxis([&[0, 1], &[0, 2], &[0, 3]]);
const TEXT: RowPositions<i64> = Flat(&[5]);

fn to(width: usize) -> Padding<i64> {
    Padding::new(-1).width(Width::Exact(width))
}

#[test]
fn text_alone_is_flat_and_uses_the_given_pad() {
    let flat = Positions::Flat(array![0, 1, -1, 5, -1, -1]);
    assert_eq!(to(3).positions(&[Flat(&[0, 1]), TEXT]), Ok(flat));
    assert_eq!(to(3).positions(&[]), Ok(Positions::Flat(array![])));
}

#[test]
fn text_repeats_on_every_axis_beside_an_image() {
    let expected = array![[0, 1, -1, 5, -1, -1], [0, 2, -1, 5, -1, -1], [0, 3, -1, 5, -1, -1]];
    let mut buffer = [7; 18];
    to(3).three_axis_positions_into(&[IMAGE, TEXT], &mut buffer).unwrap();
    assert_eq!(buffer, expected.as_slice().unwrap());
    assert_eq!(to(3).positions(&[IMAGE, TEXT]), Ok(Positions::ThreeAxis(expected)));
    assert_eq!(to(2).three_axis_positions(&[TEXT]), Ok(array![[5, -1], [5, -1], [5, -1]]));
}

#[test]
fn a_long_row_is_the_same_error_with_and_without_axes() {
    for other in [TEXT, IMAGE] {
        let error = to(2).positions(&[Flat(&[5, 6, 7]), other]).unwrap_err();
        assert_eq!(error, Error::RowTooLong { row: 0, len: 3, width: 2 });
    }
}

#[test]
fn axes_of_unequal_length_are_refused() {
    let error = to(4).positions(&[TEXT, ThreeAxis([&[0, 1], &[0], &[0, 1]])]).unwrap_err();
    assert_eq!(error, Error::AxisLength { row: 1, lens: [2, 1, 2], tokens: 2 });
}

#[test]
fn a_step_arranges_each_axis_like_its_positions() {
    let sequences = [sequence(&[1, 1], 0, &[0]), sequence(&[1], 5, &[1, 2])];
    let buckets = [
        (Mode::RectangularPrefill, [3, 3, 2]),
        (MERGED, [1, 5, 2]),
        (Mode::PagedDecode, [4, 1, 4]),
    ];
    for (mode, bucket) in buckets {
        let step = layout(mode).step(&sequences).unwrap();
        let plain = step.inputs::<i64>(bucket).unwrap().positions;
        let axes = step.three_axis_positions(bucket, &[IMAGE, TEXT]).unwrap();
        assert!(axes.row(0).iter().eq(&plain), "{mode:?}");
        assert_eq!(axes.column(1), array![1, 2, 3]);
        let mut buffer = vec![7; axes.len()];
        step.write_three_axis_positions(bucket, &[IMAGE, TEXT], &mut buffer).unwrap();
        assert_eq!(buffer, axes.as_slice().unwrap());
    }
}

#[test]
fn a_step_needs_a_position_for_every_token() {
    let sequences = [sequence(&[1, 1], 0, &[0]), sequence(&[1], 0, &[1])];
    let step = layout(MERGED).step(&sequences).unwrap();
    let error = |rows| step.three_axis_positions([1, 4, 0], rows).unwrap_err();
    assert_eq!(error(&[IMAGE]), Error::PositionRows { rows: 1, sequences: 2 });
    assert_eq!(error(&[IMAGE, IMAGE]), Error::AxisLength { row: 1, lens: [2; 3], tokens: 1 });
}
