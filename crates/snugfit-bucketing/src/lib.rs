#![doc = include_str!("../README.md")]

mod coverage;
mod file;
mod histogram;
mod ladder;
mod limits;
mod limits_builder;
pub mod lint;
mod lookup;
mod plan;
mod plan_file;
mod ranks;
mod rules;
mod set;
mod settings;
mod shape;
mod spacing;

pub use coverage::Hole;
pub use file::{BucketFile, BucketFileError, Entry, Header, Quirk, SyntaxError};
pub use histogram::{BoundedHistogram, Histogram};
pub use ladder::{Ladder, LadderError};
pub use limits::{Limits, LimitsError};
pub use limits_builder::LimitsBuilder;
pub use lookup::{Bucketer, Fit, MissError, MissPolicy};
pub use plan::Plan;
pub use plan_file::PlanFile;
pub use rules::DropRule;
pub use set::BucketSet;
pub use settings::{
    Axis, Environment, Field, Settings, SettingsError, SlidingWindow, Strategy, Unused,
    UnusedReason, Variable,
};
pub use shape::{Phase, Shape};
pub use spacing::{Spacing, SpacingError};
