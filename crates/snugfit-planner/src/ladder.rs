//! Plans the sizes of an engine that pads one number, exactly.

use std::collections::BTreeSet;
use std::fmt;

use snugfit_bucketing::Ladder;

use crate::demand::{Dice, Workload};
use crate::optimiser::axis;
use crate::optimiser::envelope::{Envelope, Prefix};
use crate::{Budget, PlanError};

const DEFAULT_RESERVE: f64 = 0.05;
/// How far the sizes of another day's steps are from those seen.
const SPREAD: f64 = 0.1;
/// Up to this many aligned sizes are all tried. Beyond it, those seen and a spread of others are.
const MOST_SIZES_TRIED: u32 = 1 << 15;
/// The most candidate sizes times sizes wanted, which is the time and memory that planning takes.
const MOST_WORK: usize = 1 << 26;

/// Fits a [`Ladder`] of token counts, batch sizes or any other one number to traffic.
///
/// No ladder of as many allowed sizes has a lower expected cost. Where more than 32,768 sizes are
/// allowed, it chooses among those that the traffic needs and others about 4% apart.
///
/// ```
/// use snugfit_planner::LadderPlanner;
///
/// let steps = [(90, 500), (300, 20), (700, 400)];
/// let ladder = LadderPlanner::new(1000).traffic(steps).alignment(8).reserve(0.0).plan(3)?;
/// assert_eq!(ladder.sizes(), [96, 704, 1000]);
/// # Ok::<(), snugfit_planner::PlanError>(())
/// ```
#[must_use]
pub struct LadderPlanner<'a> {
    top: u32,
    seen: Vec<(u32, f64)>,
    alignment: u32,
    reserve: f64,
    strict: bool,
    pinned: BTreeSet<u32>,
    forbidden: BTreeSet<u32>,
    cost: Box<dyn Fn(u32) -> f64 + Send + Sync + 'a>,
}

impl<'a> LadderPlanner<'a> {
    /// A planner of ladders that end exactly at `top`.
    pub fn new(top: u32) -> Self {
        Self {
            top,
            seen: Vec::new(),
            alignment: 1,
            reserve: DEFAULT_RESERVE,
            strict: false,
            pinned: BTreeSet::new(),
            forbidden: BTreeSet::new(),
            cost: Box::new(f64::from),
        }
    }

    /// Adds steps, as sizes with their counts. Those of size 0 or above the top are left out,
    /// since no choice of sizes changes what happens to them.
    pub fn traffic(mut self, steps: impl IntoIterator<Item = (u32, u64)>) -> Self {
        let held =
            steps.into_iter().filter(|&(size, count)| count > 0 && (1..=self.top).contains(&size));
        self.seen.extend(held.map(|(size, count)| (size, count as f64)));
        // The plan must not depend on the order of a hash map.
        self.seen.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        self
    }

    /// Makes every size but the top and the pinned ones a multiple of `step`.
    pub fn alignment(self, step: u32) -> Self {
        Self { alignment: step, ..self }
    }

    /// Sets the share of time, from 0 to 1, that is expected to go to steps unlike the given.
    /// The default is 0.05. With 0 the ladder is the best for exactly the given steps.
    pub fn reserve(self, reserve: f64) -> Self {
        Self { reserve, ..self }
    }

    /// Plans for an engine that takes the first size *greater* than the step's, or else the top.
    pub fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    /// Puts these sizes in the ladder. They count towards its length.
    pub fn pin(mut self, sizes: impl IntoIterator<Item = u32>) -> Self {
        self.pinned.extend(sizes);
        self
    }

    /// Keeps these sizes out of the ladder, unless they are pinned or the top.
    pub fn forbid(mut self, sizes: impl IntoIterator<Item = u32>) -> Self {
        self.forbidden.extend(sizes);
        self
    }

    /// Sets the time of a step of each size, in any unit. It must be positive and need not rise
    /// with the size. The default is the size itself.
    pub fn cost(self, cost: impl Fn(u32) -> f64 + Send + Sync + 'a) -> Self {
        Self { cost: Box::new(cost), ..self }
    }

