//! Each strategy's defaults for the five axes, with the settings applied to them.
//!
//! Arithmetic is signed and wide, because small limits make some defaults negative and large ones
//! make others overflow 32 bits.

use super::{Axis, Field, Settings, Strategy, Variable};
use crate::{Limits, Phase};

/// From this model length on, the top context of each query is worked out separately.
pub(super) const LONG_CONTEXT: u32 = 8192;
/// `exp` clamps decode blocks to this many caches, whatever the limits' sharing factor.
const ENGINE_SHARING: i64 = 3;
const PAD_PERCENT: i64 = 25;

/// The resolved numbers of one axis, and the settings that they came from.
#[derive(Debug, Clone, Copy)]
pub(super) struct Resolved {
    pub(super) axis: Axis,
    numbers: [i64; 5],
    sources: [Option<Variable>; 5],
    /// The number of terms under `exp`.
    pub(super) count: u32,
}

impl Resolved {
    fn exponential(axis: Axis, min: i64, step: i64, max: i64, count: u32) -> Self {
        Self { axis, numbers: [min, step, max, 0, 0], sources: [None; 5], count }
    }

    pub(super) fn number(&self, field: Field) -> i64 {
        self.numbers[field as usize]
    }

    /// The setting behind a number, or `None` for a default.
    pub(super) fn source(&self, field: Field) -> Option<Variable> {
        self.sources[field as usize]
    }

    /// The variable that sets a number, or would.
    pub(super) fn variable(&self, field: Field) -> Variable {
        self.source(field).unwrap_or(Variable::new(self.axis, field))
    }

    pub(super) fn overrule(&mut self, field: Field, number: i64) {
        self.numbers[field as usize] = number;
        self.sources[field as usize] = None;
    }
}

/// All five axes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Axes {
    pub(super) prompt: [Resolved; 3],
    pub(super) decode: [Resolved; 2],
}

impl Axes {
    /// The limits must be valid.
    pub(super) fn resolve(settings: &Settings, limits: &Limits) -> Self {
        let prompts =
            if limits.merged_prefill { limits.max_num_seqs } else { limits.max_num_prefill_seqs };
        let resolver = Resolver {
            settings,
            limits,
            sequences: limits.max_num_seqs.into(),
            prompts: prompts.into(),
            budget: limits.max_num_batched_tokens.into(),
            length: limits.max_model_len.into(),
            cache: limits.num_blocks.into(),
        };
        match settings.strategy {
            Strategy::Exponential => {
                Self { prompt: resolver.exp_prompt(), decode: resolver.exp_decode() }
            }
            _ => Self { prompt: resolver.stepped_prompt(), decode: resolver.stepped_decode() },
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Resolved> {
        self.prompt.iter().chain(&self.decode)
    }
}

impl Strategy {
    /// The fields that an axis has under this strategy.
    pub(super) fn fields(self) -> &'static [Field] {
        if self == Self::PaddingAware { &Field::ALL } else { &Field::ALL[..3] }
    }
}

struct Resolver<'a> {
    settings: &'a Settings,
    limits: &'a Limits,
    sequences: i64,
    prompts: i64,
    budget: i64,
    length: i64,
    cache: i64,
}

