//! The checked interface above every back end.

use std::sync::Arc;

use crate::backend::{Adopt, Source, Stored};
use crate::{ArraySpec, Backend, Buffer, Element, Error, MemoryStats, Staging};

/// An open accelerator. Clones are cheap, share it, and compare equal.
///
/// Uploads return once they are queued, and take effect on a buffer in the order of the calls. A
/// refused call changes nothing. A copy that fails is reported by the call that queues it or by
/// the next read of its buffer, and a full upload repairs the buffer.
#[derive(Debug)]
pub struct Device<B>(Arc<B>);

impl<B: Backend> Device<B> {
    /// Puts the checks in front of a back end.
    pub fn new(backend: B) -> Self {
        Self(Arc::new(backend))
    }

    /// The back end, for what only it can do.
    pub fn backend(&self) -> &B {
        &self.0
    }

    /// A name for logs and metric labels, such as `host` or `cuda:0`.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Allocates an array of zeros.
    ///
    /// # Errors
    ///
    /// If the device is out of memory or fails.
    pub fn allocate(&self, spec: ArraySpec) -> Result<Buffer<B>, Error> {
        Ok(self.wrap(self.0.allocate(&spec)?, spec))
    }

    /// Allocates a staging area for arrays of up to `bytes` bytes. Pinning is slow, so reuse it.
    ///
    /// # Errors
    ///
    /// If the host is out of memory or the device fails.
    pub fn staging(&self, bytes: usize) -> Result<Staging<B>, Error> {
        let capacity = ArraySpec::of::<u8>(&[bytes])?.bytes();
        Ok(Staging { pinned: self.0.pin(capacity)?, spec: None, capacity, device: self.clone() })
    }

    /// Queues a copy of the staged array into a new buffer.
    ///
    /// # Errors
    ///
    /// If nothing is staged, the staging area is another device's, or the device fails.
    pub fn upload(&self, staging: &mut Staging<B>) -> Result<Buffer<B>, Error> {
        let source = self.source(staging)?;
        let spec = *source.spec;
        Ok(self.wrap(self.0.upload_new(source)?, spec))
    }

    /// Copies a slice into a new buffer, through a staging area of its own. This may block, so it
    /// suits weights and not steps.
    ///
    /// # Errors
    ///
    /// If `values` does not fill `dims` exactly, or the device fails.
    pub fn upload_slice<T: Element>(
        &self,
        dims: &[usize],
        values: &[T],
    ) -> Result<Buffer<B>, Error> {
        let spec = ArraySpec::of::<T>(dims)?;
        spec.check_slice(values)?;
        let mut staging = self.staging(spec.bytes())?;
        staging.write(dims)?.copy_from_slice(values);
        self.upload(&mut staging)
    }

    /// Queues a copy of the staged array over the whole of `buffer`.
    ///
    /// # Errors
    ///
    /// If the two arrays differ in type or dimensions, either is another device's, or the device
    /// fails.
    #[inline]
    pub fn upload_into(
        &self,
        buffer: &mut Buffer<B>,
        staging: &mut Staging<B>,
    ) -> Result<(), Error> {
        self.check_owns(buffer)?;
        let source = self.source(staging)?;
        buffer.spec.check_same(source.spec)?;
        self.0.upload(&mut buffer.memory, source)
    }

    /// As [`upload_into`](Self::upload_into), but the buffer takes on the staged dimensions. One
    /// buffer allocated for the largest bucket can then serve them all.
    ///
    /// # Errors
    ///
    /// If the element types differ, the array is larger than the one that the buffer was created
    /// with, either is another device's, or the device fails.
    #[inline]
    pub fn upload_reshaping(
        &self,
        buffer: &mut Buffer<B>,
        staging: &mut Staging<B>,
    ) -> Result<(), Error> {
        self.check_owns(buffer)?;
        let source = self.source(staging)?;
        let (spec, capacity) = (*source.spec, buffer.capacity);
        buffer.spec.check_dtype(spec.dtype())?;
        if spec.bytes() > capacity {
            return Err(Error::DoesNotFit { spec: spec.into(), holder: "buffer", capacity });
        }
        self.0.upload(&mut buffer.memory, source)?;
        buffer.spec = spec;
        Ok(())
    }

