//! Safe handles over the PJRT C API. Every call into a plugin is made here.

mod abi;
mod client;
mod event;
mod memory;
mod pinned;
mod plugin;
mod program;

pub use self::client::OptionValue;
pub(crate) use self::memory::Memory;
pub(crate) use self::pinned::HostMemory;

pub(crate) use self::client::Client;
pub(crate) use self::plugin::{OLDEST_MINOR_VERSION, Plugin};
pub(crate) use self::program::{COMPILE_OPTIONS, Program};
