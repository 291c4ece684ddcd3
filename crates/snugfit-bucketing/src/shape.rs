//! The three numbers that describe one forward pass.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The two kinds of forward pass, each with buckets of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Prefill: many new tokens for each row.
    Prompt,
    /// Generation: one new token for each row.
    Decode,
}

impl Phase {
    /// Both phases, prompt first.
    pub const ALL: [Self; 2] = [Self::Prompt, Self::Decode];

    /// The name used in files, labels and messages.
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

/// The size of a forward pass. A *bucket* is a shape that was compiled in advance.
///
/// Shapes sort by batch, then query, then blocks, which is the order that first fit searches.
/// They serialise as `[batch, query, blocks]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "[u32; 3]", into = "[u32; 3]")]
pub struct Shape {
    /// Rows in the batch.
    pub batch: u32,
    /// New tokens in each row; 1 for decode.
    pub query: u32,
    /// Cache blocks: the context of one row for a prompt, the whole batch's for decode.
    pub blocks: u32,
}

impl Shape {
    /// A shape of `batch` rows, `query` tokens a row and `blocks` cache blocks.
    pub const fn new(batch: u32, query: u32, blocks: u32) -> Self {
        Self { batch, query, blocks }
    }

    /// Whether `other` can be padded up to this shape.
    #[inline]
    pub const fn holds(self, other: Self) -> bool {
        self.batch >= other.batch && self.query >= other.query && self.blocks >= other.blocks
    }

    /// The smallest shape that holds both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            batch: self.batch.max(other.batch),
            query: self.query.max(other.query),
            blocks: self.blocks.max(other.blocks),
        }
    }
}

impl From<[u32; 3]> for Shape {
    fn from([batch, query, blocks]: [u32; 3]) -> Self {
        Self { batch, query, blocks }
    }
}

impl From<Shape> for [u32; 3] {
    fn from(shape: Shape) -> Self {
        [shape.batch, shape.query, shape.blocks]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}, {})", self.batch, self.query, self.blocks)
    }
}
