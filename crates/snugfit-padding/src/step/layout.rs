//! How steps are arranged, and so which arrays a bucket has.

use ndarray::IxDyn;

use super::{Sequence, Step, StepInputs, check_index};
use crate::Error;

/// How the sequences of a step are arranged in its arrays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// A row for each prompt. The shape is (sequences, most new tokens, most context blocks).
    RectangularPrefill,
    /// All prompts end to end in one row. The shape is (1, all new tokens, all context blocks).
    MergedPrefill {
        /// The length of the per-sequence arrays, which the bucket does not give.
        max_sequences: u32,
    },
    /// A row for each new token, and a list of every row's blocks. The shape is (rows, 1, blocks).
    ///
    /// A speculating sequence brings several tokens. Each becomes a row that sees the ones before
    /// it. A block counts once for each row that reads it.
    PagedDecode,
    /// A row for each sequence, with block `b` listed at index `b`, so that the model can slice
    /// the cache instead of gathering from it. The shape is (rows, 1, highest block id + 1).
    ///
    /// A block has one owner here, so shared prefixes and speculation are errors.
    ContiguousDecode,
}

impl Mode {
    pub(super) fn is_decode(self) -> bool {
        matches!(self, Self::PagedDecode | Self::ContiguousDecode)
    }
}

/// A [`Mode`] and the geometry of the key-value cache: all that is fixed from step to step.
///
/// A bucket is anything that converts to `[batch, query, blocks]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    mode: Mode,
    block_size: u32,
    num_blocks: u32,
    /// ⌈2⁶³ ÷ `block_size`⌉, which turns the division for each sequence into a multiplication.
    reciprocal: u64,
}

/// A bucket that suits its layout, in the units that slices are indexed by.
#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    pub(super) batch: usize,
    pub(super) query: usize,
    pub(super) blocks: usize,
    /// The length of the per-sequence arrays.
    pub(super) sequences: usize,
}

impl Layout {
    /// A layout for a cache of `num_blocks` blocks of `block_size` tokens.
    ///
    /// Padding rows of a decode step write to a *pad block* with id `num_blocks`, so allocate
    /// one block more than that on the device.
    ///
    /// # Errors
    /// If a size is zero, or the cache has more than 2³¹ − 1 slots.
    pub fn new(mode: Mode, block_size: u32, num_blocks: u32) -> Result<Self, Error> {
        let positive =
            |setting, value| if value == 0 { Err(Error::Zero { setting }) } else { Ok(()) };
        positive("block_size", block_size)?;
        positive("num_blocks", num_blocks)?;
        if let Mode::MergedPrefill { max_sequences } = mode {
            positive("max_sequences", max_sequences)?;
        }
        let slots = (u64::from(num_blocks) + 1) * u64::from(block_size);
        check_index("the number of cache slots", slots)?;
        let reciprocal = (1_u64 << 63).div_ceil(block_size.into());
        Ok(Self { mode, block_size, num_blocks, reciprocal })
    }

    /// How sequences are arranged.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The tokens in a cache block.
    pub fn block_size(&self) -> u32 {
        self.block_size
    }

    /// The blocks in the cache, which is also the pad block's id.
    pub fn num_blocks(&self) -> u32 {
        self.num_blocks
    }

    /// Measures a batch, ready to be padded. Does not allocate.
    ///
    /// An empty batch is allowed. It gives nothing but padding, which is what warm-up and an
    /// idle data-parallel rank need.
    ///
    /// # Errors
    /// If a sequence has no new token or too few blocks, or the mode cannot express the batch.
    pub fn step<'a>(&self, sequences: &'a [Sequence<'a>]) -> Result<Step<'a>, Error> {
        Step::new(*self, sequences)
    }

    /// The dimensions of each array for a bucket; [`StepInputs`] lists them.
    ///
    /// Contiguous decode slices the cache, so its block arrays end at the pad block even if the
    /// bucket goes further.
    ///
    /// # Errors
    /// If the bucket is for the other phase, or has more than 2³¹ − 1 tokens or blocks.
    pub fn dims(&self, bucket: impl Into<[u32; 3]>) -> Result<StepInputs<IxDyn>, Error> {
        let extent = self.extent(bucket.into())?;
        Ok(self.with_dims(extent, |dims| dims.map(IxDyn)))
    }

    /// The dimensions of the attention mask for a bucket.
    ///
    /// Prefill: `batch` × 1 × `query` × (`blocks` · block size + `query`), context columns first.
    /// Decode: `blocks` × block size.
    ///
    /// # Errors
    /// As for [`dims`](Self::dims).
    pub fn mask_dims(&self, bucket: impl Into<[u32; 3]>) -> Result<IxDyn, Error> {
        let Extent { batch, query, blocks, .. } = self.extent(bucket.into())?;
        let block_size = self.block_size as usize;
        Ok(if self.mode.is_decode() {
            IxDyn(&[blocks, block_size])
        } else {
            IxDyn(&[batch, 1, query, blocks.saturating_mul(block_size).saturating_add(query)])
        })
    }

    pub(super) fn extent(&self, bucket: [u32; 3]) -> Result<Extent, Error> {
        let [batch, query, mut blocks] = bucket;
        if self.mode.is_decode() && query != 1 {
            return Err(Error::NotADecodeBucket { bucket });
        }
        if self.mode == Mode::ContiguousDecode {
            blocks = blocks.min(self.num_blocks + 1);
        }
        check_index("the bucket's number of tokens", u64::from(batch) * u64::from(query))?;
        check_index("the bucket's number of blocks", blocks.into())?;
        let sequences = match self.mode {
            Mode::MergedPrefill { max_sequences } => max_sequences,
            _ => batch,
        };
        let [batch, query, blocks, sequences] =
            [batch, query, blocks, sequences].map(|n| n as usize);
        Ok(Extent { batch, query, blocks, sequences })
    }

    /// Lends the arrays' dimensions as plain slices, which is cheap enough for every step.
    pub(super) fn with_dims<R>(
        &self,
        Extent { batch, query, blocks, sequences }: Extent,
        read: impl FnOnce(StepInputs<&[usize]>) -> R,
    ) -> R {
        let per_token = &[batch, query];
        let (lens, block_list, per_block): (_, &[usize], _) = if self.mode.is_decode() {
            (0, &[blocks], blocks)
        } else {
            (sequences, &[batch, blocks], 0)
        };
        read(StepInputs {
            tokens: per_token,
            positions: per_token,
            slots: per_token,
            logits_indices: &[sequences],
            query_lens: &[lens],
            context_lens: &[lens],
            block_list,
            block_groups: &[per_block],
            block_usage: &[per_block],
        })
    }

    /// The index in a block table, and the offset in that block, of a position below 2³².
    #[inline]
    pub(super) fn locate(&self, position: usize) -> (usize, usize) {
        // Exact: the reciprocal is too large by less than 1, so the product by less than 2³²,
        // and distinct quotients are at least 2⁶³ ÷ block size > 2³² apart.
        let index =
            ((u128::from(self.reciprocal) * u128::from(2 * position as u64)) >> 64) as usize;
        (index, position - index * self.block_size as usize)
    }

    /// The blocks that `tokens` tokens fill.
    #[inline]
    pub(super) fn blocks_for(&self, tokens: usize) -> usize {
        self.locate(tokens + self.block_size as usize - 1).0
    }
}
