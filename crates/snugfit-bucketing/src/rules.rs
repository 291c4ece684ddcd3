//! What vllm-gaudi does to a bucket, from a strategy or a file, before it joins the plan.

use std::fmt;

use serde::Serialize;

use crate::{Limits, Phase, Plan, Shape, SlidingWindow};

/// Why vllm-gaudi leaves a bucket out of its plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
#[non_exhaustive]
pub enum DropRule {
    /// The query is longer than the model length.
    QueryAboveModelLen {
        /// `max_model_len`.
        limit: u32,
    },
    /// Batch × query is above the token budget.
    TokensAboveBudget {
        /// `max_num_batched_tokens`.
        limit: u32,
    },
    /// The context is longer than the model length allows.
    ContextAboveModelLen {
        /// The most context blocks allowed.
        limit: u32,
    },
    /// A paged decode bucket has fewer blocks than rows.
    FewerBlocksThanRows,
    /// Under a sliding window, a long query without context is not made of whole slices.
    NotWholeSlices {
        /// The slice size.
        slice: u32,
    },
}

impl fmt::Display for DropRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::QueryAboveModelLen { limit } => {
                write!(f, "its query is above max_model_len {limit}")
            }
            Self::TokensAboveBudget { limit } => {
                write!(f, "its batch × query is above max_num_batched_tokens {limit}")
            }
            Self::ContextAboveModelLen { limit } => {
                write!(f, "its context is above the {limit} blocks that max_model_len allows")
            }
            Self::FewerBlocksThanRows => f.write_str("it has fewer blocks than rows"),
            Self::NotWholeSlices { slice } => {
                write!(f, "its query is no multiple of PT_HPU_SDPA_BC_FACTOR {slice}")
            }
        }
    }
}

/// The engine's filters and corrections under one set of valid limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    limits: Limits,
    window: Option<SlidingWindow>,
    most_context: u32,
}

impl Rules {
    pub(crate) fn new(limits: &Limits, window: Option<SlidingWindow>) -> Self {
        Self { limits: *limits, window, most_context: limits.most_prompt_blocks(1) }
    }

    /// The bucket as the engine keeps it.
    #[inline]
    pub(crate) fn admit(&self, phase: Phase, bucket: Shape) -> Result<Shape, DropRule> {
        match phase {
            Phase::Prompt => self.check_prompt(bucket).map(|()| bucket),
            Phase::Decode if !self.limits.contiguous_pa && bucket.blocks < bucket.batch => {
                Err(DropRule::FewerBlocksThanRows)
            }
            Phase::Decode => Ok(self.limits.corrected(bucket)),
        }
    }

    /// The plan that the engine makes of a file's buckets.
    pub(crate) fn admit_all(&self, buckets: impl Iterator<Item = (Phase, Shape)>) -> Plan {
        buckets
            .filter_map(|(phase, bucket)| Some((phase, self.admit(phase, bucket).ok()?)))
            .collect()
    }

    #[inline]
    fn check_prompt(&self, Shape { batch, query, blocks }: Shape) -> Result<(), DropRule> {
        let Limits { max_model_len: length, max_num_batched_tokens: budget, .. } = self.limits;
        if self.limits.merged_prefill {
            let prompts = self.limits.max_num_seqs;
            let room = length.checked_sub(query / prompts);
            let room = room.ok_or(DropRule::QueryAboveModelLen { limit: length })?;
            let limit = prompts.saturating_mul(room / self.limits.block_size);
            if blocks > limit {
                return Err(DropRule::ContextAboveModelLen { limit });
            }
        } else if u64::from(batch) * u64::from(query) > u64::from(budget) {
            return Err(DropRule::TokensAboveBudget { limit: budget });
        } else if query > length {
            return Err(DropRule::QueryAboveModelLen { limit: length });
        } else if blocks > self.most_context {
            return Err(DropRule::ContextAboveModelLen { limit: self.most_context });
        }
        match self.window {
            Some(SlidingWindow { slice, threshold })
                if blocks == 0 && query >= threshold && !query.is_multiple_of(slice) =>
            {
                Err(DropRule::NotWholeSlices { slice })
            }
            _ => Ok(()),
        }
    }
}

impl Limits {
    /// The one or two decode buckets that vllm-gaudi derives from `seed` for speculative decoding,
    /// and warms beside it. None without speculation.
    pub fn speculative_buckets(&self, seed: Shape) -> impl Iterator<Item = Shape> + use<> {
        let tokens = self.tokens_per_decode();
        let wide = Shape { batch: seed.batch.saturating_mul(tokens), ..seed };
        let full = self.corrected(Shape { blocks: seed.blocks.saturating_mul(tokens), ..wide });
        let wide = (wide.batch <= wide.blocks).then(|| self.corrected(wide));
        wide.filter(|&wide| wide != full).into_iter().chain([full]).filter(move |_| tokens > 1)
    }

    /// A paged decode bucket has no more blocks than its rows can hold.
    #[inline]
    fn corrected(&self, bucket: Shape) -> Shape {
        if self.contiguous_pa {
            return bucket;
        }
        let most = bucket.batch.saturating_mul(self.blocks_for(Phase::Decode, self.max_model_len));
        Shape { blocks: bucket.blocks.min(most), ..bucket }
    }
}

impl Plan {
    /// This plan with the decode buckets that the engine derives for speculation.
    pub(crate) fn with_speculation(mut self, limits: &Limits) -> Self {
        if limits.num_speculative_tokens > 0 {
            let derived = self.decode.iter().flat_map(|seed| limits.speculative_buckets(seed));
            self.decode = self.decode.iter().chain(derived).collect();
        }
        self
    }
}
