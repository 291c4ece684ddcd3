//! What the lint can find, and how it reads.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::{DropRule, Hole, Phase, Quirk, Shape, Unused};

/// Whether a finding should fail a check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The server would crash, compile while serving, or not run the buckets as written.
    Fault,
    /// Worth knowing.
    Advice,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fault => "fault",
            Self::Advice => "advice",
        })
    }
}

/// One problem, with where it is.
///
/// It serialises as one object: `severity`, `line`, `count`, `message`, `kind` and the kind's fields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The line of the bucket file, if one is to blame.
    pub line: Option<u32>,
    /// How many buckets of that line, or of the strategy, have this problem. The first is named.
    pub count: usize,
    /// The problem.
    pub problem: Problem,
}

impl Finding {
    /// Whether this is a fault or advice.
    pub fn severity(&self) -> Severity {
        match self.problem {
            Problem::Unused(_)
            | Problem::EmptyLine
            | Problem::DecodeCliff { reachable: false, .. }
            | Problem::MergedContext
            | Problem::PartialSpeculation { .. } => Severity::Advice,
            _ => Severity::Fault,
        }
    }

    /// Whether this should fail a check.
    pub fn is_fault(&self) -> bool {
        self.severity() == Severity::Fault
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        write!(f, "{}", self.problem)?;
        if self.count > 1 {
            write!(f, " (and {} more like it)", self.count - 1)?;
        }
        Ok(())
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Flat<'a> {
            severity: Severity,
            line: Option<u32>,
            count: usize,
            message: String,
            #[serde(flatten)]
            problem: &'a Problem,
        }
        let Self { line, count, ref problem } = *self;
        Flat { severity: self.severity(), line, count, message: self.to_string(), problem }
            .serialize(serializer)
    }
}

/// Something that vllm-gaudi would do with these buckets or settings that nobody intended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Problem {
    /// Bucketing is off.
    Disabled,
    /// The engine cannot parse a line.
    Syntax {
        /// What it stumbles on.
        quirk: Quirk,
    },
    /// A phase has no bucket that the engine keeps.
    MissingPhase {
        /// The phase.
        phase: Phase,
    },
    /// Reachable shapes have no bucket.
    Hole(Hole),
    /// The engine filters a bucket out.
    Dropped {
        /// The bucket.
        bucket: Shape,
        /// The filter.
        rule: DropRule,
    },
    /// The engine lowers a decode bucket to the blocks that its rows or the cache can hold.
    Changed {
        /// The bucket as written.
        bucket: Shape,
        /// The bucket that runs.
        to: Shape,
    },
    /// Warm-up does not compile a bucket of the plan.
    NeverWarmed {
        /// The bucket's phase.
        phase: Phase,
        /// The bucket.
        bucket: Shape,
        /// Why not.
        reason: Unwarmed,
    },
    /// A prompt bucket of a Mamba model is shorter than one chunk, which fails an assertion.
    BelowChunk {
        /// The bucket.
        bucket: Shape,
        /// `mamba_chunk_size`.
        chunk: u32,
    },
    /// A decode bucket has more blocks than any step within the sharing factor.
    AboveCache {
        /// The bucket.
        bucket: Shape,
        /// The sharing factor times the cache.
        limit: u32,
    },
    /// Under contiguous attention a decode row ends early. The engine takes the batch from this
    /// row and the blocks from a later one, and runs a shape that is in neither.
    MixedDecode {
        /// The last bucket of the row.
        bucket: Shape,
        /// A shape that the engine would run.
        runs: Shape,
    },
    /// The engine would batch prompts into a shape outside the plan.
    UnplannedGroup {
        /// The prompts.
        example: Shape,
        /// The shape that it makes up for them.
        runs: Shape,
    },
    /// Beyond the largest decode bucket the engine compiles a graph for each block count.
    DecodeCliff {
        /// The most blocks of any decode bucket.
        top: u32,
        /// The most blocks of a step: within the limits if `reachable`, else at any sharing.
        most: u32,
        /// Whether a step within the sharing factor can go over.
        reachable: bool,
    },
    /// A setting has no effect.
    Unused(Unused),
    /// A line stands for no bucket.
    EmptyLine,
    /// No plan can cover merged prefill with context.
    MergedContext,
    /// No plan can cover steps with only some of the draft tokens.
    PartialSpeculation {
        /// `num_speculative_tokens`.
        drafts: u32,
    },
}

