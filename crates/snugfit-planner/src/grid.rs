//! Plans (batch, length) buckets for encoders, which have no cache and no phases.

use std::fmt;

use snugfit_bucketing::{BucketSet, Phase, Shape};

use crate::demand::{Dice, Workload};
use crate::optimiser::{Rules, Search, Table, Uncovered, axis};
use crate::{Budget, PlanError};

const DEFAULT_RESERVE: f64 = 0.05;
/// How far the batches and lengths of another day's steps are from those seen.
const SPREAD: f64 = 0.1;

/// Buckets of a batch size and a length. Each batch size can have lengths of its own.
///
/// ```
/// use snugfit_planner::Grid;
///
/// let grid: Grid = [(4, 32), (4, 64), (16, 256)].into_iter().collect();
/// assert_eq!(grid.fit(3, 40), Some((4, 64)));
/// assert_eq!(grid.fit(3, 65), Some((16, 256)));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Grid {
    buckets: BucketSet,
}

impl Grid {
    /// The first bucket, by batch and then by length, that holds this batch and length.
    #[inline]
    pub fn fit(&self, batch: u32, length: u32) -> Option<(u32, u32)> {
        self.buckets
            .first_fit(Shape::new(batch, length, 0))
            .map(|bucket| (bucket.batch, bucket.query))
    }

    /// The batch and length of each bucket, in ascending order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u32, u32)> + ExactSizeIterator {
        self.buckets.iter().map(|bucket| (bucket.batch, bucket.query))
    }

    /// The number of buckets.
    pub fn len(&self) -> usize {
        self.buckets.len()
    }

    /// Whether there is no bucket.
    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }
}

impl FromIterator<(u32, u32)> for Grid {
    fn from_iter<I: IntoIterator<Item = (u32, u32)>>(buckets: I) -> Self {
        Self {
            buckets: buckets
                .into_iter()
                .map(|(batch, length)| Shape::new(batch, length, 0))
                .collect(),
        }
    }
}

/// The buckets as prompt shapes without context.
impl From<Grid> for BucketSet {
    fn from(grid: Grid) -> Self {
        grid.buckets
    }
}

/// Fits a [`Grid`] to traffic. It holds every batch and length up to the limits.
///
/// ```
/// use snugfit_planner::GridPlanner;
///
/// let steps = [(1, 12, 900), (8, 50, 100)];
/// let grid = GridPlanner::new(32, 256).traffic(steps).alignment(8).reserve(0.0).plan(3)?;
/// assert_eq!(grid.iter().collect::<Vec<_>>(), [(1, 16), (8, 56), (32, 256)]);
/// # Ok::<(), snugfit_planner::PlanError>(())
/// ```
#[must_use]
pub struct GridPlanner<'a> {
    max_batch: u32,
    max_length: u32,
    seen: Vec<((u32, u32), f64)>,
    alignment: u32,
    reserve: f64,
    cost: Box<dyn Fn(u32, u32) -> f64 + Send + Sync + 'a>,
}

impl<'a> GridPlanner<'a> {
    /// A planner for batches of up to `max_batch` rows of up to `max_length` tokens.
    pub fn new(max_batch: u32, max_length: u32) -> Self {
        let cost = Box::new(|batch, length| f64::from(batch) * f64::from(length));
        Self {
            max_batch,
            max_length,
            seen: Vec::new(),
            alignment: 1,
            reserve: DEFAULT_RESERVE,
            cost,
        }
    }

    /// Adds steps, as a batch, its longest length and a count. Those that are empty or beyond the
    /// limits are left out, since no choice of buckets changes what happens to them.
    pub fn traffic(mut self, steps: impl IntoIterator<Item = (u32, u32, u64)>) -> Self {
        let held = steps.into_iter().filter(|(batch, length, count)| {
            *count > 0
                && (1..=self.max_batch).contains(batch)
                && (1..=self.max_length).contains(length)
        });
        self.seen.extend(held.map(|(batch, length, count)| ((batch, length), count as f64)));
        // The plan must not depend on the order of a hash map.
        self.seen.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        self
    }

