//! A kernel that shows which values a graph saw.

use snugfit_device::{Buffer, DType, Device, Error as DeviceError};

use super::{Kernel, THREADS, ptx};
use crate::driver::call;
use crate::{Commands, Cuda, Grid};

/// Sums `values[i] * (2 * i + 1)` over an `i32` array, wrapping at 32 bits.
///
/// Any one wrong value changes the sum. In place of a model, it proves that a step's inputs reached
/// its graph.
#[derive(Debug)]
pub struct Checksum(Kernel);

impl Checksum {
    /// Loads the kernel.
    ///
    /// # Errors
    ///
    /// If the driver fails.
    pub fn load(device: &Device<Cuda>) -> Result<Self, DeviceError> {
        Kernel::load(device, ptx!("checksum.ptx"), c"checksum").map(Self)
    }

    /// Sets element `slot` of the `i32` buffer `sums` to the sum over the first `count` of `values`.
    ///
    /// # Errors
    ///
    /// As [`Commands::address`] for either buffer, or if the driver fails.
    pub fn record(
        &self,
        commands: &mut Commands<'_>,
        values: &Buffer<Cuda>,
        count: usize,
        sums: &Buffer<Cuda>,
        slot: usize,
    ) -> Result<(), DeviceError> {
        let values = commands.address(values, DType::I32, count)?;
        let sum = commands.address(sums, DType::I32, slot.saturating_add(1))? + 4 * slot as u64;
        let stream = commands.stream();
        // SAFETY: the slot is in bounds and kept alive.
        unsafe { call!(stream, cuMemsetD8Async(sum, 0, 4, stream.raw())) }?;

        // The driver refuses an empty grid, and one that is too large.
        let blocks = u32::try_from(count.div_ceil(THREADS as usize).max(1)).unwrap_or(u32::MAX);
        let [values, count, sum] = [values, count as u64, sum].map(u64::to_ne_bytes);
        // SAFETY: these are the kernel's parameters, and it touches only what `address` checked.
        unsafe { commands.launch(&self.0, Grid::linear(blocks, THREADS), [&values, &count, &sum]) }
    }
}
