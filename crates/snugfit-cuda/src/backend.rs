//! The GPU as a snugfit device.

use std::sync::Arc;

use snugfit_device::backend::{Source, Stored};
use snugfit_device::{ArraySpec, Backend, Device, Error as DeviceError, MemoryStats};

use crate::driver::{Context, Stream, call, has_status, sys};
use crate::kernels::RowCopier;
use crate::{CudaMemory, CudaPinned, Error};

/// The CUDA back end. Its copies, commands and graphs all run on one stream, in the order of the
/// calls. Each call leaves the GPU's primary context current on the calling thread.
#[derive(Debug)]
pub struct Cuda {
    name: String,
    pub(crate) stream: Arc<Stream>,
    rows: RowCopier,
}

impl Cuda {
    /// Opens the GPU with this number, among those that `CUDA_VISIBLE_DEVICES` leaves.
    ///
    /// # Errors
    ///
    /// If the driver is missing or older than CUDA 11.4, or there is no such GPU.
    pub fn open(ordinal: u32) -> Result<Device<Self>, Error> {
        let stream = Arc::new(Stream::new(Arc::new(Context::retain(ordinal)?))?);
        let rows = RowCopier::load(&stream)?;
        tracing::info!(ordinal, "opened a GPU");
        Ok(Device::new(Self { name: format!("cuda:{ordinal}"), stream, rows }))
    }

    fn allocate_unwritten(&self, bytes: usize) -> Result<CudaMemory, DeviceError> {
        CudaMemory::new(&self.stream, bytes).map_err(|error| no_room(error, &self.name, bytes))
    }
}

fn no_room(error: Error, device: &str, bytes: usize) -> DeviceError {
    if has_status(&error, sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY) {
        return DeviceError::OutOfMemory { device: device.to_owned(), bytes };
    }
    error.into()
}

impl Backend for Cuda {
    type Memory = CudaMemory;
    type Pinned = CudaPinned;

    fn name(&self) -> &str {
        &self.name
    }

    fn allocate(&self, spec: &ArraySpec) -> Result<CudaMemory, DeviceError> {
        let (stream, bytes) = (&self.stream, spec.bytes());
        let memory = self.allocate_unwritten(bytes)?;
        if bytes > 0 {
            // SAFETY: the memory is this large, and waits for the stream before it is freed.
            unsafe { call!(stream, cuMemsetD8Async(memory.0.address, 0, bytes, stream.raw())) }?;
        }
        Ok(memory)
    }

    fn pin(&self, bytes: usize) -> Result<CudaPinned, DeviceError> {
        CudaPinned::new(&self.stream, bytes).map_err(|error| no_room(error, "host", bytes))
    }

    fn upload(&self, target: &mut CudaMemory, source: Source<'_, Self>) -> Result<(), DeviceError> {
        let (stream, bytes, to) = (&self.stream, source.spec.bytes(), target.0.address);
        if bytes > 0 {
            // SAFETY: a `Source` fits both memories, which are this GPU's and outlive the copy.
            source.pinned.lend(|from| unsafe {
                call!(stream, cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream.raw()))
            })?;
        }
        Ok(())
    }

    fn upload_new(&self, source: Source<'_, Self>) -> Result<CudaMemory, DeviceError> {
        let mut memory = self.allocate_unwritten(source.spec.bytes())?;
        self.upload(&mut memory, source).map(|()| memory)
    }

    fn update_rows(
        &self,
        target: &mut CudaMemory,
        source: Source<'_, Self>,
        rows: &[usize],
    ) -> Result<(), DeviceError> {
        let (to, row_bytes) = (target.0.address, source.spec.row_bytes());
        // SAFETY: the rows that come with a `Source` lie in both memories, which are this GPU's
        // and outlive the copy.
        Ok(source.pinned.lend(|from| unsafe { self.rows.copy(from, to, rows, row_bytes) })?)
    }

    fn download(&self, array: Stored<'_, Self>, out: &mut [u8]) -> Result<(), DeviceError> {
        let (stream, from, bytes) = (&self.stream, array.memory.0.address, out.len());
        if bytes > 0 {
            let to = out.as_mut_ptr().cast();
            // SAFETY: `out` is the size of a `Stored` array, and stays borrowed until the stream
            // has drained. If that fails the context is lost, and copies nothing more.
            unsafe { call!(stream, cuMemcpyDtoHAsync_v2(to, from, bytes, stream.raw())) }?;
        }
        self.synchronize()
    }

    fn synchronize(&self) -> Result<(), DeviceError> {
        Ok(self.stream.synchronize()?)
    }

    fn memory_stats(&self) -> Result<MemoryStats, DeviceError> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: both pointers are to live integers.
        unsafe { call!(self.stream, cuMemGetInfo_v2(&raw mut free, &raw mut total)) }?;
        let in_use = total.saturating_sub(free) as u64;
        Ok(MemoryStats { in_use, peak: None, total: Some(total as u64) })
    }
}
