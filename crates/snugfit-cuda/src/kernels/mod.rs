//! Kernels loaded from PTX: the caller's own, and the two that this crate brings.

mod checksum;
mod rows;

use std::ffi::CStr;
use std::ptr;
use std::sync::Arc;

use snugfit_device::{Device, Error as DeviceError};

pub use self::checksum::Checksum;
pub(crate) use self::rows::RowCopier;
use crate::driver::{Handle, Stream, call, log_leak, output, sys};
use crate::{Cuda, Error, Grid};

/// Threads in a block of this crate's kernels.
const THREADS: u32 = 256;

/// Embeds a PTX file as a C string.
macro_rules! ptx {
    ($file:literal) => {
        const {
            match std::ffi::CStr::from_bytes_with_nul(concat!(include_str!($file), "\0").as_bytes())
            {
                Ok(text) => text,
                Err(_) => panic!("PTX is text"),
            }
        }
    };
}
use ptx;

/// A kernel on one GPU, for [`Commands::launch`](crate::Commands::launch).
#[derive(Debug)]
pub struct Kernel {
    function: Handle<sys::CUfunc_st>,
    pub(crate) module: Arc<Module>,
}

impl Kernel {
    /// Has the driver compile PTX text, and finds the kernel `name` in it.
    ///
    /// # Errors
    ///
    /// If the PTX is invalid or has no such kernel.
    pub fn load(device: &Device<Cuda>, ptx: &CStr, name: &CStr) -> Result<Self, DeviceError> {
        Ok(Self::load_on(&device.backend().stream, ptx, name)?)
    }

    fn load_on(stream: &Arc<Stream>, ptx: &CStr, name: &CStr) -> Result<Self, Error> {
        // The driver also takes ELF and fat binaries, and trusts their headers for their length.
        // The first starts with the byte 0x7f, and the second is not UTF-8.
        if !ptx.to_str().is_ok_and(|text| !text.contains('\x7f')) {
            return Err(Error::NotPtx);
        }
        // SAFETY: the image is a C string of text, and the call writes its output.
        let raw =
            unsafe { output(|out| call!(stream, cuModuleLoadData(out, ptx.as_ptr().cast()))) }?;
        let module = Arc::new(Module { handle: Handle(raw), stream: Arc::clone(stream) });
        // SAFETY: the module is live, the name is a C string, and the call writes its output.
        let function =
            unsafe { output(|out| call!(stream, cuModuleGetFunction(out, raw, name.as_ptr()))) }?;
        Ok(Self { function: Handle(function), module })
    }

    /// # Safety
    ///
    /// As [`Commands::launch`](crate::Commands::launch). The stream is in the kernel's context, and
    /// its work ends up on the kernel's own stream.
    pub(crate) unsafe fn launch_on<const N: usize>(
        &self,
        stream: &Stream,
        grid: Grid,
        arguments: [&[u8]; N],
    ) -> Result<(), Error> {
        let Grid { blocks: [bx, by, bz], threads: [tx, ty, tz], shared_bytes } = grid;
        let mut pointers = arguments.map(|bytes| bytes.as_ptr().cast_mut().cast());
        let (function, pointers, extra) = (self.function.0, pointers.as_mut_ptr(), ptr::null_mut());
        let raw = stream.raw();
        // SAFETY: the driver only reads the arguments, and does so before it returns. The caller
        // vouches for the rest.
        unsafe {
            call!(
                stream,
                cuLaunchKernel(
                    function,
                    bx,
                    by,
                    bz,
                    tx,
                    ty,
                    tz,
                    shared_bytes,
                    raw,
                    pointers,
                    extra
                )
            )
        }
    }
}

#[derive(Debug)]
pub(crate) struct Module {
    handle: Handle<sys::CUmod_st>,
    pub(crate) stream: Arc<Stream>,
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: no graph holds the module, and no kernel of it runs once the stream has drained.
        let unload = |()| unsafe { call!(self.stream, cuModuleUnload(self.handle.0)) };
        log_leak("a kernel", self.stream.synchronize().and_then(unload));
    }
}
