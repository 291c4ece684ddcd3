//! What a replay prints at its end.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use serde::Serialize;
use snugfit::Bucket;
use snugfit::bucketing::{Limits, Plan};
use snugfit::monitor::LateCompiles;
use snugfit::planner::{CostModel, Score};
use snugfit::traffic::Skipped;

use super::buckets::Chosen;
use super::steps::Totals;
use crate::limits::Resolved;
use crate::output::{self, Format, count, seconds};

pub(super) struct Summary<'a> {
    pub(super) source: &'a str,
    pub(super) device: &'a str,
    pub(super) probe: &'a str,
    pub(super) resolved: &'a Resolved,
    pub(super) cost: &'a CostModel,
    pub(super) chosen: &'a Chosen,
    pub(super) requests: u64,
    pub(super) skipped: &'a Skipped,
    pub(super) warm_up: Duration,
    pub(super) late: LateCompiles<Bucket>,
    pub(super) totals: &'a Totals,
}

#[derive(Serialize)]
struct Json<'a> {
    limits: Limits,
    device: &'a str,
    requests: u64,
    skipped: BTreeMap<&'static str, u64>,
    steps: u64,
    #[serde(flatten)]
    replayed: Row<'a>,
    compiles_after_warmup: u64,
    real_tokens: u64,
    padded_tokens: u64,
    warmup_seconds: f64,
    host_ns_per_step: u64,
    cost_model: &'a str,
    /// vllm-gaudi's default on the same steps. Scored, not run.
    exp: Option<Row<'a>>,
    note: String,
}

/// One plan, judged on the replayed steps.
#[derive(Serialize)]
struct Row<'a> {
    plan: &'a str,
    buckets: usize,
    overhead_percent: f64,
    misses: u64,
}

impl Summary<'_> {
    pub(super) fn print(&self, format: Format) -> anyhow::Result<()> {
        let Self { resolved, chosen, totals, .. } = self;
        let exp = chosen.exp.as_ref().map(|plan| self.row("exp", plan));
        let json = Json {
            limits: resolved.limits,
            device: self.device,
            requests: self.requests,
            skipped: self.skipped.iter().map(|(reason, n)| (reason.as_str(), n)).collect(),
            steps: totals.steps,
            replayed: Row { misses: totals.misses, ..self.row(chosen.name, &chosen.plan) },
            compiles_after_warmup: self.late.total.compiled,
            real_tokens: totals.real_tokens,
            padded_tokens: totals.padded_tokens,
            warmup_seconds: self.warm_up.as_secs_f64(),
            host_ns_per_step: (totals.host_time.as_nanos() / u128::from(totals.steps.max(1)))
                as u64,
            cost_model: self.cost.name(),
            exp,
            note: format!(
                "No language model ran: {}. Each step matched its unpadded request.",
                self.probe
            ),
        };
        match format {
            Format::Json => output::print_json(&json),
            Format::Text => output::print(self.text(&json)?),
        }
    }

    fn row<'a>(&self, name: &'a str, plan: &Plan) -> Row<'a> {
        let score = Score::new(plan, &self.totals.shapes, &self.resolved.limits, self.cost);
        let (overhead_percent, misses) = (score.overhead_percent(), score.missed_steps());
        Row { plan: name, buckets: plan.len(), overhead_percent, misses }
    }

    fn text(&self, json: &Json<'_>) -> Result<String, std::fmt::Error> {
        let mut text = format!("{}\n", self.resolved);
        let (requests, steps) = (count(json.requests), count(json.steps));
        write!(text, "Replayed {requests} requests of {} in {steps} steps", self.source)?;
        match json.skipped.values().sum() {
            0 => writeln!(text, " on {}.", self.device),
            left_out => writeln!(text, " on {}; {} left out.", self.device, count(left_out)),
        }?;
        writeln!(text, "Buckets: {}.\n", self.chosen.description)?;

        let replayed = (format!("{} (replayed)", json.replayed.plan), &json.replayed);
        let exp = json.exp.as_ref().map(|row| ("vllm-gaudi's exp".to_owned(), row));
        let rows = [replayed].into_iter().chain(exp).map(|(name, row)| {
            let overhead = format!("{:.1}%", row.overhead_percent);
            [name, count(row.buckets as u64), overhead, count(row.misses)]
        });
        text += &output::table(["Plan", "Buckets", "Overhead", "Misses"], rows);

        writeln!(text, "\nWarm-up: {}", seconds(json.warmup_seconds))?;
        writeln!(text, "Compiles after warm-up: {}", count(json.compiles_after_warmup))?;
        let mut late: Vec<_> = self.late.by_shape.iter().collect();
        late.sort_by_key(|&(bucket, late)| (std::cmp::Reverse(late.stall), *bucket));
        for (bucket, late) in late.iter().take(5) {
            writeln!(text, "  {bucket} stalled a step for {}", seconds(late.stall.as_secs_f64()))?;
        }
        let host = seconds(json.host_ns_per_step as f64 / 1e9);
        writeln!(text, "Host time to look up, pad and upload: {host} a step\n")?;
        writeln!(text, "Overhead is an estimate, from the cost model \"{}\".", json.cost_model)?;
        writeln!(text, "{}", json.note.replace(". ", ".\n"))?;
        Ok(text)
    }
}
