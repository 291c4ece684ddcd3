//! Look-up with a policy for the shapes that have no bucket.

use std::iter;

use serde::{Deserialize, Serialize};

use crate::{Ladder, Limits, Phase, Plan, Shape, ranks::Ranks};

/// What a look-up answers when no planned bucket holds the request.
///
/// No policy keeps state, so equal requests get equal answers on every thread and rank.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MissPolicy {
    /// An error.
    Error,
    /// Run the request unpadded, without a compiled bucket.
    Eager,
    /// As [`Eager`](Self::Eager), and also when the bucket has more than this many times the
    /// request's tokens (batch × query).
    EagerAbove(f32),
    /// Round up to an extra bucket from a fixed, coarse grid, which bounds how many there can be:
    /// batch and query go to the plan's next value or double its last, and blocks to one of four
    /// sizes for each doubling.
    #[default]
    RoundUp,
}

/// The answer to a look-up. A bucket in it always holds the request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fit<B = Shape> {
    /// A bucket of the plan.
    Planned {
        /// Its position in its phase's set, or in the ladder.
        index: usize,
        /// The bucket.
        bucket: B,
    },
    /// A bucket outside the plan, which the caller has to compile.
    Extra(B),
    /// No bucket: run this, the request itself, eagerly.
    Eager(B),
}

impl<B> Fit<B> {
    /// The size to pad to.
    pub fn padded(self) -> B {
        match self {
            Self::Planned { bucket, .. } | Self::Extra(bucket) | Self::Eager(bucket) => bucket,
        }
    }

    /// Whether the request runs outside the plan.
    pub fn is_miss(&self) -> bool {
        !matches!(self, Self::Planned { .. })
    }
}

/// No bucket holds a request, and the policy is [`MissPolicy::Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MissError {
    /// A plan has no bucket for a shape.
    #[error(
        "no {phase} bucket holds {shape}, which is {}, or choose another miss policy",
        if *reachable {
            "within the limits; complete the plan"
        } else {
            "beyond the limits; raise them or the sharing factor"
        }
    )]
    Shape {
        /// The phase.
        phase: Phase,
        /// The request.
        shape: Shape,
        /// Whether the limits allow it.
        reachable: bool,
    },
    /// A count is above a ladder.
    #[error("{count} is above the top size {top}; add a size or choose another miss policy")]
    Count {
        /// The request.
        count: u32,
        /// The ladder's largest size.
        top: u32,
    },
}

/// A plan with its limits and miss policy: all that a server needs to choose a step's bucket.
///
/// ```
/// use snugfit_bucketing::{Bucketer, Fit, Limits, Phase, Settings, Shape};
///
/// let limits = Limits::default();
/// let bucketer = Bucketer::new(Settings::default().plan(&limits)?, limits);
/// assert!(!bucketer.lookup(Phase::Decode, Shape::new(16, 1, 4000))?.is_miss());
///
/// // More sharing than the limits expect.
/// let beyond = bucketer.lookup(Phase::Decode, Shape::new(256, 1, 13_000))?;
/// assert_eq!(beyond, Fit::Extra(Shape::new(256, 1, 14_336)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Bucketer {
    plan: Plan,
    limits: Limits,
    policy: MissPolicy,
}

impl Bucketer {
    /// Completes the plan, so that only shapes beyond the limits can miss.
    pub fn new(plan: Plan, limits: Limits) -> Self {
        Self::with_holes(plan.complete(&limits), limits)
    }

    /// Takes the plan as it is.
    pub fn with_holes(plan: Plan, limits: Limits) -> Self {
        Self { plan, limits, policy: MissPolicy::default() }
    }

    /// Replaces the miss policy.
    #[must_use]
    pub fn with_policy(self, policy: MissPolicy) -> Self {
        Self { policy, ..self }
    }

    /// The buckets to warm up.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The miss policy.
    pub fn policy(&self) -> MissPolicy {
        self.policy
    }

