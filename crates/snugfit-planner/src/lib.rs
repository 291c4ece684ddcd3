#![doc = include_str!("../README.md")]

mod budget;
pub mod cost;
mod demand;
mod detour;
mod error;
pub mod export;
mod grid;
mod ladder;
mod optimiser;
mod planner;
mod score;

pub use budget::Budget;
pub use cost::CostModel;
pub use detour::Detour;
pub use error::PlanError;
pub use grid::{Grid, GridPlanner};
pub use ladder::LadderPlanner;
pub use planner::{Addition, Alignment, Caveat, Planned, Planner};
pub use score::{BucketUse, PaddedShape, Score, Tally};
/// The shapes, limits, histograms and plans that this crate's functions take and return.
pub use snugfit_bucketing as bucketing;
