//! From resolved axes to buckets.

use super::{
    Axis, Field, Settings, SettingsError, Strategy, Variable,
    axes::{Axes, LONG_CONTEXT, Resolved},
};
use crate::{
    BucketSet, DropRule, Limits, Phase, Plan, Shape, Spacing, SpacingError, rules::Rules,
    spacing::MAX_CANDIDATES,
};

/// What happens when a strategy's defaults clash with a limit or a setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Defaults {
    /// An error, as in vllm-gaudi.
    Strict,
    /// The default yields. A phase may end up with no bucket.
    GiveWay,
}

/// The strategy's buckets, before any are added for speculation.
pub(super) fn seeds(
    settings: &Settings,
    limits: &Limits,
    rules: &Rules,
    defaults: Defaults,
) -> Result<Plan, SettingsError> {
    let axes = Axes::resolve(settings, limits);
    for axis in axes.iter() {
        for &field in settings.strategy.fields() {
            let source = if axis.source(field).is_some() { "setting" } else { "default" };
            tracing::info!(value = axis.number(field), source, "{}", axis.variable(field));
        }
    }
    let generator = Generator { settings, limits, rules, defaults };
    Ok(Plan { prompt: generator.prompt(&axes.prompt)?, decode: generator.decode(&axes.decode)? })
}

struct Generator<'a> {
    settings: &'a Settings,
    limits: &'a Limits,
    rules: &'a Rules,
    defaults: Defaults,
}

