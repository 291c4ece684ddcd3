//! How well a plan serves some traffic.

use snugfit_bucketing::{Histogram, Limits, Phase, Plan, Shape};

use crate::CostModel;

/// How many of the costliest shapes a [`Score`] lists.
const COSTLIEST: usize = 100;

/// What happens when a plan meets some traffic under first fit. Times are estimates.
///
/// ```
/// use snugfit_bucketing::{Histogram, Limits, Phase, Plan, Shape};
/// use snugfit_planner::{CostModel, Score};
///
/// let plan = Plan::new([Shape::new(1, 512, 0)], []);
/// let mut traffic = Histogram::new();
/// traffic.add(Phase::Prompt, Shape::new(1, 256, 0), 9);
/// traffic.add(Phase::Prompt, Shape::new(1, 600, 0), 1);
///
/// let score = Score::new(&plan, &traffic, &Limits::default(), &CostModel::default());
/// assert_eq!(score.overhead_percent().round(), 64.0);
/// assert_eq!(score.missed_steps(), 1);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// Every bucket of the plan, in the plan's order, with the steps that ran in it.
    pub buckets: Vec<BucketUse>,
    /// Every shape that no bucket holds, with its steps, the most frequent first.
    pub misses: Vec<(Phase, Shape, u64)>,
    /// Up to 100 shapes whose padding took the most time, the costliest first.
    pub costliest: Vec<PaddedShape>,
}

/// The steps that ran in one bucket.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct BucketUse {
    /// The bucket's phase.
    pub phase: Phase,
    /// The bucket.
    pub bucket: Shape,
    /// Its steps and their time.
    pub tally: Tally,
}

/// A shape of the traffic, and the bucket that it was padded to.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct PaddedShape {
    /// The shape's phase.
    pub phase: Phase,
    /// The shape before padding.
    pub shape: Shape,
    /// The first bucket that holds it.
    pub bucket: Shape,
    /// Its steps and their time.
    pub tally: Tally,
}

/// Some steps that found a bucket, and their time. Tallies add up with [`Iterator::sum`].
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct Tally {
    /// How many steps.
    pub steps: u64,
    /// Their time without padding, in microseconds.
    pub useful_micros: f64,
    /// The time that padding adds, in microseconds.
    pub padding_micros: f64,
}

impl Score {
    /// Sends every step of `traffic` to its bucket in `plan`.
    pub fn new(plan: &Plan, traffic: &Histogram, limits: &Limits, cost: &CostModel) -> Self {
        let unused = |(phase, bucket)| BucketUse { phase, bucket, tally: Tally::default() };
        let mut buckets: Vec<BucketUse> = plan.iter().map(unused).collect();
        let (mut misses, mut costliest) = (Vec::new(), Vec::with_capacity(traffic.len()));
        for (phase, shape, steps) in traffic {
            let Some(index) = plan[phase].first_fit_index(shape) else {
                misses.push((phase, shape, steps));
                continue;
            };
            let offset = if phase == Phase::Decode { plan.prompt.len() } else { 0 };
            let BucketUse { bucket, tally: total, .. } = &mut buckets[offset + index];
            let micros = |shape| cost.step_micros(phase, shape, limits.block_size_for(phase));
            let useful_micros = steps as f64 * micros(shape);
            let padding_micros = steps as f64 * micros(*bucket) - useful_micros;
            let tally = Tally { steps, useful_micros, padding_micros };
            *total = total.plus(tally);
            if padding_micros > 0.0 {
                costliest.push(PaddedShape { phase, shape, bucket: *bucket, tally });
            }
        }

        misses.sort_by_key(|&(_, _, steps)| std::cmp::Reverse(steps));
        let costlier = |a: &PaddedShape, b: &PaddedShape| {
            let by_time = b.tally.padding_micros.total_cmp(&a.tally.padding_micros);
            by_time.then_with(|| (a.phase, a.shape).cmp(&(b.phase, b.shape)))
        };
        if costliest.len() > COSTLIEST {
            costliest.select_nth_unstable_by(COSTLIEST, costlier);
            costliest.truncate(COSTLIEST);
        }
        costliest.sort_unstable_by(costlier);
        costliest.shrink_to_fit();
        Self { buckets, misses, costliest }
    }

    /// The time added by padding, in percent of the time without it.
    ///
    /// Missed steps count in neither, which flatters a plan with holes: show
    /// [`missed_steps`](Self::missed_steps) beside it.
    pub fn overhead_percent(&self) -> f64 {
        self.total().overhead_percent()
    }

    /// The steps that no bucket holds.
    pub fn missed_steps(&self) -> u64 {
        self.misses.iter().fold(0, |sum, &(_, _, steps)| sum.saturating_add(steps))
    }

    /// All the steps that found a bucket.
    pub fn total(&self) -> Tally {
        self.buckets.iter().map(|used| used.tally).sum()
    }

    /// The steps of one phase that found a bucket.
    pub fn phase(&self, phase: Phase) -> Tally {
        self.buckets.iter().filter(|used| used.phase == phase).map(|used| used.tally).sum()
    }

    /// The buckets in which no step ran.
    pub fn unused(&self) -> impl Iterator<Item = (Phase, Shape)> {
        let unused = self.buckets.iter().filter(|used| used.tally.steps == 0);
        unused.map(|used| (used.phase, used.bucket))
    }
}

impl Tally {
    /// The time added by padding, in percent of the time without it; 0 if there are no steps.
    pub fn overhead_percent(self) -> f64 {
        if self.useful_micros > 0.0 {
            100.0 * self.padding_micros / self.useful_micros
        } else {
            0.0
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            steps: self.steps.saturating_add(other.steps),
            useful_micros: self.useful_micros + other.useful_micros,
            padding_micros: self.padding_micros + other.padding_micros,
        }
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), Self::plus)
    }
}
