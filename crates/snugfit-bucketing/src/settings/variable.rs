//! The names of the axis settings.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An axis that a strategy spaces values along.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    /// Rows of a prompt step.
    PromptBatch,
    /// New tokens in each row of a prompt step.
    PromptQuery,
    /// The older name of [`PromptQuery`](Self::PromptQuery), which `lin` and `pad` fall back on
    /// field by field.
    PromptSeq,
    /// Context blocks of a prompt.
    PromptContext,
    /// Rows of a decode step.
    DecodeBatch,
    /// Blocks of a decode step.
    DecodeBlocks,
}

/// One number in the [`Spacing`](crate::Spacing) of an axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    /// The smallest value.
    Min,
    /// The distance between values.
    Step,
    /// The largest value.
    Max,
    /// The most padding. Only `pad` has it.
    PadMax,
    /// The most padding in percent. Only `pad` has it.
    PadPercent,
}

impl Field {
    pub(super) const ALL: [Self; 5] =
        [Self::Min, Self::Step, Self::Max, Self::PadMax, Self::PadPercent];
}

/// One field of one axis. It displays as its environment variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variable {
    /// The axis.
    pub axis: Axis,
    /// The field.
    pub field: Field,
}

impl Variable {
    pub(super) const fn new(axis: Axis, field: Field) -> Self {
        Self { axis, field }
    }

    /// Every axis variable.
    pub(super) fn all() -> impl Iterator<Item = Self> {
        use Axis::*;
        [PromptBatch, PromptQuery, PromptSeq, PromptContext, DecodeBatch, DecodeBlocks]
            .into_iter()
            .flat_map(|axis| Field::ALL.map(|field| Self { axis, field }))
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axis = match self.axis {
            Axis::PromptBatch => "PROMPT_BS",
            Axis::PromptQuery => "PROMPT_QUERY",
            Axis::PromptSeq => "PROMPT_SEQ",
            Axis::PromptContext => "PROMPT_CTX",
            Axis::DecodeBatch => "DECODE_BS",
            Axis::DecodeBlocks => "DECODE_BLOCK",
        };
        let field = match self.field {
            Field::Min => "MIN",
            Field::Step => "STEP",
            Field::Max => "MAX",
            Field::PadMax => "PAD_MAX",
            Field::PadPercent => "PAD_PERCENT",
        };
        write!(f, "VLLM_{axis}_BUCKET_{field}")
    }
}
