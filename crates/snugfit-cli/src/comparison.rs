//! Plans side by side, on the same steps.

use serde::Serialize;
use snugfit::bucketing::{Histogram, Limits, Plan, Shape};
use snugfit::planner::{CostModel, Score};

use crate::output;

/// One plan's figures. All but the counts are the cost model's estimates.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) buckets: usize,
    pub(crate) warm_up_seconds: f64,
    pub(crate) graph_bytes: u64,
    /// Nothing if no step found a bucket.
    pub(crate) overhead_percent: Option<f64>,
    /// Nothing if there were no steps.
    pub(crate) missed_steps: Option<u64>,
}

impl Row {
    pub(crate) const HEADER: [&str; 5] = ["Plan", "Buckets", "Warm-up", "Overhead", "Misses"];

    /// The size of `plan`, and the overhead and misses of `score`.
    pub(crate) fn new(name: &str, plan: &Plan, score: &Score, cost: &CostModel) -> Self {
        let (served, missed) = (score.total().steps, score.missed_steps());
        let buckets = || plan.iter().map(|(_, bucket)| bucket);
        Self {
            name: name.to_owned(),
            buckets: plan.len(),
            warm_up_seconds: warm_up_seconds(buckets(), cost),
            graph_bytes: buckets().map(|bucket| cost.graph_bytes(bucket)).sum::<f64>() as u64,
            overhead_percent: (served > 0).then(|| score.overhead_percent()),
            missed_steps: (served > 0 || missed > 0).then_some(missed),
        }
    }

    /// The figures under [`Self::HEADER`].
    pub(crate) fn cells(&self) -> [String; 5] {
        [
            self.name.clone(),
            output::count(self.buckets as u64),
            output::seconds(self.warm_up_seconds),
            self.overhead_percent.map_or_else(|| "-".to_owned(), percent),
            self.missed_steps.map_or_else(|| "-".to_owned(), output::count),
        ]
    }
}

/// The steps that plans are judged on, and what prices them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub(crate) steps: &'a Histogram,
    pub(crate) limits: &'a Limits,
    pub(crate) cost: &'a CostModel,
}

impl Judge<'_> {
    pub(crate) fn score(&self, plan: &Plan) -> Score {
        Score::new(plan, self.steps, self.limits, self.cost)
    }

    pub(crate) fn row(&self, name: &str, plan: &Plan) -> Row {
        Row::new(name, plan, &self.score(plan), self.cost)
    }
}

pub(crate) fn warm_up_seconds(buckets: impl Iterator<Item = Shape>, cost: &CostModel) -> f64 {
    buckets.fold(0.0, |sum, bucket| sum + cost.compile_seconds(bucket))
}

pub(crate) fn percent(value: f64) -> String {
    format!("{value:.1}%")
}
