//! Attention over padded, paged inputs gives the result of plain attention over each sequence.
//!
//! The model here sees only a step's arrays and the cache. Slots that nobody has written hold
//! large values, so one wrongly visible slot spoils the result.

use fastrand::Rng;
use snugfit_padding::ndarray::{ArrayD, Dimension, Ix2};
use snugfit_padding::{Layout, MaskValues, Mode, Sequence, Step, StepInputs};

const NUM_BLOCKS: u32 = 200;
const BIAS: MaskValues<f64> = MaskValues { visible: 0.0, hidden: f64::NEG_INFINITY };
const STALE: Token = Token { query: 0.0, key: 1.0, value: 1e6 };

/// One attention head of width 1.
#[derive(Clone, Copy)]
struct Token {
    query: f64,
    key: f64,
    value: f64,
}

fn embed(token: impl Into<f64>, position: impl Into<f64>) -> Token {
    let x = token.into() * 0.37 + position.into() * 1.13;
    Token { query: x.sin(), key: (2.0 * x).cos(), value: (3.0 * x).sin() }
}

/// A softmax's weighted sum and total weight, which add up over blocks.
fn attend(from: Token, to: impl IntoIterator<Item = (Token, f64)>) -> (f64, f64) {
    to.into_iter().fold((0.0, 0.0), |(sum, total), (token, bias)| {
        let weight = (from.query * token.key + bias).exp();
        (sum + weight * token.value, total + weight)
    })
}

/// Causal attention for the last of these tokens, with no padding and no cache.
fn plain(tokens: &[u32]) -> f64 {
    let embedded: Vec<_> = tokens.iter().zip(0..).map(|(&token, at)| embed(token, at)).collect();
    let (sum, total) =
        attend(embedded[tokens.len() - 1], embedded.iter().map(|&token| (token, 0.0)));
    sum / total
}

struct Model {
    block_size: usize,
    cache: Vec<Token>,
}

impl Model {
    /// The output for each entry of `tokens`, and the logits indices.
    fn run(&mut self, layout: Layout, step: &Step, bucket: [u32; 3]) -> (Vec<f64>, Vec<i32>) {
        // Buffers are dirty, as reused ones are.
        let mut inputs = layout.dims(bucket).unwrap().map(|dims| ArrayD::from_elem(dims, i32::MIN));
        step.write(bucket, inputs.each_mut().map(|array| array.as_slice_mut().unwrap())).unwrap();
        assert_eq!(inputs, step.inputs(bucket).unwrap());
        assert_eq!(inputs.each_ref().map(|a| a.mapv(i64::from)), step.inputs(bucket).unwrap());
        let mut bias = ArrayD::from_elem(layout.mask_dims(bucket).unwrap(), f64::NAN);
        step.write_mask(bucket, BIAS, bias.as_slice_mut().unwrap()).unwrap();
        assert_eq!(bias, step.mask(bucket, BIAS).unwrap());

        let new: Vec<_> =
            inputs.tokens.iter().zip(&inputs.positions).map(|(&t, &p)| embed(t, p)).collect();
        for (&slot, &token) in inputs.slots.iter().zip(&new).filter(|&(&slot, _)| slot >= 0) {
            self.cache[slot as usize] = token;
        }
        let outputs = match layout.mode() {
            Mode::PagedDecode | Mode::ContiguousDecode => {
                let mapping = step.block_mapping(bucket, MaskValues::BOOL).unwrap();
                let mut written = vec![true; mapping.raw_dim().size()];
                step.write_block_mapping(bucket, MaskValues::BOOL, &mut written).unwrap();
                assert!(mapping.iter().eq(&written));
                assert!(mapping.indexed_iter().all(|((block, row), &on)| on == (inputs.block_groups[block] == row as i32)));
                self.decode(layout.mode(), &new, &inputs, &bias)
            }
            _ => self.prefill(&new, &inputs, &bias),
        };
        (outputs, inputs.logits_indices.into_iter().collect())
    }

    /// Like a gather on a device, takes −1 as the last block.
    fn block(&self, id: i32) -> &[Token] {
        let id = id.rem_euclid(NUM_BLOCKS as i32 + 1) as usize;
        &self.cache[id * self.block_size..][..self.block_size]
    }

