//! Why settings give no plan.

use super::Variable;
use crate::{
    BucketFileError, DropRule, LimitsError, Phase, Plan, Shape, SpacingError,
    spacing::MAX_CANDIDATES,
};

/// Settings that cannot be read, or that give no plan under the limits.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// The limits are invalid.
    #[error(transparent)]
    Limits(#[from] LimitsError),
    /// The bucket file cannot be read.
    #[error(transparent)]
    File(#[from] BucketFileError),
    /// A setting has a value that it cannot take.
    #[error("{variable} is {value:?}; it must be {expected}")]
    BadValue {
        /// The variable's name.
        variable: String,
        /// Its value.
        value: String,
        /// What it can take.
        expected: &'static str,
    },
    /// A switch has a value that vllm-gaudi takes for false without a word.
    #[error(
        "{variable} is {value:?}, which vllm-gaudi would silently read as false; set it to \
         exactly true or false, or unset it"
    )]
    Misread {
        /// The variable's name.
        variable: &'static str,
        /// Its value.
        value: String,
    },
    /// The bounds of an axis are the wrong way round.
    #[error(
        "{min_variable} is {min}, above {max_variable}, which is {max}{}; lower one or raise the \
         other",
        max_limit.map(|limit| format!(" (from {limit})")).unwrap_or_default()
    )]
    MinAboveMax {
        /// The minimum's variable.
        min_variable: Variable,
        /// The minimum, set or by default.
        min: i64,
        /// The maximum's variable.
        max_variable: Variable,
        /// The maximum, set or by default.
        max: i64,
        /// The limit that the maximum comes from, if it is a default.
        max_limit: Option<&'static str>,
    },
    /// The limits or another setting take a number of an axis beyond 32 bits.
    #[error(
        "{variable} comes to {value} under these limits, and the most is {}; lower it or them",
        u32::MAX
    )]
    AxisTooLarge {
        /// The number's variable, which need not be set.
        variable: Variable,
        /// The number.
        value: i64,
    },
    /// The numbers of an axis give no list.
    #[error("{variable} is {value}: {error}")]
    Spacing {
        /// The variable at fault.
        variable: Variable,
        /// Its value, set or by default.
        value: i64,
        /// What is wrong with it.
        error: SpacingError,
    },
    /// `lin` finds no value between the bounds of an axis.
    #[error(
        "{variable} is {step}, which has no multiple between the axis's minimum {min} and maximum \
         {max}; make the minimum a multiple of it"
    )]
    EmptyAxis {
        /// The step's variable.
        variable: Variable,
        /// The step.
        step: i64,
        /// The minimum.
        min: i64,
        /// The maximum.
        max: i64,
    },
    /// The engine's rules drop every bucket of a phase.
    #[error(
        "vllm-gaudi would have no {phase} bucket: it drops even {smallest}, because {rule}; {}",
        variable.map_or("raise the limit or use a bucket file".into(), |v| format!("change {v}"))
    )]
    NoBuckets {
        /// The phase.
        phase: Phase,
        /// The first bucket that the strategy gives.
        smallest: Shape,
        /// The rule that drops it.
        rule: DropRule,
        /// The setting that clashes with the rule, unless only defaults do.
        variable: Option<Variable>,
    },
    /// A bucket file has no bucket for a phase, or none that the engine keeps.
    #[error(
        "the bucket file has no {phase} bucket within the limits; add one (a query of 1 makes a \
         decode bucket, any other a prompt bucket)"
    )]
    MissingPhase {
        /// The phase.
        phase: Phase,
    },
    /// The strategy gives more buckets than could ever be compiled.
    #[error(
        "the strategy's {phase} axes have {combinations} combinations, and the limit is \
         {MAX_CANDIDATES} of which {} are kept; raise their steps or choose another strategy",
        Plan::MAX_BUCKETS
    )]
    TooManyBuckets {
        /// The phase.
        phase: Phase,
        /// The product of the lengths of its axes.
        combinations: u64,
    },
}

impl SettingsError {
    pub(super) fn bad_value(
        variable: impl ToString,
        value: impl ToString,
        expected: &'static str,
    ) -> Self {
        Self::BadValue { variable: variable.to_string(), value: value.to_string(), expected }
    }
}
