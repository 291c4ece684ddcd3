//! A server's limits, and the shapes that can occur under them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Phase, Shape};

/// What a server is configured to accept, under vLLM's names.
///
/// The limits decide which shapes are *reachable*:
///
/// - A prompt with cached context runs alone, as does every prompt of a Mamba model. Its new and
///   cached tokens together stay within the model length.
/// - Prompts without context may share a step: as up to `max_num_prefill_seqs` rows with
///   batch × query within the token budget, or, with merged prefill, joined into one row.
/// - A decode step has one row for each token in flight, so speculation multiplies both its
///   batch and its paged blocks.
///
/// ```
/// use snugfit_bucketing::{Limits, Phase, Shape};
///
/// let limits = Limits { max_model_len: 4096, ..Limits::default() };
/// assert_eq!(limits.most_prompt_blocks(2048), 16);
/// assert!(!limits.is_reachable(Phase::Prompt, Shape::new(1, 2048, 17)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most sequences in one step.
    pub max_num_seqs: u32,
    /// The token budget of one step.
    pub max_num_batched_tokens: u32,
    /// The longest sequence, prompt and output together.
    pub max_model_len: u32,
    /// Tokens in one cache block.
    pub block_size: u32,
    /// Blocks in the KV cache, each of `block_size` tokens.
    pub num_blocks: u32,
    /// Draft tokens for each sequence; 0 without speculative decoding.
    pub num_speculative_tokens: u32,
    /// The chunk size of a Mamba model, to which queries are rounded; 0 for other models.
    pub mamba_chunk_size: u32,
    /// The most rows in one prompt step. Merged prefill ignores it.
    pub max_num_prefill_seqs: u32,
    /// Tokens in one block as decode attention counts them, if not `block_size`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decode_block_size: Option<u32>,
    /// How many times over one decode step can count the cache. With prefix caching a shared
    /// block counts once for each sequence that uses it.
    pub sharing_factor: u32,
    /// Whether the prompts of a step are joined into one row.
    pub merged_prefill: bool,
    /// Whether decode attention reads the cache up to the highest block in use (*contiguous*)
    /// and not a list of blocks (*paged*).
    pub contiguous_pa: bool,
}

impl Default for Limits {
    /// An 8-billion-parameter model with a 32k context on one large card.
    fn default() -> Self {
        Self {
            max_num_seqs: 256,
            max_num_batched_tokens: 2048,
            max_model_len: 32_768,
            block_size: 128,
            num_blocks: 4096,
            num_speculative_tokens: 0,
            mamba_chunk_size: 0,
            max_num_prefill_seqs: 1,
            decode_block_size: None,
            sharing_factor: 3,
            merged_prefill: false,
            contiguous_pa: false,
        }
    }
}

pub(crate) const MOST_SEQUENCES: u32 = 1 << 16;
const MOST_TOKENS: u32 = 1 << 26;
const MOST_BLOCKS: u32 = 1 << 26;
const LARGEST_BLOCK: u32 = 1 << 20;
const MOST_DRAFT_TOKENS: u32 = 255;

impl Limits {
    /// Checks each limit against its supported range and against the others.
    ///
    /// The other methods never panic, but their answers mean something only for valid limits.
    ///
    /// # Errors
    ///
    /// The first limit that is out of range or clashes with another.
    pub fn validate(&self) -> Result<(), LimitsError> {
        let ranges = [
            ("max_num_seqs", self.max_num_seqs, 1, MOST_SEQUENCES),
            ("max_num_batched_tokens", self.max_num_batched_tokens, 1, MOST_TOKENS),
            ("max_model_len", self.max_model_len, 1, MOST_TOKENS),
            ("block_size", self.block_size, 1, LARGEST_BLOCK),
            ("num_blocks", self.num_blocks, 1, MOST_BLOCKS),
            ("num_speculative_tokens", self.num_speculative_tokens, 0, MOST_DRAFT_TOKENS),
            ("mamba_chunk_size", self.mamba_chunk_size, 0, LARGEST_BLOCK),
            ("max_num_prefill_seqs", self.max_num_prefill_seqs, 1, MOST_SEQUENCES),
            ("decode_block_size", self.block_size_for(Phase::Decode), 1, LARGEST_BLOCK),
            ("sharing_factor", self.sharing_factor, 1, MOST_SEQUENCES),
        ];
        for (name, value, min, max) in ranges {
            if !(min..=max).contains(&value) {
                return Err(LimitsError::OutOfRange { name, value, min, max });
            }
        }
        let (budget, chunk) = (self.max_num_batched_tokens, self.mamba_chunk_size);
        if chunk > 0 && !budget.is_multiple_of(chunk) {
            return Err(LimitsError::BudgetNotMultipleOfChunk { budget, chunk });
        }
        Ok(())
    }

    /// Tokens in one of the blocks that a shape of this phase counts.
    pub fn block_size_for(&self, phase: Phase) -> u32 {
        match phase {
            Phase::Prompt => self.block_size,
            Phase::Decode => self.decode_block_size.unwrap_or(self.block_size),
        }
    }

    /// The blocks that `tokens` tokens of one sequence occupy.
    pub fn blocks_for(&self, phase: Phase, tokens: u32) -> u32 {
        tokens.div_ceil(self.block_size_for(phase).max(1))
    }