impl Resolver<'_> {
    fn exp_prompt(&self) -> [Resolved; 3] {
        let Self { prompts, budget, length, .. } = *self;
        let block = i64::from(self.limits.block_size);
        let min_variable = Variable::new(Axis::PromptQuery, Field::Min);
        let from_one = self.settings.get(min_variable) == Some(1);
        let shortest = if from_one { 1 } else { block };
        let reserved = if length >= LONG_CONTEXT.into() { budget } else { shortest };
        let context = (length - reserved).div_euclid(block).max(1);
        let terms = (log2(context) + 1).max(2);

        let (rows, stride, merged) =
            if self.limits.merged_prefill { (1, 4, prompts) } else { (prompts, 1, 1) };
        let mut query = Resolved::exponential(
            Axis::PromptQuery,
            shortest,
            stride * block,
            budget,
            log2(budget),
        );
        query.sources[Field::Min as usize] = from_one.then_some(min_variable);
        [
            Resolved::exponential(Axis::PromptBatch, 1, 2, rows, log2(rows) + 1),
            query,
            Resolved::exponential(Axis::PromptContext, 0, stride, context * merged, terms),
        ]
    }

    fn exp_decode(&self) -> [Resolved; 2] {
        let Self { sequences, cache, length, limits, .. } = *self;
        let block = limits.block_size_for(Phase::Decode);
        let clamp = ENGINE_SHARING * cache;
        let is_clamped = self.settings.decode_clamp
            && limits.mamba_chunk_size == 0
            && block == limits.block_size;
        let worst = ceil_div(length, block.into()) * sequences;
        let most = match (limits.contiguous_pa, is_clamped) {
            (true, _) => worst.min(cache),
            (false, true) => worst.min(clamp),
            (false, false) => worst,
        };
        let extra_terms = if most > clamp { log2(ceil_div(most, clamp)) + 1 } else { 0 };
        let terms = log2(most) + 1 + extra_terms;
        [
            Resolved::exponential(Axis::DecodeBatch, 1, 2, sequences, log2(sequences) + 1),
            Resolved::exponential(Axis::DecodeBlocks, 1, sequences, most, terms),
        ]
    }

    fn stepped_prompt(&self) -> [Resolved; 3] {
        let Self { prompts, budget, length, .. } = *self;
        let block = i64::from(self.limits.block_size);
        let mut batch = self.axis(Axis::PromptBatch, 1, 1, prompts, ceil_div(prompts, 4));
        let mut query = self.axis(Axis::PromptQuery, block, block, budget, ceil_div(budget, 4));
        let mut context = self.divide(length - query.number(Field::Min), block);
        let mut context_step = if self.is_pad() { 2 } else { 1 };
        if self.limits.merged_prefill {
            batch.numbers[..3].fill(1);
            batch.sources.fill(None);
            query.numbers[Field::Step as usize] *= 4;
            query.overrule(Field::Max, budget);
            (context, context_step) = (context * prompts, 4);
        }
        let context_padding = ceil_div(budget, block);
        [batch, query, self.axis(Axis::PromptContext, 0, context_step, context, context_padding)]
    }

    fn stepped_decode(&self) -> [Resolved; 2] {
        let Self { sequences, cache, length, limits, .. } = *self;
        let block = i64::from(limits.block_size_for(Phase::Decode));
        let (batch_step, fewest) = if self.is_pad() { (2, block) } else { (32, 1) };
        let most = if limits.contiguous_pa {
            cache
        } else {
            self.divide(length * sequences, block).max(block)
        };
        let mut blocks = self.axis(Axis::DecodeBlocks, fewest, block, most, ceil_div(most, 4));
        if limits.contiguous_pa && blocks.number(Field::Max) > cache {
            blocks.overrule(Field::Max, cache);
        }
        let ceiling = if self.is_pad() { cache } else { blocks.number(Field::Max) };
        if blocks.number(Field::Min) > ceiling {
            blocks.overrule(Field::Min, (ceiling - blocks.number(Field::Step)).max(1));
        }
        [self.axis(Axis::DecodeBatch, 1, batch_step, sequences, ceil_div(sequences, 4)), blocks]
    }

    /// An axis of `lin` or `pad` with these defaults.
    fn axis(&self, axis: Axis, min: i64, step: i64, max: i64, pad_max: i64) -> Resolved {
        let numbers = [min, step, max, pad_max, PAD_PERCENT];
        let mut resolved = Resolved { axis, numbers, sources: [None; 5], count: 0 };
        let names = [Some(axis), (axis == Axis::PromptQuery).then_some(Axis::PromptSeq)];
        for &field in self.settings.strategy.fields() {
            let mut variables = names.iter().flatten().map(|&name| Variable::new(name, field));
            let setting = variables.find_map(|name| Some((name, self.settings.get(name)?)));
            if let Some((variable, number)) = setting {
                resolved.numbers[field as usize] = number.into();
                resolved.sources[field as usize] = Some(variable);
            }
        }
        resolved
    }

    fn is_pad(&self) -> bool {
        self.settings.strategy == Strategy::PaddingAware
    }

    /// `pad` rounds its default maxima up and `lin` down.
    fn divide(&self, tokens: i64, block: i64) -> i64 {
        if self.is_pad() { ceil_div(tokens, block) } else { tokens.div_euclid(block) }
    }
}

fn ceil_div(value: i64, divisor: i64) -> i64 {
    -(-value).div_euclid(divisor)
}

/// The base-2 logarithm of a positive value, rounded up.
fn log2(value: i64) -> u32 {
    value.unsigned_abs().next_power_of_two().ilog2()
}
