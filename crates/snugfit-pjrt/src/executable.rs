//! A compiled program, and running it on buffers.

use snugfit_device::{ArraySpec, Buffer, Device};

use crate::sys::{Memory, Program};
use crate::{Error, Pjrt};

/// A program compiled for one device and one set of shapes. Threads may share it.
#[derive(Debug)]
pub struct Executable {
    program: Program,
    was_cached: bool,
    device: Device<Pjrt>,
}

impl Executable {
    /// Compiles StableHLO with a function `main`, given as text or bytecode, or loads it from the
    /// device's disk cache.
    ///
    /// # Errors
    ///
    /// If the program does not compile, or takes or returns anything but arrays of a fixed size.
    /// Trouble with the disk cache is logged, and costs only time.
    pub fn compile(device: &Device<Pjrt>, program: impl AsRef<[u8]>) -> Result<Self, Error> {
        let (program, was_cached) = device.backend().compiler.compile(program.as_ref())?;
        Ok(Self { program, was_cached, device: device.clone() })
    }

    /// The arrays that it takes.
    pub fn inputs(&self) -> &[ArraySpec] {
        &self.program.signature().inputs
    }

    /// The arrays that it returns.
    pub fn outputs(&self) -> &[ArraySpec] {
        &self.program.signature().outputs
    }

    /// Whether it came from the disk cache.
    pub fn was_cached(&self) -> bool {
        self.was_cached
    }

    /// Queues a run behind the copies into its inputs, and returns its outputs. A run that fails
    /// later is reported by whatever reads them, and by [`Device::synchronize`].
    ///
    /// # Errors
    ///
    /// If the inputs differ from [`inputs`](Self::inputs) in number, type or dimensions, one is
    /// another device's, or the plugin fails.
    pub fn execute<'a>(
        &self,
        inputs: impl IntoIterator<Item: Into<Input<'a>>>,
    ) -> Result<Vec<Buffer<Pjrt>>, Error> {
        let inputs: Vec<Input<'_>> = inputs.into_iter().map(Into::into).collect();
        let outputs = self.program.run(inputs.iter().map(Input::memory))?;
        let adopt = |(memory, spec): (Memory, &ArraySpec)| self.device.adopt(memory, *spec);
        Ok(outputs.into_iter().zip(self.outputs()).map(adopt).collect())
    }
}

/// An argument of [`Executable::execute`]. A buffer and a reference to one both convert into it.
#[derive(Debug)]
pub enum Input<'a> {
    /// The program leaves this buffer as it is.
    Borrowed(&'a Buffer<Pjrt>),
    /// The program may reuse this buffer's memory, for the output that the argument's
    /// `tf.aliasing_output` attribute names. That is how a KV cache is updated in place.
    Donated(Buffer<Pjrt>),
}

impl Input<'_> {
    fn memory(&self) -> (&Memory, bool) {
        match self {
            Self::Borrowed(buffer) => (buffer.memory(), false),
            Self::Donated(buffer) => (buffer.memory(), true),
        }
    }
}

impl<'a> From<&'a Buffer<Pjrt>> for Input<'a> {
    fn from(buffer: &'a Buffer<Pjrt>) -> Self {
        Self::Borrowed(buffer)
    }
}

impl From<Buffer<Pjrt>> for Input<'_> {
    fn from(buffer: Buffer<Pjrt>) -> Self {
        Self::Donated(buffer)
    }
}
