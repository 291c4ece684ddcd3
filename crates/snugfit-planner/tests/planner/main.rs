//! The planner through its public API.

mod advice;
mod brute_force;
mod budgets;
mod cost;
mod export;
mod fitting;
mod safety;
mod support;
