//! The planner through its public API.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod advice;
mod brute_force;
mod budgets;
mod cost;
mod export;
mod fitting;
mod safety;
mod support;
