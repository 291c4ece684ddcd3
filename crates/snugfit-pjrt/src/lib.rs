#![doc = include_str!("../README.md")]
#![allow(unsafe_code, reason = "this crate calls a C API")]

mod backend;
mod cache;
mod compiler;
mod element;
mod error;
mod executable;
mod rows;
mod signature;
mod sys;

pub use snugfit_device as device;

pub use crate::backend::{Pjrt, PjrtOptions};
pub use crate::element::tensor_type;
pub use crate::error::{CallError, Error};
pub use crate::executable::{Executable, Input};
pub use crate::sys::OptionValue;

/// The environment variable in which snugfit's command, example and tests look for a plugin.
pub const PLUGIN_VARIABLE: &str = "SNUGFIT_PJRT_PLUGIN";
