#![doc = include_str!("../README.md")]
#![allow(unsafe_code, reason = "this crate is the boundary to the CUDA driver")]

mod backend;
mod commands;
mod driver;
mod error;
mod graph;
mod kernels;
mod memory;

pub use snugfit_device as device;

pub use crate::backend::Cuda;
pub use crate::commands::{Commands, Grid};
pub use crate::error::Error;
pub use crate::graph::Graph;
pub use crate::kernels::{Checksum, Kernel};
pub use crate::memory::{CudaMemory, CudaPinned};
