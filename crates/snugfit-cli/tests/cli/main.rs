//! Tests of the `snugfit` binary, run as a user runs it.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod check;
mod background;
mod buckets;
mod completions;
mod cost;
mod endings;
mod export;
mod folder;
mod plan;
mod prometheus;
mod limits;
mod replay;
mod shapes;
#[cfg(unix)]
mod replay_pjrt;
mod support;
mod watch;
