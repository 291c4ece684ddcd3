//! The Gaudi card as a snugfit device.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError};

use snugfit_device::backend::{Pinned, Source, Stored, row_ranges};
use snugfit_device::{ArraySpec, Backend, Device, Error as DeviceError, MemoryStats};

use crate::card::{Card, Stream};
use crate::ffi::{self, Direction, Handle, Hlml, Synapse, answered, output};
use crate::{Error, HpuMemory, HpuPinned};

/// The card can write only to mapped memory, so downloads pass through this much of it at a time.
const DOWNLOAD_CHUNK_BYTES: usize = 4 << 20;

/// The Intel Gaudi back end. A process holds one card, until the last of its device, buffers and
/// staging areas is dropped.
#[derive(Debug)]
pub struct Hpu {
    name: String,
    stream: Arc<Stream>,
    downloads: Mutex<HpuPinned>,
    hlml: Hlml,
    hlml_device: Handle,
}

impl Hpu {
    /// Acquires the card that `HLS_MODULE_ID` names, or else the first that is free.
    ///
    /// # Errors
    ///
    /// If a library is missing, there is no such card, or the process already holds one.
    pub fn open() -> Result<Device<Self>, Error> {
        let value = std::env::var_os("HLS_MODULE_ID").unwrap_or_default();
        let module = match value.to_string_lossy().trim() {
            "" => None,
            value => Some(value.parse().map_err(|_| Error::BadModuleId { value: value.into() })?),
        };
        Self::acquire(module)
    }

    /// Acquires the card with this module number, which `hl-smi` lists.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn open_module(module: u32) -> Result<Device<Self>, Error> {
        Self::acquire(Some(module))
    }

    fn acquire(module: Option<u32>) -> Result<Device<Self>, Error> {
        let (synapse, hlml) = (Synapse::load()?, Hlml::load()?);
        let card = Card::acquire(synapse, module)?;
        // The two libraries number cards differently, and agree on the address.
        let pci_address = card.pci_address()?;
        // SAFETY: it may be called at any time, and more than once.
        answered(unsafe { hlml.hlml_init() }, ffi::HLML_ALREADY_INITIALISED)?;
        // SAFETY: HLML is initialised, the address is a C string, and the call writes the handle.
        let hlml_device = unsafe {
            output(|out| hlml.hlml_device_get_handle_by_pci_bus_id(pci_address.as_ptr(), out))
        }?;
        let stream = Arc::new(Stream::new(card)?);
        let downloads = Mutex::new(HpuPinned::new(&stream, DOWNLOAD_CHUNK_BYTES)?);
        let name = format!("hpu:{}", pci_address.to_string_lossy());
        tracing::info!(name, "acquired a Gaudi card");
        Ok(Device::new(Self { name, stream, downloads, hlml, hlml_device }))
    }

    /// The card's `synDeviceId`, for calling SynapseAI directly.
    pub fn raw_device_id(&self) -> u32 {
        self.stream.card.id
    }

    /// The `synStreamHandle` of every copy. A recipe launched on it runs after the uploads before
    /// it, and its buffers are not freed or downloaded until it ends.
    pub fn raw_stream(&self) -> *mut c_void {
        self.stream.handle.0
    }

    fn api(&self) -> &Synapse {
        &self.stream.card.api
    }

    fn allocation_error(&self, error: Error, bytes: usize) -> DeviceError {
        match error.status() {
            Some(ffi::OUT_OF_HOST_MEMORY) => {
                DeviceError::OutOfMemory { device: "host".into(), bytes }
            }
            Some(ffi::OUT_OF_DEVICE_MEMORY | ffi::DEVICE_ALLOCATION_FAILED) => {
                DeviceError::OutOfMemory { device: self.name.clone(), bytes }
            }
            _ => error.into(),
        }
    }

    fn allocate_unwritten(&self, bytes: usize) -> Result<HpuMemory, DeviceError> {
        HpuMemory::new(&self.stream, bytes).map_err(|error| self.allocation_error(error, bytes))
    }
}

