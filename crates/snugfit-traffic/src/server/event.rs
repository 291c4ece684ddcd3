//! What a server's log or profile says happened.

use std::time::Duration;

use snugfit_bucketing::{BucketSet, LimitsBuilder, Phase, Shape};

/// One thing that a server did, told once for each replica however many ranks repeat it.
///
/// A prompt's blocks are those of one row, whichever way the source counts them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The server started, or started again. Earlier limits and buckets no longer hold.
    Started,
    /// Everything that is known so far about the limits of this start.
    Limits(LimitsBuilder),
    /// The planned buckets of one phase. A later list replaces an earlier one.
    Buckets {
        /// Whose buckets they are.
        phase: Phase,
        /// All of them.
        buckets: BucketSet,
    },
    /// Warm-up made progress.
    WarmingUp {
        /// The phase in hand.
        phase: Phase,
        /// Its buckets that are warm.
        done: u32,
        /// All its buckets.
        total: u32,
        /// How long the warm ones took, if the source says.
        elapsed: Option<Duration>,
    },
    /// Warm-up is over.
    WarmedUp {
        /// How long it took; `None` if it was skipped.
        time: Option<Duration>,
        /// The device memory that it allocated, if the source says.
        bytes: Option<u64>,
    },
    /// A forward pass ran, outside warm-up.
    Step {
        /// Prompt or decode.
        phase: Phase,
        /// The padded shape.
        bucket: Shape,
        /// The shape before padding, which only a profile has.
        real: Option<Shape>,
        /// Whether the real shape's blocks are the bucket's, as in profiles before release 0.19.
        padded_context: bool,
    },
    /// Steps ran of which only the token counts are known.
    Tokens {
        /// The new tokens of each step.
        real: u32,
        /// The same with padding, which a CUDA-graph table has.
        padded: Option<u32>,
        /// Those of the real ones that belong to prompts, which an iteration line has.
        prompt: Option<u32>,
        /// How many such steps there were.
        steps: u64,
    },
    /// No planned bucket held a shape. A profile tells of every miss, a log only of the first
    /// that needs a new bucket.
    Miss {
        /// Prompt or decode.
        phase: Phase,
        /// The shape that was looked up or, failing that, the padded one that ran.
        shape: Shape,
    },
    /// A shape that warm-up had not run ran for the first time, which usually means a compile.
    LateCompile {
        /// Prompt or decode.
        phase: Phase,
        /// The padded shape.
        bucket: Shape,
        /// The host's time for that pass, which only a profile has.
        stall: Option<Duration>,
    },
}
