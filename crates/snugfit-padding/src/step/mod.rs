//! One forward pass: its sequences, its real shape, and its inputs for a bucket.

mod attention;
mod decode;
mod element;
mod inputs;
mod layout;
mod mrope;
mod prefill;

use ndarray::ArrayD;

pub use self::element::Element;
pub use self::inputs::StepInputs;
use self::layout::Extent;
pub use self::layout::{Layout, Mode};
use crate::{Error, buffer};

/// What one sequence brings to a step.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sequence<'a> {
    /// The new tokens: a prompt or a chunk of one, or the token to decode and any drafts after it.
    pub tokens: &'a [u32],
    /// How many tokens are in the cache already, which is the first new token's position.
    pub computed: u32,
    /// The sequence's cache blocks in order, those for the new tokens included. Further entries
    /// are ignored.
    pub block_table: &'a [u32],
}

impl Sequence<'_> {
    /// The sequence's length after the step.
    fn end(&self) -> usize {
        self.computed as usize + self.tokens.len()
    }
}

/// A batch that [`Layout::step`] has measured: look up a bucket for its [`shape`](Self::shape),
/// then [`write`](Self::write) its inputs.
#[derive(Debug, Clone, Copy)]
pub struct Step<'a> {
    layout: Layout,
    sequences: &'a [Sequence<'a>],
    shape: [u32; 3],
    tokens: u32,
    blocks: u32,
}

/// What a mode makes of a batch.
struct Measure {
    shape: [u64; 3],
    tokens: u64,
    blocks: u64,
}

impl<'a> Step<'a> {
    fn new(layout: Layout, sequences: &'a [Sequence<'a>]) -> Result<Self, Error> {
        let Measure { shape: [batch, query, bucket_blocks], tokens, blocks } =
            if layout.mode().is_decode() {
                decode::measure(&layout, sequences)?
            } else {
                prefill::measure(&layout, sequences)?
            };
        let tokens = check_index("the step's number of tokens", tokens)?;
        let blocks = check_index("the step's number of blocks", blocks)?;
        // No axis exceeds those totals or the size of the cache.
        let shape = [batch as u32, query as u32, bucket_blocks as u32];
        Ok(Self { layout, sequences, shape, tokens, blocks })
    }

    /// The real `[batch, query, blocks]`, which a bucket must hold. Each [`Mode`] says how it counts.
    pub fn shape(&self) -> [u32; 3] {
        self.shape
    }

    /// How many entries of the `tokens` array are not padding.
    pub fn real_tokens(&self) -> u32 {
        self.tokens
    }

    /// How many entries of the `block_list` array are not padding.
    pub fn real_blocks(&self) -> u32 {
        self.blocks
    }

    /// Writes the step's inputs, in row-major order, into buffers of exactly the sizes that
    /// [`Layout::dims`] gives. Overwrites every element and does not allocate.
    ///
    /// # Errors
    /// If the bucket does not hold the step, a buffer has the wrong length, a token or block id is
    /// out of range, or a contiguous decode uses a block twice.
    pub fn write<I: Element>(
        &self,
        bucket: impl Into<[u32; 3]>,
        out: StepInputs<&mut [I]>,
    ) -> Result<(), Error> {
        let extent = self.fit(bucket.into())?;
        self.layout.with_dims(extent, |dims| {
            let arrays = StepInputs::NAMES.zip(dims).zip(out.each_ref());
            arrays.try_map(|((name, dims), out)| buffer::check_len(name, out, dims))
        })?;
        if self.layout.mode().is_decode() {
            decode::write(self, out)
        } else {
            prefill::write(self, extent, out)
        }
    }

    /// The step's inputs as new arrays.
    ///
    /// # Errors
    /// As for [`write`](Self::write), or if the arrays do not fit in memory.
    pub fn inputs<I: Element>(
        &self,
        bucket: impl Into<[u32; 3]>,
    ) -> Result<StepInputs<ArrayD<I>>, Error> {
        let bucket = bucket.into();
        self.fit(bucket)?;
        let mut arrays =
            StepInputs::NAMES.zip(self.layout.dims(bucket)?).try_map(|(name, dims)| {
                buffer::new_array(name, dims, |buffer, len| buffer.resize(len, I::from(0)))
            })?;
        let buffers =
            arrays.each_mut().map(|array| array.as_slice_mut().expect("a new array is contiguous"));
        self.write(bucket, buffers)?;
        Ok(arrays)
    }

    fn fit(&self, bucket: [u32; 3]) -> Result<Extent, Error> {
        let extent = self.layout.extent(bucket)?;
        if self.shape.iter().zip(&bucket).all(|(real, padded)| real <= padded) {
            Ok(extent)
        } else {
            Err(Error::BucketTooSmall { shape: self.shape, bucket })
        }
    }
}

/// Checks the rules that every mode shares, and gives the blocks that the sequence fills.
#[inline]
fn check_sequence(layout: &Layout, index: usize, sequence: &Sequence<'_>) -> Result<usize, Error> {
    if sequence.tokens.is_empty() {
        return Err(Error::NoTokens { sequence: index });
    }
    let tokens = u64::from(sequence.computed) + sequence.tokens.len() as u64;
    let tokens = check_index("a sequence's length", tokens)? as usize;
    let (needed, len) = (layout.blocks_for(tokens), sequence.block_table.len());
    if len < needed {
        return Err(Error::BlockTableTooShort { sequence: index, tokens, needed, len });
    }
    Ok(needed)
}

/// Names the first token or block id that is out of range.
///
/// The writers only notice that there is one, which keeps branches out of their loops.
#[cold]
fn check_ids(layout: &Layout, sequences: &[Sequence<'_>]) -> Result<(), Error> {
    let num_blocks = layout.num_blocks();
    for (index, sequence) in sequences.iter().enumerate() {
        for &token in sequence.tokens {
            check_index("a token id", token.into())?;
        }
        let blocks = &sequence.block_table[..layout.blocks_for(sequence.end())];
        if let Some(&block) = blocks.iter().find(|&&block| block >= num_blocks) {
            return Err(Error::UnknownBlock { sequence: index, block, num_blocks });
        }
    }
    Ok(())
}

#[inline]
fn check_index(what: &'static str, value: u64) -> Result<u32, Error> {
    if value <= i32::MAX as u64 {
        Ok(value as u32)
    } else {
        Err(Error::IndexOverflow { what, value })
    }
}
