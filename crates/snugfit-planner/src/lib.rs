#![doc = include_str!("../README.md")]

pub mod cost;

pub use cost::CostModel;
