//! The comments that record what a bucket file was made for.

use std::fmt;

use super::{SyntaxError, literal::Fault};
use crate::{Limits, LimitsBuilder};

const LIMITS: &str = "# snugfit limits:";
const COST_MODEL: &str = "# snugfit cost model:";

/// What a bucket file was planned for. It displays as comment lines, which vllm-gaudi skips.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The limits that the file records.
    pub limits: LimitsBuilder,
    /// The name of the cost model. Line breaks and control characters are written as spaces.
    pub cost_model: Option<String>,
}

impl Header {
    /// A header that records every limit.
    pub fn new(limits: Limits) -> Self {
        Self { limits: limits.into(), cost_model: None }
    }

    /// Records the cost model's name too.
    #[must_use]
    pub fn with_cost_model(self, name: impl Into<String>) -> Self {
        Self { cost_model: Some(name.into()), ..self }
    }

    /// Takes in a comment line, if it belongs to a header.
    pub(super) fn read_comment(&mut self, comment: &str) -> Result<(), Fault> {
        if let Some(name) = comment.strip_prefix(COST_MODEL) {
            self.cost_model = Some(printable(name));
        } else if let Some(limits) = comment.strip_prefix(LIMITS) {
            for pair in limits.split_whitespace() {
                let offset = pair.as_ptr().addr() - comment.as_ptr().addr();
                let known =
                    pair.split_once('=').and_then(|(name, value)| self.limits.set(name, value));
                known.ok_or((offset, SyntaxError::BadLimit))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> =
            self.limits.entries().map(|(name, value)| format!("{name}={value}")).collect();
        for line in pairs.chunks(3) {
            writeln!(f, "{LIMITS} {}", line.join(" "))?;
        }
        match &self.cost_model {
            Some(name) => writeln!(f, "{COST_MODEL} {}", printable(name)),
            None => Ok(()),
        }
    }
}

/// Keeps a name on its line, by any reader's idea of a line.
fn printable(name: &str) -> String {
    name.replace(|letter: char| letter.is_control() || letter.is_whitespace(), " ")
        .trim()
        .to_owned()
}
