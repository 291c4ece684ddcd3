//! Batches, buckets and buffers that must be refused, and the largest that must not.

use snugfit_padding::ndarray::Dimension;
use snugfit_padding::{Error, Layout, MaskValues, Mode, Sequence};

use crate::steps::{MERGED, MODES, layout, sequence};

const MAX: u32 = i32::MAX as u32;

/// The error from padding the sequences to their own shape.
fn error(mode: Mode, sequences: &[Sequence]) -> Error {
    let step = layout(mode).step(sequences);
    step.and_then(|step| step.inputs::<i64>(step.shape())).unwrap_err()
}

#[test]
fn a_layout_needs_a_cache_that_indices_can_address() {
    assert_eq!(Layout::new(MERGED, 0, 1), Err(Error::Zero { setting: "block_size" }));
    assert_eq!(Layout::new(MERGED, 1, 0), Err(Error::Zero { setting: "num_blocks" }));
    assert!(Layout::new(Mode::MergedPrefill { max_sequences: 0 }, 1, 1).is_err());
    for (block_size, num_blocks) in [(128, 1 << 24), (u32::MAX, u32::MAX)] {
        let layout = Layout::new(MERGED, block_size, num_blocks);
        assert!(matches!(layout, Err(Error::IndexOverflow { .. })));
    }
}

#[test]
fn a_malformed_sequence_is_named_in_every_mode() {
    let good = sequence(&[1], 0, &[0]);
    for mode in MODES {
        let second = |bad| error(mode, &[good, bad]);
        assert_eq!(second(sequence(&[], 3, &[1])), Error::NoTokens { sequence: 1 });
        assert_eq!(
            second(sequence(&[1], 4, &[1])),
            Error::BlockTableTooShort { sequence: 1, tokens: 5, needed: 2, len: 1 }
        );
        for value in [MAX + 1, u32::MAX] {
            let overflow = Error::IndexOverflow { what: "a token id", value: value.into() };
            assert_eq!(error(mode, &[sequence(&[value], 0, &[1])]), overflow);
        }
        assert!(matches!(second(sequence(&[1], u32::MAX, &[1])), Error::IndexOverflow { .. }));
    }
}

#[test]
fn a_block_outside_the_cache_is_found_wherever_it_stands() {
    for (mode, block) in
        MODES.into_iter().flat_map(|m| [10, MAX, MAX + 1, u32::MAX].map(|b| (m, b)))
    {
        for (len, at) in
            [1, 2, 7, 8, 9, 16, 17, 40].into_iter().flat_map(|n| (0..n).map(move |at| (n, at)))
        {
            let mut table = vec![1; len];
            table[at] = block;
            let sequences = [sequence(&[1], 4 * len as u32 - 4, &table), sequence(&[1], 0, &[0])];
            let unknown = Error::UnknownBlock { sequence: 0, block, num_blocks: 10 };
            assert_eq!(error(mode, &sequences), unknown, "{mode:?}");
        }
    }
}

#[test]
fn contiguous_decode_refuses_to_hide_a_block_from_one_of_its_readers() {
    let shared = [sequence(&[1], 4, &[7, 1]), sequence(&[1], 4, &[7, 2])];
    assert_eq!(
        error(Mode::ContiguousDecode, &shared),
        Error::SharedBlock { sequence: 1, block: 7 }
    );
    let speculating = error(Mode::ContiguousDecode, &[sequence(&[1, 2], 0, &[0])]);
    assert_eq!(speculating, Error::ContiguousSpeculation { sequence: 0, tokens: 2 });
}

#[test]
fn merged_prefill_holds_a_limited_number_of_sequences() {
    let error = error(MERGED, &[sequence(&[1], 0, &[0]); 4]);
    assert_eq!(error, Error::TooManySequences { sequences: 4, max_sequences: 3 });
}

#[test]
fn a_bucket_that_is_too_small_on_any_axis_is_refused() {
    let sequences = [sequence(&[1, 2, 3], 1, &[0]), sequence(&[4], 0, &[1])];
    let step = layout(Mode::RectangularPrefill).step(&sequences).unwrap();
    for bucket in [[1, 3, 1], [2, 2, 1], [2, 3, 0]] {
        let too_small = Error::BucketTooSmall { shape: [2, 3, 1], bucket };
        assert_eq!(step.inputs::<i32>(bucket).unwrap_err(), too_small);
        assert_eq!(step.mask(bucket, MaskValues::BOOL).unwrap_err(), too_small);
    }
}

#[test]
fn the_phases_are_not_mixed_up() {
    let bucket = [1, 128, 4];
    assert_eq!(layout(Mode::PagedDecode).dims(bucket), Err(Error::NotADecodeBucket { bucket }));
    let step = layout(MERGED).step(&[]).unwrap();
    assert_eq!(step.block_mapping(bucket, MaskValues::BOOL), Err(Error::NoBlockMapping));
}

#[test]
fn a_buffer_of_the_wrong_size_is_named() {
    let (layout, bucket) = (layout(Mode::PagedDecode), [4, 1, 8]);
    let mut buffers = layout.dims(bucket).unwrap().map(|dims| vec![0; dims.size()]);
    buffers.slots.pop();
    let step = layout.step(&[]).unwrap();
    let error = step.write(bucket, buffers.each_mut().map(Vec::as_mut_slice)).unwrap_err();
    assert_eq!(error, Error::BufferSize { array: "slots", len: 3, dims: vec![4, 1] });
    assert!(step.write_mask(bucket, MaskValues::BOOL, &mut [true; 33]).is_err());
    assert!(step.write_block_mapping(bucket, MaskValues::BOOL, &mut [true; 31]).is_err());
}

#[test]
fn enormous_buckets_are_refused() {
    for mode in MODES {
        let step = layout(mode).step(&[]).unwrap();
        assert!(matches!(step.inputs::<i32>([u32::MAX, 1, 0]), Err(Error::IndexOverflow { .. })));
    }
    let step = layout(Mode::RectangularPrefill).step(&[]).unwrap();
    for bucket in [[1, MAX, MAX], [1, 1 << 30, 0]] {
        assert!(matches!(step.mask(bucket, MaskValues::BIAS), Err(Error::OutOfMemory { .. })));
    }
}

#[test]
fn the_last_position_and_slot_are_exact_for_any_block_size() {
    let mut rng = fastrand::Rng::with_seed(2);
    let sizes = (0..100).map(|_| rng.u32(1 << 22..1 << 29)).collect::<Vec<_>>();
    for block_size in sizes.into_iter().chain([1 << 22, MAX / 2]) {
        let num_blocks = MAX / block_size - 1;
        let table = vec![num_blocks - 1; 513];
        let boundary = (MAX - 1) / block_size * block_size;
        for position in [MAX - 1, boundary, boundary - 1] {
            let sequences = [sequence(&[MAX], position, &table)];
            for mode in [Mode::PagedDecode, MERGED] {
                let step =
                    Layout::new(mode, block_size, num_blocks).unwrap().step(&sequences).unwrap();
                let inputs = step.inputs::<i32>(step.shape()).unwrap();
                let first =
                    [inputs.tokens, inputs.positions, inputs.slots].map(|a| a[[0, 0]] as u32);
                assert_eq!(
                    first,
                    [MAX, position, (num_blocks - 1) * block_size + position % block_size]
                );
            }
        }
    }
}