/// Why warm-up does not compile a bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unwarmed {
    /// Warm-up cuts the blocks to what can exist, and the look-up then finds a neighbour.
    LandsInNeighbour {
        /// The bucket that is compiled in its place.
        neighbour: Shape,
    },
    /// The bucket has both several rows and context.
    BatchWithContext,
    /// The bucket has more rows than a prompt step can have.
    BatchTooLarge {
        /// The most rows.
        limit: u32,
    },
    /// The query is above the token budget.
    QueryAboveBudget {
        /// `max_num_batched_tokens`.
        limit: u32,
    },
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => f.write_str(
                "bucketing is off, so every new shape is compiled while serving; unset \
                 VLLM_ENABLE_BUCKETING",
            ),
            Self::Syntax { quirk } => write!(f, "vllm-gaudi crashes at start-up on {quirk}"),
            Self::MissingPhase { phase } => write!(
                f,
                "there is no {phase} bucket within the limits, so vllm-gaudi crashes at start-up; \
                 add one"
            ),
            Self::Hole(hole) => hole.fmt(f),
            Self::Dropped { bucket, rule } => write!(f, "{bucket} is dropped, because {rule}"),
            Self::Changed { bucket, to } => {
                write!(f, "{bucket} is changed to {to}, the most blocks that it can use")
            }
            Self::NeverWarmed { phase, bucket, reason } => {
                write!(f, "the {phase} bucket {bucket} is never warmed: {reason}")
            }
            Self::BelowChunk { bucket, chunk } => write!(
                f,
                "vllm-gaudi crashes warming {bucket}, whose query is below mamba_chunk_size \
                 {chunk}; make it a multiple of that"
            ),
            Self::AboveCache { bucket, limit } => write!(
                f,
                "{bucket} is above the {limit} blocks that the cache and the sharing factor allow, \
                 and warming it can run out of memory; lower it, or raise the sharing factor"
            ),
            Self::MixedDecode { bucket, runs } => write!(
                f,
                "the decode row ends at {bucket}, so under contiguous attention vllm-gaudi runs \
                 {runs}, which is never warmed; end every row at num_blocks"
            ),
            Self::UnplannedGroup { example, runs } => write!(
                f,
                "vllm-gaudi batches the prompts {example} into {runs}, which is never warmed; add \
                 a bucket that holds them, or lower VLLM_PROMPT_BS_BUCKET_MAX"
            ),
            Self::DecodeCliff { top, most, reachable: true } => write!(
                f,
                "decode cliff: the buckets end at {top} blocks and a step can have {most}; above \
                 the end nearly every step is a new compile, with no warning"
            ),
            Self::DecodeCliff { top, most, reachable: false } => write!(
                f,
                "decode cliff at {top} blocks: only more prefix sharing than the sharing factor \
                 gets there (up to {most}), but then nearly every step is a new compile"
            ),
            Self::Unused(unused) => unused.fmt(f),
            Self::EmptyLine => f.write_str("a field has no values, so the line gives no bucket"),
            Self::MergedContext => f.write_str(
                "merged prefill rounds a prompt's context up to 32 blocks and ignores the \
                 bucket's, so no buckets can rule out a compile for a cached or chunked prompt",
            ),
            Self::PartialSpeculation { drafts } => write!(
                f,
                "vllm-gaudi warms decode steps with no draft token and with all {drafts}, so no \
                 buckets can rule out a compile for a step with only some"
            ),
        }
    }
}

impl fmt::Display for Unwarmed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LandsInNeighbour { neighbour } => write!(
                f,
                "warm-up cuts its blocks to the limits and compiles {neighbour} instead; remove \
                 one of the two"
            ),
            Self::BatchWithContext => f.write_str("a prompt with context always runs alone"),
            Self::BatchTooLarge { limit } => write!(f, "a prompt batch is at most {limit}"),
            Self::QueryAboveBudget { limit } => {
                write!(f, "its query is above max_num_batched_tokens {limit}")
            }
        }
    }
}