    /// Queues a copy of each listed row of the staged array to the same row of `buffer`.
    ///
    /// The staged array is the whole table, not the chosen rows packed together. Rows may come in
    /// any order and repeat; consecutive ones travel as one copy.
    ///
    /// # Errors
    ///
    /// As [`upload_into`](Self::upload_into), and if any row is out of range.
    pub fn update_rows(
        &self,
        buffer: &mut Buffer<B>,
        staging: &mut Staging<B>,
        rows: &[usize],
    ) -> Result<(), Error> {
        self.check_owns(buffer)?;
        let source = self.source(staging)?;
        buffer.spec.check_same(source.spec)?;
        let count = buffer.spec.dims().first().copied().unwrap_or(0);
        if let Some(&row) = rows.iter().find(|&&row| row >= count) {
            return Err(Error::RowOutOfRange { row, rows: count });
        }
        if rows.is_empty() || buffer.spec.bytes() == 0 {
            return Ok(());
        }
        self.0.update_rows(&mut buffer.memory, source, rows)
    }

    /// Waits for the work queued on `buffer`, and returns its elements in row-major order.
    ///
    /// # Errors
    ///
    /// If the buffer does not hold `T` or is another device's, or a copy failed.
    pub fn download<T: Element>(&self, buffer: &Buffer<B>) -> Result<Vec<T>, Error> {
        buffer.spec.check_dtype(T::DTYPE)?;
        let mut values = bytemuck::try_zeroed_vec(buffer.spec.elements()).map_err(|()| {
            Error::OutOfMemory { device: "host".to_owned(), bytes: buffer.spec.bytes() }
        })?;
        self.download_into(buffer, &mut values)?;
        Ok(values)
    }

    /// As [`download`](Self::download), into the caller's slice.
    ///
    /// # Errors
    ///
    /// As [`download`](Self::download), and if `out` is not exactly as long as the array.
    pub fn download_into<T: Element>(
        &self,
        buffer: &Buffer<B>,
        out: &mut [T],
    ) -> Result<(), Error> {
        self.check_owns(buffer)?;
        buffer.spec.check_slice(out)?;
        let array = Stored { memory: &buffer.memory, spec: &buffer.spec };
        self.0.download(array, bytemuck::cast_slice_mut(out))
    }

    /// Waits for all work queued so far, by any thread.
    ///
    /// # Errors
    ///
    /// If some of it failed.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.0.synchronize()
    }

    /// Reads the device's memory figures.
    ///
    /// # Errors
    ///
    /// If the device fails.
    pub fn memory_stats(&self) -> Result<MemoryStats, Error> {
        self.0.memory_stats()
    }

    /// Checks that `buffer` was made by this device or a clone of it.
    ///
    /// # Errors
    ///
    /// [`Error::ForeignDevice`] if not.
    #[inline]
    pub fn check_owns(&self, buffer: &Buffer<B>) -> Result<(), Error> {
        if *self == buffer.device { Ok(()) } else { Err(Error::ForeignDevice { holder: "buffer" }) }
    }

    #[inline]
    fn source<'a>(&self, staging: &'a mut Staging<B>) -> Result<Source<'a, B>, Error> {
        if *self != staging.device {
            return Err(Error::ForeignDevice { holder: Staging::<B>::HOLDER });
        }
        let Some(spec) = &staging.spec else { return Err(Error::NothingStaged) };
        Ok(Source { pinned: &mut staging.pinned, spec })
    }

    fn wrap(&self, memory: B::Memory, spec: ArraySpec) -> Buffer<B> {
        Buffer { memory, spec, capacity: spec.bytes(), device: self.clone() }
    }
}

impl<B: Adopt> Device<B> {
    /// Makes a buffer of memory that a program on this device allocated. For back ends.
    pub fn adopt(&self, memory: B::Memory, spec: ArraySpec) -> Buffer<B> {
        self.wrap(memory, spec)
    }
}

impl<B> Clone for Device<B> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<B> PartialEq for Device<B> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<B> Eq for Device<B> {}
