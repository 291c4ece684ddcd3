//! The host device: ordinary memory behind the same rules as an accelerator's.

mod memory;
mod queue;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};

use self::memory::{HostMemory, HostPinned, Part, Usage};
use self::queue::Queue;
use crate::backend::{Source, Stored};
use crate::{ArraySpec, Backend, Buffer, Device, Element, Error, MemoryStats};

/// Up to this size, copying takes less time than waking another thread to do it.
const SMALL_COPY_BYTES: usize = 256 * 1024;

/// How a [`Host`] device behaves. The default suits serving; the rest is for testing an engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostOptions {
    memory_limit: Option<u64>,
    deferred: bool,
}

impl HostOptions {
    /// Refuses to hold more than `bytes` in buffers, like a card of that size.
    #[must_use]
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Starts no copy until something waits for it: the latest schedule that a device may choose,
    /// and a repeatable one.
    #[must_use]
    pub fn deferred(self) -> Self {
        Self { deferred: true, ..self }
    }

    /// Opens a new host device.
    ///
    /// # Errors
    ///
    /// If its thread cannot be started.
    pub fn open(self) -> Result<Device<Host>, Error> {
        let queue = Arc::new(Queue::new());
        let worker = (!self.deferred)
            .then(|| {
                let queue = Arc::clone(&queue);
                thread::Builder::new().name("snugfit-copy".into()).spawn(move || queue.serve())
            })
            .transpose()
            .map_err(|error| Error::Backend(error.into()))?;
        Ok(Device::new(Host {
            queue,
            worker,
            usage: Arc::new(Usage::new(self.memory_limit)),
            copies_to_fail: AtomicU64::new(0),
            copies_failed: AtomicU64::new(0),
        }))
    }
}

/// The back end that needs no accelerator, and serves as the fake HPU.
///
/// Copies go through one ordered queue, which a background thread works off, helped by whoever is
/// waiting. A copy of up to 256 KiB into a buffer with nothing queued is done on the spot, since
/// that is quicker than handing it over. Uploads into existing buffers, and reads, never allocate.
///
/// Its programs are Rust code that calls [`Buffer::read`] and [`Buffer::write`].
#[derive(Debug)]
pub struct Host {
    queue: Arc<Queue>,
    worker: Option<JoinHandle<()>>,
    usage: Arc<Usage>,
    copies_to_fail: AtomicU64,
    /// Since the last synchronisation.
    copies_failed: AtomicU64,
}

impl Host {
    /// Opens a new host device with the default [`HostOptions`].
    ///
    /// # Errors
    ///
    /// If its thread cannot be started.
    pub fn open() -> Result<Device<Self>, Error> {
        HostOptions::default().open()
    }

    /// Makes `count` more of the coming uploads and row updates fail after they are queued, to
    /// test how an engine recovers.
    pub fn fail_next_copies(&self, count: u32) {
        self.copies_to_fail.fetch_add(count.into(), Relaxed);
    }

    #[inline]
    fn copy(&self, target: &mut HostMemory, source: &mut HostPinned, mut part: Part<&[usize]>) {
        if self.copies_to_fail.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            self.copies_failed.fetch_add(1, Relaxed);
            part = Part::Failure;
        }
        let small = part.bytes() <= SMALL_COPY_BYTES;
        if small && self.worker.is_some() && self.queue.is_done(target.last_copy) {
            target.array.write().receive(&source.words, &part);
        } else {
            let ticket = self.queue.push(&target.array, &source.words, part.into_owned());
            (target.last_copy, source.last_copy) = (ticket, ticket);
        }
    }
}

impl Backend for Host {
    type Memory = HostMemory;
    type Pinned = HostPinned;

    fn name(&self) -> &str {
        "host"
    }

    fn allocate(&self, spec: &ArraySpec) -> Result<HostMemory, Error> {
        HostMemory::new(spec.bytes(), &self.usage)
    }

    fn pin(&self, bytes: usize) -> Result<HostPinned, Error> {
        HostPinned::new(bytes, &self.queue)
    }

    #[inline]
    fn upload(&self, target: &mut HostMemory, source: Source<'_, Self>) -> Result<(), Error> {
        self.copy(target, source.pinned, Part::Whole { bytes: source.spec.bytes() });
        Ok(())
    }

    fn update_rows(
        &self,
        target: &mut HostMemory,
        source: Source<'_, Self>,
        rows: &[usize],
    ) -> Result<(), Error> {
        self.copy(target, source.pinned, Part::Rows { rows, row_bytes: source.spec.row_bytes() });
        Ok(())
    }

    fn download(&self, array: Stored<'_, Self>, out: &mut [u8]) -> Result<(), Error> {
        self.queue.wait(array.memory.last_copy);
        let array = array.memory.array.read();
        array.check_intact()?;
        out.copy_from_slice(array.values(out.len()));
        Ok(())
    }

    fn synchronize(&self) -> Result<(), Error> {
        let failed = self.copies_failed.swap(0, Relaxed);
        self.queue.wait_for_all();
        if failed == 0 { Ok(()) } else { Err(Error::CopyFailed) }
    }

    fn memory_stats(&self) -> Result<MemoryStats, Error> {
        Ok(self.usage.stats())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.queue.close();
        if let Some(worker) = self.worker.take() {
            // A panic on that thread has already been printed, and there is no one to return it to.
            let _ = worker.join();
        }
    }
}

impl Buffer<Host> {
    /// Waits for the copies queued on this buffer, and lends its elements where they lie.
    ///
    /// # Errors
    ///
    /// If the buffer does not hold `T`, or a copy into it failed.
    #[inline]
    pub fn read<T: Element>(&self) -> Result<impl Deref<Target = [T]>, Error> {
        self.settle::<T>()?;
        let array = self.memory.array.read();
        array.check_intact()?;
        Ok(RwLockReadGuard::map(array, |array| array.values(self.spec.bytes())))
    }

    /// As [`read`](Self::read), for changing the elements.
    ///
    /// # Errors
    ///
    /// If the buffer does not hold `T`, or a copy into it failed.
    #[inline]
    pub fn write<T: Element>(&mut self) -> Result<impl DerefMut<Target = [T]>, Error> {
        self.settle::<T>()?;
        let array = self.memory.array.write();
        array.check_intact()?;
        Ok(RwLockWriteGuard::map(array, |array| array.values_mut(self.spec.bytes())))
    }

    #[inline]
    fn settle<T: Element>(&self) -> Result<(), Error> {
        self.spec.check_dtype(T::DTYPE)?;
        self.device.backend().queue.wait(self.memory.last_copy);
        Ok(())
    }
}
