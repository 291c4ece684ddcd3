//! A step's commands, captured once and replayed with one call.

use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use snugfit_device::{Buffer, Device, Error as DeviceError};

use crate::commands::Resources;
use crate::driver::{Handle, Stream, call, log_leak, output, sys};
use crate::{Commands, Cuda, Error};

/// A CUDA graph over fixed buffers: the executable of one bucket.
///
/// It keeps the memory and kernels that it uses alive, and can be shared between threads.
#[derive(Debug)]
pub struct Graph {
    /// The driver does not lock graphs itself.
    executable: Mutex<Handle<sys::CUgraphExec_st>>,
    resources: Resources,
    stream: Arc<Stream>,
}

impl Graph {
    /// Captures what `record` issues, without running it.
    ///
    /// The capture has a stream of its own, so other threads may go on serving, or capture too.
    /// Uploads are never part of it.
    ///
    /// # Errors
    ///
    /// Those of `record`, or if the driver fails. The device stays usable, as it does when
    /// `record` panics.
    pub fn capture(
        device: &Device<Cuda>,
        record: impl FnOnce(&mut Commands<'_>) -> Result<(), DeviceError>,
    ) -> Result<Self, DeviceError> {
        let stream = Arc::clone(&device.backend().stream);
        let mut capture = Capture::begin(Stream::new(Arc::clone(&stream.context))?)?;
        let resources = Commands::record_on(device, &capture.stream, record)?;
        capture.end()?;
        // SAFETY: the captured graph is live and this thread's alone, and the call writes its output.
        let executable = unsafe {
            output(|out| call!(stream, cuGraphInstantiateWithFlags(out, capture.graph, 0)))
        }?;
        let graph = Self { executable: Mutex::new(Handle(executable)), resources, stream };
        // Otherwise the first launch pays for this, in the middle of serving.
        // SAFETY: both are live, and no other thread has the graph yet.
        unsafe { call!(graph.stream, cuGraphUpload(executable, graph.stream.raw())) }?;
        Ok(graph)
    }

    /// Queues the graph, behind the uploads so far and ahead of later downloads.
    ///
    /// A graph reads the buffers that it was captured over, whichever were filled since. Naming the
    /// filled ones as `inputs` turns a mix-up into an error instead of a stale result.
    ///
    /// # Errors
    ///
    /// If the graph does not use one of `inputs`, or the driver fails.
    pub fn launch<'a>(
        &self,
        inputs: impl IntoIterator<Item = &'a Buffer<Cuda>>,
    ) -> Result<(), DeviceError> {
        let uses = |buffer: &Buffer<Cuda>| {
            self.resources.allocations.iter().any(|used| Arc::ptr_eq(used, &buffer.memory().0))
        };
        if let Some(index) = inputs.into_iter().position(|buffer| !uses(buffer)) {
            return Err(Error::NotCaptured { index }.into());
        }
        let executable = self.executable.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the graph is locked, and what it uses waits for this stream before it is freed.
        Ok(unsafe { call!(self.stream, cuGraphLaunch(executable.0, self.stream.raw())) }?)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let executable = self.executable.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the graph is live, and the driver lets a launch in flight finish.
        log_leak("a graph", unsafe { call!(self.stream, cuGraphExecDestroy(executable.0)) });
    }
}

/// A capture that is ended and cleared away however its recording ends.
struct Capture {
    stream: Stream,
    open: bool,
    /// Null until the capture has ended well.
    graph: sys::CUgraph,
}

impl Capture {
    fn begin(stream: Stream) -> Result<Self, Error> {
        // The stricter modes forbid allocating and waiting, even on other streams.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is live and new.
        unsafe { call!(stream, cuStreamBeginCapture_v2(stream.raw(), mode)) }?;
        Ok(Self { stream, open: true, graph: ptr::null_mut() })
    }

    fn end(&mut self) -> Result<(), Error> {
        let (stream, graph) = (&self.stream, &raw mut self.graph);
        // Even a failure takes the stream out of capture.
        self.open = false;
        // SAFETY: the stream is capturing, and the pointer is to a live field.
        unsafe { call!(stream, cuStreamEndCapture(stream.raw(), graph)) }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if self.open {
            log_leak("an abandoned capture", self.end());
        }
        if !self.graph.is_null() {
            // SAFETY: the graph is live, and an executable made from it does not depend on it.
            log_leak("a capture", unsafe { call!(self.stream, cuGraphDestroy(self.graph)) });
        }
    }
}
