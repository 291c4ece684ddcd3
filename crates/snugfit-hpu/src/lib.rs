#![doc = include_str!("../README.md")]
#![allow(unsafe_code, reason = "this crate is the boundary to the vendor's C libraries")]

mod backend;
mod card;
mod error;
mod ffi;
mod memory;

pub use snugfit_device as device;

pub use crate::backend::Hpu;
pub use crate::error::Error;
pub use crate::memory::{HpuMemory, HpuPinned};
