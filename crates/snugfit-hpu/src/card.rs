//! An acquired card and its one stream.

use std::ffi::{CStr, CString};
use std::ptr;

use crate::Error;
use crate::ffi::{self, Handle, Synapse, answered, log_leak, output};

/// The process's hold on a card.
#[derive(Debug)]
pub(crate) struct Card {
    pub(crate) api: Synapse,
    pub(crate) id: u32,
}

impl Card {
    pub(crate) fn acquire(api: Synapse, module: Option<u32>) -> Result<Self, Error> {
        let no_card = |error: Error| match error.status() {
            Some(ffi::ALREADY_ACQUIRED) => Error::AlreadyOpen,
            _ => Error::NoCard { module, source: Box::new(error) },
        };
        // `synDestroy` is never called, as it would end the library for its other users too.
        // SAFETY: it may be called at any time, and more than once.
        answered(unsafe { api.synInitialize() }, ffi::ALREADY_INITIALISED).map_err(no_card)?;
        // SAFETY: the library is initialised, and both calls write the id. Null means any card.
        let id = unsafe {
            output(|id| match module {
                Some(module) => api.synDeviceAcquireByModuleId(id, module),
                None => api.synDeviceAcquire(id, ptr::null()),
            })
        };
        Ok(Self { id: id.map_err(no_card)?, api })
    }

    pub(crate) fn pci_address(&self) -> Result<CString, Error> {
        let mut text = [0_u8; 64];
        // SAFETY: the card is held. The room given is within the buffer, and leaves a terminator.
        unsafe { self.api.synDeviceGetPCIBusId(text.as_mut_ptr().cast(), 63, self.id) }?;
        Ok(CStr::from_bytes_until_nul(&text).unwrap_or_default().to_owned())
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        // SAFETY: the card is held, and everything made on it shared in keeping it so.
        log_leak("the card", unsafe { self.api.synDeviceRelease(self.id) });
    }
}

/// A generic stream, which runs copies of every direction in the order of their queueing.
#[derive(Debug)]
pub(crate) struct Stream {
    pub(crate) card: Card,
    pub(crate) handle: Handle,
}

impl Stream {
    pub(crate) fn new(card: Card) -> Result<Self, Error> {
        // SAFETY: the card is held, and the call writes the handle.
        let handle = unsafe { output(|out| card.api.synStreamCreateGeneric(out, card.id, 0)) }?;
        Ok(Self { card, handle })
    }

    pub(crate) fn is_busy(&self) -> Result<bool, Error> {
        // SAFETY: the stream is live.
        answered(unsafe { self.card.api.synStreamQuery(self.handle) }, ffi::BUSY)
    }

    pub(crate) fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the stream is live.
        unsafe { self.card.api.synStreamSynchronize(self.handle) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is live, and all memory that its work used waited for that work.
        log_leak("the stream", unsafe { self.card.api.synStreamDestroy(self.handle) });
    }
}