    /// First fit, or else what the miss policy says. It does not allocate.
    ///
    /// Data-parallel ranks look up the [`union`](Shape::union) of their shapes.
    ///
    /// # Errors
    ///
    /// On a miss under [`MissPolicy::Error`].
    #[inline]
    pub fn lookup(&self, phase: Phase, shape: Shape) -> Result<Fit, MissError> {
        let set = &self.plan[phase];
        let planned = set.first_fit_index(shape).map(|index| (index, set.as_slice()[index]));
        let tokens = |shape: Shape| f64::from(shape.batch) * f64::from(shape.query);
        self.policy.apply(shape, planned, tokens, || self.round_up(phase, shape)).ok_or_else(|| {
            MissError::Shape { phase, shape, reachable: self.limits.is_reachable(phase, shape) }
        })
    }

    #[cold]
    fn round_up(&self, phase: Phase, shape: Shape) -> Shape {
        let (set, limits) = (&self.plan[phase], &self.limits);
        // What the limits allow is never rounded past them: the memory may not be there.
        let within = |rounded: u32, real: u32, limit: u32| {
            if real <= limit { rounded.min(limit) } else { rounded }
        };
        let batch = next_or_doubled(set.batches(), shape.batch);
        let batch = within(batch, shape.batch, limits.largest_batch(phase));
        let query = next_or_doubled(set.queries(), shape.query);
        let query = within(query, shape.query, limits.max_num_batched_tokens);
        let most_blocks = match phase {
            Phase::Prompt => limits.most_prompt_blocks(1),
            Phase::Decode => limits.most_decode_blocks(batch),
        };
        Shape::new(batch, query, within(on_grid(shape.blocks, 32), shape.blocks, most_blocks))
    }
}

impl Ladder {
    /// [`fit`](Self::fit), or else what the miss policy says.
    ///
    /// # Errors
    ///
    /// On a miss under [`MissPolicy::Error`].
    #[inline]
    pub fn lookup(&self, count: u32, policy: MissPolicy) -> Result<Fit<u32>, MissError> {
        let planned = self.fit_index(count).map(|index| (index, self.sizes()[index]));
        let fit = policy.apply(count, planned, f64::from, || on_grid(count, 1));
        fit.ok_or_else(|| MissError::Count { count, top: self.top() })
    }
}

impl MissPolicy {
    #[inline]
    fn apply<B: Copy>(
        self,
        request: B,
        planned: Option<(usize, B)>,
        tokens: impl Fn(B) -> f64,
        round_up: impl FnOnce() -> B,
    ) -> Option<Fit<B>> {
        match (planned, self) {
            (Some((_, bucket)), Self::EagerAbove(ratio))
                if tokens(bucket) > f64::from(ratio) * tokens(request) =>
            {
                Some(Fit::Eager(request))
            }
            (Some((index, bucket)), _) => Some(Fit::Planned { index, bucket }),
            (None, Self::Error) => None,
            (None, Self::Eager | Self::EagerAbove(_)) => Some(Fit::Eager(request)),
            (None, Self::RoundUp) => Some(Fit::Extra(round_up())),
        }
    }
}

/// Doubling keeps whatever alignment the last value has.
fn next_or_doubled(axis: &Ranks, value: u32) -> u32 {
    axis.at_least(value).unwrap_or_else(|| {
        let last = axis.values().last().map_or(1, |&last| last.max(1));
        let mut doubles = iter::successors(Some(last), |size| size.checked_mul(2));
        doubles.find(|&size| size >= value).unwrap_or(u32::MAX)
    })
}

/// Rounds up to a quarter of the power of two below, or to `finest` if that is more.
fn on_grid(value: u32, finest: u32) -> u32 {
    let quarter = (1 << value.max(1).ilog2()) / 4;
    value.checked_next_multiple_of(finest.max(quarter)).unwrap_or(u32::MAX)
}
