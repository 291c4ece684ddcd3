//! The failures that this crate adds to those of the code it runs.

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
        source: std::io::Error,
    },
}
