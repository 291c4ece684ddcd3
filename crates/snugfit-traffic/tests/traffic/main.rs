//! Tests of the public interface.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod benchmarks;
mod histograms;
mod limits;
mod log_context;
mod log_messages;
mod pages;
mod profiles;
mod properties;
mod saved_files;
mod simulator;
mod support;
mod traces;
