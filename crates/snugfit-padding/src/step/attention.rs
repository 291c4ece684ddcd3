//! Attention masks and biases for a step.

use ndarray::{ArrayD, Dimension};

use super::decode::{PAD_USAGE, for_each_row};
use super::{Extent, Mode, Sequence, Step, prefill};
use crate::buffer::{self, Cursor};
use crate::{Error, MaskValues};

const MASK: &str = "the attention mask";

impl Step<'_> {
    /// Writes the attention mask or bias into a buffer of exactly the size that
    /// [`Layout::mask_dims`](crate::Layout::mask_dims) gives. Does not allocate.
    ///
    /// In prefill a token sees its own sequence's computed tokens, and its new tokens up to itself.
    /// Padding after a rectangular row sees what the row's last token sees, and rows of nothing
    /// but padding see nothing. Merged padding attends to itself, as one more sequence.
    ///
    /// In decode the first `block_usage` slots of each listed block are visible.
    ///
    /// # Errors
    /// If the bucket does not hold the step or the buffer has the wrong length.
    pub fn write_mask<T: Copy>(
        &self,
        bucket: impl Into<[u32; 3]>,
        values: MaskValues<T>,
        out: &mut [T],
    ) -> Result<(), Error> {
        let bucket = bucket.into();
        let extent = self.fit(bucket)?;
        buffer::check_len(MASK, out, self.layout.mask_dims(bucket)?.slice())?;
        if self.layout.mode().is_decode() {
            self.write_decode_mask(values, out);
        } else {
            self.write_prefill_mask(extent, values, out);
        }
        Ok(())
    }

    /// The attention mask or bias as a new array.
    ///
    /// # Errors
    /// If the bucket does not hold the step or the mask does not fit in memory.
    pub fn mask<T: Copy>(
        &self,
        bucket: impl Into<[u32; 3]>,
        values: MaskValues<T>,
    ) -> Result<ArrayD<T>, Error> {
        let bucket = bucket.into();
        self.fit(bucket)?;
        let dims = self.layout.mask_dims(bucket)?;
        let mut mask = buffer::filled(MASK, dims.slice(), values.hidden)?;
        self.write_mask(bucket, values, &mut mask)?;
        buffer::into_array(MASK, dims, mask)
    }

    fn write_prefill_mask<T: Copy>(&self, extent: Extent, values: MaskValues<T>, out: &mut [T]) {
        let MaskValues { visible, hidden } = values;
        let block_size = self.layout.block_size() as usize;
        let context_width = extent.blocks * block_size;
        let mut out = Cursor::new(out);
        // One token's line: a run of context columns and a run of query columns, each (start, len).
        let mut line = |context: (usize, usize), query: (usize, usize)| {
            for ((start, len), width) in [(context, context_width), (query, extent.query)] {
                out.repeat(hidden, start);
                out.repeat(visible, len);
                out.repeat(hidden, width - start - len);
            }
        };
        for sequences in prefill::rows(self) {
            let (mut context_start, mut query_start) = (0, 0);
            for sequence in sequences {
                for seen in 1..=sequence.tokens.len() {
                    line((context_start, sequence.computed as usize), (query_start, seen));
                }
                context_start += prefill::context_blocks(&self.layout, sequence).len() * block_size;
                query_start += sequence.tokens.len();
            }
            for seen in 1..=extent.query - query_start {
                match (self.layout.mode(), sequences) {
                    (Mode::RectangularPrefill, [Sequence { computed, .. }]) => {
                        line((0, *computed as usize), (0, query_start));
                    }
                    _ => line((context_start, context_width - context_start), (query_start, seen)),
                }
            }
        }
        out.finish(hidden);
    }

    fn write_decode_mask<T: Copy>(&self, values: MaskValues<T>, out: &mut [T]) {
        let block_size = self.layout.block_size() as usize;
        let show = |block: &mut [T], usage: usize| {
            let (visible, hidden) = block.split_at_mut(usage);
            visible.fill(values.visible);
            hidden.fill(values.hidden);
        };
        let contiguous = self.layout.mode() == Mode::ContiguousDecode;
        let first_padding = if contiguous { 0 } else { self.blocks as usize * block_size };
        for block in out[first_padding..].chunks_exact_mut(block_size) {
            show(block, PAD_USAGE);
        }
        let mut listed = 0;
        for_each_row(self, |row| {
            for (nth, &block) in row.blocks.iter().enumerate() {
                let index = if contiguous { block as usize } else { listed + nth };
                let usage = if nth + 1 == row.blocks.len() { row.usage } else { block_size };
                show(&mut out[index * block_size..][..block_size], usage);
            }
            listed += row.blocks.len();
        });
    }
}
