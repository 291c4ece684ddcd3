//! Counts of compiler events, their snapshots, and assertions on how they change.

use std::fmt;
use std::ops::{Index, Sub};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Error;

/// Declares each counter once, with its documentation and its name.
macro_rules! counters {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// An event that a compiler back end counts.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Counter {
            $($(#[$doc])* $variant,)*
        }

        impl Counter {
            /// Every counter, in declaration order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The counter's name in vLLM, which is also how it is displayed.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

counters! {
    /// Models handed to the compiler.
    ModelsSeen = "num_models_seen",
    /// Whole graphs traced.
    GraphsSeen = "num_graphs_seen",
    /// Pieces that graphs were split into, the splitting operations included.
    PiecewiseGraphsSeen = "num_piecewise_graphs_seen",
    /// Pieces that can be captured, which leaves out the splitting operations.
    PiecewiseCapturableGraphsSeen = "num_piecewise_capturable_graphs_seen",
    /// Compiles by any back end.
    BackendCompilations = "num_backend_compilations",
    /// Compiles by Inductor.
    InductorCompiles = "num_inductor_compiles",
    /// Compiles by the eager back end.
    EagerCompiles = "num_eager_compiles",
    /// Times that the runner set out to capture graphs.
    CaptureTriggers = "num_gpu_runner_capture_triggers",
    /// Graphs captured.
    GraphsCaptured = "num_cudagraph_captured",
    /// Writes to the compiler's cache.
    CacheEntriesUpdated = "num_cache_entries_updated",
    /// Standalone artifacts saved.
    ArtifactsSaved = "num_compiled_artifacts_saved",
    /// Standalone artifacts loaded.
    ArtifactsLoaded = "num_compiled_artifacts_loaded",
    /// Ahead-of-time compiles.
    AotCompiles = "num_aot_compiles",
    /// Ahead-of-time artifacts saved.
    AotArtifactsSaved = "num_aot_artifacts_saved",
    /// Ahead-of-time artifacts loaded.
    AotArtifactsLoaded = "num_aot_artifacts_loaded",
    /// Models loaded with the framework's own compile mode.
    StockCompiles = "stock_torch_compile_count",
}

const COUNTERS: usize = Counter::ALL.len();

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A count for each [`Counter`], shared between threads. All start at 0.
#[derive(Default)]
pub struct Counters([AtomicU64; COUNTERS]);

impl Counters {
    /// Counts one event.
    #[inline]
    pub fn increment(&self, counter: Counter) {
        self.add(counter, 1);
    }

    /// Counts several events.
    #[inline]
    pub fn add(&self, counter: Counter, events: u64) {
        self.0[counter as usize].fetch_add(events, Ordering::Relaxed);
    }

    /// The count so far.
    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize].load(Ordering::Relaxed)
    }

    /// All the counts, read one after another.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.0.each_ref().map(|count| count.load(Ordering::Relaxed)))
    }

    /// Runs `body`, and checks that each listed counter rose by exactly the given amount.
    /// Events on other threads count too. Counters that are not listed may do anything.
    ///
    /// ```
    /// use snugfit_monitor::{Counter, Counters, Error};
    ///
    /// let counters = Counters::default();
    /// counters.expect(&[(Counter::GraphsSeen, 1), (Counter::GraphsCaptured, 0)], || {
    ///     counters.increment(Counter::GraphsSeen);
    ///     Ok::<_, Error>(())
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// What `body` returns, or else [`Error::UnexpectedCount`] for the first mismatch.
    pub fn expect<T, F: From<Error>>(
        &self,
        rises: &[(Counter, u64)],
        body: impl FnOnce() -> Result<T, F>,
    ) -> Result<T, F> {
        let before = self.snapshot();
        let value = body()?;
        let after = self.snapshot();
        let risen = after - before;
        match rises.iter().find(|&&(counter, expected)| risen[counter] != expected) {
            None => Ok(value),
            Some(&(counter, expected)) => {
                let (before, after) = (before[counter], after[counter]);
                Err(Error::UnexpectedCount { counter, before, after, expected }.into())
            }
        }
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.snapshot().fmt(f)
    }
}

/// The counts at one moment. Index it by [`Counter`]; subtract an earlier one to get the rises.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Snapshot([u64; COUNTERS]);

impl Index<Counter> for Snapshot {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

/// Wraps around, as the counts themselves do.
impl Sub for Snapshot {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].wrapping_sub(earlier.0[index])))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(Counter::ALL.iter().zip(&self.0)).finish()
    }
}
