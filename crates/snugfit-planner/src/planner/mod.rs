//! Plans the buckets of an LLM server.

mod additions;
mod problem;
mod sheet;
mod speculation;

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use snugfit_bucketing::{Histogram, Limits, Phase, Plan, Shape};

pub use self::additions::Addition;
use self::problem::{Currency, Problem};
use crate::optimiser::Search;
use crate::{Budget, CostModel, PlanError, Score};

/// The share of device time kept for traffic unlike the given.
const DEFAULT_RESERVE: f64 = 0.25;
/// At the knee, doubling the buckets would save this share of the traffic's time.
const KNEE_SAVING: f64 = 0.02;

/// Fits buckets to a server's limits and, if there is any, its traffic.
///
/// Every plan holds every reachable shape, and vllm-gaudi keeps and warms each of its buckets.
/// The same input always gives the same plan.
///
/// ```
/// use snugfit_bucketing::{Limits, Phase, Shape};
/// use snugfit_planner::{Budget, CostModel, Planner};
///
/// let limits = Limits { max_num_seqs: 16, max_model_len: 4096, ..Limits::default() };
/// let pin = Shape::new(1, 1000, 0);
/// let planned = Planner::new(&limits, &CostModel::default())
///     .pin(Phase::Prompt, pin)
///     .plan(Budget::Buckets(20))?;
///
/// assert_eq!(planned.plan.len(), 20);
/// assert!(planned.plan.prompt.contains(pin));
/// # Ok::<(), snugfit_planner::PlanError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Planner<'a> {
    limits: Limits,
    cost: &'a CostModel,
    traffic: Option<&'a Histogram>,
    alignment: Alignment,
    reserve: f64,
    pinned: BTreeSet<(Phase, Shape)>,
    forbidden: BTreeSet<(Phase, Shape)>,
}

/// What each axis of a bucket is a multiple of. The largest value of an axis need not be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Alignment {
    /// For prompt queries; the block size if `None`. A Mamba chunk size applies as well.
    pub query: Option<u32>,
    /// For the context blocks of prompts; 1 by default.
    pub prompt_blocks: u32,
    /// For decode batches; 1 by default.
    pub decode_batch: u32,
    /// For decode blocks; 32 by default.
    pub decode_blocks: u32,
}

impl Default for Alignment {
    fn default() -> Self {
        Self { query: None, prompt_blocks: 1, decode_batch: 1, decode_blocks: 32 }
    }
}

/// A plan, with the cost model's estimates for it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Planned {
    /// Every bucket that gets compiled.
    pub plan: Plan,
    /// What to write in a vllm-gaudi bucket file. It is the plan itself, except with speculative
    /// decoding, where the engine derives the other decode buckets from these.
    pub entries: Plan,
    /// The time to compile and warm up the buckets.
    pub warm_up: Duration,
    /// The device memory that their graphs keep.
    pub graph_bytes: u64,
    /// The overhead on the traffic that was planned for, in percent. Other traffic from the same
    /// source will have a little more. With no traffic, the overhead expected of any workload.
    pub overhead_percent: f64,
    /// The steps that no bucket file can keep vllm-gaudi from compiling late.
    pub caveats: Vec<Caveat>,
}

/// Steps for which vllm-gaudi runs a shape that is not in its plan, whatever the bucket file says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caveat {
    /// Prompts with cached context, under merged prefill.
    MergedPrefillWithContext,
    /// Speculative steps with some, but not all, of their draft tokens.
    PartialSpeculation,
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MergedPrefillWithContext => {
                "with merged prefill, vllm-gaudi ignores a bucket's context size, so prompts with \
                 cached context can still compile after warm-up"
            }
            Self::PartialSpeculation => {
                "vllm-gaudi has no buckets for a step with only some of its draft tokens, so such \
                 steps can still compile after warm-up"
            }
        })
    }
}

impl<'a> Planner<'a> {
    /// A planner that knows only the limits.
    pub fn new(limits: &Limits, cost: &'a CostModel) -> Self {
        Self {
            limits: *limits,
            cost,
            traffic: None,
            alignment: Alignment::default(),
            reserve: DEFAULT_RESERVE,
            pinned: BTreeSet::new(),
            forbidden: BTreeSet::new(),
        }
    }

    /// Fits the plan to these steps. Shapes beyond the limits do not influence it, and
    /// [`Score`] reports those that it then misses.
    pub fn traffic(self, traffic: &'a Histogram) -> Self {
        Self { traffic: Some(traffic), ..self }
    }

    /// Replaces the default alignment.
    pub fn alignment(self, alignment: Alignment) -> Self {
        Self { alignment, ..self }
    }

    /// Sets the share of device time, from 0 to 1, that is expected to go to traffic unlike the
    /// given. The default is 0.25. With 0 the plan is fitted to exactly the given steps.
    pub fn reserve(self, reserve: f64) -> Self {
        Self { reserve, ..self }
    }

    /// Puts this bucket in every plan, aligned or not. It counts towards the budget.
    pub fn pin(mut self, phase: Phase, bucket: Shape) -> Self {
        self.pinned.insert((phase, bucket));
        self
    }

    /// Keeps exactly this bucket out of every plan.
    pub fn forbid(mut self, phase: Phase, bucket: Shape) -> Self {
        self.forbidden.insert((phase, bucket));
        self
    }

