//! Memory on the card, and host memory mapped for it. Neither is freed under a copy.

use std::sync::Arc;

use snugfit_device::backend::Pinned;

use crate::Error;
use crate::card::{Card, Stream};
use crate::ffi::{self, Handle, answered, log_leak, output};

/// Memory on a Gaudi card. Dropping it waits for the stream.
#[derive(Debug)]
pub struct HpuMemory {
    address: u64,
    stream: Arc<Stream>,
}

impl HpuMemory {
    /// Its contents are whatever was there before.
    pub(crate) fn new(stream: &Arc<Stream>, bytes: usize) -> Result<Self, Error> {
        let Card { api, id } = &stream.card;
        // SAFETY: the card is held, the size is not zero, and the call writes the address.
        let address =
            unsafe { output(|out| api.synDeviceMalloc(*id, bytes.max(1) as u64, 0, 0, out)) }?;
        Ok(Self { address, stream: Arc::clone(stream) })
    }

    /// The device address, for binding to a recipe's tensor. It never changes.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for HpuMemory {
    fn drop(&mut self) {
        let Card { api, id } = &self.stream.card;
        // SAFETY: the memory is ours, and no work uses it once the stream has drained.
        let free = |()| unsafe { api.synDeviceFree(*id, self.address, 0) };
        log_leak("device memory", self.stream.synchronize().and_then(free));
    }
}

/// What must end before pinned memory is the host's again.
#[derive(Clone, Copy, Debug)]
enum InUse {
    No,
    UntilEvent,
    /// A call failed, so copies may be queued with no event behind them.
    UntilStreamDrains,
}

/// Host memory that a Gaudi card can copy from. Dropping it waits for those copies.
#[derive(Debug)]
pub struct HpuPinned {
    start: *mut u8,
    bytes: usize,
    event: Event,
    in_use: InUse,
}

// SAFETY: the memory belongs to this value alone and to no thread, and is reached only by `&mut`.
unsafe impl Send for HpuPinned {}
// SAFETY: as for `Send`.
unsafe impl Sync for HpuPinned {}

impl HpuPinned {
    pub(crate) fn new(stream: &Arc<Stream>, bytes: usize) -> Result<Self, Error> {
        let Card { api, id } = &stream.card;
        let event = Event::new(stream)?;
        // SAFETY: the card is held, the size is not zero, and the call writes the address.
        let start = unsafe { output(|out| api.synHostMalloc(*id, bytes.max(1) as u64, 0, out)) }?;
        // SAFETY: the allocation has at least this many bytes.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Self { start, bytes, event, in_use: InUse::No })
    }

    /// Gives the memory's address to `queue`, and keeps it from the host until all that `queue`
    /// put on the stream has ended, even if it failed half way.
    pub(crate) fn lend(
        &mut self,
        queue: impl FnOnce(u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.in_use = InUse::UntilStreamDrains;
        queue(self.start as u64)?;
        let stream = &self.event.stream;
        // SAFETY: both are live and on one card, and `&mut self` excludes other threads.
        unsafe { stream.card.api.synEventRecord(self.event.handle, stream.handle) }?;
        self.in_use = InUse::UntilEvent;
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Error> {
        let Event { handle, stream } = &self.event;
        match self.in_use {
            InUse::No => {}
            // SAFETY: the event is live.
            InUse::UntilEvent => unsafe { stream.card.api.synEventSynchronize(*handle) }?,
            InUse::UntilStreamDrains => stream.synchronize()?,
        }
        self.in_use = InUse::No;
        Ok(())
    }
}

impl Pinned for HpuPinned {
    fn in_flight(&self) -> Result<bool, snugfit_device::Error> {
        let Event { handle, stream } = &self.event;
        Ok(match self.in_use {
            InUse::No => false,
            InUse::UntilEvent => {
                // SAFETY: the event is live.
                answered(unsafe { stream.card.api.synEventQuery(*handle) }, ffi::BUSY)?
            }
            InUse::UntilStreamDrains => stream.is_busy()?,
        })
    }

    fn bytes_mut(&mut self) -> Result<&mut [u8], snugfit_device::Error> {
        self.wait()?;
        // SAFETY: the bytes are ours and initialised, no copy uses them, and none can start while
        // they are borrowed.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) })
    }
}

impl Drop for HpuPinned {
    fn drop(&mut self) {
        let waited = self.wait();
        let Card { api, id } = &self.event.stream.card;
        // SAFETY: the memory is ours, and is freed only if its copies are known to have ended.
        let free = |()| unsafe { api.synHostFree(*id, self.start, 0) };
        log_leak("pinned memory", waited.and_then(free));
    }
}

#[derive(Debug)]
struct Event {
    handle: Handle,
    stream: Arc<Stream>,
}

impl Event {
    fn new(stream: &Arc<Stream>) -> Result<Self, Error> {
        let Card { api, id } = &stream.card;
        // SAFETY: the card is held, and the call writes the handle.
        let handle = unsafe { output(|out| api.synEventCreate(out, *id, 0)) }?;
        Ok(Self { handle, stream: Arc::clone(stream) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is live, and is not used again.
        log_leak("an event", unsafe { self.stream.card.api.synEventDestroy(self.handle) });
    }
}