    fn prefill(
        &self,
        new: &[Token],
        inputs: &StepInputs<ArrayD<i32>>,
        bias: &ArrayD<f64>,
    ) -> Vec<f64> {
        let block_list = inputs.block_list.view().into_dimensionality::<Ix2>().unwrap();
        let query = inputs.tokens.shape()[1];
        let output = |(index, &token): (usize, &Token)| {
            let (row, line) = (index / query, index % query);
            let context = block_list.row(row).into_iter().flat_map(|&id| self.block(id));
            let columns = context.chain(&new[row * query..][..query]).enumerate();
            let (sum, total) =
                attend(token, columns.map(|(column, &to)| (to, bias[[row, 0, line, column]])));
            sum / total
        };
        new.iter().enumerate().map(output).collect()
    }

    fn decode(
        &self,
        mode: Mode,
        new: &[Token],
        inputs: &StepInputs<ArrayD<i32>>,
        bias: &ArrayD<f64>,
    ) -> Vec<f64> {
        let mut rows = vec![(0.0, 0.0); new.len()];
        for (index, &id) in inputs.block_list.iter().enumerate() {
            let biases = (0..self.block_size).map(|slot| bias[[index, slot]]);
            assert_eq!(
                biases.clone().filter(|&b| b == 0.0).count() as i32,
                inputs.block_usage[index]
            );
            let Ok(row) = usize::try_from(inputs.block_groups[index]) else {
                assert_eq!(id, NUM_BLOCKS as i32);
                continue;
            };
            assert!(mode != Mode::ContiguousDecode || id == index as i32);
            let (sum, total) = attend(new[row], self.block(id).iter().copied().zip(biases));
            rows[row] = (rows[row].0 + sum, rows[row].1 + total);
        }
        rows.into_iter().map(|(sum, total)| sum / total).collect()
    }
}

/// Serves a few random sequences in chunks. Each step reads the cache that earlier ones wrote.
fn serve(rng: &mut Rng, prefill: Mode, decode: Mode) {
    let block_size = rng.usize(1..=5);
    let mut model =
        Model { block_size, cache: vec![STALE; (NUM_BLOCKS as usize + 1) * block_size] };
    let mut free: Vec<u32> = (0..NUM_BLOCKS).collect();
    rng.shuffle(&mut free);
    let tables: Vec<_> = free.chunks(48).take(rng.usize(1..=4)).collect();
    let mut histories = vec![Vec::new(); tables.len()];

    for mode in [prefill, prefill, decode, decode, prefill, decode] {
        let most = match mode {
            Mode::ContiguousDecode => 1,
            Mode::PagedDecode => rng.usize(1..=3),
            _ => 13,
        };
        let computed: Vec<_> = histories.iter().map(Vec::len).collect();
        for history in &mut histories {
            history.extend((0..rng.usize(..=most)).map(|_| rng.u32(..1000)));
        }
        let scheduled: Vec<_> =
            (0..tables.len()).filter(|&i| histories[i].len() > computed[i]).collect();
        let sequence = |&i: &usize| Sequence {
            tokens: &histories[i][computed[i]..],
            computed: computed[i] as u32,
            block_table: tables[i],
        };
        let sequences: Vec<_> = scheduled.iter().map(sequence).collect();

        let layout = Layout::new(mode, block_size as u32, NUM_BLOCKS).unwrap();
        let step = layout.step(&sequences).unwrap();
        let mut bucket = step.shape().map(|real| real + rng.u32(..3));
        if mode == decode {
            bucket[1] = 1;
        }
        let (outputs, logits_indices) = model.run(layout, &step, bucket);

        let (mut index, mut expected_logits) = (0, Vec::new());
        for (row, &i) in scheduled.iter().enumerate() {
            if mode == Mode::RectangularPrefill {
                index = row * bucket[1] as usize;
            }
            for end in computed[i] + 1..=histories[i].len() {
                let (padded, unpadded) = (outputs[index], plain(&histories[i][..end]));
                assert!((padded - unpadded).abs() < 1e-12, "{mode:?} {bucket:?} {sequences:?}");
                if mode == decode || end == histories[i].len() {
                    expected_logits.push(index as i32);
                }
                index += 1;
            }
        }
        expected_logits.resize(logits_indices.len(), 0);
        assert_eq!(logits_indices, expected_logits);
    }
}

#[test]
fn padded_and_paged_attention_equals_plain_attention() {
    let mut rng = Rng::with_seed(3);
    for prefill in [Mode::RectangularPrefill, Mode::MergedPrefill { max_sequences: 4 }] {
        for decode in [Mode::PagedDecode, Mode::ContiguousDecode] {
            for _ in 0..20 {
                serve(&mut rng, prefill, decode);
            }
        }
    }
}
