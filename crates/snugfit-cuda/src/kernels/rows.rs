//! Copies chosen rows of a table from pinned memory to the GPU.

use std::sync::Arc;

use snugfit_device::backend::row_ranges;

use super::{Kernel, THREADS, ptx};
use crate::driver::{Stream, call, output};
use crate::{Error, Grid};

/// The length of the kernel's `rows` parameter.
const ROWS_PER_LAUNCH: usize = 256;
/// Up to this many runs of rows are sent as plain copies.
const FEW_COPIES: usize = 4;
/// So are rows longer than this, for which the transfer outweighs the call.
const LONG_ROW_BYTES: usize = 64 * 1024;

/// Each copy is a driver call, so many scattered rows go through a kernel that reads the pinned
/// memory itself. Their numbers travel in its parameters, so nothing is gathered or staged.
#[derive(Debug)]
pub(crate) struct RowCopier(Kernel);

impl RowCopier {
    pub(crate) fn load(stream: &Arc<Stream>) -> Result<Self, Error> {
        Kernel::load_on(stream, ptx!("rows.ptx"), c"copy_rows").map(Self)
    }

    /// # Safety
    ///
    /// The rows must lie within the pinned allocation that starts at `from` and the device
    /// allocation that starts at `to`, and both must outlive the work that this queues.
    pub(crate) unsafe fn copy(
        &self,
        from: *mut u8,
        to: u64,
        rows: &[usize],
        row_bytes: usize,
    ) -> Result<(), Error> {
        let stream = &self.0.module.stream;
        let few = row_ranges(rows, row_bytes).nth(FEW_COPIES).is_none();
        if few || row_bytes > LONG_ROW_BYTES || !row_bytes.is_multiple_of(4) {
            // SAFETY: the caller vouches for the ranges.
            return row_ranges(rows, row_bytes).try_for_each(|range| unsafe {
                let (from, to) = (from.add(range.start).cast(), to + range.start as u64);
                call!(stream, cuMemcpyHtoDAsync_v2(to, from, range.len(), stream.raw()))
            });
        }
        // SAFETY: the pinned memory was allocated as mapped, and the call writes its output.
        let from = unsafe {
            output(|out| call!(stream, cuMemHostGetDevicePointer_v2(out, from.cast(), 0)))
        }?;
        let [from, to, row_bytes] = [from, to, row_bytes as u64].map(u64::to_ne_bytes);
        rows.chunks(ROWS_PER_LAUNCH).try_for_each(|rows| {
            let list: [_; ROWS_PER_LAUNCH] =
                std::array::from_fn(|i| rows.get(i).map_or(0, |&row| row as u64).to_ne_bytes());
            let grid = Grid::linear(rows.len() as u32, THREADS);
            // SAFETY: these are the kernel's parameters. It touches only the rows, in words that
            // are aligned because the allocations and the row size are.
            unsafe { self.0.launch_on(stream, grid, [&from, &to, &row_bytes, list.as_flattened()]) }
        })
    }
}
