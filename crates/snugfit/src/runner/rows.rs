//! Ragged rows padded straight into pinned memory, for models that need no paged attention.

use super::Error;
use crate::device::{ArraySpec, Backend, Buffer, Device, Element, Staging};
use crate::padding::Padding;

/// Pads `rows` into `staging`, ready for any of the device's uploads. Does not allocate.
///
/// # Errors
///
/// If the rows cannot be padded, or the result does not fit in `staging`.
pub fn stage_padded<B: Backend, T: Element>(
    staging: &mut Staging<B>,
    padding: Padding<T>,
    rows: &[impl AsRef<[T]>],
) -> Result<(), Error> {
    Ok(padding.pad_into(rows, staging.write(&padding.dims(rows)?)?)?)
}

/// Pads `rows` into a new buffer. This pins memory each time; in a loop, use [`stage_padded`].
///
/// ```
/// use snugfit::device::Host;
/// use snugfit::padding::{Padding, Width};
///
/// let device = Host::open()?;
/// let padding = Padding::new(9_i64).width(Width::Aligned(2));
/// let buffer = snugfit::upload_padded(&device, padding, &[vec![1, 2, 3], vec![4]])?;
/// assert_eq!(buffer.spec().dims(), [2, 4]);
/// assert_eq!(device.download::<i64>(&buffer)?, [1, 2, 3, 9, 4, 9, 9, 9]);
/// # Ok::<(), snugfit::Error>(())
/// ```
///
/// # Errors
///
/// If the rows cannot be padded, or the device fails.
pub fn upload_padded<B: Backend, T: Element>(
    device: &Device<B>,
    padding: Padding<T>,
    rows: &[impl AsRef<[T]>],
) -> Result<Buffer<B>, Error> {
    let mut staging = device.staging(ArraySpec::of::<T>(&padding.dims(rows)?)?.bytes())?;
    stage_padded(&mut staging, padding, rows)?;
    Ok(device.upload(&mut staging)?)
}
