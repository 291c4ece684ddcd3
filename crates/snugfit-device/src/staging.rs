//! Reusable pinned host memory from which uploads start.

use crate::backend::Pinned;
use crate::{ArraySpec, Backend, Device, Element, Error};

/// Pinned host memory that holds one array at a time, of any type and dimensions that fit.
///
/// A staging area is also the handle of the copies that read it. Writing to it waits for them,
/// dropping it frees the memory only after them, and forgetting it leaks the memory. So no safe
/// code can change or free what a copy is reading. A slice from [`write`](Self::write) cannot
/// outlive the start of a copy either:
///
/// ```compile_fail,E0499
/// # let device = snugfit_device::Host::open()?;
/// let mut staging = device.staging(4)?;
/// let values = staging.write::<i32>(&[1])?;
/// let buffer = device.upload(&mut staging)?;
/// values[0] = 7;
/// # Ok::<(), snugfit_device::Error>(())
/// ```
///
/// To prepare one step while the last is still being copied, alternate between two.
#[derive(Debug)]
pub struct Staging<B: Backend> {
    // Declared before the device, so that it is freed first.
    pub(crate) pinned: B::Pinned,
    pub(crate) spec: Option<ArraySpec>,
    pub(crate) capacity: usize,
    pub(crate) device: Device<B>,
}

impl<B: Backend> Staging<B> {
    /// Waits for copies in flight, and lends the memory as the array that the next upload sends.
    ///
    /// The bytes are those left by earlier writes, or zero. That lets a staging area mirror a
    /// table of which only some rows change.
    ///
    /// # Errors
    ///
    /// If the array is invalid or does not fit, or the device cannot tell that the copies ended.
    #[inline]
    pub fn write<T: Element>(&mut self, dims: &[usize]) -> Result<&mut [T], Error> {
        let bytes = self.write_bytes(ArraySpec::of::<T>(dims)?)?;
        // An empty slice need not be aligned.
        Ok(if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) })
    }

    /// As [`write`](Self::write), for an element type known only at run time.
    ///
    /// # Errors
    ///
    /// If the array does not fit, or the device cannot tell that the copies ended.
    #[inline]
    pub fn write_bytes(&mut self, spec: ArraySpec) -> Result<&mut [u8], Error> {
        if spec.bytes() > self.capacity {
            let capacity = self.capacity;
            return Err(Error::DoesNotFit { spec: spec.into(), holder: Self::HOLDER, capacity });
        }
        let bytes = self.pinned.bytes_mut()?;
        self.spec = Some(spec);
        Ok(&mut bytes[..spec.bytes()])
    }

    /// Whether a copy may still be reading the memory, so that a write would wait.
    ///
    /// # Errors
    ///
    /// If the device cannot tell.
    pub fn in_flight(&self) -> Result<bool, Error> {
        self.pinned.in_flight()
    }

    /// Waits until no copy reads the memory. Whether a copy succeeded shows when its buffer is
    /// read.
    ///
    /// # Errors
    ///
    /// If the device cannot tell that the copies ended.
    pub fn wait(&mut self) -> Result<(), Error> {
        self.pinned.bytes_mut().map(drop)
    }

    /// The size in bytes of the largest array that it can hold.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) const HOLDER: &str = "staging area";
}
