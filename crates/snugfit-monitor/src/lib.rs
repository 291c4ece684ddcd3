#![doc = include_str!("../README.md")]

mod cache;
mod error;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::cache::{
    Cached, LateCompiles, LateCount, LatePolicy, Origin, Progress, ShapeCache, Stage, WarmUp,
    WarmUpSummary,
};
pub use crate::error::Error;

/// Locks a mutex whose data is valid after every statement, so that a panic elsewhere is no
/// reason to stop serving.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
