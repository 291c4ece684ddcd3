//! What can go wrong with a Gaudi card or its libraries.

/// A failure to load the Gaudi libraries, to acquire a card, or of a call to them.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A library could not be loaded.
    #[error(
        "cannot load {library}: looked in LD_LIBRARY_PATH and the system's library folders, then \
         in {} ({}); install the Intel Gaudi software, or add its folder to LD_LIBRARY_PATH",
        crate::ffi::VENDOR_FOLDER,
        reasons.join("; ")
    )]
    LibraryNotFound {
        /// The library's file name.
        library: &'static str,
        /// What the loader said at each attempt.
        reasons: Vec<String>,
    },
    /// A library lacks a function.
    #[error("{library} has no function {function}; install Intel Gaudi software 1.16 or later")]
    FunctionNotFound {
        /// The library's file name.
        library: &'static str,
        /// The function.
        function: &'static str,
    },
    /// `HLS_MODULE_ID` is not a number.
    #[error(
        "HLS_MODULE_ID={value:?} is not a module number; `hl-smi -Q module_id -f csv` lists them"
    )]
    BadModuleId {
        /// The variable's value.
        value: String,
    },
    /// No card, or not the one asked for, could be acquired.
    #[error(
        "cannot acquire {}; check with `hl-smi` that it is there and that no other process holds it",
        module.map_or("any Gaudi card".to_owned(), |module| format!("Gaudi module {module}"))
    )]
    NoCard {
        /// The module asked for, if any.
        module: Option<u32>,
        /// The call that failed.
        source: Box<Error>,
    },
    /// The process already holds a card, and can hold only one.
    #[error(
        "this process already holds a Gaudi card; clone that device instead of opening another"
    )]
    AlreadyOpen,
    /// A call failed.
    #[error("{function} failed with status {status} ({description})")]
    Call {
        /// The function.
        function: &'static str,
        /// The `synStatus`, or for an `hlml_` function the `hlml_return_t`.
        status: u32,
        /// What the status means.
        description: String,
    },
}

impl Error {
    pub(crate) fn status(&self) -> Option<u32> {
        match self {
            Self::Call { status, .. } => Some(*status),
            _ => None,
        }
    }
}

impl From<Error> for snugfit_device::Error {
    fn from(error: Error) -> Self {
        Self::Backend(Box::new(error))
    }
}
