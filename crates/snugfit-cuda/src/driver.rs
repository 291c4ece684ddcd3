//! The driver's context and streams, and the way every call is made.
//!
//! cudarc supplies the bindings and loads the library. Its safe layer is not used, because its
//! graphs can neither cross threads nor keep their buffers alive.

use std::mem::MaybeUninit;
use std::sync::Arc;

use cudarc::driver::DriverError;
pub(crate) use cudarc::driver::sys;
use sys::CUresult;

use crate::Error;

/// The first release with `cuGraphInstantiateWithFlags`. cudarc panics at a missing function.
const OLDEST_DRIVER: i32 = 11_040;

/// Calls the driver, after making a context current on this thread if one is given.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        $crate::driver::check(stringify!($function), $crate::driver::sys::$function $arguments)
    };
    ($context:expr, $function:ident $arguments:tt) => {
        $context.enter().and_then(|()| $crate::driver::call!($function $arguments))
    };
}
pub(crate) use call;

pub(crate) fn check(function: &'static str, status: CUresult) -> Result<(), Error> {
    status.result().map_err(|error: DriverError| Error::Call {
        function,
        status: status as u32,
        description: error.error_string().unwrap_or(c"unknown").to_string_lossy().into_owned(),
    })
}

pub(crate) fn has_status(error: &Error, expected: CUresult) -> bool {
    matches!(error, Error::Call { status, .. } if *status == expected as u32)
}

/// Reads the answer to a query, for which "not ready" is no failure.
pub(crate) fn is_busy(answer: CUresult, function: &'static str) -> Result<bool, Error> {
    if answer == CUresult::CUDA_ERROR_NOT_READY {
        Ok(true)
    } else {
        check(function, answer).map(|()| false)
    }
}

/// Returns what `call` writes through its pointer.
///
/// # Safety
///
/// `call` must write a valid `T` whenever it succeeds.
pub(crate) unsafe fn output<T>(call: impl FnOnce(*mut T) -> Result<(), Error>) -> Result<T, Error> {
    let mut value = MaybeUninit::uninit();
    call(value.as_mut_ptr())?;
    // SAFETY: the call succeeded.
    Ok(unsafe { value.assume_init() })
}

/// Logs a failure in a destructor, which has no one to return it to.
pub(crate) fn log_leak(what: &str, result: Result<(), Error>) {
    if let Err(error) = result {
        tracing::warn!(%error, "could not free {what}");
    }
}

/// A driver object, which belongs to a context and not to a thread.
#[derive(Debug)]
pub(crate) struct Handle<T>(pub(crate) *mut T);

// SAFETY: the driver may be called from any thread. Graphs are its one kind of object that needs
// outside locking, and `Graph` keeps its handle in a mutex.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

/// A share of a GPU's primary context, which is the one that other CUDA libraries use.
#[derive(Debug)]
pub(crate) struct Context {
    device: sys::CUdevice,
    handle: Handle<sys::CUctx_st>,
}

impl Context {
    pub(crate) fn retain(ordinal: u32) -> Result<Self, Error> {
        let count = count_gpus()?;
        if ordinal >= count {
            return Err(Error::NoGpu { ordinal, count });
        }
        // SAFETY: the driver is initialised, and each call writes its output.
        unsafe {
            let device = output(|out| call!(cuDeviceGet(out, ordinal.cast_signed())))?;
            let context = output(|out| call!(cuDevicePrimaryCtxRetain(out, device)))?;
            Ok(Self { device, handle: Handle(context) })
        }
    }

    pub(crate) fn enter(&self) -> Result<(), Error> {
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxSetCurrent(self.handle.0)) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this gives up our one share, which everything that we made in it kept alive.
        log_leak("the context", unsafe { call!(self, cuDevicePrimaryCtxRelease_v2(self.device)) });
    }
}

/// Loads and initialises the driver.
fn count_gpus() -> Result<u32, Error> {
    // SAFETY: like any linked library, the one installed under this name is trusted to be it.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::DriverNotFound);
    }
    // SAFETY: it may be called before initialisation, and writes its output.
    let version = unsafe { output(|out| call!(cuDriverGetVersion(out))) }?;
    if version < OLDEST_DRIVER {
        return Err(Error::DriverTooOld { major: version / 1000, minor: version % 1000 / 10 });
    }
    // SAFETY: it may be called at any time, and more than once.
    match unsafe { call!(cuInit(0)) } {
        Err(error) if has_status(&error, CUresult::CUDA_ERROR_NO_DEVICE) => return Ok(0),
        other => other?,
    }
    // SAFETY: the driver is initialised, and the call writes its output.
    Ok(unsafe { output(|out| call!(cuDeviceGetCount(out))) }?.cast_unsigned())
}

/// A stream that does not wait for the legacy default stream.
#[derive(Debug)]
pub(crate) struct Stream {
    pub(crate) context: Arc<Context>,
    handle: Handle<sys::CUstream_st>,
}

impl Stream {
    pub(crate) fn new(context: Arc<Context>) -> Result<Self, Error> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the call writes its output.
        let stream = unsafe { output(|out| call!(context, cuStreamCreate(out, flags))) }?;
        Ok(Self { context, handle: Handle(stream) })
    }

    pub(crate) fn enter(&self) -> Result<(), Error> {
        self.context.enter()
    }

    pub(crate) fn raw(&self) -> sys::CUstream {
        self.handle.0
    }

    pub(crate) fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the stream is live.
        unsafe { call!(self, cuStreamSynchronize(self.raw())) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is live, and the driver finishes its work before freeing it.
        log_leak("a stream", unsafe { call!(self, cuStreamDestroy_v2(self.raw())) });
    }
}
