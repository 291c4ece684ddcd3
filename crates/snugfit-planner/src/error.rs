//! Why no plan could be made.

use snugfit_bucketing::{LadderError, LimitsError, Phase, Shape};

use crate::Budget;

/// Why no plan could be made.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// The server's limits are not valid.
    #[error(transparent)]
    Limits(#[from] LimitsError),
    /// No plan within the budget covers every reachable shape and has every pinned bucket.
    #[error(
        "a budget of {budget} is too small for these limits; the smallest that works is {smallest}"
    )]
    BudgetTooSmall {
        /// What was asked for.
        budget: Budget,
        /// The tightest budget of the same kind that gives a plan.
        smallest: Budget,
    },
    /// The budget is stated in terms of traffic, and there is none.
    #[error("finding {0} needs traffic here; give some, or ask for a number of buckets")]
    NoTraffic(Budget),
    /// The sizes make no ladder.
    #[error(transparent)]
    Ladder(#[from] LadderError),
    /// A setting is outside its range.
    #[error("{name} is {value}; set it between {min} and {max}")]
    OutOfRange {
        /// The setting.
        name: &'static str,
        /// Its value.
        value: f64,
        /// The smallest value allowed.
        min: f64,
        /// The largest value allowed.
        max: f64,
    },
    /// A step costs nothing, or its cost is not a usable number.
    #[error("a step has the cost {0}; every cost must be between 1e-100 and 1e100")]
    Cost(f64),
    /// A pinned bucket cannot be part of a plan.
    #[error("the {phase} bucket {bucket} cannot be pinned: {reason}")]
    Pin {
        /// Its phase.
        phase: Phase,
        /// The bucket.
        bucket: Shape,
        /// What stands in the way, and what to do about it.
        reason: String,
    },
    /// Every bucket that could hold a reachable shape is forbidden, or cannot be written in a
    /// bucket file.
    #[error(
        "no allowed bucket holds the reachable {phase} shape {shape}; \
         forbid fewer buckets, or change the limits"
    )]
    Uncovered {
        /// Its phase.
        phase: Phase,
        /// The shape.
        shape: Shape,
    },
    /// The problem is larger than the planner accepts.
    #[error("there are {count} {what}, and the planner accepts {most}; {remedy}")]
    TooLarge {
        /// What there are too many of.
        what: &'static str,
        /// How many there are.
        count: usize,
        /// How many there may be.
        most: usize,
        /// How to have fewer.
        remedy: &'static str,
    },
}

impl PlanError {
    pub(crate) fn check_range(
        name: &'static str,
        value: impl Into<f64>,
        min: impl Into<f64>,
        max: impl Into<f64>,
    ) -> Result<(), Self> {
        let (value, min, max) = (value.into(), min.into(), max.into());
        if (min..=max).contains(&value) {
            Ok(())
        } else {
            Err(Self::OutOfRange { name, value, min, max })
        }
    }

    /// Keeps every weight and every sum of costs finite.
    pub(crate) fn check_cost(cost: f64) -> Result<(), Self> {
        if (1e-100..=1e100).contains(&cost) { Ok(()) } else { Err(Self::Cost(cost)) }
    }

    pub(crate) fn check_size(
        what: &'static str,
        count: usize,
        most: usize,
        remedy: &'static str,
    ) -> Result<(), Self> {
        if count <= most { Ok(()) } else { Err(Self::TooLarge { what, count, most, remedy }) }
    }
}
