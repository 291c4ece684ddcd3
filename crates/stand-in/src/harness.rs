//! Runs a test in a process whose loader finds the stand-ins, and lets it steer them.

use std::env;
use std::ffi::{CStr, c_char};
use std::fmt::Debug;
use std::process::Command;

use libloading::Library;
use tempfile::TempDir;

const INSIDE: &str = "STAND_IN_ISOLATED";
const NAMES: [&str; 3] = ["libSynapse.so", "libhlml.so", "libcuda.so"];

/// A folder for `LD_LIBRARY_PATH` that holds this library under each driver's name.
///
/// # Panics
///
/// If the library is not beside the running test, where Cargo builds it.
pub fn library_folder() -> TempDir {
    let library = env::current_exe().expect("a path").with_file_name("libstand_in.so");
    assert!(library.exists(), "{} was not built", library.display());
    let folder = TempDir::new().expect("a temporary folder");
    for name in NAMES {
        std::os::unix::fs::symlink(&library, folder.path().join(name)).expect("a link");
    }
    folder
}

/// Runs the calling test again in a process of its own, and `test` only there.
///
/// # Panics
///
/// If `test` fails, or breaks a rule of the card, such as releasing it with memory allocated.
#[track_caller]
pub fn isolated<E: Debug>(test: impl FnOnce(&Driver) -> Result<(), E>) {
    if env::var_os(INSIDE).is_some() {
        // SAFETY: the parent process put this crate's library first in the loader's path.
        let driver = Driver(unsafe { Library::new(NAMES[0]) }.expect("the stand-in"));
        test(&driver).expect("the test's result");
        return;
    }
    let folder = library_folder();
    let output = Command::new(env::current_exe().expect("a path"))
        .args(["--exact", "--nocapture", std::thread::current().name().expect("a test's thread")])
        .env(INSIDE, "1")
        .env("LD_LIBRARY_PATH", folder.path())
        .env_remove("HLS_MODULE_ID")
        .output()
        .expect("the test's process");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|out| String::from_utf8_lossy(out));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
}

/// The loaded stand-in, as a test steers it.
#[derive(Debug)]
pub struct Driver(Library);

impl Driver {
    /// Makes the next call of `function` do nothing and return `status`.
    pub fn fail_once(&self, function: &CStr, status: u32) {
        // SAFETY: this is the export's signature, and the name is a C string.
        unsafe {
            self.get::<unsafe extern "C" fn(*const c_char, u32)>("stand_in_fail_once")(
                function.as_ptr(),
                status,
            );
        }
    }

    /// How often `function` has been called.
    pub fn calls(&self, function: &CStr) -> u64 {
        // SAFETY: this is the export's signature, and the name is a C string.
        unsafe {
            self.get::<unsafe extern "C" fn(*const c_char) -> u64>("stand_in_calls")(
                function.as_ptr(),
            )
        }
    }

    /// The number of handles and allocations on the card.
    pub fn live(&self) -> usize {
        // SAFETY: this is the export's signature.
        unsafe { self.get::<extern "C" fn() -> usize>("stand_in_live")() }
    }

    /// # Safety
    ///
    /// `F` must be the export's type.
    unsafe fn get<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller vouches for the type, and `self` keeps the library loaded.
        *unsafe { self.0.get::<F>(name) }.expect("an export")
    }
}
