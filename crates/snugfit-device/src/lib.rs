#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod array;
pub mod backend;
mod buffer;
#[cfg(feature = "conformance")]
pub mod conformance;
mod device;
mod error;
mod host;
pub mod settings;
mod staging;
mod words;

pub use half::{bf16, f16};

pub use crate::array::{ArraySpec, DType, Element};
pub use crate::backend::{Backend, MemoryStats};
pub use crate::buffer::Buffer;
pub use crate::device::Device;
pub use crate::error::Error;
pub use crate::host::{Host, HostOptions};
pub use crate::staging::Staging;
