//! An array in a plugin's device memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use snugfit_device::{ArraySpec, Error};

use super::abi::{self, Handle, Roomy, Versioned, error_code, layout_type, semantics};
use super::client::Client;
use super::event::Event;
use crate::CallError;
use crate::element::ElementType;

/// The memory of a buffer. It never changes: an update makes a new one, in its place if donated.
#[derive(Debug)]
pub struct Memory {
    pub(super) client: Arc<Client>,
    pub(super) handle: Handle,
    /// What the plugin really holds, whatever a `Buffer` around this claims.
    pub(super) spec: ArraySpec,
    /// Its share of the client's count of bytes.
    counted: AtomicUsize,
}

// SAFETY: PJRT buffers are thread-safe.
unsafe impl Send for Memory {}
// SAFETY: As above.
unsafe impl Sync for Memory {}

/// How long an upload may read its source.
pub(super) enum Hold<'a> {
    DuringCall,
    /// Until an event fires, which is added to this list.
    Until(&'a mut Vec<Arc<Event>>),
}

impl Memory {
    /// # Safety
    ///
    /// `handle` must be a live buffer of `client` that holds `spec`, and that nothing else frees.
    pub(super) unsafe fn new(client: &Arc<Client>, handle: Handle, spec: ArraySpec) -> Self {
        client.count_allocated(spec.bytes());
        Self { client: Arc::clone(client), handle, spec, counted: spec.bytes().into() }
    }

    /// Takes it out of the client's count, once it is freed or donated.
    pub(super) fn uncount(&self) {
        self.client.count_freed(self.counted.swap(0, Relaxed));
    }

    /// Uploads the array at the start of `data`, and has finished reading it on return.
    pub(crate) fn copy_of(
        client: &Arc<Client>,
        spec: &ArraySpec,
        data: &[u8],
    ) -> Result<Self, Error> {
        // SAFETY: The slice has the array's size, and is borrowed for the call.
        unsafe { Self::upload(client, spec, &data[..spec.bytes()], Hold::DuringCall) }
    }

    /// # Safety
    ///
    /// `data` must have `spec`'s size, and stay unchanged for as long as `hold` says, even if this
    /// call fails.
    pub(super) unsafe fn upload(
        client: &Arc<Client>,
        spec: &ArraySpec,
        data: &[u8],
        hold: Hold<'_>,
    ) -> Result<Self, Error> {
        let plugin = client.plugin;
        let dims = per_axis(|axis| spec.dims().get(axis).copied().unwrap_or(0));
        let args = abi::BufferFromHost {
            client: client.handle,
            data: data.as_ptr(),
            r#type: ElementType::of(spec.dtype())?.buffer_type,
            dims: dims.as_ptr(),
            num_dims: spec.dims().len(),
            host_buffer_semantics: match hold {
                Hold::DuringCall => semantics::ImmutableOnlyDuringCall,
                Hold::Until(_) => semantics::ImmutableUntilTransferCompletes,
            },
            device: client.device,
            ..Default::default()
        };
        // SAFETY: The dimensions outlive the call, and the caller vouches for the data.
        let made = unsafe { plugin.call(args) }.map_err(|error| match error.code {
            error_code::RESOURCE_EXHAUSTED => Error::OutOfMemory {
                device: client.platform().unwrap_or_default(),
                bytes: spec.bytes(),
            },
            _ => error.into(),
        })?;
        // SAFETY: The call handed both over to us.
        let (memory, released) = unsafe {
            (Self::new(client, made.buffer, *spec), Event::new(plugin, made.done_with_host_buffer))
        };
        if let Hold::Until(events) = hold {
            events.push(Arc::clone(&released));
            client.pending.push(released);
        }

        let args = abi::BufferReadyEvent { buffer: memory.handle, ..Default::default() };
        // SAFETY: The buffer is live, and the call hands its event over to us.
        client.pending.push(unsafe { Event::new(plugin, plugin.call(args)?.event) });
        Ok(memory)
    }

    pub(crate) fn spec(&self) -> &ArraySpec {
        &self.spec
    }

    /// Waits for the array, and copies it to `out` in row-major order.
    pub(crate) fn download(&self, out: &mut [u8]) -> Result<(), CallError> {
        // Left to itself, a TPU would answer in whichever order it keeps the array.
        let rank = self.spec.dims().len();
        let order = per_axis(|axis| rank.saturating_sub(axis + 1));
        let (minor_to_major, minor_to_major_size) = (order.as_ptr(), rank);
        let tiles = abi::Tiles { minor_to_major, minor_to_major_size, ..Default::default() };
        let mut layout = Roomy::new(abi::TiledLayout {
            tiled: Versioned::new(tiles),
            r#type: layout_type::Tiled,
        });
        let args = abi::BufferToHost {
            src: self.handle,
            host_layout: &raw mut layout,
            dst: out.as_mut_ptr(),
            dst_size: out.len(),
            ..Default::default()
        };
        let plugin = self.client.plugin;
        // SAFETY: The buffer is live, and the plugin refuses a destination that is too short. The
        // layout and `out` stay borrowed until the copy's event, which is ours, has fired.
        unsafe { Event::new(plugin, plugin.call(args)?.event) }.wait().clone()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.uncount();
        // SAFETY: The buffer is ours, and this is its last use. The plugin keeps the memory until
        // the work queued on it has ended.
        unsafe { self.client.plugin.destroy(abi::BufferDestroy { buffer: self.handle }) }
    }
}

/// An `ArraySpec` keeps every dimension within `isize`, so nothing is lost.
fn per_axis(value: impl Fn(usize) -> usize) -> [i64; ArraySpec::MAX_RANK] {
    std::array::from_fn(|axis| value(axis) as i64)
}
