//! Tests of the public API.

mod coverage;
mod engine;
mod environment;
mod files;
mod generation;
mod histograms;
mod ladders;
mod limits;
mod lints;
mod lookups;
mod recorded;
mod spacings;
mod strategies;
mod support;
