//! Plans the lists of an engine that pads one number at a time.

use serde::Serialize;
use snugfit::bucketing::{Ladder, Limits, Plan, PlanFile};
use snugfit::planner::export::{Axis, AxisCounts, Engine, Exporter, LadderScore, List, Verdict};
use snugfit::traffic::Counts;

use super::choices::list_name;
use super::proposal::{self, Paste};
use super::split::Split;
use super::{Format, Job, budget};
use crate::comparison::percent;
use crate::{output, prose};

#[derive(Serialize)]
struct Details<'a> {
    budget: &'a str,
    judged_on: Option<&'a str>,
    lists: Vec<Outcome<'a>>,
    settings: &'a str,
    warnings: &'a [String],
}

/// One list, fitted and as the engine has it.
#[derive(Serialize)]
struct Outcome<'a> {
    axis: &'static str,
    recommended: &'static str,
    reason: String,
    fitted: Scored<'a>,
    default: Scored<'a>,
}

#[derive(Serialize)]
struct Scored<'a> {
    sizes: &'a Ladder,
    padding_percent: Option<f64>,
    missed_percent: Option<f64>,
}

pub(super) fn run(job: &Job, engine: Engine) -> anyhow::Result<()> {
    let limits = &job.resolved.limits;
    let split = Split::new(&job.traffic);
    let [all, fit, held_out] =
        [&job.traffic.counts(), &split.fit, &split.held_out].map(|part| along_axes(part, limits));
    let axes: Vec<_> = engine.rules(limits).iter().map(|rule| rule.axis).collect();
    let exporter =
        job.args.choices.for_exporter(Exporter::new(engine, limits, &job.cost), &axes)?;
    let export = exporter.traffic(&all).trial(&fit, &held_out).export(job.args.budget.given())?;

    let budget = job.args.budget.given().map_or_else(
        || format!("none given, so each list is at most as long as {engine}'s default"),
        budget::describe,
    );
    let judged_on =
        export.lists.iter().any(|list| list.trial.is_some()).then_some(split.description);
    let warnings = warnings(job, &export.lists, &all);
    let lists: Vec<_> = export.lists.iter().map(Outcome::new).collect();

    let rows = export.lists.iter().zip(&lists).flat_map(|(list, outcome)| {
        let name = list_name(list.rule.axis);
        [(proposal::OURS, &outcome.fitted), ("default", &outcome.default)]
            .map(|(source, scored)| scored.cells(format!("{name}, {source}")))
    });
    let table = output::table(["List", "Sizes", "Padding", "No graph"], rows);
    let mut facts = vec![
        ("Limits", prose::limits(&job.resolved)),
        ("Fitted to", proposal::fitted_to(job, job.traffic.steps())),
        ("Budget", budget.clone()),
    ];
    let by_rule =
        |part| format!("{part}. Padding is counted along each list by {engine}'s own rule");
    facts.extend(judged_on.map(|part| ("Judged on", by_rule(part))));
    facts.extend(lists.iter().map(|list| ("Advice", list.reason.clone())));
    let instructions = if export.settings.is_empty() {
        format!("There is nothing to change: keep {engine}'s defaults.")
    } else {
        format!("{}:", engine.instructions())
    };
    let paste = Paste { instructions, lines: export.settings.clone() };
    let text = proposal::text(&table, &facts, &warnings, &paste);
    if job.args.format == Format::Flags {
        lists.iter().map(|list| &list.reason).chain(&warnings).for_each(output::note);
    }

    let mut file = PlanFile::new(*limits, Plan::default());
    let recommended = |list: &List| (list.rule.axis.to_string(), list.recommended());
    file.ladders = export.lists.iter().map(recommended).collect();
    let settings = &export.settings;
    let details = Details { budget: &budget, judged_on, lists, settings, warnings: &warnings };
    job.deliver(&text, &job.json(file, details)?, Some(settings))
}

fn along_axes(counts: &Counts, limits: &Limits) -> AxisCounts {
    AxisCounts::from_shapes(&counts.histogram, limits)
        .with(Axis::StepTokens, counts.step_tokens.iter())
        .with(Axis::MixedTokens, counts.mixed_step_tokens.iter())
        .with(Axis::PromptLength, counts.prompt_lengths.iter())
        .with(Axis::SequenceLength, counts.longest_sequences.iter())
}

fn warnings(job: &Job, lists: &[List], traffic: &AxisCounts) -> Vec<String> {
    let mut warnings = Vec::new();
    for List { rule, .. } in lists {
        let name = list_name(rule.axis);
        match traffic.along(rule.axis).last() {
            None if job.traffic.steps() > 0 => warnings.push(format!(
                "the input does not tell {name}, so that list follows from the limits alone; a \
                 request trace tells it"
            )),
            Some((largest, _)) if largest > rule.top => warnings.push(format!(
                "{name} reaches {largest} in the input, and the list ends at {}",
                rule.top
            )),
            _ => {}
        }
    }
    if job.traffic.padded_only {
        warnings.push("the input's sizes were already padded, so real ones are smaller".to_owned());
    }
    warnings
}

impl<'a> Outcome<'a> {
    fn new(list: &'a List) -> Self {
        let name = list_name(list.rule.axis);
        let (recommended, why) = match list.verdict {
            Verdict::KeepDefault if list.recommended() == list.rule.default => {
                ("default", "fitting showed no clear gain")
            }
            Verdict::KeepDefault => {
                ("default", "fitting showed no clear gain, so it is only made to end at the limit")
            }
            Verdict::LessPadding => ("fitted", "it pads less"),
            Verdict::Coverage => ("fitted", "it pads no less, but has graphs for more steps"),
            Verdict::Constraints => ("fitted", "the default breaks the budget or another request"),
            _ => ("fitted", "there were no steps to try it on, so its gain is unknown"),
        };
        let scored = |sizes, score: Option<LadderScore>| Scored {
            sizes,
            padding_percent: score.map(|score| score.padding_percent),
            missed_percent: score.map(|score| score.missed_percent),
        };
        Self {
            axis: list.rule.axis.as_str(),
            recommended,
            reason: format!("use the {recommended} list for {name}: {why}"),
            fitted: scored(&list.fitted, list.trial.map(|trial| trial.fitted)),
            default: scored(&list.rule.default, list.trial.map(|trial| trial.default)),
        }
    }
}

impl Scored<'_> {
    fn cells(&self, name: String) -> [String; 4] {
        let share = |value: Option<f64>| value.map_or_else(|| "-".to_owned(), percent);
        let sizes = self.sizes.sizes().len().to_string();
        [name, sizes, share(self.padding_percent), share(self.missed_percent)]
    }
}
