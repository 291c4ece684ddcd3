//! How an engine picks a size from one of its lists, and what that costs.

use snugfit_bucketing::Ladder;

use super::{Axis, AxisCounts};

/// One of an engine's lists: what it counts, its default sizes and how a step picks from it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    /// What the sizes count.
    pub axis: Axis,
    /// The sizes that the engine uses when it is given none.
    pub default: Ladder,
    /// The largest step that the limits allow.
    pub top: u32,
    /// What fitted sizes are multiples of, unless the caller says otherwise.
    pub alignment: u32,
    /// A size that the engine compiles whatever it is given.
    pub(super) imposed: Option<u32>,
    pub(super) fit: Fit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    /// The smallest size that holds the step.
    RoundUp,
    /// The same, but no graph if that would more than double a step above the smallest size.
    AtMostDouble,
    /// The first size *greater* than the step plus the margin, or else the largest.
    Strict { margin: u32 },
}

/// What happens when a ladder meets some steps under an engine's rule.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct LadderScore {
    /// What padding adds, in percent of the sum of all steps' real sizes.
    pub padding_percent: f64,
    /// The steps that get no size, in percent. They are not padded, but run without a graph.
    pub missed_percent: f64,
}

impl Rule {
    pub(super) fn new(axis: Axis, top: u32, default: impl Iterator<Item = u32>) -> Self {
        // A tiny limit can lie below all of an engine's sizes.
        let default = Ladder::new(default).or_else(|_| Ladder::new([top.max(1)]));
        let default = default.expect("one positive size makes a ladder");
        Self { axis, default, top, alignment: 1, imposed: None, fit: Fit::RoundUp }
    }

    /// The size from `ladder` at which the engine runs a step, if any.
    pub fn pick(&self, ladder: &Ladder, step: u32) -> Option<u32> {
        let size = ladder.fit(step)?;
        match self.fit {
            Fit::RoundUp => Some(size),
            Fit::AtMostDouble => {
                (size.div_ceil(2) <= step || size == ladder.sizes()[0]).then_some(size)
            }
            Fit::Strict { margin } => {
                let above = step.saturating_add(margin).saturating_add(1);
                Some(ladder.fit(above).unwrap_or(ladder.top()))
            }
        }
    }

    /// Sends the steps along this rule's axis through `ladder`. Gives nothing if there are none.
    pub fn score(&self, ladder: &Ladder, traffic: &AxisCounts) -> Option<LadderScore> {
        let (mut steps, mut missed, mut real, mut padding) = (0.0, 0.0, 0.0, 0.0);
        for (step, count) in traffic.along(self.axis) {
            let count = count as f64;
            steps += count;
            real += count * f64::from(step);
            match self.pick(ladder, step) {
                Some(size) => padding += count * f64::from(size - step),
                None => missed += count,
            }
        }
        (steps > 0.0).then(|| LadderScore {
            padding_percent: 100.0 * padding / real,
            missed_percent: 100.0 * missed / steps,
        })
    }
}