impl Generator<'_> {
    fn prompt(&self, axes: &[Resolved; 3]) -> Result<BucketSet, SettingsError> {
        let [batches, queries, contexts] = axes.map(|axis| self.values(axis));
        let (batches, mut queries, contexts) = (batches?, queries?, contexts?);
        let chunk = self.limits.mamba_chunk_size;
        if chunk > 0 && self.settings.chunk_rounding {
            queries
                .iter_mut()
                .for_each(|query| *query = query.div_ceil(chunk).saturating_mul(chunk));
        }

        let top = contexts[contexts.len() - 1];
        let below_top = &contexts[..contexts.partition_point(|&blocks| blocks < top)];
        let rows = batches.iter().flat_map(|&batch| {
            self.top_contexts(&queries, top).map(move |(query, top)| Shape::new(batch, query, top))
        });
        let candidates = rows.flat_map(|last| {
            below_top.iter().map(move |&blocks| Shape { blocks, ..last }).chain([last])
        });
        self.admit(Phase::Prompt, candidates, product([&batches, &queries, &contexts]), axes)
    }

    /// Each query with what stands in for the top context value beside it.
    fn top_contexts(&self, queries: &[u32], top: u32) -> impl Iterator<Item = (u32, u32)> {
        let Limits { max_model_len: length, block_size, .. } = *self.limits;
        let bound = self.settings.get(Variable::new(Axis::PromptContext, Field::Max));
        queries.iter().scan(top, move |top, &query| {
            let edge = length.checked_sub(query).map(|room| room / block_size);
            let is_allowed = |&edge: &u32| length >= LONG_CONTEXT && bound.is_none_or(|b| edge < b);
            // A query whose own edge is refused inherits the previous query's.
            *top = edge.filter(is_allowed).unwrap_or(*top);
            Some((query, *top))
        })
    }

    fn decode(&self, axes: &[Resolved; 2]) -> Result<BucketSet, SettingsError> {
        let (batches, mut blocks) = (self.values(axes[0])?, self.values(axes[1])?);
        if self.limits.contiguous_pa && blocks.last() < Some(&self.limits.num_blocks) {
            blocks.push(self.limits.num_blocks);
        }
        let candidates = batches
            .iter()
            .flat_map(|&batch| blocks.iter().map(move |&blocks| Shape::new(batch, 1, blocks)));
        self.admit(Phase::Decode, candidates, product([&batches, &blocks]), axes)
    }

    /// Passes the candidates through the engine's rules.
    fn admit(
        &self,
        phase: Phase,
        mut candidates: impl Iterator<Item = Shape>,
        combinations: u64,
        axes: &[Resolved],
    ) -> Result<BucketSet, SettingsError> {
        let too_many = || SettingsError::TooManyBuckets { phase, combinations };
        if combinations > MAX_CANDIDATES {
            return Err(too_many());
        }
        let mut buckets = Vec::new();
        let mut first_dropped = None;
        candidates.try_for_each(|candidate| {
            match self.rules.admit(phase, candidate) {
                Ok(bucket) if buckets.last() == Some(&bucket) => {}
                Ok(_) if buckets.len() == Plan::MAX_BUCKETS => return Err(too_many()),
                Ok(bucket) => buckets.push(bucket),
                Err(rule) => first_dropped = first_dropped.or(Some((candidate, rule))),
            }
            Ok(())
        })?;
        if let Some((smallest, rule)) = first_dropped.filter(|_| buckets.is_empty()) {
            let variable = culprit(rule, axes);
            if variable.is_some() || self.defaults == Defaults::Strict {
                return Err(SettingsError::NoBuckets { phase, smallest, rule, variable });
            }
        }
        Ok(BucketSet::new(buckets))
    }

    /// The values of one axis, of which there is at least one.
    fn values(&self, mut axis: Resolved) -> Result<Vec<u32>, SettingsError> {
        let is_default = axis.source(Field::Min).is_none();
        let gives_way = self.defaults == Defaults::GiveWay && is_default;
        let lowest = i64::from(!matches!(axis.axis, Axis::PromptContext | Axis::DecodeBlocks));
        if gives_way {
            let max = axis.number(Field::Max).max(0);
            axis.overrule(Field::Min, axis.number(Field::Min).min(max.max(lowest)));
            if axis.source(Field::Max).is_none() {
                axis.overrule(Field::Max, max);
            }
            axis.count = axis.count.max(1);
        }

        let (min, max) = (axis.number(Field::Min), axis.number(Field::Max));
        if min < lowest {
            return Err(SettingsError::bad_value(axis.variable(Field::Min), min, "at least 1"));
        }
        if min > max && self.settings.strategy != Strategy::Exponential {
            return Err(SettingsError::MinAboveMax {
                min_variable: axis.variable(Field::Min),
                min,
                max_variable: axis.variable(Field::Max),
                max,
                max_limit: axis.source(Field::Max).is_none().then(|| default_max_limit(axis.axis)),
            });
        }
        let spacing = self.spacing(&axis)?;
        let values = spacing.values().map_err(|error| {
            let field = match error {
                SpacingError::ZeroStep => Field::Step,
                SpacingError::PadPercent { .. } => Field::PadPercent,
                _ => Field::Max,
            };
            SettingsError::Spacing {
                variable: axis.variable(field),
                value: axis.number(field),
                error,
            }
        })?;
        match (values.is_empty(), gives_way) {
            (false, _) => Ok(values),
            (true, true) => Ok(vec![spacing.bounds().1]),
            (true, false) => {
                let step = axis.number(Field::Step);
                Err(SettingsError::EmptyAxis {
                    variable: axis.variable(Field::Step),
                    step,
                    min,
                    max,
                })
            }
        }
    }

    fn spacing(&self, axis: &Resolved) -> Result<Spacing, SettingsError> {
        let [min, step, max, pad_max, pad_percent] = Field::ALL.map(|field| {
            let (variable, value) = (axis.variable(field), axis.number(field));
            u32::try_from(value).map_err(|_| SettingsError::AxisTooLarge { variable, value })
        });
        let (min, step, max) = (min?, step?, max?);
        Ok(match self.settings.strategy {
            Strategy::Exponential => {
                let exact_max = self.limits.contiguous_pa;
                Spacing::Exponential { min, step, max, count: axis.count, exact_max }
            }
            Strategy::Linear => Spacing::Linear { min, step, max },
            Strategy::PaddingAware => Spacing::PaddingAware {
                min,
                step,
                max,
                pad_max: pad_max?,
                pad_percent: pad_percent?,
            },
        })
    }
}

fn product<const N: usize>(axes: [&[u32]; N]) -> u64 {
    axes.iter().fold(1, |product, axis| product.saturating_mul(axis.len() as u64))
}

/// The setting that made even the smallest bucket break a rule, unless defaults did.
fn culprit(rule: DropRule, axes: &[Resolved]) -> Option<Variable> {
    let suspects: &[(usize, Field)] = match rule {
        DropRule::TokensAboveBudget { .. } => &[(1, Field::Min), (0, Field::Min)],
        DropRule::QueryAboveModelLen { .. } | DropRule::NotWholeSlices { .. } => &[(1, Field::Min)],
        DropRule::ContextAboveModelLen { .. } => &[(2, Field::Min)],
        DropRule::FewerBlocksThanRows => &[(1, Field::Max), (0, Field::Min)],
    };
    suspects.iter().find_map(|&(axis, field)| axes[axis].source(field))
}

/// The limit from which an axis takes its default maximum.
fn default_max_limit(axis: Axis) -> &'static str {
    match axis {
        Axis::PromptBatch => "max_num_prefill_seqs",
        Axis::PromptQuery | Axis::PromptSeq => "max_num_batched_tokens",
        Axis::PromptContext => "max_model_len less the shortest query",
        Axis::DecodeBatch => "max_num_seqs",
        Axis::DecodeBlocks => "num_blocks or max_model_len",
    }
}
