#![doc = include_str!("../README.md")]

mod shape;

pub use shape::{Phase, Shape};