    /// Makes every length but the longest a multiple of `step`.
    pub fn alignment(self, step: u32) -> Self {
        Self { alignment: step, ..self }
    }

    /// Sets the share of time, from 0 to 1, that is expected to go to steps unlike the given.
    /// The default is 0.05. With 0 the grid is fitted to exactly the given steps.
    pub fn reserve(self, reserve: f64) -> Self {
        Self { reserve, ..self }
    }

    /// Sets the time of a step of each batch and length, in any unit. It must be positive.
    /// The default is their product.
    pub fn cost(self, cost: impl Fn(u32, u32) -> f64 + Send + Sync + 'a) -> Self {
        Self { cost: Box::new(cost), ..self }
    }

    /// The grid of at most `buckets` buckets with the least expected cost that the search finds.
    ///
    /// # Errors
    ///
    /// If `buckets` is 0, or a setting or a cost is out of range.
    pub fn plan(&self, buckets: usize) -> Result<Grid, PlanError> {
        PlanError::check_range("the largest batch", self.max_batch, 1, u32::MAX)?;
        PlanError::check_range("the longest length", self.max_length, 1, u32::MAX)?;
        PlanError::check_range("the alignment", self.alignment, 1, u32::MAX)?;
        PlanError::check_range("the reserve", self.reserve, 0, 1)?;
        if buckets == 0 {
            let (budget, smallest) = (Budget::Buckets(0), Budget::Buckets(1));
            return Err(PlanError::BudgetTooSmall { budget, smallest });
        }

        let seen = || self.seen.iter();
        let batches =
            axis::candidates(1, self.max_batch, 1, seen().map(|&((batch, _), n)| (batch, n)));
        let lengths = seen().map(|&((_, length), count)| (length, count));
        let lengths = axis::candidates(1, self.max_length, self.alignment, lengths);
        let demand = self.demand(&self.seen, self.reserve, batches.len() * lengths.len());
        demand
            .iter()
            .try_for_each(|&(step, _)| PlanError::check_cost(Workload::cost(self, step)))?;
        let shapes = demand.into_iter().map(|((batch, length), weight)| (batch, length, weight));
        let tables = [Table::new(self, &batches, lengths, shapes)?];
        let start = Search::new(&tables).map_err(|Uncovered { row, column, .. }| {
            PlanError::Uncovered { phase: Phase::Prompt, shape: Shape::new(row, column, 0) }
        })?;
        Ok(start
            .within(buckets as f64)
            .buckets()
            .map(|(_, batch, length)| (batch, length))
            .collect())
    }
}

impl Rules for GridPlanner<'_> {
    fn reach(&self, _first: u32, _last: u32) -> u32 {
        self.max_length
    }

    fn cost(&self, batch: u32, length: u32) -> f64 {
        (self.cost)(batch, length)
    }

    fn spend(&self, _batch: u32, _length: u32) -> Option<f64> {
        Some(1.0)
    }
}

impl Workload for GridPlanner<'_> {
    type Step = (u32, u32);

    fn cost(&self, (batch, length): Self::Step) -> f64 {
        (self.cost)(batch, length)
    }

    fn nearby(&self, (batch, length): Self::Step, dice: &mut Dice) -> Self::Step {
        (dice.vary(batch, SPREAD, self.max_batch), dice.vary(length, SPREAD, self.max_length))
    }

    fn imagine(&self, dice: &mut Dice, steps: &mut Vec<(Self::Step, f64)>) {
        let batch = dice.root_uniform(1, self.max_batch);
        steps.push(((batch, dice.root_uniform(self.alignment, self.max_length)), 1.0));
    }
}

impl fmt::Debug for GridPlanner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("GridPlanner").field("max_batch", &self.max_batch))
            .field("max_length", &self.max_length)
            .field("alignment", &self.alignment)
            .field("reserve", &self.reserve)
            .finish_non_exhaustive()
    }
}
