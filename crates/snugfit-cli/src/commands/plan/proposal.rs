//! A plan of shapes as the operator sees it: beside its rivals, and ready to paste.

use serde::Serialize;
use snugfit::bucketing::{Histogram, Plan, PlanFile};
use snugfit::planner::{Budget, PlanError};

use super::{Job, budget};
use crate::comparison::{Judge, Row};
use crate::output;
use crate::prose::{self, counted};
use crate::report::{Report, View};

/// What our plan is called in comparisons.
pub(super) const OURS: &str = "snugfit";
/// The report's curve is flat long before this many buckets, and slow to draw after.
const LONGEST_CURVE: usize = 1000;

#[derive(Debug)]
pub(super) struct Proposal<'a> {
    /// The plan that is handed over, fitted to all of the input.
    pub(super) plan: &'a Plan,
    /// A plan of the same size that has not seen `judge`'s steps.
    pub(super) trial: Plan,
    pub(super) rivals: Vec<(String, Plan)>,
    pub(super) judge: Judge<'a>,
    /// What `judge`'s steps are, to follow the words "judged on".
    pub(super) judged_on: &'static str,
    /// All of the input.
    pub(super) traffic: &'a Histogram,
    pub(super) views: &'a [View],
    pub(super) limits: String,
    pub(super) budget: Budget,
    pub(super) warnings: Vec<String>,
    pub(super) paste: Paste,
}

/// Lines to copy, and where they go.
#[derive(Debug)]
pub(super) struct Paste {
    pub(super) instructions: String,
    pub(super) lines: String,
}

#[derive(Serialize)]
struct Details<'a> {
    budget: String,
    buckets: usize,
    warm_up_seconds: f64,
    judged_on: &'a str,
    judged_steps: u64,
    padded_only: bool,
    comparison: &'a [Row],
    warnings: &'a [String],
}

impl Proposal<'_> {
    /// Prints and writes everything that the arguments ask for.
    ///
    /// `curve` makes trial plans of growing size, up to about the size that it is given.
    pub(super) fn deliver(
        &self,
        job: &Job,
        native: Option<&str>,
        curve: impl FnOnce(usize) -> Result<Vec<Plan>, PlanError>,
    ) -> anyhow::Result<()> {
        let ours = Row::new(OURS, self.plan, &self.judge.score(&self.trial), &job.cost);
        let rivals = self.rivals.iter().map(|(name, plan)| self.judge.row(name, plan));
        let rows: Vec<_> = [ours].into_iter().chain(rivals).collect();
        let facts = self.facts(job, &rows[0]);

        if let Some(path) = &job.args.report {
            let rivals = rows.iter().map(|row| row.buckets).max().unwrap_or(0);
            let curve = curve(rivals.max(2 * self.plan.len()).min(LONGEST_CURVE))?;
            output::write_file(path, self.report(&rows, &facts, &curve)?)?;
        }

        let details = Details {
            budget: budget::describe(self.budget),
            buckets: self.plan.len(),
            warm_up_seconds: rows[0].warm_up_seconds,
            judged_on: self.judged_on,
            judged_steps: self.judge.steps.total(),
            padded_only: job.traffic.padded_only,
            comparison: &rows,
            warnings: &self.warnings,
        };
        let json = job.json(PlanFile::new(job.resolved.limits, self.plan.clone()), details)?;
        let table = output::table(Row::HEADER, rows.iter().map(Row::cells));
        job.deliver(&text(&table, &facts, &self.warnings, &self.paste), &json, native)
    }

    fn report(
        &self,
        rows: &[Row],
        facts: &[(&str, String)],
        curve: &[Plan],
    ) -> askama::Result<String> {
        let point = |plan: &Plan| Some((plan.len(), self.judge.row(OURS, plan).overhead_percent?));
        let mut curve: Vec<_> = curve.iter().chain([&self.trial]).filter_map(point).collect();
        curve.sort_by_key(|&(buckets, _)| buckets);
        let steps = if self.traffic.is_empty() { self.judge.steps } else { self.traffic };
        let report = Report {
            plan: self.plan,
            views: self.views,
            rows,
            curve: &curve,
            traffic: steps,
            score: &Judge { steps, ..self.judge }.score(self.plan),
            facts,
            warnings: &self.warnings,
            instructions: &self.paste.instructions,
            lines: &self.paste.lines,
        };
        report.html()
    }

    fn facts(&self, job: &Job, ours: &Row) -> Vec<(&'static str, String)> {
        let mut budget = budget::describe(self.budget);
        if let Budget::GraphMemory(_) = self.budget {
            budget += &format!("; the plan has {}", Budget::GraphMemory(ours.graph_bytes));
        }
        let mut facts = vec![
            ("Limits", self.limits.clone()),
            ("Fitted to", fitted_to(job, self.traffic.total())),
            ("Budget", budget),
        ];
        if let steps @ 1.. = self.judge.steps.total() {
            facts.push(("Judged on", format!("{}: {}", counted(steps, "step"), self.judged_on)));
        }
        let model = job.cost.name();
        facts
            .push(("Estimates", format!("warm-up and overhead are from the cost model {model:?}")));
        facts
    }
}

/// Fits a plan as large as `plan`, or else the smallest that there is.
pub(super) fn fit_alike(
    plan: &Plan,
    fit: impl Fn(Budget) -> Result<Plan, PlanError>,
) -> Result<Plan, PlanError> {
    match fit(Budget::Buckets(plan.len())) {
        Err(PlanError::BudgetTooSmall { smallest, .. }) => fit(smallest),
        fitted => fitted,
    }
}

/// What a plan was fitted to, given the steps that were of use to it.
pub(super) fn fitted_to(job: &Job, steps: u64) -> String {
    match (steps, job.traffic.requests) {
        (0, _) => "the limits alone".to_owned(),
        (_, 0) => format!("all {} of the input", counted(steps, "step")),
        (_, requests) => format!(
            "all {} of the input, with {} run through a simulated scheduler",
            counted(steps, "step"),
            counted(requests, "request")
        ),
    }
}

/// The default output of every engine.
pub(super) fn text(
    table: &str,
    facts: &[(&str, String)],
    warnings: &[String],
    Paste { instructions, lines }: &Paste,
) -> String {
    let warnings: String =
        warnings.iter().map(|warning| prose::paragraph("Beware: ", warning)).collect();
    let parts =
        [table, &prose::facts(facts), &warnings, &prose::paragraph("", instructions), lines];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
