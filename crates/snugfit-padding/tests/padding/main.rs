//! Tests of the public interface.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod attention;
mod bad_steps;
mod positions;
mod rows;
mod steps;
