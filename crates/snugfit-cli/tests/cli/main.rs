//! Tests of the `snugfit` binary, run as a user runs it.

mod completions;
mod support;
