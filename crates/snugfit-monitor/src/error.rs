//! The failures that this crate adds to those of the code it runs.

use std::io;
use std::path::PathBuf;

use crate::Counter;

/// Why a guard or the cache refused.
///
/// Functions that run a closure of yours return *your* error type, and need it to implement
/// `From<Error>`. Your own errors therefore come back unchanged. `anyhow::Error`,
/// `Box<dyn std::error::Error>` and `Error` itself all qualify.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cache is sealed with [`LatePolicy::Fail`](crate::LatePolicy::Fail) and lacks the shape.
    #[error(
        "shape {shape} was not warmed up, and compiling after warm-up is forbidden; add it to the warm-up or allow late compiles"
    )]
    NotWarmedUp {
        /// The shape, as `Debug` prints it.
        shape: String,
    },

    /// A compile asked the cache for a shape that is waiting for that very compile.
    #[error("compiling shape {shape} needs its own result; break the cycle between the compiles")]
    Cycle {
        /// The shape, as `Debug` prints it.
        shape: String,
    },

    /// The operating system would not start a thread for a parallel warm-up.
    #[error("cannot start {threads} warm-up threads; ask for fewer")]
    Spawn {
        /// The number of threads asked for.
        threads: usize,
        /// The operating system's error.
        source: io::Error,
    },

    /// The debug dump's directory could not be created, or its sink would not open.
    #[error(
        "cannot open the debug dump in {directory:?}; choose a writable path or turn the dump off"
    )]
    Dump {
        /// The directory.
        directory: PathBuf,
        /// What went wrong.
        source: io::Error,
    },

    /// Something was compiled during a profiling run, so its measurements are not to be trusted.
    #[error(
        "the number of compiles went from {before} to {after} during the profiling run; compile its shapes beforehand"
    )]
    CompiledWhileProfiling {
        /// The count when the run began.
        before: u64,
        /// The count when it ended.
        after: u64,
    },

    /// A counter did not change as [`Counters::expect`](crate::Counters::expect) was told it would.
    #[error("{counter} went from {before} to {after}, but was expected to rise by {expected}")]
    UnexpectedCount {
        /// The counter.
        counter: Counter,
        /// Its value before the body.
        before: u64,
        /// Its value afterwards.
        after: u64,
        /// The rise that was expected.
        expected: u64,
    },

    /// A graph capture was attempted while the [`CaptureSwitch`](crate::CaptureSwitch) was off.
    #[error("graph capture is switched off; capture this shape during warm-up")]
    CaptureForbidden,
}
