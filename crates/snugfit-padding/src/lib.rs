#![doc = include_str!("../README.md")]

mod buffer;
mod error;
mod mask;
mod mrope;
mod rows;
mod step;

pub use ndarray;

pub use crate::error::Error;
pub use crate::mask::MaskValues;
pub use crate::mrope::{Positions, RowPositions};
pub use crate::rows::{Overflow, Padding, Side, Width};
pub use crate::step::{Element, Layout, Mode, Sequence, Step, StepInputs};
