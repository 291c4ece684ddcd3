#![doc = include_str!("../README.md")]

mod histogram;
mod ladder;
mod limits;
mod plan;
mod plan_file;
mod ranks;
mod set;
mod shape;

pub use histogram::{BoundedHistogram, Histogram};
pub use ladder::{Ladder, LadderError};
pub use limits::{Limits, LimitsError};
pub use plan::Plan;
pub use plan_file::PlanFile;
pub use set::BucketSet;
pub use shape::{Phase, Shape};
