//! Chooses the buckets that a replay warms up.

use std::env;
use std::path::PathBuf;

use snugfit::bucketing::{LimitsBuilder, Plan, Settings, Strategy};
use snugfit::planner::{Budget, CostModel, PlanError, Planner};
use snugfit::traffic::Traffic;

use crate::limits::{LimitArgs, Resolved};
use crate::output::count;
use crate::stored_plan::StoredPlan;

/// Set to anything, each says that the user wants the engine's buckets and not ours.
const STRATEGY_VARIABLES: [&str; 2] = ["VLLM_BUCKETING_STRATEGY", "VLLM_EXPONENTIAL_BUCKETING"];

#[derive(Debug, clap::Args)]
pub(super) struct BucketArgs {
    /// Take the buckets, and any limits that it records, from a bucket file or a JSON plan
    #[arg(long, value_name = "FILE", conflicts_with = "strategy")]
    buckets: Option<PathBuf>,

    /// How to choose buckets [default: as the VLLM_* variables say, else fitted]
    #[arg(long, value_enum)]
    strategy: Option<Method>,

    /// Add no buckets for the shapes that a file or strategy lacks, as vllm-gaudi adds none
    #[arg(long)]
    keep_holes: bool,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Method {
    /// Fitted to the first half of the trace, with as many buckets as exp
    Fitted,
    /// vllm-gaudi's default: few buckets and much padding
    Exp,
    /// vllm-gaudi's linear strategy: very many buckets
    Lin,
    /// vllm-gaudi's padding-aware strategy
    Pad,
}

/// The buckets to replay with.
#[derive(Debug)]
pub(super) struct Chosen {
    pub(super) name: &'static str,
    pub(super) description: String,
    pub(super) plan: Plan,
    /// vllm-gaudi's default, unless that is the choice or it has none for these limits.
    pub(super) exp: Option<Plan>,
}

impl BucketArgs {
    /// Opens the bucket file, if there is one, and resolves the limits with what it records.
    pub(super) fn resolve(
        &self,
        limits: &LimitArgs,
    ) -> anyhow::Result<(Option<StoredPlan>, Resolved)> {
        let resolved = limits.resolve(LimitsBuilder::default())?;
        let from_variable = resolved.settings.file.as_ref().filter(|_| self.strategy.is_none());
        let Some(path) = self.buckets.as_ref().or(from_variable) else {
            return Ok((None, resolved));
        };
        let file = StoredPlan::open(path)?;
        let resolved = limits.resolve(file.limits())?;
        Ok((Some(file), resolved))
    }

    /// `traffic` is called only to fit a plan.
    pub(super) fn choose(
        &self,
        file: Option<StoredPlan>,
        Resolved { limits, settings, .. }: &Resolved,
        cost: &CostModel,
        traffic: impl FnOnce() -> anyhow::Result<Traffic>,
    ) -> anyhow::Result<Chosen> {
        let exp = Settings::default().engine_plan(limits).ok();
        let (name, description, plan) = match (file, self.engine_strategy(settings)) {
            (Some(file), _) => ("file", "from the file".into(), file.plan(settings, limits)?),
            (None, Some(strategy)) => {
                let mut settings = settings.clone();
                (settings.strategy, settings.file) = (strategy, None);
                let plan = if self.keep_holes { Settings::engine_plan } else { Settings::plan };
                let plan = plan(&settings, limits)?;
                let description = match (settings.enabled, self.keep_holes) {
                    (false, _) => "none, as VLLM_ENABLE_BUCKETING asks".into(),
                    (true, true) => format!("exactly those of vllm-gaudi's {strategy}"),
                    (true, false) => format!("vllm-gaudi's {strategy}, with its holes filled"),
                };
                (strategy.as_str(), description, plan)
            }
            (None, None) => {
                let traffic = traffic()?;
                let (part, histogram) = match traffic.hold_out(0.5) {
                    Some((earlier, _)) => ("the first half", earlier.histogram),
                    None => ("all", traffic.histogram()),
                };
                let planner = Planner::new(limits, cost).traffic(&histogram);
                let budget = exp.as_ref().map_or(Budget::Knee, |exp| Budget::Buckets(exp.len()));
                let planned = match planner.plan(budget) {
                    Err(PlanError::BudgetTooSmall { smallest, .. }) => planner.plan(smallest),
                    planned => planned,
                }?;
                ("fitted", format!("fitted to {part} of these requests"), planned.plan)
            }
        };

        let mut chosen = Chosen { name, description, exp: exp.filter(|exp| *exp != plan), plan };
        if settings.enabled && !self.keep_holes {
            let given = chosen.plan.len();
            chosen.plan = chosen.plan.complete(limits);
            if let added @ 1.. = chosen.plan.len() - given {
                chosen.description +=
                    &format!(", and {} more to fill its holes", count(added as u64));
            }
        }
        Ok(chosen)
    }

    /// `None` stands for a fitted plan.
    fn engine_strategy(&self, settings: &Settings) -> Option<Strategy> {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        match self.strategy {
            Some(Method::Fitted) => None,
            Some(Method::Exp) => Some(Strategy::Exponential),
            Some(Method::Lin) => Some(Strategy::Linear),
            Some(Method::Pad) => Some(Strategy::PaddingAware),
            None => (STRATEGY_VARIABLES.into_iter().any(is_set) || !settings.enabled)
                .then_some(settings.strategy),
        }
    }
}
