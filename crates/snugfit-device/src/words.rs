//! Ordinary host memory for back ends.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};

use crate::Error;

const LINE_BYTES: usize = 64;
const SPARE_WORDS: usize = LINE_BYTES / 8 - 1;

/// Host memory that starts on a cache line, and so is aligned for every element type.
///
/// Two `Vec`s allocated in turn often lie 16 bytes more than whole pages apart, and at that
/// distance a copy takes 17 times as long on AMD's Zen 3.
pub struct Words {
    // An aligned allocation would be zeroed at once, and not page by page as it is used.
    allocation: Box<[u64]>,
    start: usize,
}

impl Words {
    /// Enough words for `bytes` bytes, all zero.
    ///
    /// # Errors
    ///
    /// If the host has no room for them.
    pub fn zeroed(bytes: usize) -> Result<Self, Error> {
        let allocation = bytemuck::try_zeroed_slice_box(bytes.div_ceil(8) + SPARE_WORDS);
        allocation.map(Self::within).map_err(|()| out_of_memory(bytes))
    }

    fn within(allocation: Box<[u64]>) -> Self {
        let start = allocation.as_ptr().addr().wrapping_neg() % LINE_BYTES / 8;
        Self { allocation, start }
    }

    #[inline]
    fn range(&self) -> Range<usize> {
        self.start..self.start + self.allocation.len() - SPARE_WORDS
    }
}

impl Clone for Words {
    fn clone(&self) -> Self {
        let mut clone = Self::within(vec![0; self.allocation.len()].into());
        clone.copy_from_slice(self);
        clone
    }
}

impl Deref for Words {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        &self.allocation[self.range()]
    }
}

impl DerefMut for Words {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u64] {
        let range = self.range();
        &mut self.allocation[range]
    }
}

impl fmt::Debug for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Words").field("len", &self.len()).finish_non_exhaustive()
    }
}

pub(crate) fn out_of_memory(bytes: usize) -> Error {
    Error::OutOfMemory { device: "host".to_owned(), bytes }
}

#[test]
fn memory_and_its_clone_start_on_a_line() {
    for bytes in (0..200).chain([1 << 20]) {
        let mut words = Words::zeroed(bytes).unwrap();
        assert_eq!(*words, vec![0; bytes.div_ceil(8)]);
        words.iter_mut().zip(1..).for_each(|(word, value)| *word = value);
        let clone = words.clone();
        assert_eq!(*clone, *words);
        assert_eq!([words, clone].map(|words| words.as_ptr().addr() % LINE_BYTES), [0, 0]);
    }
}
