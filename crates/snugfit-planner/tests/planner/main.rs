//! Tests of the planner through its public API.

#![cfg(test)]

mod cost;
mod export;
