//! Zeroed memory that starts on a cache line.

use std::ops::{Deref, DerefMut, Range};

const LINE_BYTES: usize = 64;
const SPARE_WORDS: usize = LINE_BYTES / 8 - 1;

/// Held as `u64`, which is aligned for every element type.
///
/// Two arrays allocated in turn often lie 16 bytes more than whole pages apart, and at that
/// distance a copy takes 17 times as long on AMD's Zen 3. The start is moved by hand because an
/// aligned allocation would be zeroed at once, and not page by page as it is used.
pub(super) struct Words {
    allocation: Box<[u64]>,
    start: usize,
}

impl Words {
    /// At least `bytes` bytes, if the system has them.
    pub(super) fn zeroed(bytes: usize) -> Option<Self> {
        bytemuck::try_zeroed_slice_box(bytes.div_ceil(8) + SPARE_WORDS).ok().map(Self::within)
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
