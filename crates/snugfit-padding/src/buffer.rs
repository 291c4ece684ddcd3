//! Sizing, allocating and filling the flat buffers behind every array.

use ndarray::{Array, Dimension, IntoDimension};

use crate::Error;

/// The number of elements in an array of these dimensions.
pub(crate) fn element_count(array: &'static str, dims: &[usize]) -> Result<usize, Error> {
    dims.iter()
        .try_fold(1_usize, |count, &dim| count.checked_mul(dim))
        .ok_or_else(|| Error::OutOfMemory { array, dims: dims.to_vec() })
}

/// Checks that a caller's buffer is exactly as long as an array of these dimensions.
pub(crate) fn check_len<T>(array: &'static str, buffer: &[T], dims: &[usize]) -> Result<(), Error> {
    if buffer.len() == element_count(array, dims)? {
        Ok(())
    } else {
        Err(Error::BufferSize { array, len: buffer.len(), dims: dims.to_vec() })
    }
}

/// An empty vector with room for the array, or an error where `Vec` would abort the process.
pub(crate) fn reserve<T>(array: &'static str, dims: &[usize]) -> Result<Vec<T>, Error> {
    let mut buffer = Vec::new();
    match buffer.try_reserve_exact(element_count(array, dims)?) {
        Ok(()) => Ok(buffer),
        Err(_) => Err(Error::OutOfMemory { array, dims: dims.to_vec() }),
    }
}

/// A buffer for the array, holding `value` throughout.
pub(crate) fn filled<T: Copy>(
    array: &'static str,
    dims: &[usize],
    value: T,
) -> Result<Vec<T>, Error> {
    let mut buffer = reserve(array, dims)?;
    buffer.resize(element_count(array, dims)?, value);
    Ok(buffer)
}

/// Gives a full buffer its dimensions.
pub(crate) fn into_array<T, D: IntoDimension>(
    array: &'static str,
    dims: D,
    buffer: Vec<T>,
) -> Result<Array<T, D::Dim>, Error> {
    let dims = dims.into_dimension();
    Array::from_shape_vec(dims.clone(), buffer)
        .map_err(|_| Error::OutOfMemory { array, dims: dims.slice().to_vec() })
}

/// Writes a buffer from front to back, so that each element is stored once.
///
/// Callers check the buffer's length first; running past its end is a bug here, and panics.
pub(crate) struct Cursor<'a, T>(&'a mut [T]);

impl<'a, T: Copy> Cursor<'a, T> {
    pub(crate) fn new(buffer: &'a mut [T]) -> Self {
        Self(buffer)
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

    pub(crate) fn repeat(&mut self, value: T, len: usize) {
        self.take(len).fill(value);
    }

    /// Fills whatever has not been written.
    pub(crate) fn finish(self, value: T) {
        self.0.fill(value);
    }
}
