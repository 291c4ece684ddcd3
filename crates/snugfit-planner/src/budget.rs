//! What limits the size of a plan.

use std::fmt;
use std::time::Duration;

/// What limits the size of a plan. Times, bytes and overhead are the cost model's estimates.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Budget {
    /// At most this many buckets, in both phases together.
    Buckets(usize),
    /// At most this long to warm up.
    WarmUp(Duration),
    /// At most this many bytes of device memory for the graphs.
    GraphMemory(u64),
    /// The fewest buckets with at most this overhead, in percent, on the given traffic.
    Overhead(f64),
    /// The knee of the curve: stop where doubling the buckets would save about two points of
    /// expected overhead.
    #[default]
    Knee,
}

/// An amount with its unit. Amounts are rounded up, so the printed one is never too small.
impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Buckets(1) => f.write_str("1 bucket"),
            Self::Buckets(count) => write!(f, "{count} buckets"),
            Self::WarmUp(time) => {
                write!(f, "{} s of warm-up", time.as_nanos().div_ceil(1_000_000) as f64 / 1e3)
            }
            Self::GraphMemory(bytes) if bytes < 1 << 20 => write!(f, "{bytes} bytes of graphs"),
            Self::GraphMemory(bytes) => write!(f, "{} MiB of graphs", bytes.div_ceil(1 << 20)),
            Self::Overhead(percent) => write!(f, "{percent}% overhead"),
            Self::Knee => f.write_str("the knee of the curve"),
        }
    }
}
