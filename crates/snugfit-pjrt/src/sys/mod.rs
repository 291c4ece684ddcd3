//! Safe handles over the PJRT C API. Every call into a plugin is made here.

mod abi;
mod client;
mod event;
mod memory;
mod pinned;
mod plugin;
mod program;

pub(crate) use self::abi::buffer_type;
pub(crate) use self::client::Client;
pub use self::client::OptionValue;
pub(crate) use self::memory::Memory;
pub(crate) use self::pinned::HostMemory;
pub(crate) use self::plugin::OLDEST_MINOR_VERSION;
pub(crate) use self::program::{COMPILE_OPTIONS, Program};
