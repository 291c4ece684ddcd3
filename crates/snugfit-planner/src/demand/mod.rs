//! What to plan for: tomorrow's steps, of which today's are only a sample.
//!
//! A plan fitted to a histogram alone is excellent on that histogram and poor on anything else.
//! The optimiser is therefore given a blend of three things: the steps as they were seen, the same
//! steps [nearby], under somewhat more or less load, and a reserve for [any](prior) traffic
//! that a scheduler with these limits could produce.
//!
//! Shares are shares of device time, so a step's weight is its share divided by its cost. The
//! weighted cost of a plan is then one plus its expected overhead.

mod dice;
pub(crate) mod nearby;
pub(crate) mod prior;

pub(crate) use self::dice::Dice;

/// How device time is divided between the three kinds of step.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Blend {
    seen: f64,
    nearby: f64,
    anything: f64,
}

/// Traffic of this many steps is trusted half as much as an endless amount.
const HALF_TRUSTED_STEPS: f64 = 20.0;
/// The part of the trusted share that is taken exactly as seen. It keeps sharp features sharp,
/// such as a system prompt or a benchmark's fixed length.
const TAKEN_AS_SEEN: f64 = 0.7;

const DRAWS_PER_CANDIDATE: usize = 8;
const FEWEST_DRAWS: usize = 2000;
const MOST_DRAWS: usize = 20_000;

impl Blend {
    /// The blend for `steps` observed steps, with at least `reserve` kept for any traffic.
    /// No reserve means no doubt: the steps are taken exactly as seen.
    pub(crate) fn new(steps: f64, reserve: f64) -> Self {
        if reserve == 0.0 && steps > 0.0 {
            return Self { seen: 1.0, nearby: 0.0, anything: 0.0 };
        }
        let trusted = (1.0 - reserve) * steps / (steps + HALF_TRUSTED_STEPS);
        let seen = trusted * TAKEN_AS_SEEN;
        Self { seen, nearby: trusted - seen, anything: 1.0 - trusted }
    }
}

/// One kind of workload: what its steps cost, and how they vary.
pub(crate) trait Workload {
    /// The size of one step.
    type Step: Copy;

    /// The time that a step takes without padding, above zero.
    fn cost(&self, step: Self::Step) -> f64;

    /// A step that the traffic which produced `step` could produce on another day.
    fn nearby(&self, step: Self::Step, dice: &mut Dice) -> Self::Step;

    /// Adds the steps of one piece of work from any traffic, each with its count.
    fn imagine(&self, dice: &mut Dice, steps: &mut Vec<(Self::Step, f64)>);

    /// The weighted steps to plan for, given those `seen` and their counts. The more
    /// `candidates` there are for buckets, the more steps it takes to fill them smoothly.
    fn demand(
        &self,
        seen: &[(Self::Step, f64)],
        reserve: f64,
        candidates: usize,
    ) -> Vec<(Self::Step, f64)> {
        let blend = Blend::new(seen.iter().map(|(_, count)| count).sum(), reserve);
        let time = |steps: &[(Self::Step, f64)]| -> f64 {
            steps.iter().map(|&(step, count)| count * self.cost(step)).sum()
        };
        let seen_time = time(seen);
        let mut demand: Vec<_> =
            seen.iter().map(|&(step, count)| (step, blend.seen * count / seen_time)).collect();
        let draws =
            candidates.saturating_mul(DRAWS_PER_CANDIDATE).clamp(FEWEST_DRAWS, MOST_DRAWS) as f64;
        let mut dice = Dice::default();

        if blend.nearby > 0.0 {
            // Each step is drawn from in proportion to its time, and fractions carry over.
            let mut owed = 0.5;
            for &(step, count) in seen {
                owed += draws * count * self.cost(step) / seen_time;
                while owed >= 1.0 {
                    let step = self.nearby(step, dice.shake());
                    demand.push((step, blend.nearby / draws / self.cost(step)));
                    owed -= 1.0;
                }
            }
        }
        if blend.anything > 0.0 {
            for _ in 0..draws as usize {
                let start = demand.len();
                self.imagine(dice.shake(), &mut demand);
                let scale = blend.anything / draws / time(&demand[start..]);
                demand[start..].iter_mut().for_each(|(_, count)| *count *= scale);
            }
        }
        demand
    }
}
