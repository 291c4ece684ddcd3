//! The device buffers that steps are uploaded into, and the pinned memory on the way there.

use parking_lot::Mutex;

use super::Error;
use crate::bucketing::{Limits, Phase, Shape};
use crate::device::{ArraySpec, Backend, Buffer, Device, Staging};
use crate::padding::ndarray::Dimension;
use crate::padding::{Layout, Mode, Step, StepInputs};

/// How steps of this phase are arranged under these limits.
pub(super) fn layout(limits: &Limits, phase: Phase) -> Result<Layout, Error> {
    let mode = match phase {
        Phase::Prompt if limits.merged_prefill => {
            Mode::MergedPrefill { max_sequences: limits.max_num_seqs }
        }
        Phase::Prompt => Mode::RectangularPrefill,
        Phase::Decode if limits.contiguous_pa => Mode::ContiguousDecode,
        Phase::Decode => Mode::PagedDecode,
    };
    Ok(Layout::new(mode, limits.block_size_for(phase), limits.cache_blocks(phase))?)
}

/// The arrays of a step that is padded to `shape`.
pub(super) fn specs(layout: &Layout, shape: Shape) -> Result<StepInputs<ArraySpec>, Error> {
    Ok(layout.dims(shape)?.try_map(|dims| ArraySpec::of::<i32>(dims.slice()))?)
}

/// One set of arrays, allocated once for the largest of several buckets and shared by them all.
#[derive(Debug)]
pub(super) struct Arrays<B: Backend> {
    pub(super) buffers: StepInputs<Buffer<B>>,
    /// Never locked: the mutex only lets parallel compiles share the buffers beside it.
    staging: Mutex<StepInputs<Staging<B>>>,
}

impl<B: Backend> Arrays<B> {
    pub(super) fn new(device: &Device<B>, elements: StepInputs<usize>) -> Result<Self, Error> {
        let specs = elements.try_map(|elements| ArraySpec::of::<i32>(&[elements]))?;
        Ok(Self {
            buffers: specs.try_map(|spec| device.allocate(spec))?,
            staging: Mutex::new(specs.try_map(|spec| device.staging(spec.bytes()))?),
        })
    }

    /// Pads `step` straight into the pinned memory, and queues the copies to the buffers.
    pub(super) fn upload(
        &mut self,
        device: &Device<B>,
        step: &Step<'_>,
        shape: Shape,
        specs: &StepInputs<ArraySpec>,
    ) -> Result<(), Error> {
        let staging = self.staging.get_mut();
        let arrays = staging.each_mut().zip(specs.each_ref());
        step.write(shape, arrays.try_map(|(staging, spec)| staging.write::<i32>(spec.dims()))?)?;

        let arrays = self.buffers.each_mut().zip(staging.each_mut()).zip(specs.each_ref());
        arrays.try_map(|((buffer, staging), spec)| {
            let still_unused = spec.bytes() == 0 && buffer.spec() == spec;
            if still_unused { Ok(()) } else { device.upload_reshaping(buffer, staging) }
        })?;
        Ok(())
    }
}

/// The length of each array, if `room` is to hold `specs` too.
pub(super) fn grown(room: StepInputs<usize>, specs: &StepInputs<ArraySpec>) -> StepInputs<usize> {
    room.zip(specs.each_ref()).map(|(room, spec)| room.max(spec.elements()))
}
