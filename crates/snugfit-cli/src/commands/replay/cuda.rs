//! The probe on CUDA, where a bucket's program is a captured graph.

use snugfit::cuda::{Checksum, Cuda, Graph};
use snugfit::device::{self, ArraySpec, Buffer, Device};
use snugfit::{BoxError, Inputs, Model};

use super::probe::{ARRAYS, Checksums, Probe};

#[derive(Debug)]
pub(super) struct CudaProbe {
    kernel: Checksum,
    /// Every graph writes here, which is safe because a runner's steps take turns.
    sums: Buffer<Cuda>,
}

impl CudaProbe {
    pub(super) fn new(device: &Device<Cuda>) -> Result<Self, device::Error> {
        let sums = device.allocate(ArraySpec::of::<i32>(&[ARRAYS])?)?;
        Ok(Self { kernel: Checksum::load(device)?, sums })
    }
}

impl Probe<Cuda> for CudaProbe {}

impl Model<Cuda> for CudaProbe {
    type Executable = Graph;
    type Output = Checksums;

    fn compile(&self, inputs: Inputs<'_, Cuda>) -> Result<Graph, BoxError> {
        let arrays = inputs.buffers.each_ref().zip(inputs.specs.each_ref());
        Ok(Graph::capture(self.sums.device(), |commands| {
            arrays.into_iter().enumerate().try_for_each(|(slot, (buffer, spec))| {
                self.kernel.record(commands, buffer, spec.elements(), &self.sums, slot)
            })
        })?)
    }

    fn execute(&self, graph: &Graph, inputs: Inputs<'_, Cuda>) -> Result<Checksums, BoxError> {
        graph.launch(inputs.buffers.each_ref())?;
        let mut sums = [0; ARRAYS];
        self.sums.device().download_into(&self.sums, &mut sums)?;
        Ok(sums.map(i32::cast_unsigned))
    }
}
