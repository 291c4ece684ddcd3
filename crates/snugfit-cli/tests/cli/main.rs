//! Tests of the `snugfit` binary, run as a user runs it.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod background;
mod buckets;
mod check;
mod completions;
mod cost;
mod endings;
mod export;
mod folder;
mod limits;
mod plan;
mod prometheus;
mod replay;
#[cfg(unix)]
mod replay_pjrt;
mod shapes;
mod support;
mod watch;
