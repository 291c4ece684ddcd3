//! What is recorded about one forward pass.

use std::fmt;
use std::time::Duration;

/// The two kinds of forward pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Prefill: many new tokens for each row.
    Prompt,
    /// Generation: one new token for each row.
    Decode,
}

impl Phase {
    /// Both phases, prompt first.
    pub const ALL: [Self; 2] = [Self::Prompt, Self::Decode];

    /// The value of the `phase` label.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Prompt => "prompt",
            Self::Decode => "decode",
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The real, unpadded size of one forward pass.
///
/// ```
/// use snugfit_metrics::{Phase, Step};
///
/// // Two prompts of 500 and 200 new tokens, with 5 blocks and 1 block of context.
/// let step = Step::new(Phase::Prompt, [2, 500, 5]).tokens(700).blocks(6);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Step {
    pub(super) phase: Phase,
    pub(super) shape: [u32; 3],
    pub(super) tokens: u64,
    pub(super) blocks: u64,
    pub(super) host_time: Option<Duration>,
}

impl Step {
    /// A step of shape `[batch, query, blocks]` whose rows are all as long as the longest.
    ///
    /// `blocks` is the context of one row for a prompt, and that of the whole batch for decode.
    #[inline]
    pub fn new(phase: Phase, shape: impl Into<[u32; 3]>) -> Self {
        let shape = shape.into();
        let [batch, query, blocks] = shape.map(u64::from);
        let blocks = match phase {
            Phase::Prompt => batch * blocks,
            Phase::Decode => blocks,
        };
        Self { phase, shape, tokens: batch * query, blocks, host_time: None }
    }

    /// Sets the new tokens of all rows together, for rows that differ in length.
    #[must_use]
    pub const fn tokens(mut self, tokens: u64) -> Self {
        self.tokens = tokens;
        self
    }

    /// Sets the cache blocks of all rows together, for prompts that differ in context.
    #[must_use]
    pub const fn blocks(mut self, blocks: u64) -> Self {
        self.blocks = blocks;
        self
    }

    /// Sets the time that the host spent on the step.
    #[must_use]
    pub const fn host_time(mut self, elapsed: Duration) -> Self {
        self.host_time = Some(elapsed);
        self
    }
}
