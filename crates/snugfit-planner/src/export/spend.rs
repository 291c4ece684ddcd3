//! Meets any kind of budget with a planner that only counts buckets.

use std::time::Duration;

use snugfit_bucketing::Shape;

use crate::{Budget, CostModel, PlanError};

/// No engine's command line takes more sizes than this.
const MOST_BUCKETS: usize = 2048;

/// A plan, with what a budget needs to know of it.
pub(super) struct Candidate<T> {
    pub(super) plan: T,
    pub(super) buckets: Vec<Shape>,
    /// On the given traffic, if there is any.
    pub(super) overhead_percent: Option<f64>,
}

/// The best of the plans that `plan` makes from `least` buckets upwards.
pub(super) fn within<T>(
    budget: Budget,
    least: usize,
    cost: &CostModel,
    plan: impl Fn(usize) -> Result<Candidate<T>, PlanError>,
) -> Result<T, PlanError> {
    let too_small = |smallest| PlanError::BudgetTooSmall { budget, smallest };
    let sum = |count, of: fn(&CostModel, Shape) -> f64| -> Result<f64, PlanError> {
        Ok(plan(count)?.buckets.iter().map(|&bucket| of(cost, bucket)).sum())
    };
    let overhead = |count| plan(count)?.overhead_percent.ok_or(PlanError::NoTraffic(budget));
    let most_within = |amount: f64, of, smallest: fn(f64) -> Budget| match first(least, |count| {
        Ok(sum(count, of)? > amount)
    })? {
        Some(count) if count == least => Err(too_small(smallest(sum(least, of)?))),
        Some(count) => Ok(count - 1),
        None => Ok(MOST_BUCKETS),
    };

    let count = match budget {
        Budget::Buckets(count) if count < least => return Err(too_small(Budget::Buckets(least))),
        Budget::Buckets(count) => count,
        Budget::WarmUp(time) => most_within(time.as_secs_f64(), CostModel::compile_seconds, |s| {
            Budget::WarmUp(Duration::try_from_secs_f64(s).unwrap_or(Duration::MAX))
        })?,
        Budget::GraphMemory(bytes) => most_within(bytes as f64, CostModel::graph_bytes, |bytes| {
            Budget::GraphMemory(bytes.ceil() as u64)
        })?,
        Budget::Overhead(percent) => {
            PlanError::check_range("the overhead in percent", percent, 0, 1e9)?;
            let Some(count) = first(least, |count| Ok(overhead(count)? <= percent))? else {
                let lowest = (overhead(MOST_BUCKETS)? * 100.0).ceil() / 100.0;
                return Err(too_small(Budget::Overhead(lowest)));
            };
            count
        }
        Budget::Knee => {
            first(least, |count| Ok(overhead(count)? - overhead(2 * count + 1)? < 1.0))?
                .unwrap_or(MOST_BUCKETS)
        }
    };
    Ok(plan(count)?.plan)
}

/// The first count that passes `test`, found by doubling and then bisection.
fn first(
    least: usize,
    test: impl Fn(usize) -> Result<bool, PlanError>,
) -> Result<Option<usize>, PlanError> {
    let (mut low, mut high) = (least, least);
    while !test(high)? {
        if high >= MOST_BUCKETS {
            return Ok(None);
        }
        (low, high) = (high + 1, MOST_BUCKETS.min(2 * high));
    }
    while low < high {
        let middle = low.midpoint(high);
        if test(middle)? { high = middle } else { low = middle + 1 }
    }
    Ok(Some(high))
}
