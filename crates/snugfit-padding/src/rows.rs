//! Ragged rows padded to a rectangle, with their masks and lengths.

use ndarray::{Array1, Array2};

use crate::buffer::{Cursor, Sink, new_array};
use crate::{Error, MaskValues};

const ROWS: &str = "the padded rows";
const MASK: &str = "the mask";
const LENGTHS: &str = "the lengths";

/// How wide the padded rows are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Width {
    /// As wide as the longest row.
    #[default]
    Longest,
    /// The longest row, rounded up to a multiple of this.
    Aligned(usize),
    /// Exactly this wide.
    Exact(usize),
}

/// Where in a row the padding goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// Before the row's elements.
    Left,
    /// After them.
    #[default]
    Right,
}

/// What happens to a row that is longer than an [exact](Width::Exact) width.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Overflow {
    /// It is an [`Error::RowTooLong`].
    #[default]
    Error,
    /// It loses its last elements.
    KeepStart,
    /// It loses its first elements.
    KeepEnd,
}

/// How to pad ragged rows: by default on the right, to the longest, and never cutting any.
///
/// Each result comes as a new array, or goes through an `_into` method into a buffer of exactly
/// the right size, in row-major order. Those methods overwrite every element and do not allocate.
///
/// ```
/// use snugfit_padding::ndarray::array;
/// use snugfit_padding::{Overflow, Padding, Side, Width};
///
/// let padding = Padding::new(0).width(Width::Exact(3)).side(Side::Left);
/// let rows = [vec![1, 2, 3, 4], vec![5]];
/// assert!(padding.pad(&rows).is_err());
/// assert_eq!(padding.overflow(Overflow::KeepEnd).pad(&rows)?, array![[2, 3, 4], [0, 0, 5]]);
/// # Ok::<(), snugfit_padding::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[must_use]
pub struct Padding<T> {
    pad: T,
    width: Width,
    batch: Option<usize>,
    side: Side,
    overflow: Overflow,
}

impl<T: Copy> Padding<T> {
    /// Pads with this value.
    pub fn new(pad: T) -> Self {
        Self {
            pad,
            width: Width::Longest,
            batch: None,
            side: Side::Right,
            overflow: Overflow::Error,
        }
    }

    /// Sets the width.
    pub fn width(self, width: Width) -> Self {
        Self { width, ..self }
    }

