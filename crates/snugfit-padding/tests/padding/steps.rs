//! Step inputs on small worked examples, with 10 blocks of 4 tokens.

use snugfit_padding::ndarray::{ArrayD, Axis, Dimension};
use snugfit_padding::{Layout, MaskValues, Mode, Sequence, Step, StepInputs};

pub(crate) const MERGED: Mode = Mode::MergedPrefill { max_sequences: 3 };
pub(crate) const MODES: [Mode; 4] =
    [Mode::RectangularPrefill, MERGED, Mode::PagedDecode, Mode::ContiguousDecode];

pub(crate) const fn sequence<'a>(
    tokens: &'a [u32],
    computed: u32,
    block_table: &'a [u32],
) -> Sequence<'a> {
    Sequence { tokens, computed, block_table }
}

pub(crate) fn layout(mode: Mode) -> Layout {
    Layout::new(mode, 4, 10).unwrap()
}

const DECODING: [Sequence; 2] = [sequence(&[7], 5, &[5, 2]), sequence(&[8], 2, &[3, 99])];
const PROMPTS: [Sequence; 2] = [sequence(&[11, 12, 13], 0, &[5]), sequence(&[21, 22], 0, &[3])];

fn flat(step: &Step, bucket: [u32; 3]) -> StepInputs<Vec<i64>> {
    step.inputs::<i64>(bucket).unwrap().map(|array| array.into_iter().collect())
}

fn lines(mask: &ArrayD<u8>) -> String {
    let lines = mask.lanes(Axis(mask.ndim() - 1)).into_iter();
    lines.map(|line| line.iter().map(u8::to_string).collect()).collect::<Vec<String>>().join(" ")
}

fn mask(step: &Step, bucket: [u32; 3]) -> String {
    lines(&step.mask(bucket, MaskValues::binary()).unwrap())
}

#[test]
fn paged_decode_lists_blocks_in_row_order() {
    let step = layout(Mode::PagedDecode).step(&DECODING).unwrap();
    assert_eq!((step.shape(), step.real_tokens(), step.real_blocks()), ([2, 1, 3], 2, 3));
    let expected = StepInputs {
        tokens: vec![7, 8, 0, 0],
        positions: vec![5, 2, 0, 0],
        slots: vec![9, 14, 40, 41],
        logits_indices: vec![0, 1, 0, 0],
        block_list: vec![5, 2, 3, 10],
        block_groups: vec![0, 0, 1, -1],
        block_usage: vec![4, 2, 3, 1],
        ..StepInputs::default()
    };
    assert_eq!(flat(&step, [4, 1, 4]), expected);
    assert_eq!(mask(&step, [4, 1, 4]), "1111 1100 1110 1000");
}

#[test]
fn contiguous_decode_lists_each_block_at_its_id() {
    let step = layout(Mode::ContiguousDecode).step(&DECODING).unwrap();
    assert_eq!((step.shape(), step.real_blocks()), ([2, 1, 6], 3));
    let inputs = flat(&step, [4, 1, 8]);
    assert_eq!(inputs.block_list, [10, 10, 2, 3, 10, 5, 10, 10]);
    assert_eq!(inputs.block_groups, [-1, -1, 0, 1, -1, 0, -1, -1]);
    assert_eq!(inputs.block_usage, [1, 1, 2, 3, 1, 4, 1, 1]);
    assert_eq!(mask(&step, [4, 1, 8]), "1000 1000 1100 1110 1000 1111 1000 1000");
}

#[test]
fn contiguous_decode_never_reaches_past_the_pad_block() {
    let step = layout(Mode::ContiguousDecode).step(&DECODING).unwrap();
    assert_eq!(flat(&step, [2, 1, 64]).block_list.len(), 11);
}

#[test]
fn padding_rows_cycle_through_the_pad_block() {
    let step = layout(Mode::PagedDecode).step(&DECODING).unwrap();
    assert_eq!(flat(&step, [8, 1, 3]).slots, [9, 14, 40, 41, 42, 43, 40, 41]);
}

#[test]
fn each_speculative_token_is_a_row_that_sees_the_ones_before() {
    let sequences = [sequence(&[7, 8, 9], 2, &[5, 2]), sequence(&[6], 0, &[3])];
    let step = layout(Mode::PagedDecode).step(&sequences).unwrap();
    assert_eq!(step.shape(), [4, 1, 5]);
    let inputs = flat(&step, [4, 1, 6]);
    assert_eq!(inputs.positions, [2, 3, 4, 0]);
    assert_eq!(inputs.slots, [22, 23, 8, 12]);
    assert_eq!(inputs.block_list, [5, 5, 5, 2, 3, 10]);
    assert_eq!(inputs.block_groups, [0, 1, 2, 2, 3, -1]);
    assert_eq!(inputs.block_usage, [3, 4, 4, 1, 1, 1]);
}

