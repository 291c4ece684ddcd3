//! A step's M-RoPE positions, arranged like its tokens.

use ndarray::Array2;

use super::{Element, Extent, Mode, Step, prefill};
use crate::buffer::{Cursor, Sink, new_array};
use crate::mrope::POSITIONS;
use crate::{Error, RowPositions};

impl Step<'_> {
    /// M-RoPE positions to use in place of `positions`: 3 × (batch · query), each axis arranged and
    /// padded like that array. `rows` has the positions of each sequence's new tokens.
    ///
    /// # Errors
    /// If the bucket does not hold the step, `rows` does not match the sequences and their tokens,
    /// or the array does not fit in memory.
    pub fn three_axis_positions<I: Element>(
        &self,
        bucket: impl Into<[u32; 3]>,
        rows: &[RowPositions<'_, I>],
    ) -> Result<Array2<I>, Error> {
        let extent = self.fit_positions(bucket.into(), rows)?;
        let dims = [3, extent.batch * extent.query];
        new_array(POSITIONS, dims, |out, _| self.write_axes(extent, rows, out))
    }

    /// Writes the [`three_axis_positions`](Self::three_axis_positions) into a buffer of exactly
    /// their size. Does not allocate.
    ///
    /// # Errors
    /// If the bucket does not hold the step, `rows` does not match the sequences and their tokens,
    /// or the buffer has the wrong length.
    pub fn write_three_axis_positions<I: Element>(
        &self,
        bucket: impl Into<[u32; 3]>,
        rows: &[RowPositions<'_, I>],
        out: &mut [I],
    ) -> Result<(), Error> {
        let extent = self.fit_positions(bucket.into(), rows)?;
        let dims = [3, extent.batch * extent.query];
        self.write_axes(extent, rows, &mut Cursor::checked(POSITIONS, out, &dims)?);
        Ok(())
    }

    fn fit_positions<I>(
        &self,
        bucket: [u32; 3],
        rows: &[RowPositions<'_, I>],
    ) -> Result<Extent, Error> {
        if rows.len() != self.sequences.len() {
            return Err(Error::PositionRows { rows: rows.len(), sequences: self.sequences.len() });
        }
        for (index, (row, sequence)) in rows.iter().zip(self.sequences).enumerate() {
            row.check_len(index, sequence.tokens.len())?;
        }
        self.fit(bucket)
    }

    fn write_axes<I: Element>(
        &self,
        extent: Extent,
        rows: &[RowPositions<'_, I>],
        out: &mut impl Sink<I>,
    ) {
        let mode = self.layout.mode();
        let pad = I::from(if mode.is_decode() { 0 } else { prefill::PAD });
        for axis in 0..3 {
            let mut left = extent.batch * extent.query;
            for positions in rows.iter().map(|row| row.axis(axis)) {
                let stride =
                    if mode == Mode::RectangularPrefill { extent.query } else { positions.len() };
                out.copy(positions);
                out.repeat(pad, stride - positions.len());
                left -= stride;
            }
            out.repeat(pad, left);
        }
    }
}
