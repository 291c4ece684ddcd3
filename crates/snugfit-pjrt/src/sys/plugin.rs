//! Loads a plugin and calls the functions in its table.

use std::path::Path;
use std::{mem, slice};

use libloading::Library;

use super::abi::{self, Call, Handle, Roomy, TableHead, Versioned, error_code};
use crate::{CallError, Error};

/// Of API 0.x. Every struct in [`abi`] is checked against this version's header.
pub(crate) const OLDEST_MINOR_VERSION: i32 = 81;

/// Stands for any function of the table. It is given its real type before it is called.
type Function = unsafe extern "C" fn();

/// A loaded plugin. It is never unloaded, because its threads may outlive any client.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plugin {
    functions: &'static [Option<Function>],
}

impl Plugin {
    /// `path` must be absolute, or the loader would search other folders for a bare name.
    pub(crate) fn load(path: &Path) -> Result<Self, Error> {
        let unusable = |reason: String| Error::Load { path: path.to_owned(), reason };
        path.metadata().map_err(|error| unusable(error.to_string()))?;
        // SAFETY: The caller names this file as a PJRT plugin, and so trusts it as it would any
        // library that it links.
        let library = unsafe { Library::new(path.as_os_str()) }.map_err(|error| {
            unusable(std::error::Error::source(&error).unwrap_or(&error).to_string())
        })?;
        // SAFETY: This is the type that the API gives its entry point.
        let entry = unsafe { library.get::<unsafe extern "C" fn() -> Handle>("GetPjrtApi") };
        let entry = *entry.map_err(|_| unusable("it does not export GetPjrtApi".into()))?;
        mem::forget(library);

        // SAFETY: The entry point takes nothing, and its library stays loaded.
        let table = unsafe { entry() }.cast::<TableHead>();
        // SAFETY: The table is static, and has had this head in every version.
        let head = unsafe { table.as_ref() }.ok_or_else(|| unusable("it has no API".into()))?;
        let abi::Version { major_version: major, minor_version: minor } = head.version.fields;
        if major != 0 || minor < OLDEST_MINOR_VERSION {
            return Err(Error::Version { path: path.to_owned(), major, minor });
        }
        let count = head.struct_size.saturating_sub(size_of::<TableHead>()) / size_of::<Function>();
        // SAFETY: The rest of the table's stated size is function pointers, which may be null.
        let functions = unsafe { slice::from_raw_parts(table.add(1).cast(), count) };

        let plugin = Self { functions };
        // SAFETY: There are no arguments.
        unsafe { plugin.call(abi::PluginInitialize {}) }
            .map_err(|source| Error::Start { path: path.to_owned(), source })?;
        Ok(plugin)
    }

    /// Calls a function, and returns its arguments with the outputs filled in.
    ///
    /// # Safety
    ///
    /// `args` must be what the header asks for: live handles of this plugin, and pointers that are
    /// valid for as long as the function uses them.
    pub(super) unsafe fn call<C: Call>(self, args: C) -> Result<C, CallError> {
        // SAFETY: Every function but two, which only `consume` calls, returns an error or null.
        match unsafe { self.invoke::<C, Handle>(args) } {
            Some((args, error)) if error.is_null() => Ok(args),
            // SAFETY: The call handed this error over to us.
            Some((_, error)) => Err(unsafe { self.consume(C::NAME, error) }),
            None => {
                let message = "the plugin lacks this function".to_owned();
                Err(CallError { function: C::NAME, code: error_code::UNIMPLEMENTED, message })
            }
        }
    }

    /// Calls a function that frees a handle.
    ///
    /// # Safety
    ///
    /// As [`call`](Self::call), and the handle must not be used again.
    pub(super) unsafe fn destroy<C: Call>(self, args: C) {
        // SAFETY: Passed on to the caller.
        if let Err(error) = unsafe { self.call(args) } {
            tracing::warn!(%error, "a PJRT object was not freed");
        }
    }

    /// Reads and frees an error.
    ///
    /// # Safety
    ///
    /// `error` must be a live error of this plugin that nothing else frees.
    unsafe fn consume(self, function: &'static str, error: Handle) -> CallError {
        // SAFETY: The error is live until the last call, and its message is copied before that.
        // The result types are the header's. Should reading the code fail, that error is leaked.
        unsafe {
            let message = self
                .invoke::<_, ()>(abi::ErrorMessage { error, ..Default::default() })
                .map_or_else(String::new, |(found, ())| text(found.message, found.message_size));
            let code = self
                .invoke::<_, Handle>(abi::ErrorGetCode { error, code: error_code::UNKNOWN })
                .map_or(error_code::UNKNOWN, |(found, _)| found.code);
            self.invoke::<_, ()>(abi::ErrorDestroy { error });
            CallError { function, code, message }
        }
    }

    /// Gives the arguments as the function left them, and its result, unless the plugin lacks it.
    ///
    /// # Safety
    ///
    /// As [`call`](Self::call), and `R` must be the type that the function returns.
    unsafe fn invoke<C: Call, R>(self, args: C) -> Option<(C, R)> {
        type Typed<C, R> = unsafe extern "C" fn(*mut Versioned<Roomy<C>>) -> R;
        let function = (*self.functions.get(C::SLOT)?)?;
        let mut args = Roomy::new(args);
        // SAFETY: `C` is this slot's struct, and the caller vouches for its contents and for `R`.
        let result = unsafe { mem::transmute::<Function, Typed<C, R>>(function)(&raw mut args) };
        Some((args.fields.0, result))
    }
}

/// Borrows an array from the plugin, which may give null for an empty one.
///
/// # Safety
///
/// Unless `len` is 0, `start` must point to `len` values that stay unchanged for `'a`.
pub(super) unsafe fn array<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: Passed on to the caller.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}

/// Copies text from the plugin.
///
/// # Safety
///
/// As [`array()`].
pub(super) unsafe fn text(start: *const u8, len: usize) -> String {
    // SAFETY: Passed on to the caller.
    String::from_utf8_lossy(unsafe { array(start, len) }).into_owned()
}
