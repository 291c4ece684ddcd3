//! What a step's tokens may attend to: masks, biases and the block mapping.

use ndarray::{Array2, ArrayD, Dimension};

use super::decode::{PAD_USAGE, for_each_row};
use super::{Extent, Mode, Sequence, Step, prefill};
use crate::buffer::{Cursor, Sink, check_len, new_array};
use crate::{Error, MaskValues};

const MASK: &str = "the attention mask";
const MAPPING: &str = "the block mapping";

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
        check_len(MASK, out, self.layout.mask_dims(bucket)?.slice())?;
        if self.layout.mode().is_decode() {
            self.write_decode_mask(values, out);
        } else {
            self.write_prefill_mask(extent, values, &mut Cursor::new(out));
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
        let extent = self.fit(bucket)?;
        new_array(MASK, self.layout.mask_dims(bucket)?, |out, len| {
            if self.layout.mode().is_decode() {
                out.repeat(values.hidden, len);
                self.write_decode_mask(values, out);
            } else {
                self.write_prefill_mask(extent, values, out);
            }
        })
    }

    /// Writes a decode step's `block_groups` in one-hot form, blocks × batch, for models that sum
    /// each row's blocks with a matrix product. Padding blocks are all `hidden`. Does not allocate.
    ///
    /// # Errors
    /// If this is a prefill step, the bucket does not hold it, or the buffer has the wrong length.
    pub fn write_block_mapping<T: Copy>(
        &self,
        bucket: impl Into<[u32; 3]>,
        values: MaskValues<T>,
        out: &mut [T],
    ) -> Result<(), Error> {
        let [blocks, batch] = self.mapping_dims(bucket.into())?;
        check_len(MAPPING, out, &[blocks, batch])?;
        out.fill(values.hidden);
        self.for_each_block(|index, row, _| out[index * batch + row] = values.visible);
        Ok(())
    }

    /// The [block mapping](Self::write_block_mapping) as a new array.
    ///
    /// # Errors
    /// If this is a prefill step, the bucket does not hold it, or the array does not fit in memory.
    pub fn block_mapping<T: Copy>(
        &self,
        bucket: impl Into<[u32; 3]>,
        values: MaskValues<T>,
    ) -> Result<Array2<T>, Error> {
        let dims = self.mapping_dims(bucket.into())?;
        let mut mapping = new_array(MAPPING, dims, |out, len| out.repeat(values.hidden, len))?;
        self.for_each_block(|index, row, _| mapping[[index, row]] = values.visible);
        Ok(mapping)
    }

    fn mapping_dims(&self, bucket: [u32; 3]) -> Result<[usize; 2], Error> {
        if !self.layout.mode().is_decode() {
            return Err(Error::NoBlockMapping);
        }
        self.fit(bucket).map(|extent| [extent.blocks, extent.batch])
    }

    fn write_prefill_mask<T: Copy>(
        &self,
        extent: Extent,
        values: MaskValues<T>,
        out: &mut impl Sink<T>,
    ) {
        let MaskValues { visible, hidden } = values;
        let block_size = self.layout.block_size() as usize;
        let context_width = extent.blocks * block_size;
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
        let padding_rows = extent.batch - prefill::rows(self).count();
        out.repeat(hidden, padding_rows * extent.query * (context_width + extent.query));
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
        self.for_each_block(|index, _, usage| {
            show(&mut out[index * block_size..][..block_size], usage)
        });
    }

    /// Visits each real block of a decode step with its index in the list, its row and its usage.
    fn for_each_block(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let contiguous = self.layout.mode() == Mode::ContiguousDecode;
        let block_size = self.layout.block_size() as usize;
        let mut listed = 0;
        for_each_row(self, |row| {
            for (nth, &block) in row.blocks.iter().enumerate() {
                let index = if contiguous { block as usize } else { listed + nth };
                let usage = if nth + 1 == row.blocks.len() { row.usage } else { block_size };
                visit(index, row.index, usage);
            }
            listed += row.blocks.len();
        });
    }
}
