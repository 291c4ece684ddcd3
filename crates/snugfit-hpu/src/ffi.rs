//! The calls that this crate makes to SynapseAI and HLML, declared by hand and loaded at run time.

use std::error::Error as _;
use std::ffi::{CStr, c_char, c_void};
use std::fmt;
use std::mem::MaybeUninit;

use libloading::Library;

use crate::Error;

/// Where the vendor's packages put the libraries, which the loader is not always told.
pub(crate) const VENDOR_FOLDER: &str = "/usr/lib/habanalabs";

pub(crate) const OUT_OF_HOST_MEMORY: u32 = 3;
pub(crate) const OUT_OF_DEVICE_MEMORY: u32 = 4;
pub(crate) const DEVICE_ALLOCATION_FAILED: u32 = 14;
pub(crate) const ALREADY_ACQUIRED: u32 = 20;
pub(crate) const BUSY: u32 = 22;
pub(crate) const ALREADY_INITIALISED: u32 = 29;
pub(crate) const HLML_ALREADY_INITIALISED: u32 = 5;

#[repr(u32)]
pub(crate) enum Direction {
    ToDevice = 0,
    ToHost = 1,
}

/// A stream, an event or an HLML device.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(crate) struct Handle(pub(crate) *mut c_void);

// SAFETY: a handle is only passed back to its library, which may be called from any thread. The
// one exception, recording an event from two threads at once, needs `&mut` of the event's owner.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

#[repr(C)]
pub(crate) struct HlmlMemory {
    _free: u64,
    pub(crate) total: u64,
    pub(crate) used: u64,
}

/// Declares a table of C functions, with a method for each that turns its status into a `Result`.
macro_rules! library {
    ($table:ident in $file:literal { $(fn $name:ident($($argument:ident: $type:ty),*);)* }) => {
        #[allow(non_snake_case)]
        pub(crate) struct $table {
            $($name: unsafe extern "C" fn($($type),*) -> u32,)*
        }

        #[allow(non_snake_case)]
        impl $table {
            pub(crate) fn load() -> Result<Self, Error> {
                let library = open($file)?;
                let missing = |function| Error::FunctionNotFound { library: $file, function };
                let table = Self {$(
                    // SAFETY: the type is the function's documented signature.
                    $name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| missing(stringify!($name)))?,
                )*};
                // The library starts threads of its own, so it can never be unloaded.
                std::mem::forget(library);
                Ok(table)
            }

            $(
                pub(crate) unsafe fn $name(&self, $($argument: $type),*) -> Result<(), Error> {
                    // SAFETY: the library is loaded, and the caller keeps to the function's rules.
                    match unsafe { (self.$name)($($argument),*) } {
                        0 => Ok(()),
                        status => Err(Error::Call {
                            function: stringify!($name),
                            status,
                            description: self.describe(stringify!($name), status),
                        }),
                    }
                }
            )*
        }

        impl fmt::Debug for $table {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($file)
            }
        }
    };
}

library! {
    Synapse in "libSynapse.so" {
        fn synInitialize();
        fn synStatusGetBriefDescription(status: u32, text: *mut c_char, room: usize);
        fn synDeviceAcquire(id: *mut u32, pci_address: *const c_char);
        fn synDeviceAcquireByModuleId(id: *mut u32, module: u32);
        fn synDeviceRelease(id: u32);
        fn synDeviceGetPCIBusId(text: *mut c_char, room: i32, id: u32);
        fn synDeviceMalloc(id: u32, bytes: u64, hint: u64, flags: u32, address: *mut u64);
        fn synDeviceFree(id: u32, address: u64, flags: u32);
        fn synHostMalloc(id: u32, bytes: u64, flags: u32, start: *mut *mut u8);
        fn synHostFree(id: u32, start: *const u8, flags: u32);
        fn synStreamCreateGeneric(stream: *mut Handle, id: u32, flags: u32);
        fn synStreamQuery(stream: Handle);
        fn synStreamSynchronize(stream: Handle);
        fn synStreamDestroy(stream: Handle);
        fn synEventCreate(event: *mut Handle, id: u32, flags: u32);
        fn synEventRecord(event: Handle, stream: Handle);
        fn synEventQuery(event: Handle);
        fn synEventSynchronize(event: Handle);
        fn synEventDestroy(event: Handle);
        fn synMemsetD8Async(to: u64, value: u8, bytes: usize, stream: Handle);
        fn synMemCopyAsync(stream: Handle, from: u64, bytes: u64, to: u64, way: Direction);
        fn synMemCopyAsyncMultiple(
            stream: Handle, from: *const u64, bytes: *const u64, to: *const u64, way: Direction,
            count: u64
        );
    }
}

library! {
    Hlml in "libhlml.so" {
        fn hlml_init();
        fn hlml_device_get_handle_by_pci_bus_id(pci_address: *const c_char, device: *mut Handle);
        fn hlml_device_get_memory_info(device: Handle, memory: *mut HlmlMemory);
    }
}

impl Synapse {
    fn describe(&self, failed: &str, status: u32) -> String {
        let mut text = [0_u8; 64];
        // Asking why the asking failed would never end.
        if failed != "synStatusGetBriefDescription" {
            // SAFETY: the room given is within the buffer, and leaves it a terminator.
            let _ =
                unsafe { self.synStatusGetBriefDescription(status, text.as_mut_ptr().cast(), 63) };
        }
        match CStr::from_bytes_until_nul(&text) {
            Ok(text) if !text.is_empty() => text.to_string_lossy().into_owned(),
            _ => "no description".to_owned(),
        }
    }
}

impl Hlml {
    fn describe(&self, _failed: &str, status: u32) -> String {
        match status {
            1 => "not initialised",
            2 => "invalid argument",
            3 => "not supported",
            6 => "not found",
            9 => "the driver is not loaded",
            10 => "timed out",
            15 => "the card is lost",
            _ => "no description",
        }
        .to_owned()
    }
}

fn open(library: &'static str) -> Result<Library, Error> {
    let mut reasons = Vec::new();
    for path in [library.to_owned(), format!("{VENDOR_FOLDER}/{library}")] {
        // SAFETY: like any linked library, the one installed under this name is trusted to be it.
        match unsafe { Library::new(&path) } {
            Ok(library) => return Ok(library),
            Err(error) => reasons.push(error.source().unwrap_or(&error).to_string()),
        }
    }
    Err(Error::LibraryNotFound { library, reasons })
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

/// Whether a call answered `status`, which is then no failure.
pub(crate) fn answered(result: Result<(), Error>, status: u32) -> Result<bool, Error> {
    match result {
        Ok(()) => Ok(false),
        Err(error) if error.status() == Some(status) => Ok(true),
        Err(error) => Err(error),
    }
}

/// Logs a failure in a destructor, which has no one to return it to.
pub(crate) fn log_leak(what: &str, result: Result<(), Error>) {
    if let Err(error) = result {
        tracing::warn!(%error, "could not free {what}");
    }
}