    /// The size of the cache in the blocks that a shape of this phase counts.
    pub fn cache_blocks(&self, phase: Phase) -> u32 {
        let tokens = u64::from(self.num_blocks) * u64::from(self.block_size);
        let blocks = tokens.div_ceil(self.block_size_for(phase).max(1).into());
        blocks.try_into().unwrap_or(u32::MAX)
    }

    /// The most rows that a step of this phase can have.
    pub fn largest_batch(&self, phase: Phase) -> u32 {
        match phase {
            Phase::Prompt if self.merged_prefill || self.mamba_chunk_size > 0 => 1,
            Phase::Prompt => {
                // Rows of one token would be a decode step.
                let within_budget = (self.max_num_batched_tokens / 2).max(1);
                self.max_num_prefill_seqs.min(self.max_num_seqs).min(within_budget)
            }
            Phase::Decode => {
                // Each sequence counts at least one block.
                let within_cache = self.cache_blocks(phase).saturating_mul(self.sharing_factor);
                self.max_num_seqs.min(within_cache).saturating_mul(self.tokens_per_decode())
            }
        }
    }

    /// The longest query of a prompt step with `batch` rows.
    pub fn longest_query(&self, batch: u32) -> u32 {
        let prompts_in_row = if self.merged_prefill { self.max_num_seqs } else { 1 };
        let row = self.max_model_len.saturating_mul(prompts_in_row);
        row.min(self.max_num_batched_tokens / batch.max(1))
    }

    /// The most context blocks behind a lone prompt of `query` new tokens.
    pub fn most_prompt_blocks(&self, query: u32) -> u32 {
        self.blocks_for(Phase::Prompt, self.max_model_len.saturating_sub(query))
    }

    /// The most blocks of a decode step with `batch` rows.
    pub fn most_decode_blocks(&self, batch: u32) -> u32 {
        let cache = self.cache_blocks(Phase::Decode);
        if self.contiguous_pa {
            // One sequence can own the highest block.
            return cache;
        }
        let repeats = self.tokens_per_decode().min(batch);
        let shared = cache.saturating_mul(self.sharing_factor).saturating_mul(repeats);
        shared.min(batch.saturating_mul(self.blocks_for(Phase::Decode, self.max_model_len)))
    }

    /// The most blocks of a step with this batch and query, or `None` if there is no such step.
    pub fn most_blocks(&self, phase: Phase, batch: u32, query: u32) -> Option<u32> {
        if !(1..=self.largest_batch(phase)).contains(&batch) {
            return None;
        }
        match phase {
            Phase::Prompt if !(1..=self.longest_query(batch)).contains(&query) => None,
            Phase::Prompt if batch == 1 => Some(self.most_prompt_blocks(query)),
            Phase::Prompt => Some(0),
            Phase::Decode => (query == 1).then(|| self.most_decode_blocks(batch)),
        }
    }

    /// Whether a step can be as large as `shape`.
    pub fn is_reachable(&self, phase: Phase, shape: Shape) -> bool {
        self.most_blocks(phase, shape.batch, shape.query).is_some_and(|most| shape.blocks <= most)
    }

    /// The most tokens that one sequence has in a decode step: its own and the drafts.
    pub fn tokens_per_decode(&self) -> u32 {
        self.num_speculative_tokens.saturating_add(1)
    }
}

/// One line that states the limits, leaving out the modes that are off.
impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} sequences, {} batched tokens, model length {}, {} blocks of {} tokens",
            self.max_num_seqs,
            self.max_num_batched_tokens,
            self.max_model_len,
            self.num_blocks,
            self.block_size
        )?;
        if let Some(size) = self.decode_block_size {
            write!(f, " ({size} in decode)")?;
        }
        if self.contiguous_pa {
            f.write_str(", contiguous attention")?;
        } else {
            write!(f, ", sharing factor {}", self.sharing_factor)?;
        }
        if self.merged_prefill {
            f.write_str(", merged prefill")?;
        } else if self.max_num_prefill_seqs > 1 {
            write!(f, ", prefill batch {}", self.max_num_prefill_seqs)?;
        }
        if self.num_speculative_tokens > 0 {
            write!(f, ", {} speculative tokens", self.num_speculative_tokens)?;
        }
        if self.mamba_chunk_size > 0 {
            write!(f, ", Mamba chunks of {}", self.mamba_chunk_size)?;
        }
        Ok(())
    }
}

/// Limits that no server can have, or that are beyond what this crate supports.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LimitsError {
    /// A limit is outside its supported range.
    #[error("{name} is {value}; set it between {min} and {max}")]
    OutOfRange {
        /// The field of [`Limits`].
        name: &'static str,
        /// Its value.
        value: u32,
        /// The smallest value allowed.
        min: u32,
        /// The largest value allowed.
        max: u32,
    },
    /// The token budget cannot be cut into whole Mamba chunks.
    #[error(
        "max_num_batched_tokens is {budget}, which mamba_chunk_size {chunk} does not divide; \
         set it to a multiple of {chunk}"
    )]
    BudgetNotMultipleOfChunk {
        /// `max_num_batched_tokens`.
        budget: u32,
        /// `mamba_chunk_size`.
        chunk: u32,
    },
}
