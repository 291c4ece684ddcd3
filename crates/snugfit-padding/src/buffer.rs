//! Sizing, allocating and filling the flat buffers behind every array.

use ndarray::{Array, Dimension, IntoDimension};

use crate::Error;

/// The number of elements in an array of these dimensions.
pub(crate) fn element_count(array: &'static str, dims: &[usize]) -> Result<usize, Error> {
    product(dims).ok_or_else(|| Error::OutOfMemory { array, dims: dims.to_vec() })
}

#[inline]
fn product(dims: &[usize]) -> Option<usize> {
    dims.iter().try_fold(1, |count, dim| dim.checked_mul(count))
}

/// Checks that a caller's buffer is exactly as long as an array of these dimensions.
#[inline(always)]
pub(crate) fn check_len<T>(array: &'static str, buffer: &[T], dims: &[usize]) -> Result<(), Error> {
    if product(dims) == Some(buffer.len()) {
        Ok(())
    } else {
        Err(wrong_size(array, buffer.len(), dims))
    }
}

#[cold]
fn wrong_size(array: &'static str, len: usize, dims: &[usize]) -> Error {
    Error::BufferSize { array, len, dims: dims.to_vec() }
}

/// A new array, which `write` fills from front to back.
///
/// Returns an error where `Vec` would abort the process for want of memory.
pub(crate) fn new_array<T, D: IntoDimension>(
    array: &'static str,
    dims: D,
    write: impl FnOnce(&mut Vec<T>, usize),
) -> Result<Array<T, D::Dim>, Error> {
    let dims = dims.into_dimension();
    let too_large = || Error::OutOfMemory { array, dims: dims.slice().to_vec() };
    let len = element_count(array, dims.slice())?;
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(len).map_err(|_| too_large())?;
    write(&mut buffer, len);
    Array::from_shape_vec(dims.clone(), buffer).map_err(|_| too_large())
}

/// Where an array goes, run by run. Lets one function fill a new array or a caller's buffer, and
/// store each element once.
pub(crate) trait Sink<T> {
    fn copy(&mut self, values: &[T]);
    fn repeat(&mut self, value: T, len: usize);
}

impl<T: Copy> Sink<T> for Vec<T> {
    fn copy(&mut self, values: &[T]) {
        self.extend_from_slice(values);
    }

    fn repeat(&mut self, value: T, len: usize) {
        self.resize(self.len() + len, value);
    }
}

/// The part of a caller's buffer that is still to be written.
///
/// Its length is checked beforehand; running past the end is a bug here, and panics.
pub(crate) struct Cursor<'a, T>(&'a mut [T]);

impl<'a, T: Copy> Cursor<'a, T> {
    pub(crate) fn new(buffer: &'a mut [T]) -> Self {
        Self(buffer)
    }

    /// A cursor over a buffer that must have exactly the array's size.
    pub(crate) fn checked(
        array: &'static str,
        buffer: &'a mut [T],
        dims: &[usize],
    ) -> Result<Self, Error> {
        check_len(array, buffer, dims)?;
        Ok(Self(buffer))
    }

    /// The next `len` elements, for the caller to write.
    pub(crate) fn take(&mut self, len: usize) -> &'a mut [T] {
        let (head, rest) = std::mem::take(&mut self.0).split_at_mut(len);
        self.0 = rest;
        head
    }

    pub(crate) fn push(&mut self, value: T) {
        self.take(1)[0] = value;
    }

    /// Fills whatever has not been written.
    pub(crate) fn finish(self, value: T) {
        self.0.fill(value);
    }
}

impl<T: Copy> Sink<T> for Cursor<'_, T> {
    fn copy(&mut self, values: &[T]) {
        self.take(values.len()).copy_from_slice(values);
    }

    fn repeat(&mut self, value: T, len: usize) {
        self.take(len).fill(value);
    }
}
