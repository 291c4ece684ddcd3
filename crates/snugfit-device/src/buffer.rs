//! An array on a device.

use crate::{ArraySpec, Backend, Device};

/// An array on a device, freed when dropped. It keeps its device open.
#[derive(Debug)]
pub struct Buffer<B: Backend> {
    // Declared before the device, so that it is freed first.
    pub(crate) memory: B::Memory,
    pub(crate) spec: ArraySpec,
    /// The size that it was created with, which bounds every later array.
    pub(crate) capacity: usize,
    pub(crate) device: Device<B>,
}

impl<B: Backend> Buffer<B> {
    /// The array's element type and dimensions.
    pub fn spec(&self) -> &ArraySpec {
        &self.spec
    }

    /// The device that holds the array.
    pub fn device(&self) -> &Device<B> {
        &self.device
    }

    /// The back end's handle, for running programs on the array.
    pub fn memory(&self) -> &B::Memory {
        &self.memory
    }
}
