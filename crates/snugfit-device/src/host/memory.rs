//! The host device's two kinds of memory, the copy between them, and their accounting.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{cast_slice, cast_slice_mut};
use parking_lot::RwLock;

use super::queue::{Queue, Ticket};
use crate::backend::{Pinned, Words, row_ranges};
use crate::words::out_of_memory;
use crate::{Element, Error, MemoryStats};

/// What a copy moves. The row list is borrowed until the copy has to be queued.
pub(super) enum Part<Rows> {
    Whole { bytes: usize },
    Rows { rows: Rows, row_bytes: usize },
    Failure,
}

impl Part<&[usize]> {
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        match *self {
            Self::Whole { bytes } => bytes,
            Self::Rows { rows, row_bytes } => rows.len().saturating_mul(row_bytes),
            Self::Failure => 0,
        }
    }

    pub(super) fn into_owned(self) -> Part<Vec<usize>> {
        match self {
            Self::Whole { bytes } => Part::Whole { bytes },
            Self::Rows { rows, row_bytes } => Part::Rows { rows: rows.to_vec(), row_bytes },
            Self::Failure => Part::Failure,
        }
    }
}

/// A buffer's contents, shared with the copies queued on it.
pub(super) struct Array {
    words: Words,
    /// False from a failed copy until the next whole one.
    intact: bool,
}

impl Array {
    #[inline]
    pub(super) fn receive(&mut self, source: &[u64], part: &Part<impl AsRef<[usize]>>) {
        let (target, source): (&mut [u8], &[u8]) =
            (cast_slice_mut(&mut self.words), cast_slice(source));
        match *part {
            Part::Whole { bytes } => {
                target[..bytes].copy_from_slice(&source[..bytes]);
                self.intact = true;
            }
            Part::Rows { ref rows, row_bytes } => {
                for range in row_ranges(rows.as_ref(), row_bytes) {
                    target[range.clone()].copy_from_slice(&source[range]);
                }
            }
            Part::Failure => self.intact = false,
        }
    }

    #[inline]
    pub(super) fn check_intact(&self) -> Result<(), Error> {
        if self.intact { Ok(()) } else { Err(Error::CopyFailed) }
    }

    pub(super) fn values<T: Element>(&self, bytes: usize) -> &[T] {
        &cast_slice(&self.words)[..bytes / size_of::<T>()]
    }

    pub(super) fn values_mut<T: Element>(&mut self, bytes: usize) -> &mut [T] {
        &mut cast_slice_mut(&mut self.words)[..bytes / size_of::<T>()]
    }
}

/// The memory behind a host buffer.
pub struct HostMemory {
    pub(super) array: Arc<RwLock<Array>>,
    pub(super) last_copy: Ticket,
    bytes: u64,
    usage: Arc<Usage>,
}

impl HostMemory {
    pub(super) fn new(bytes: usize, usage: &Arc<Usage>) -> Result<Self, Error> {
        // Fresh pages cost nothing until they are written, so the limit can be checked second.
        let array = Array { words: Words::zeroed(bytes)?, intact: true };
        usage.reserve(bytes as u64).ok_or_else(|| out_of_memory(bytes))?;
        Ok(Self {
            array: Arc::new(RwLock::new(array)),
            last_copy: Ticket::NONE,
            bytes: bytes as u64,
            usage: Arc::clone(usage),
        })
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        self.usage.in_use.fetch_sub(self.bytes, Relaxed);
    }
}

impl fmt::Debug for HostMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostMemory").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

/// The memory behind a host staging area. Each queued copy holds a share of it.
pub struct HostPinned {
    pub(super) words: Arc<Words>,
    pub(super) last_copy: Ticket,
    queue: Arc<Queue>,
}

impl HostPinned {
    pub(super) fn new(bytes: usize, queue: &Arc<Queue>) -> Result<Self, Error> {
        let words = Arc::new(Words::zeroed(bytes)?);
        Ok(Self { words, last_copy: Ticket::NONE, queue: Arc::clone(queue) })
    }
}

impl Pinned for HostPinned {
    fn in_flight(&self) -> Result<bool, Error> {
        Ok(!self.queue.is_done(self.last_copy))
    }

    #[inline]
    fn bytes_mut(&mut self) -> Result<&mut [u8], Error> {
        self.queue.wait(self.last_copy);
        // Finished copies have given up their shares, so this never clones.
        Ok(cast_slice_mut(Arc::<Words>::make_mut(&mut self.words)))
    }
}

impl fmt::Debug for HostPinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostPinned").field("last_copy", &self.last_copy).finish_non_exhaustive()
    }
}

/// The bytes held by a device's live buffers.
#[derive(Debug)]
pub(super) struct Usage {
    in_use: AtomicU64,
    peak: AtomicU64,
    limit: Option<u64>,
}

impl Usage {
    pub(super) fn new(limit: Option<u64>) -> Self {
        Self { in_use: AtomicU64::new(0), peak: AtomicU64::new(0), limit }
    }

    fn reserve(&self, bytes: u64) -> Option<()> {
        let limit = self.limit.unwrap_or(u64::MAX);
        let grow = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= limit);
        let before = self.in_use.try_update(Relaxed, Relaxed, grow).ok()?;
        self.peak.fetch_max(before + bytes, Relaxed);
        Some(())
    }

    pub(super) fn stats(&self) -> MemoryStats {
        let in_use = self.in_use.load(Relaxed);
        MemoryStats { in_use, peak: Some(self.peak.load(Relaxed).max(in_use)), total: self.limit }
    }
}
