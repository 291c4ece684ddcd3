//! Work for the GPU, written once and then either run directly or captured in a graph.

use std::ffi::c_void;
use std::sync::Arc;

use snugfit_device::{Buffer, DType, Device, Error as DeviceError};

use crate::driver::{Stream, call};
use crate::kernels::Module;
use crate::memory::Allocation;
use crate::{Cuda, Error, Kernel};

/// How many threads a kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    /// The number of blocks along each axis.
    pub blocks: [u32; 3],
    /// The number of threads in a block along each axis.
    pub threads: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

impl Grid {
    /// A grid along one axis, with no dynamic shared memory.
    pub const fn linear(blocks: u32, threads: u32) -> Self {
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes: 0 }
    }
}

/// What some commands use, and so keep alive.
#[derive(Debug, Default)]
pub(crate) struct Resources {
    pub(crate) allocations: Vec<Arc<Allocation>>,
    modules: Vec<Arc<Module>>,
}

/// Takes a step's work, for [`Graph::capture`](crate::Graph::capture) or [`Commands::run`].
///
/// Commands go by the size that a buffer was created with, not by the array that it holds now. So
/// every bucket's graph can use the start of the same buffers.
#[derive(Debug)]
pub struct Commands<'a> {
    device: &'a Device<Cuda>,
    stream: &'a Stream,
    resources: Resources,
}

impl<'a> Commands<'a> {
    /// Queues what `record` issues with no graph, as for a shape that has no bucket.
    ///
    /// # Errors
    ///
    /// Those of `record`.
    pub fn run(
        device: &'a Device<Cuda>,
        record: impl FnOnce(&mut Commands<'_>) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        Self::record_on(device, &device.backend().stream, record).map(drop)
    }

    pub(crate) fn record_on(
        device: &'a Device<Cuda>,
        stream: &'a Stream,
        record: impl FnOnce(&mut Commands<'_>) -> Result<(), DeviceError>,
    ) -> Result<Resources, DeviceError> {
        stream.enter()?;
        let mut commands = Self { device, stream, resources: Resources::default() };
        record(&mut commands)?;
        Ok(commands.resources)
    }

    /// The device address of a buffer with room for `elements` of `dtype`. It stays valid for as
    /// long as these commands can run, even if the buffer is dropped.
    ///
    /// # Errors
    ///
    /// If the buffer is another device's, holds another type or is too small.
    pub fn address(
        &mut self,
        buffer: &Buffer<Cuda>,
        dtype: DType,
        elements: usize,
    ) -> Result<u64, DeviceError> {
        self.device.check_owns(buffer)?;
        let (allocation, expected) = (&buffer.memory().0, buffer.spec().dtype());
        if dtype != expected {
            return Err(DeviceError::WrongType { expected, found: dtype });
        }
        let capacity = allocation.bytes / dtype.size();
        if elements > capacity {
            return Err(Error::OutOfBounds { needed: elements, capacity }.into());
        }
        keep(&mut self.resources.allocations, allocation);
        Ok(allocation.address)
    }

    /// Copies the first `elements` of one buffer to another.
    ///
    /// # Errors
    ///
    /// As [`address`](Self::address) for either buffer, or if the driver fails.
    pub fn copy(
        &mut self,
        from: &Buffer<Cuda>,
        to: &Buffer<Cuda>,
        elements: usize,
    ) -> Result<(), DeviceError> {
        let (stream, dtype) = (self.stream, from.spec().dtype());
        let (from, to) = (self.address(from, dtype, elements)?, self.address(to, dtype, elements)?);
        if elements > 0 && from != to {
            let bytes = elements * dtype.size();
            // SAFETY: the two ranges are in bounds, apart, and kept alive.
            unsafe { call!(stream, cuMemcpyDtoDAsync_v2(to, from, bytes, stream.raw())) }?;
        }
        Ok(())
    }

    /// Launches a kernel. Each argument is the bytes of one parameter.
    ///
    /// # Errors
    ///
    /// If the kernel is another device's, or the driver refuses the launch.
    ///
    /// # Safety
    ///
    /// The arguments must match the kernel's parameters in number and size. The kernel must touch
    /// only memory that outlives every run of these commands, as that from
    /// [`address`](Self::address) does.
    pub unsafe fn launch<const N: usize>(
        &mut self,
        kernel: &Kernel,
        grid: Grid,
        arguments: [&[u8]; N],
    ) -> Result<(), DeviceError> {
        if !Arc::ptr_eq(&kernel.module.stream, &self.device.backend().stream) {
            return Err(DeviceError::ForeignDevice { holder: "kernel" });
        }
        keep(&mut self.resources.modules, &kernel.module);
        // SAFETY: the caller vouches for the arguments and the memory.
        Ok(unsafe { kernel.launch_on(self.stream, grid, arguments) }?)
    }

    /// The `CUstream` that takes these commands, for libraries such as cuBLAS. Use it only until
    /// the recording function returns. Its context is current.
    pub fn raw_stream(&self) -> *mut c_void {
        self.stream.raw().cast()
    }

    pub(crate) fn stream(&self) -> &'a Stream {
        self.stream
    }
}

fn keep<T>(kept: &mut Vec<Arc<T>>, resource: &Arc<T>) {
    if !kept.iter().any(|known| Arc::ptr_eq(known, resource)) {
        kept.push(Arc::clone(resource));
    }
}
