//! Tests of the public interface.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod steps;
