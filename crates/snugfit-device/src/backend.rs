//! The trait that a back end implements. Engines use [`Device`](crate::Device) instead.
//!
//! A back end moves bytes and checks nothing. Only this crate can make a [`Source`] or a
//! [`Stored`], and only after checking type, dimensions, bounds and ownership, so a method that
//! receives one may rely on those checks for all of its arguments, in `unsafe` code too.

use std::fmt::Debug;
use std::ops::Range;

pub use crate::words::Words;
use crate::{ArraySpec, Error};

/// One accelerator. Arrays and staging areas of zero bytes are legal everywhere.
///
/// Work on one piece of memory takes effect in the order in which it was queued. A copy that
/// fails must be reported, either by the method that queues it or by whatever next reads its
/// target. Memory of both kinds may be dropped with copies in flight.
pub trait Backend: Debug + Send + Sync + Sized + 'static {
    /// Device memory that holds one array, and frees it when dropped.
    type Memory: Debug + Send + Sync + 'static;
    /// Host memory that the device can read while the caller goes on.
    type Pinned: Pinned;

    /// A name for logs and metric labels, such as `host` or `cuda:0`.
    fn name(&self) -> &str;

    /// Allocates an array of zeros.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], or the back end's own.
    fn allocate(&self, spec: &ArraySpec) -> Result<Self::Memory, Error>;

    /// Allocates at least `bytes` zeroed bytes of host memory, aligned to 8.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], or the back end's own.
    fn pin(&self, bytes: usize) -> Result<Self::Pinned, Error>;

    /// Queues a copy of the whole of `source` to the start of `target`. The array has the
    /// target's element type and fits in it, but may have other dimensions. A back end with
    /// immutable buffers replaces `target`.
    ///
    /// # Errors
    ///
    /// The back end's own.
    fn upload(&self, target: &mut Self::Memory, source: Source<'_, Self>) -> Result<(), Error>;

    /// Queues a copy of `source` into new memory.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], or the back end's own.
    fn upload_new(&self, source: Source<'_, Self>) -> Result<Self::Memory, Error> {
        let mut target = self.allocate(source.spec)?;
        self.upload(&mut target, source)?;
        Ok(target)
    }

    /// Queues a copy of each listed row of `source` to the same row of `target`, which holds the
    /// same kind of array. The rows are in range and not empty, in any order, and may repeat.
    ///
    /// # Errors
    ///
    /// The back end's own.
    fn update_rows(
        &self,
        target: &mut Self::Memory,
        source: Source<'_, Self>,
        rows: &[usize],
    ) -> Result<(), Error>;

    /// Waits for the work queued on `array`, and copies it to `out`, which is exactly its size.
    ///
    /// # Errors
    ///
    /// If this copy or an earlier one into the array failed.
    fn download(&self, array: Stored<'_, Self>, out: &mut [u8]) -> Result<(), Error>;

    /// Waits for all work queued so far.
    ///
    /// # Errors
    ///
    /// If some of it failed.
    fn synchronize(&self) -> Result<(), Error>;

    /// Reads the device's memory figures.
    ///
    /// # Errors
    ///
    /// The back end's own.
    fn memory_stats(&self) -> Result<MemoryStats, Error>;
}

/// Host memory that remembers the copies reading from it.
///
/// It is neither lent out nor freed before they end. Forgetting it only leaks it.
pub trait Pinned: Debug + Send + 'static {
    /// Whether a copy may still be reading the memory. Does not block.
    ///
    /// # Errors
    ///
    /// If the device cannot tell.
    fn in_flight(&self) -> Result<bool, Error>;

    /// Waits until no copy reads the memory, then lends all of it, with its contents unchanged.
    ///
    /// # Errors
    ///
    /// If the device cannot tell that the copies have ended. That one of them failed is no error
    /// here.
    fn bytes_mut(&mut self) -> Result<&mut [u8], Error>;
}

/// Marks a back end whose programs allocate their own results, which
/// [`Device::adopt`](crate::Device::adopt) then turns into buffers.
///
/// The caller of `adopt` vouches for the array's description and owner, so such a back end must
/// stay memory-safe when they are wrong.
pub trait Adopt: Backend {}

/// A staged array that has passed every check.
#[derive(Debug)]
#[non_exhaustive]
pub struct Source<'a, B: Backend> {
    /// Memory of this device that starts with the array. Earlier copies may still be reading it.
    pub pinned: &'a mut B::Pinned,
    /// The array.
    pub spec: &'a ArraySpec,
}

/// An array on the device that has passed every check.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stored<'a, B: Backend> {
    /// Memory of this device that starts with the array.
    pub memory: &'a B::Memory,
    /// The array.
    pub spec: &'a ArraySpec,
}

/// A device's memory figures, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryStats {
    /// In use now.
    pub in_use: u64,
    /// The most that has been in use, if the device records it.
    pub peak: Option<u64>,
    /// What the device has in all, if it says.
    pub total: Option<u64>,
}

/// The byte ranges that `rows` cover, with each run of consecutive rows joined into one copy.
///
/// ```
/// let ranges: Vec<_> = snugfit_device::backend::row_ranges(&[4, 5, 6, 0], 10).collect();
/// assert_eq!(ranges, [40..70, 0..10]);
/// ```
#[inline]
pub fn row_ranges(rows: &[usize], row_bytes: usize) -> impl Iterator<Item = Range<usize>> {
    rows.chunk_by(|row, next| row + 1 == *next)
        .map(move |run| run[0] * row_bytes..(run[0] + run.len()) * row_bytes)
}