    /// Adds rows of nothing but padding, up to this batch size.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch: Some(batch), ..self }
    }

    /// Sets the side that is padded.
    pub fn side(self, side: Side) -> Self {
        Self { side, ..self }
    }

    /// Sets what happens to a row that is too long.
    pub fn overflow(self, overflow: Overflow) -> Self {
        Self { overflow, ..self }
    }

    /// The `[batch, width]` that these rows are padded to.
    ///
    /// # Errors
    /// If a row is too long, there are too many rows, or the alignment is 0.
    pub fn dims(&self, rows: &[impl AsRef<[T]>]) -> Result<[usize; 2], Error> {
        self.measure(lens(rows))
    }

    /// The padded rows.
    ///
    /// # Errors
    /// As for [`dims`](Self::dims), or if the array does not fit in memory.
    pub fn pad(&self, rows: &[impl AsRef<[T]>]) -> Result<Array2<T>, Error> {
        let dims = self.dims(rows)?;
        new_array(ROWS, dims, |out, _| self.write_rows(rows.iter().map(AsRef::as_ref), dims, out))
    }

    /// Writes the padded rows into `out`.
    ///
    /// # Errors
    /// As for [`dims`](Self::dims), or if `out` has the wrong length.
    pub fn pad_into(&self, rows: &[impl AsRef<[T]>], out: &mut [T]) -> Result<(), Error> {
        let dims = self.dims(rows)?;
        let mut out = Cursor::checked(ROWS, out, &dims)?;
        self.write_rows(rows.iter().map(AsRef::as_ref), dims, &mut out);
        Ok(())
    }

    /// A mask of the padded rows' dimensions that shows the real elements.
    ///
    /// # Errors
    /// As for [`pad`](Self::pad).
    pub fn mask<M: Copy>(
        &self,
        rows: &[impl AsRef<[T]>],
        values: MaskValues<M>,
    ) -> Result<Array2<M>, Error> {
        let dims = self.dims(rows)?;
        new_array(MASK, dims, |out, _| self.write_mask(lens(rows), values, dims, out))
    }

    /// Writes the [`mask`](Self::mask) into `out`.
    ///
    /// # Errors
    /// As for [`pad_into`](Self::pad_into).
    pub fn mask_into<M: Copy>(
        &self,
        rows: &[impl AsRef<[T]>],
        values: MaskValues<M>,
        out: &mut [M],
    ) -> Result<(), Error> {
        let dims = self.dims(rows)?;
        self.write_mask(lens(rows), values, dims, &mut Cursor::checked(MASK, out, &dims)?);
        Ok(())
    }

    /// The number of real elements in each padded row, as any integer type.
    ///
    /// # Errors
    /// As for [`pad`](Self::pad), or if a length does not fit in `L`.
    pub fn lengths<L: Copy + TryFrom<usize>>(
        &self,
        rows: &[impl AsRef<[T]>],
    ) -> Result<Array1<L>, Error> {
        let ([batch, _], zero) = (self.dims(rows)?, length(0)?);
        let mut lengths = new_array(LENGTHS, batch, |out, len| out.repeat(zero, len))?;
        self.lengths_into(rows, lengths.as_slice_mut().expect("a new array is contiguous"))?;
        Ok(lengths)
    }

    /// Writes the [`lengths`](Self::lengths) into `out`.
    ///
    /// # Errors
    /// As for [`pad_into`](Self::pad_into), or if a length does not fit in `L`.
    pub fn lengths_into<L: Copy + TryFrom<usize>>(
        &self,
        rows: &[impl AsRef<[T]>],
        out: &mut [L],
    ) -> Result<(), Error> {
        let [batch, width] = self.dims(rows)?;
        let mut out = Cursor::checked(LENGTHS, out, &[batch])?;
        for len in lens(rows) {
            out.push(length(len.min(width))?);
        }
        out.finish(length(0)?);
        Ok(())
    }

    pub(crate) fn measure(
        &self,
        lens: impl ExactSizeIterator<Item = usize>,
    ) -> Result<[usize; 2], Error> {
        let rows = lens.len();
        let batch = self.batch.unwrap_or(rows);
        if rows > batch {
            return Err(Error::TooManyRows { rows, batch });
        }
        let width = match self.width {
            Width::Longest => lens.max().unwrap_or(0),
            Width::Aligned(0) => return Err(Error::Zero { setting: "the alignment" }),
            // A saturated width is refused as too large by whatever tries to hold it.
            Width::Aligned(step) => lens.max().unwrap_or(0).div_ceil(step).saturating_mul(step),
            Width::Exact(width) => match lens.enumerate().find(|&(_, len)| len > width) {
                Some((row, len)) if self.overflow == Overflow::Error => {
                    return Err(Error::RowTooLong { row, len, width });
                }
                _ => width,
            },
        };
        Ok([batch, width])
    }

    pub(crate) fn write_rows<'r>(
        &self,
        rows: impl ExactSizeIterator<Item = &'r [T]>,
        [batch, width]: [usize; 2],
        out: &mut impl Sink<T>,
    ) where
        T: 'r,
    {
        let padding_rows = batch - rows.len();
        for row in rows {
            let len = row.len().min(width);
            let start = if self.overflow == Overflow::KeepEnd { row.len() - len } else { 0 };
            self.write_row(self.pad, width - len, out, |out| out.copy(&row[start..][..len]));
        }
        out.repeat(self.pad, padding_rows * width);
    }

    fn write_mask<M: Copy>(
        &self,
        lens: impl ExactSizeIterator<Item = usize>,
        MaskValues { visible, hidden }: MaskValues<M>,
        [batch, width]: [usize; 2],
        out: &mut impl Sink<M>,
    ) {
        let padding_rows = batch - lens.len();
        for len in lens.map(|len| len.min(width)) {
            self.write_row(hidden, width - len, out, |out| out.repeat(visible, len));
        }
        out.repeat(hidden, padding_rows * width);
    }

    /// Writes `gap` pads on the chosen side of whatever `real` writes.
    #[inline]
    fn write_row<U, S: Sink<U>>(&self, pad: U, gap: usize, out: &mut S, real: impl FnOnce(&mut S)) {
        match self.side {
            Side::Left => {
                out.repeat(pad, gap);
                real(out);
            }
            Side::Right => {
                real(out);
                out.repeat(pad, gap);
            }
        }
    }
}

fn lens<T>(rows: &[impl AsRef<[T]>]) -> impl ExactSizeIterator<Item = usize> {
    rows.iter().map(|row| row.as_ref().len())
}

fn length<L: TryFrom<usize>>(len: usize) -> Result<L, Error> {
    L::try_from(len).map_err(|_| Error::LengthOverflow { len, element: std::any::type_name::<L>() })
}
