//! Padded positions for multimodal rotary embeddings (M-RoPE).

use ndarray::{Array1, Array2};

use crate::buffer::{Cursor, Sink, element_count, new_array};
use crate::{Error, Padding};

pub(crate) const POSITIONS: &str = "the M-RoPE positions";

/// The positions of one row's tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowPositions<'a, T> {
    /// Text alone, which has the same position on every axis.
    Flat(&'a [T]),
    /// Time, height and width, all of one length.
    ThreeAxis([&'a [T]; 3]),
}

impl<'a, T> RowPositions<'a, T> {
    pub(crate) fn axis(&self, axis: usize) -> &'a [T] {
        match self {
            Self::Flat(positions) => positions,
            Self::ThreeAxis(axes) => axes[axis],
        }
    }

    pub(crate) fn check_len(&self, row: usize, tokens: usize) -> Result<(), Error> {
        let lens = [0, 1, 2].map(|axis| self.axis(axis).len());
        if lens == [tokens; 3] { Ok(()) } else { Err(Error::AxisLength { row, lens, tokens }) }
    }
}

/// The padded positions of a batch, with its rows end to end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Positions<T> {
    /// No row had three axes: batch · width positions.
    Flat(Array1<T>),
    /// Some row had: 3 × (batch · width) positions.
    ThreeAxis(Array2<T>),
}

impl<T: Copy> Padding<T> {
    /// Pads positions, on three axes only if some row has three.
    ///
    /// The result's shape depends on the rows. To feed one compiled shape, use
    /// [`three_axis_positions`](Self::three_axis_positions), or [`pad`](Self::pad) for text alone.
    ///
    /// ```
    /// use snugfit_padding::ndarray::array;
    /// use snugfit_padding::{Padding, Positions, RowPositions};
    ///
    /// let text = RowPositions::Flat(&[5]);
    /// let image = RowPositions::ThreeAxis([&[0, 1], &[0, 2], &[0, 3]]);
    /// let expected = array![[0, 1, 5, -1], [0, 2, 5, -1], [0, 3, 5, -1]];
    /// assert_eq!(Padding::new(-1).positions(&[image, text])?, Positions::ThreeAxis(expected));
    /// # Ok::<(), snugfit_padding::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`pad`](Self::pad), or if a row's axes differ in length.
    pub fn positions(&self, rows: &[RowPositions<'_, T>]) -> Result<Positions<T>, Error> {
        if rows.iter().any(|row| matches!(row, RowPositions::ThreeAxis(_))) {
            return self.three_axis_positions(rows).map(Positions::ThreeAxis);
        }
        let (dims, len) = self.measure_positions(rows)?;
        new_array(POSITIONS, len, |out, _| self.write_axes(rows, 1, dims, out)).map(Positions::Flat)
    }

    /// Pads positions to 3 × (batch · width). A flat row repeats on every axis.
    ///
    /// # Errors
    /// As for [`positions`](Self::positions).
    pub fn three_axis_positions(&self, rows: &[RowPositions<'_, T>]) -> Result<Array2<T>, Error> {
        let (dims, len) = self.measure_positions(rows)?;
        new_array(POSITIONS, [3, len], |out, _| self.write_axes(rows, 3, dims, out))
    }

    /// Writes the [`three_axis_positions`](Self::three_axis_positions) into `out`.
    ///
    /// # Errors
    /// As for [`pad_into`](Self::pad_into), or if a row's axes differ in length.
    pub fn three_axis_positions_into(
        &self,
        rows: &[RowPositions<'_, T>],
        out: &mut [T],
    ) -> Result<(), Error> {
        let (dims, len) = self.measure_positions(rows)?;
        self.write_axes(rows, 3, dims, &mut Cursor::checked(POSITIONS, out, &[3, len])?);
        Ok(())
    }

    /// The dimensions of one axis, and their product.
    fn measure_positions(
        &self,
        rows: &[RowPositions<'_, T>],
    ) -> Result<([usize; 2], usize), Error> {
        for (index, row) in rows.iter().enumerate() {
            row.check_len(index, row.axis(0).len())?;
        }
        let dims = self.measure(rows.iter().map(|row| row.axis(0).len()))?;
        Ok((dims, element_count(POSITIONS, &dims)?))
    }

    fn write_axes(
        &self,
        rows: &[RowPositions<'_, T>],
        axes: usize,
        dims: [usize; 2],
        out: &mut impl Sink<T>,
    ) {
        for axis in 0..axes {
            self.write_rows(rows.iter().map(|row| row.axis(axis)), dims, out);
        }
    }
}
