//! An encoder's grid as a plan that a runtime can load.

use snugfit_bucketing::{Histogram, Limits, Phase, Plan, Shape};

use super::engine::doubling;
use super::spend::{self, Candidate};
use crate::{Budget, CostModel, GridPlanner, PlanError, Score};

/// Plans for a model without a cache. Its steps are prompts with no blocks: up to `max_num_seqs`
/// rows of up to `max_model_len` tokens.
#[derive(Debug, Clone, Copy)]
pub struct Encoder<'a> {
    /// The two limits that apply.
    pub limits: &'a Limits,
    /// The source of step times, compile times and graph memory.
    pub cost: &'a CostModel,
    /// What every length but the longest is a multiple of.
    pub alignment: u32,
}

impl Encoder<'_> {
    /// The grid that suits `traffic` best within `budget`.
    ///
    /// # Errors
    ///
    /// If the budget is too small, or is an overhead or the knee and there is no traffic.
    pub fn plan(&self, traffic: &Histogram, budget: Budget) -> Result<Plan, PlanError> {
        let Self { limits, cost, alignment } = *self;
        let prompts = traffic.iter_unsorted().filter(|&(phase, ..)| phase == Phase::Prompt);
        let planner = GridPlanner::new(limits.max_num_seqs, limits.max_model_len)
            .traffic(prompts.map(|(_, shape, count)| (shape.batch, shape.query, count)))
            .alignment(alignment)
            .cost(|batch, length| cost.step_micros(Phase::Prompt, Shape::new(batch, length, 0), 0));
        spend::within(budget, 1, cost, |count| {
            let plan = Plan { prompt: planner.plan(count)?.into(), ..Plan::default() };
            let tally = Score::new(&plan, traffic, limits, cost).total();
            let overhead_percent = (tally.steps > 0).then(|| tally.overhead_percent());
            Ok(Candidate { buckets: plan.prompt.iter().collect(), plan, overhead_percent })
        })
    }

    /// The usual grid: batches that double from 1 and lengths that double from the alignment,
    /// each ending at its limit.
    pub fn powers_of_two(&self) -> Plan {
        let axis = |first: u32, top| {
            doubling(first.max(1)).take_while(move |&size| size < top).chain([top])
        };
        let rows = axis(1, self.limits.max_num_seqs).flat_map(|batch| {
            axis(self.alignment, self.limits.max_model_len)
                .map(move |length| Shape::new(batch, length, 0))
        });
        Plan::new(rows, [])
    }
}
