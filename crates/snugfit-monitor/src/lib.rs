#![doc = include_str!("../README.md")]

mod cache;
mod capture;
mod clock;
mod counters;
mod dump;
mod error;
mod log_once;
mod monitor;
mod rank;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::cache::{
    Cached, LateCompiles, LateCount, LatePolicy, Origin, Progress, ShapeCache, Stage, WarmUp,
    WarmUpSummary,
};
pub use crate::capture::{CaptureGuard, CaptureSwitch};
pub use crate::clock::Clock;
pub use crate::counters::{Counter, Counters, Snapshot};
pub use crate::dump::{DebugDump, DumpSink};
pub use crate::error::Error;
pub use crate::log_once::LogOnce;
pub use crate::monitor::{Component, Monitor, Scope};
pub use crate::rank::Rank;

/// Locks a mutex whose data is valid after every statement, so that a panic elsewhere is no
/// reason to stop serving.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