#[test]
fn tables_of_every_length_are_listed_exactly() {
    let layout = Layout::new(Mode::PagedDecode, 1, 100).unwrap();
    let table: Vec<u32> = (0..70).rev().collect();
    for (len, spare) in (1..=70).flat_map(|len| [0, 1, 20].map(|spare| (len, spare))) {
        let lens = [len, 71 - len];
        let sequences = lens.map(|len| sequence(&[1], len as u32 - 1, &table));
        let inputs = flat(&layout.step(&sequences).unwrap(), [2, 1, 71 + spare as u32]);
        let ids = lens.iter().flat_map(|&len| &table[..len]).map(|&id| i64::from(id));
        assert_eq!(inputs.block_list, [ids.collect(), vec![100; spare]].concat());
        assert_eq!(
            inputs.block_groups,
            [vec![0; len], vec![1; 71 - len], vec![-1; spare]].concat()
        );
    }
}

#[test]
fn rectangular_prefill_gives_each_prompt_a_row() {
    let step = layout(Mode::RectangularPrefill).step(&PROMPTS).unwrap();
    assert_eq!(step.shape(), [2, 3, 0]);
    let expected = StepInputs {
        tokens: vec![11, 12, 13, -1, 21, 22, -1, -1],
        positions: vec![0, 1, 2, -1, 0, 1, -1, -1],
        slots: vec![20, 21, 22, -1, 12, 13, -1, -1],
        logits_indices: vec![2, 5],
        query_lens: vec![3, 2],
        context_lens: vec![0, 0],
        ..StepInputs::default()
    };
    assert_eq!(flat(&step, [2, 4, 0]), expected);
    assert_eq!(mask(&step, [2, 4, 0]), "1000 1100 1110 1110 1000 1100 1100 1100");
    assert!(mask(&step, [3, 3, 0]).ends_with("110 000 000 000"));
}

#[test]
fn merged_prefill_puts_prompts_end_to_end() {
    let step = layout(MERGED).step(&PROMPTS).unwrap();
    assert_eq!(step.shape(), [1, 5, 0]);
    let expected = StepInputs {
        tokens: vec![11, 12, 13, 21, 22, -1],
        positions: vec![0, 1, 2, 0, 1, -1],
        slots: vec![20, 21, 22, 12, 13, -1],
        logits_indices: vec![2, 4, 0],
        query_lens: vec![3, 2, 0],
        context_lens: vec![0, 0, 0],
        ..StepInputs::default()
    };
    assert_eq!(flat(&step, [1, 6, 0]), expected);
    assert_eq!(mask(&step, [1, 6, 0]), "100000 110000 111000 000100 000110 000001");
}

#[test]
fn a_partly_filled_context_block_is_masked_by_token() {
    let sequences = [sequence(&[1, 2, 3], 2, &[5, 2])];
    for (mode, padding) in [(Mode::RectangularPrefill, "11001110"), (MERGED, "00000001")] {
        let step = layout(mode).step(&sequences).unwrap();
        let inputs = flat(&step, [1, 4, 1]);
        assert_eq!(inputs.positions, [2, 3, 4, -1]);
        assert_eq!(inputs.slots, [22, 23, 8, -1]);
        assert_eq!(inputs.block_list, [5]);
        assert_eq!(mask(&step, [1, 4, 1]), format!("11001000 11001100 11001110 {padding}"));
    }
}

#[test]
fn merged_context_has_the_length_of_the_bucket() {
    let sequences = [sequence(&[1], 5, &[5, 2]), sequence(&[1], 1, &[3])];
    let step = layout(MERGED).step(&sequences).unwrap();
    assert_eq!(flat(&step, [1, 2, 5]).block_list, [5, 2, 3, -1, -1]);
}

#[test]
fn every_array_of_three_sequences_has_the_shape_of_a_bucket_of_four() {
    let sequences = [sequence(&[1], 1, &[0]), sequence(&[2], 1, &[1]), sequence(&[3], 1, &[2])];
    let shapes = |mode, bucket: [u32; 3]| {
        let inputs = layout(mode).step(&sequences).unwrap().inputs::<i32>(bucket).unwrap();
        assert_eq!(inputs.each_ref().map(|a| a.raw_dim()), layout(mode).dims(bucket).unwrap());
        inputs.into_iter().map(|array| format!("{:?}", array.shape())).collect::<String>()
    };
    assert_eq!(
        shapes(Mode::RectangularPrefill, [4, 2, 5]),
        "[4, 2][4, 2][4, 2][4][4][4][4, 5][0][0]"
    );
    for mode in [Mode::PagedDecode, Mode::ContiguousDecode] {
        assert_eq!(shapes(mode, [4, 1, 5]), "[4, 1][4, 1][4, 1][4][0][0][5][5][5]");
    }
}

#[test]
fn writing_a_step_does_not_allocate() {
    for mode in MODES {
        let layout = layout(mode);
        let bucket = if mode == MERGED { [1, 4, 8] } else { [4, 1, 8] };
        let mut buffers = layout.dims(bucket).unwrap().map(|dims| vec![0_i32; dims.size()]);
        let mut mask = vec![0.0; layout.mask_dims(bucket).unwrap().size()];
        let allocations = allocation_counter::measure(|| {
            let step = layout.step(&DECODING).unwrap();
            step.write(bucket, buffers.each_mut().map(Vec::as_mut_slice)).unwrap();
            step.write_mask(bucket, MaskValues::BIAS, &mut mask).unwrap();
        });
        assert_eq!(allocations.count_total, 0, "{mode:?}");
    }
}
