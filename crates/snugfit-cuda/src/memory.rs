//! Memory on the GPU, and page-locked host memory. Neither is freed under work that uses it.

use std::sync::Arc;

use snugfit_device::backend::Pinned;

use crate::Error;
use crate::driver::{Handle, Stream, call, is_busy, log_leak, output, sys};

/// Memory on a GPU, at an address that never changes. It is freed, after waiting for the stream,
/// when its buffer and every graph captured over it are gone.
#[derive(Debug)]
pub struct CudaMemory(pub(crate) Arc<Allocation>);

#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) address: u64,
    pub(crate) bytes: usize,
    stream: Arc<Stream>,
}

impl CudaMemory {
    /// Its contents are whatever was there before.
    pub(crate) fn new(stream: &Arc<Stream>, bytes: usize) -> Result<Self, Error> {
        // SAFETY: the size is not zero, and the call writes its output.
        let address = unsafe { output(|out| call!(stream, cuMemAlloc_v2(out, bytes.max(1)))) }?;
        Ok(Self(Arc::new(Allocation { address, bytes, stream: Arc::clone(stream) })))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and no work uses it once the stream has drained.
        let free = |()| unsafe { call!(self.stream, cuMemFree_v2(self.address)) };
        log_leak("device memory", self.stream.synchronize().and_then(free));
    }
}

/// What must end before pinned memory is the host's again.
#[derive(Clone, Copy, Debug)]
enum InUse {
    No,
    UntilEvent,
    /// A call failed, so work may be queued with no event behind it.
    UntilStreamDrains,
}

/// Page-locked host memory that a GPU can read. Dropping it waits for those reads.
#[derive(Debug)]
pub struct CudaPinned {
    start: Handle<u8>,
    bytes: usize,
    event: Event,
    in_use: InUse,
}

impl CudaPinned {
    pub(crate) fn new(stream: &Arc<Stream>, bytes: usize) -> Result<Self, Error> {
        let event = Event::new(stream)?;
        // Not write-combined, which would make reading it back very slow.
        let flags = sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the size is not zero, the call writes its output, and that many bytes are ours.
        let start = unsafe {
            let start = output(|out| call!(stream, cuMemHostAlloc(out, bytes.max(1), flags)))?;
            start.cast::<u8>().write_bytes(0, bytes);
            Handle(start.cast())
        };
        Ok(Self { start, bytes, event, in_use: InUse::No })
    }

    /// Gives the memory's address to `queue`, and keeps it from the host until all that `queue`
    /// put on the stream has ended, even if it failed half way.
    pub(crate) fn lend(
        &mut self,
        queue: impl FnOnce(*mut u8) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.in_use = InUse::UntilStreamDrains;
        queue(self.start.0)?;
        let Event { handle, stream } = &self.event;
        // SAFETY: both are live and in one context.
        unsafe { call!(stream, cuEventRecord(handle.0, stream.raw())) }?;
        self.in_use = InUse::UntilEvent;
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Error> {
        let Event { handle, stream } = &self.event;
        match self.in_use {
            InUse::No => {}
            // SAFETY: the event is live.
            InUse::UntilEvent => unsafe { call!(stream, cuEventSynchronize(handle.0)) }?,
            InUse::UntilStreamDrains => stream.synchronize()?,
        }
        self.in_use = InUse::No;
        Ok(())
    }
}

impl Pinned for CudaPinned {
    fn in_flight(&self) -> Result<bool, snugfit_device::Error> {
        let Event { handle, stream } = &self.event;
        stream.enter()?;
        // SAFETY: the event and the stream are live.
        Ok(unsafe {
            match self.in_use {
                InUse::No => false,
                InUse::UntilEvent => is_busy(sys::cuEventQuery(handle.0), "cuEventQuery")?,
                InUse::UntilStreamDrains => {
                    is_busy(sys::cuStreamQuery(stream.raw()), "cuStreamQuery")?
                }
            }
        })
    }

    fn bytes_mut(&mut self) -> Result<&mut [u8], snugfit_device::Error> {
        self.wait()?;
        // SAFETY: the bytes are ours and initialised, no work uses them, and none can start while
        // they are borrowed.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start.0, self.bytes) })
    }
}

impl Drop for CudaPinned {
    fn drop(&mut self) {
        let waited = self.wait();
        // SAFETY: the memory is ours, and is freed only if its readers are known to have ended.
        let free = |()| unsafe { call!(self.event.stream, cuMemFreeHost(self.start.0.cast())) };
        log_leak("pinned memory", waited.and_then(free));
    }
}

#[derive(Debug)]
struct Event {
    handle: Handle<sys::CUevent_st>,
    stream: Arc<Stream>,
}

impl Event {
    fn new(stream: &Arc<Stream>) -> Result<Self, Error> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the call writes its output.
        let event = unsafe { output(|out| call!(stream, cuEventCreate(out, flags))) }?;
        Ok(Self { handle: Handle(event), stream: Arc::clone(stream) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is live, and is not used again.
        log_leak("an event", unsafe { call!(self.stream, cuEventDestroy_v2(self.handle.0)) });
    }
}