    /// The best ladder of at most `length` sizes. It is shorter if more would save nothing.
    ///
    /// # Errors
    ///
    /// If `length` leaves no room for the top and the pinned sizes, a setting or a cost is out of
    /// range, or the problem is too large.
    pub fn plan(&self, length: usize) -> Result<Ladder, PlanError> {
        PlanError::check_range("the top size", self.top, 1, u32::MAX)?;
        PlanError::check_range("the alignment", self.alignment, 1, u32::MAX)?;
        PlanError::check_range("the reserve", self.reserve, 0, 1)?;
        for &size in &self.pinned {
            PlanError::check_range("a pinned size", size, 1, self.top)?;
        }
        let least = self.pinned.range(..self.top).count() + 1;
        if length < least {
            let (budget, smallest) = (Budget::Buckets(length), Budget::Buckets(least));
            return Err(PlanError::BudgetTooSmall { budget, smallest });
        }

        let sizes = self.candidates();
        let length = length.min(sizes.len());
        let remedy = "ask for fewer sizes or a coarser alignment";
        PlanError::check_size(
            "choices of size",
            sizes.len().saturating_mul(length),
            MOST_WORK,
            remedy,
        )?;
        let mut rungs: Vec<Rung> = (sizes.iter())
            .map(|&size| Rung {
                below: 0.0,
                cost: (self.cost)(size),
                pinned: self.pinned.contains(&size),
            })
            .collect();
        rungs.iter().try_for_each(|rung| PlanError::check_cost(rung.cost))?;
        for (size, weight) in self.demand(&self.seen, self.reserve, sizes.len()) {
            PlanError::check_cost((self.cost)(size))?;
            rungs[sizes.partition_point(|&other| other < self.needed(size))].below += weight;
        }
        for index in 1..rungs.len() {
            rungs[index].below += rungs[index - 1].below;
        }
        Ok(Ladder::new(cheapest(&rungs, length).into_iter().map(|index| sizes[index]))?)
    }

    /// The least size that the engine would pick for a step.
    fn needed(&self, size: u32) -> u32 {
        size.saturating_add(self.strict.into()).min(self.top)
    }

    fn candidates(&self) -> Vec<u32> {
        let (top, step) = (self.top, self.alignment);
        let mut sizes: Vec<u32> = if top / step <= MOST_SIZES_TRIED {
            (1..=top / step).map(|multiple| multiple * step).collect()
        } else {
            let seen =
                self.seen.iter().map(|&(size, _)| axis::align_up(self.needed(size), step, top));
            seen.chain(axis::candidates(1, top, step, [])).collect()
        };
        sizes.retain(|size| !self.forbidden.contains(size));
        axis::sorted(sizes.into_iter().chain(self.pinned.iter().copied()).chain([top]))
    }
}

impl Workload for LadderPlanner<'_> {
    type Step = u32;

    fn cost(&self, size: u32) -> f64 {
        (self.cost)(size)
    }

    fn nearby(&self, size: u32, dice: &mut Dice) -> u32 {
        dice.vary(size, SPREAD, self.top)
    }

    fn imagine(&self, dice: &mut Dice, steps: &mut Vec<(u32, f64)>) {
        steps.push((dice.root_uniform(self.alignment, self.top), 1.0));
    }
}

impl fmt::Debug for LadderPlanner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { top, alignment, reserve, strict, .. } = self;
        (f.debug_struct("LadderPlanner").field("top", top).field("alignment", alignment))
            .field("reserve", reserve)
            .field("strict", strict)
            .finish_non_exhaustive()
    }
}

/// A candidate size.
struct Rung {
    /// The weight of the steps that it holds.
    below: f64,
    cost: f64,
    pinned: bool,
}

/// The indices of the cheapest `length` or fewer rungs that include the last and the pinned ones.
fn cheapest(rungs: &[Rung], length: usize) -> Vec<usize> {
    // `costs[h]` is the least cost of the first `h` rungs' steps, with one more size in each round
    // and the last of them at rung `h - 1`. `links` has each round's choice of the size before.
    let mut costs = vec![f64::INFINITY; rungs.len() + 1];
    costs[0] = 0.0;
    let mut links: Vec<Vec<u32>> = Vec::new();
    let (mut least, mut rounds) = (f64::INFINITY, 0);
    let mut envelope = Envelope::default();
    for round in 1..=length {
        let mut link = vec![0; costs.len()];
        envelope.clear();
        envelope.push(Prefix::EMPTY);
        for (height, rung) in (1..).zip(rungs) {
            let shorter = Prefix { height, weight: rung.below, cost: costs[height] };
            if let Some((before, cost)) = envelope.cheapest(rung.below, rung.cost) {
                (link[height], costs[height]) = (before as u32, cost);
            }
            if rung.pinned {
                envelope.clear();
            }
            if shorter.cost.is_finite() {
                envelope.push(shorter);
            }
        }
        links.push(link);
        if costs[rungs.len()] < least * (1.0 - 1e-12) {
            (least, rounds) = (costs[rungs.len()], round);
        }
    }

    let mut height = rungs.len();
    let chosen = links[..rounds].iter().rev().map_while(|link| {
        let index = height.checked_sub(1)?;
        height = link[height] as usize;
        Some(index)
    });
    chosen.collect()
}
