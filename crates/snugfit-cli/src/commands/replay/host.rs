//! The probes that run on the CPU: over the host device's memory, or over a copy of a card's.

use snugfit::device::{self, ArraySpec, Backend, Buffer, Host};
use snugfit::hpu::Hpu;
use snugfit::padding::StepInputs;
use snugfit::{BoxError, Inputs, Model};

use super::probe::{Checksums, Probe, checksum};

/// A probe that is plain Rust. It holds the function that sums one buffer.
#[derive(Debug)]
pub(super) struct HostProbe<B: Backend>(fn(&Buffer<B>) -> Result<u32, device::Error>);

pub(super) const IN_PLACE: HostProbe<Host> = HostProbe(|buffer| Ok(checksum(&buffer.read()?)));

/// A program for Gaudi would need the vendor's graph compiler.
pub(super) const READ_BACK: HostProbe<Hpu> =
    HostProbe(|buffer| Ok(checksum(&buffer.device().download(buffer)?)));

impl Probe<Host> for HostProbe<Host> {}

impl Probe<Hpu> for HostProbe<Hpu> {
    const METHOD: &str = "nothing was compiled, but every input was read back from the card";
}

impl<B: Backend> Model<B> for HostProbe<B> {
    /// Like a compiled program, it takes arrays of these dimensions and no others.
    type Executable = StepInputs<ArraySpec>;
    type Output = Checksums;

    fn compile(&self, inputs: Inputs<'_, B>) -> Result<Self::Executable, BoxError> {
        Ok(*inputs.specs)
    }

    fn execute(
        &self,
        specs: &Self::Executable,
        inputs: Inputs<'_, B>,
    ) -> Result<Checksums, BoxError> {
        let mut sums = Checksums::default();
        let arrays = specs.each_ref().zip(inputs.buffers.each_ref());
        for (sum, (spec, buffer)) in sums.iter_mut().zip(arrays) {
            spec.check_same(buffer.spec())?;
            *sum = self.0(buffer)?;
        }
        Ok(sums)
    }
}