impl Backend for Hpu {
    type Memory = HpuMemory;
    type Pinned = HpuPinned;

    fn name(&self) -> &str {
        &self.name
    }

    fn allocate(&self, spec: &ArraySpec) -> Result<HpuMemory, DeviceError> {
        let (memory, bytes) = (self.allocate_unwritten(spec.bytes())?, spec.bytes());
        if bytes > 0 {
            // SAFETY: the memory is this large, and waits for the stream before it is freed.
            unsafe { self.api().synMemsetD8Async(memory.address(), 0, bytes, self.stream.handle) }?;
        }
        Ok(memory)
    }

    fn pin(&self, bytes: usize) -> Result<HpuPinned, DeviceError> {
        HpuPinned::new(&self.stream, bytes).map_err(|error| self.allocation_error(error, bytes))
    }

    fn upload(&self, target: &mut HpuMemory, source: Source<'_, Self>) -> Result<(), DeviceError> {
        let (stream, bytes, to) =
            (self.stream.handle, source.spec.bytes() as u64, target.address());
        if bytes > 0 {
            // SAFETY: a `Source` fits both memories, which are this card's and outlive the copy.
            source.pinned.lend(|from| unsafe {
                self.api().synMemCopyAsync(stream, from, bytes, to, Direction::ToDevice)
            })?;
        }
        Ok(())
    }

    fn upload_new(&self, source: Source<'_, Self>) -> Result<HpuMemory, DeviceError> {
        let mut target = self.allocate_unwritten(source.spec.bytes())?;
        self.upload(&mut target, source)?;
        Ok(target)
    }

    fn update_rows(
        &self,
        target: &mut HpuMemory,
        source: Source<'_, Self>,
        rows: &[usize],
    ) -> Result<(), DeviceError> {
        Ok(source.pinned.lend(|start| {
            let (from, (bytes, to)): (Vec<_>, (Vec<_>, Vec<_>)) =
                row_ranges(rows, source.spec.row_bytes())
                    .map(|range| (range.start as u64, range.len() as u64))
                    .map(|(offset, bytes)| (start + offset, (bytes, target.address() + offset)))
                    .unzip();
            // SAFETY: the rows that come with a `Source` lie in both memories, which are this
            // card's and outlive the copy. The three lists are read before the call returns.
            unsafe {
                self.api().synMemCopyAsyncMultiple(
                    self.stream.handle,
                    from.as_ptr(),
                    bytes.as_ptr(),
                    to.as_ptr(),
                    Direction::ToDevice,
                    from.len() as u64,
                )
            }
        })?)
    }

    fn download(&self, array: Stored<'_, Self>, out: &mut [u8]) -> Result<(), DeviceError> {
        // The pinned memory keeps its own state true, whatever happened to its last user.
        let mut pinned = self.downloads.lock().unwrap_or_else(PoisonError::into_inner);
        let starts = (array.memory.address()..).step_by(DOWNLOAD_CHUNK_BYTES);
        for (chunk, from) in out.chunks_mut(DOWNLOAD_CHUNK_BYTES).zip(starts) {
            let (stream, bytes) = (self.stream.handle, chunk.len() as u64);
            // SAFETY: `out` is the size of a `Stored` array, so the chunk lies in it. The pinned
            // memory holds a whole chunk, and both outlive the copy.
            pinned.lend(|to| unsafe {
                self.api().synMemCopyAsync(stream, from, bytes, to, Direction::ToHost)
            })?;
            chunk.copy_from_slice(&pinned.bytes_mut()?[..chunk.len()]);
        }
        Ok(())
    }

    fn synchronize(&self) -> Result<(), DeviceError> {
        Ok(self.stream.synchronize()?)
    }

    fn memory_stats(&self) -> Result<MemoryStats, DeviceError> {
        // SAFETY: the handle is live, as HLML is never shut down, and the call writes the figures.
        let memory =
            unsafe { output(|out| self.hlml.hlml_device_get_memory_info(self.hlml_device, out)) }?;
        Ok(MemoryStats { in_use: memory.used, peak: None, total: Some(memory.total) })
    }
}
