//! Host memory that outlives the uploads reading it.

use std::fmt;
use std::sync::Arc;

use snugfit_device::backend::{Pinned, Words};
use snugfit_device::{ArraySpec, Error};

use super::client::Client;
use super::event::Event;
use super::memory::{Hold, Memory};

/// The memory of a staging area. It is ordinary memory: a plugin for a card pins its own.
pub struct HostMemory {
    words: Words,
    uploads: Vec<Arc<Event>>,
}

impl HostMemory {
    pub(crate) fn zeroed(bytes: usize) -> Result<Self, Error> {
        Ok(Self { words: Words::zeroed(bytes)?, uploads: Vec::new() })
    }

    /// Uploads only read the memory, so reading it needs no wait.
    pub(crate) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    /// Queues a copy of the array at the start of this memory.
    pub(crate) fn upload(
        &mut self,
        client: &Arc<Client>,
        spec: &ArraySpec,
    ) -> Result<Memory, Error> {
        self.uploads.retain(|upload| !upload.has_fired());
        let data = &bytemuck::cast_slice(&self.words)[..spec.bytes()];
        // SAFETY: The words are changed only through `bytes_mut` and freed only by `drop`, and both
        // wait for the events in `uploads`. Moving or forgetting `self` leaves them where they are.
        unsafe { Memory::upload(client, spec, data, Hold::Until(&mut self.uploads)) }
    }

    fn wait(&mut self) {
        for upload in self.uploads.drain(..) {
            // A failed upload has stopped reading too. Its buffer reports the failure.
            upload.wait();
        }
    }
}

impl Pinned for HostMemory {
    fn in_flight(&self) -> Result<bool, Error> {
        Ok(!self.uploads.iter().all(|upload| upload.has_fired()))
    }

    fn bytes_mut(&mut self) -> Result<&mut [u8], Error> {
        self.wait();
        Ok(bytemuck::cast_slice_mut(&mut self.words))
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        self.wait();
    }
}

impl fmt::Debug for HostMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostMemory").field("bytes", &self.bytes().len()).finish_non_exhaustive()
    }
}