    /// The plan with the least expected overhead that the search finds within `budget`. It leaves
    /// some of the budget if more buckets would save nothing.
    ///
    /// # Errors
    ///
    /// If the budget is too small, a setting is invalid, a pinned bucket would not be warmed, a
    /// reachable shape has no bucket that is allowed, or the problem is too large.
    pub fn plan(&self, budget: Budget) -> Result<Planned, PlanError> {
        match budget {
            Budget::Buckets(count) => self.within(budget, Currency::Buckets, count as f64),
            Budget::WarmUp(time) => {
                self.within(budget, Currency::Microseconds, time.as_micros() as f64)
            }
            Budget::GraphMemory(bytes) => self.within(budget, Currency::Bytes, bytes as f64),
            Budget::Overhead(percent) => self.fewest_under(percent),
            Budget::Knee => self.knee(),
        }
    }

    /// Plans of growing size, from the smallest to the first with at least `buckets` buckets, if
    /// that many are of use. Each is up to about 1.6 times the one before. It takes about as
    /// long as planning the largest.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan), apart from the budget.
    pub fn curve(&self, buckets: usize) -> Result<Vec<Planned>, PlanError> {
        let problem = Problem::new(self, Currency::Buckets)?;
        let mut curve: Vec<Planned> = Vec::new();
        for search in problem.start()?.descent() {
            let planned = self.describe(&problem, &search);
            let size = planned.plan.len();
            if curve.last().is_none_or(|last| last.plan.len() < size) {
                curve.push(planned);
            }
            if size >= buckets {
                break;
            }
        }
        Ok(curve)
    }

    fn within(
        &self,
        budget: Budget,
        currency: Currency,
        amount: f64,
    ) -> Result<Planned, PlanError> {
        let problem = Problem::new(self, currency)?;
        let start = problem.start()?;
        let least = start.spend();
        if least > amount {
            let smallest = match currency {
                Currency::Buckets => Budget::Buckets(least as usize),
                Currency::Microseconds => Budget::WarmUp(Duration::from_micros(least as u64)),
                Currency::Bytes => Budget::GraphMemory(least as u64),
            };
            return Err(PlanError::BudgetTooSmall { budget, smallest });
        }
        Ok(self.describe(&problem, &start.within(amount)))
    }

    fn fewest_under(&self, percent: f64) -> Result<Planned, PlanError> {
        PlanError::check_range("the overhead in percent", percent, 0, 1e9)?;
        let problem = Problem::new(self, Currency::Buckets)?;
        let (mut too_few, mut lowest) = (None::<Search<'_>>, f64::INFINITY);
        for search in problem.start()?.descent() {
            let mut best = self.describe(&problem, &search);
            if best.overhead_percent > percent {
                lowest = lowest.min(best.overhead_percent);
                too_few = Some(search);
                continue;
            }
            let Some(too_few) = too_few else { return Ok(best) };
            let (mut low, mut high) = (too_few.spend(), search.spend());
            while high - low > 1.0 {
                let middle = ((low + high) / 2.0).floor();
                let planned = self.describe(&problem, &too_few.clone().grown_to(middle));
                if planned.overhead_percent <= percent {
                    (high, best) = (middle, planned);
                } else {
                    low = middle;
                }
            }
            return Ok(best);
        }
        let smallest = Budget::Overhead((lowest * 100.0).ceil() / 100.0);
        Err(PlanError::BudgetTooSmall { budget: Budget::Overhead(percent), smallest })
    }

    fn knee(&self) -> Result<Planned, PlanError> {
        let problem = Problem::new(self, Currency::Buckets)?;
        Ok(self.describe(&problem, &problem.start()?.until_doubling_saves(KNEE_SAVING)))
    }

    fn describe(&self, problem: &Problem, search: &Search<'_>) -> Planned {
        let entries = problem.entries(search);
        let plan: Plan = (entries.iter())
            .flat_map(|(phase, entry)| {
                speculation::compiled(&self.limits, phase, entry).map(move |b| (phase, b))
            })
            .collect();
        let total = |currency: Currency| {
            plan.iter().map(|(_, bucket)| currency.spend(self.cost, bucket)).sum::<f64>() as u64
        };
        let score = self.traffic.map(|traffic| Score::new(&plan, traffic, &self.limits, self.cost));
        let overhead_percent = match score.map(|score| score.total()) {
            Some(tally) if tally.steps > 0 => tally.overhead_percent(),
            _ => (100.0 * (search.cost() - 1.0)).max(0.0),
        };
        let caveats = [
            self.limits.merged_prefill.then_some(Caveat::MergedPrefillWithContext),
            (self.limits.num_speculative_tokens > 1).then_some(Caveat::PartialSpeculation),
        ];
        Planned {
            warm_up: Duration::from_micros(total(Currency::Microseconds)),
            graph_bytes: total(Currency::Bytes),
            overhead_percent,
            caveats: caveats.into_iter().flatten().collect(),
            plan,
            entries,
        }
    }

    fn entry_limits(&self) -> Limits {
        speculation::entry_limits(&self.limits)
    }

    /// The reachable steps of the traffic, as entries of a bucket file, with their counts.
    fn seen(&self) -> Vec<((Phase, Shape), f64)> {
        let entry = |phase, shape| (phase, speculation::entry_for(&self.limits, phase, shape));
        (self.traffic.into_iter().flatten())
            .filter(|&(phase, shape, _)| self.limits.is_reachable(phase, shape))
            .map(|(phase, shape, count)| (entry(phase, shape), count as f64))
            .collect()
    }

    /// The time of the step that an entry of a bucket file stands for.
    fn step_micros(&self, (phase, entry): (Phase, Shape)) -> f64 {
        let step = speculation::step_for(&self.limits, phase, entry);
        self.cost.step_micros(phase, step, self.limits.block_size_for(phase))
    }
}
