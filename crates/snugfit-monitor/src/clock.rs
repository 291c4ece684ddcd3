//! The source of time for compile scopes, which tests can replace.

use std::time::Instant;

/// A monotonic clock. Any `Fn() -> Instant` is one, and `Instant::now` is the default.
pub trait Clock: Send + Sync {
    /// The present instant.
    fn now(&self) -> Instant;
}

impl<F: Fn() -> Instant + Send + Sync> Clock for F {
    fn now(&self) -> Instant {
        self()
    }
}
