//! The record of shapes that were needed after warm-up.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

/// The most shapes that are counted one by one, so that a recompile storm cannot exhaust memory.
const MAX_SHAPES: usize = 1024;

/// What a sealed cache does about a shape that it lacks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LatePolicy {
    /// Compile it, count it and log a warning.
    #[default]
    Warn,
    /// Count it and return [`Error::NotWarmedUp`](crate::Error::NotWarmedUp).
    Fail,
}

/// What became of the requests for shapes that warm-up missed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LateCount {
    /// Compiles that succeeded.
    pub compiled: u64,
    /// Compiles that returned an error or panicked.
    pub failed: u64,
    /// Requests that [`LatePolicy::Fail`] turned down.
    pub refused: u64,
    /// How long the callers that compiled were held up, failures included.
    pub stall: Duration,
}

/// Everything that a cache was asked to compile after it was sealed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LateCompiles<K> {
    /// The counts over all shapes.
    pub total: LateCount,
    /// The counts for each of the first 1,024 distinct shapes. Later ones are only in the total.
    pub by_shape: HashMap<K, LateCount>,
}

impl<K> Default for LateCompiles<K> {
    fn default() -> Self {
        Self { total: LateCount::default(), by_shape: HashMap::new() }
    }
}

impl<K: Clone + Eq + Hash> LateCompiles<K> {
    pub(super) fn record(&mut self, shape: &K, add: impl Fn(&mut LateCount)) {
        add(&mut self.total);
        if self.by_shape.len() < MAX_SHAPES || self.by_shape.contains_key(shape) {
            add(self.by_shape.entry(shape.clone()).or_default());
        }
    }
}
