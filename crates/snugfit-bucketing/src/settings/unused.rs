//! Settings that have no effect.

use std::fmt;

use serde::Serialize;

use super::{
    Axis, Field, Settings, Strategy, Variable,
    axes::{Axes, LONG_CONTEXT},
};
use crate::Limits;

/// A variable that is set and changes nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unused {
    /// The variable's name.
    pub variable: String,
    /// Why it changes nothing.
    pub reason: UnusedReason,
}

/// Why a variable changes nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UnusedReason {
    /// It looks like a bucketing variable, but vllm-gaudi has none of that name.
    Unknown,
    /// Bucketing is off.
    Disabled,
    /// A bucket file replaces the strategy.
    File,
    /// The strategy does not read it.
    Strategy(Strategy),
    /// Merged prefill replaces it.
    MergedPrefill,
    /// The named variable takes precedence.
    Overridden(&'static str),
    /// The engine replaces a decode block bound that is out of range.
    OutOfRange,
    /// Sliced attention is off.
    NoSlidingWindow,
}

impl Unused {
    pub(super) fn new(variable: impl ToString, reason: UnusedReason) -> Self {
        Self { variable: variable.to_string(), reason }
    }
}

impl fmt::Display for Unused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has no effect: ", self.variable.escape_debug())?;
        match self.reason {
            UnusedReason::Unknown => f.write_str("vllm-gaudi has no variable of that name"),
            UnusedReason::Disabled => f.write_str("VLLM_ENABLE_BUCKETING is false"),
            UnusedReason::File => f.write_str("the bucket file replaces the strategy"),
            UnusedReason::Strategy(Strategy::Exponential) => {
                f.write_str("the exp strategy ignores it; set VLLM_BUCKETING_STRATEGY to pad")
            }
            UnusedReason::Strategy(strategy) => {
                write!(f, "the {strategy} strategy ignores it; only pad bounds the padding")
            }
            UnusedReason::MergedPrefill => f.write_str("merged prefill replaces it"),
            UnusedReason::Overridden(winner) => write!(f, "{winner} takes precedence"),
            UnusedReason::OutOfRange => {
                f.write_str("it is above the cache or the maximum, so vllm-gaudi replaces it")
            }
            UnusedReason::NoSlidingWindow => f.write_str("PT_HPU_SDPA_QKV_SLICE_MODE_FWD is off"),
        }
    }
}

impl Settings {
    /// The settings that vllm-gaudi would ignore under these limits, mostly without a word.
    pub fn unused(&self, limits: &Limits) -> Vec<Unused> {
        self.unused_beside(self.file.is_some(), limits)
    }

    pub(crate) fn unused_beside(&self, has_file: bool, limits: &Limits) -> Vec<Unused> {
        let mut unused = self.strays.clone();
        if limits.validate().is_err() {
            return unused;
        }
        let replaced = if self.enabled {
            has_file.then_some(UnusedReason::File)
        } else {
            Some(UnusedReason::Disabled)
        };
        if let Some(reason) = replaced.filter(|_| self.strategy != Strategy::default()) {
            unused.push(Unused::new("VLLM_BUCKETING_STRATEGY", reason));
        }
        let axes = Axes::resolve(self, limits);
        for variable in Variable::all().filter(|&variable| self.get(variable).is_some()) {
            let reason = replaced.or_else(|| self.why_unused(variable, &axes, limits));
            unused.extend(reason.map(|reason| Unused::new(variable, reason)));
        }
        unused
    }

    fn why_unused(&self, variable: Variable, axes: &Axes, limits: &Limits) -> Option<UnusedReason> {
        let Variable { axis, field } = variable;
        let bounds_edge = (axis, field) == (Axis::PromptContext, Field::Max)
            && limits.max_model_len >= LONG_CONTEXT;
        if bounds_edge || axes.iter().any(|axis| axis.source(field) == Some(variable)) {
            return None;
        }
        if self.strategy == Strategy::Exponential || !self.strategy.fields().contains(&field) {
            return Some(UnusedReason::Strategy(self.strategy));
        }
        Some(match axis {
            Axis::DecodeBlocks => UnusedReason::OutOfRange,
            Axis::PromptSeq if self.get(Variable::new(Axis::PromptQuery, field)).is_some() => {
                UnusedReason::Overridden("its VLLM_PROMPT_QUERY_BUCKET_ namesake")
            }
            _ => UnusedReason::MergedPrefill,
        })
    }
}
