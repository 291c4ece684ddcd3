//! Tests of the `snugfit` binary, run as a user runs it.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod completions;
mod endings;
mod replay;
mod shapes;
mod support;
