//! What can go wrong with a plugin, a program or the disk cache.

use std::io;
use std::path::PathBuf;

use snugfit_device::DType;

use crate::sys::OLDEST_MINOR_VERSION;

/// A refused or failed PJRT operation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is missing, or is not a PJRT plugin.
    #[error(
        "cannot load the PJRT plugin {}: {reason}; name a plugin's shared library, such as \
         xla_cpu_pjrt.so from `pip install xla-cpu-pjrt`",
        path.display()
    )]
    Load {
        /// Where it was looked for.
        path: PathBuf,
        /// What the system said.
        reason: String,
    },
    /// The plugin is too old or too new.
    #[error(
        "{} speaks PJRT {major}.{minor}; use a plugin for 0.{OLDEST_MINOR_VERSION} or a later 0.x",
        path.display()
    )]
    Version {
        /// The plugin.
        path: PathBuf,
        /// Its major version of the API.
        major: i32,
        /// Its minor version of the API.
        minor: i32,
    },
    /// The plugin loaded but did not start, usually for want of its hardware or driver.
    #[error(
        "the PJRT plugin {} did not start; check its device, driver and options",
        path.display()
    )]
    Start {
        /// The plugin.
        path: PathBuf,
        /// What it said.
        source: CallError,
    },
    /// The plugin has no device of that number.
    #[error("there is no PJRT device {index}; the plugin has {count}, counted from 0")]
    NoDevice {
        /// The number asked for.
        index: usize,
        /// How many devices the plugin has.
        count: usize,
    },
    /// The compiler refused a program.
    #[error("the program does not compile")]
    Compile(#[source] CallError),
    /// A program takes or returns something that no buffer can hold.
    #[error("the program cannot be used: {0}; take and return plain arrays of fixed size")]
    Signature(String),
    /// XLA has no such element type.
    #[error("XLA has no element type {0}; convert the values on the host")]
    ElementType(DType),
    /// A program was given too many or too few inputs.
    #[error("the program takes {expected} input(s), but was given {found}")]
    InputCount {
        /// How many it takes.
        expected: usize,
        /// How many it was given.
        found: usize,
    },
    /// An input has the wrong type or dimensions, or is another device's.
    #[error("input {index} does not suit the program")]
    Input {
        /// Which input, from 0.
        index: usize,
        /// What is wrong with it.
        source: snugfit_device::Error,
    },
    /// The disk cache cannot be set up.
    #[error("cannot keep compiled programs in {}; choose another folder, or no cache", folder.display())]
    Cache {
        /// The cache's folder.
        folder: PathBuf,
        /// Why not.
        source: io::Error,
    },
    /// The disk cache holds native code, and another user could write to its folder.
    #[error(
        "another user can write to {}, so programs in it are not safe to run; \
         choose a folder that you own, with mode 700",
        .0.display()
    )]
    SharedCache(PathBuf),
    /// Any other call into the plugin failed.
    #[error(transparent)]
    Call(#[from] CallError),
    /// A buffer could not be made or read.
    #[error(transparent)]
    Device(#[from] snugfit_device::Error),
}

/// An error that a plugin returned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} ({function}, code {code})")]
#[non_exhaustive]
pub struct CallError {
    /// The function of the C API that failed.
    pub function: &'static str,
    /// Its `PJRT_Error_Code`.
    pub code: i32,
    /// The plugin's own words.
    pub message: String,
}

impl From<Error> for snugfit_device::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Device(error) => error,
            other => Self::Backend(other.into()),
        }
    }
}

impl From<CallError> for snugfit_device::Error {
    fn from(error: CallError) -> Self {
        Error::Call(error).into()
    }
}
