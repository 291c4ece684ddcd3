//! Plans (batch, query, blocks) buckets for vllm-gaudi.

use std::path;

use anyhow::Context;
use snugfit::bucketing::{Histogram, LimitsBuilder, Plan, Settings, Strategy, lint};
use snugfit::planner::export::{gaudi_file, gaudi_flags, gaudi_variables};
use snugfit::planner::{Planned, Planner};
use snugfit::traffic::Server;

use super::proposal::{Paste, Proposal, fit_alike};
use super::split::Split;
use super::{Format, Job, budget};
use crate::comparison::Judge;
use crate::limits::{LimitArgs, Resolved};
use crate::prose::{self, counted};
use crate::{output, reach, report};

/// A name that will not overwrite the operator's own file.
const PASTED_FILE: &str = "snugfit-buckets.txt";

/// The limits, with a sharing factor that covers what the server ran, unless a flag sets one.
pub(super) fn limits(
    flags: &LimitArgs,
    recorded: LimitsBuilder,
    server: &Server,
) -> anyhow::Result<Resolved> {
    let given = flags.resolve(recorded)?;
    let needed = reach::sharing_factor(&reach::logged_misses(server), &given.limits);
    let raised = flags.resolve(LimitsBuilder { sharing_factor: Some(needed), ..recorded })?;
    if raised.limits != given.limits {
        output::note(format_args!(
            "the server ran decode steps beyond {} times its cache, so this plan has a sharing \
             factor of {needed}; its largest bucket takes more memory to warm up",
            given.limits.sharing_factor
        ));
    }
    Ok(raised)
}

pub(super) fn run(job: &Job) -> anyhow::Result<()> {
    let (args, limits, cost) = (&job.args, &job.resolved.limits, &job.cost);
    let usable = |steps: Histogram| {
        if job.traffic.padded_only { reach::trim_padding(&steps, limits) } else { steps }
    };
    let traffic = usable(job.traffic.histogram());
    let planner = args.choices.for_planner(Planner::new(limits, cost))?;
    let budget = args.budget.given().unwrap_or_default();
    let planned = planner.clone().traffic(&traffic).plan(budget)?;
    let file = gaudi_file(&planned, limits, cost)?;
    let warnings = warnings(job, &planned, &file, &traffic)?;

    if args.format == Format::Gaudi {
        output::note(format_args!(
            "{}, and an estimated {} of warm-up by the cost model {:?}. Budget: {}",
            counted(planned.plan.len() as u64, "bucket"),
            output::seconds(planned.warm_up.as_secs_f64()),
            cost.name(),
            budget::describe(budget)
        ));
        warnings.iter().for_each(output::note);
        if args.report.is_none() && !args.stores_json() {
            // Nothing shows the comparison, which takes a second fit.
            return job.deliver("", "", Some(&file));
        }
    }

    let Split { fit, held_out, description } = Split::new(&job.traffic);
    let (fit, mut held_out) = (usable(fit.histogram), usable(held_out.histogram));
    let trial_planner = planner.traffic(&fit);
    let (trial, judged_on) = if held_out.is_empty() {
        held_out = built_in_steps(job)?;
        (planned.plan.clone(), "the built-in workload, which the plan has not seen")
    } else {
        (fit_alike(&planned.plan, |budget| Ok(trial_planner.plan(budget)?.plan))?, description)
    };
    let proposal = Proposal {
        plan: &planned.plan,
        trial,
        rivals: rivals(job),
        judge: Judge { steps: &held_out, limits, cost },
        judged_on,
        traffic: &traffic,
        views: &report::LANGUAGE_MODEL,
        limits: prose::limits(&job.resolved),
        budget,
        warnings,
        paste: paste(job, &file)?,
    };
    proposal.deliver(job, Some(&file), |most| {
        Ok(trial_planner.curve(most)?.into_iter().map(|planned| planned.plan).collect())
    })
}

fn built_in_steps(job: &Job) -> anyhow::Result<Histogram> {
    let (flags, limits) = (&job.args.traffic, &job.resolved.limits);
    let (trace, _) = flags.trace(None, limits)?;
    Ok(flags.simulator(limits, &job.cost).count(&trace, |_| ())?.0.histogram())
}

/// The engine's two usable strategies with their defaults, and what the server runs on now.
fn rivals(job: &Job) -> Vec<(String, Plan)> {
    let (settings, limits) = (&job.resolved.settings, &job.resolved.limits);
    let mut rivals = Vec::new();
    for strategy in [Strategy::Exponential, Strategy::PaddingAware] {
        let mut defaults = settings.clone();
        (defaults.enabled, defaults.strategy, defaults.file) = (true, strategy, None);
        defaults.axes.clear();
        match defaults.engine_plan(limits) {
            Ok(plan) => rivals.push((strategy.to_string(), plan)),
            Err(error) => output::note(format_args!("not comparing with {strategy}: {error}")),
        }
    }
    let is_chosen = settings.file.is_none()
        && (settings.strategy != Settings::default().strategy || !settings.axes.is_empty());
    let from_variables = || is_chosen.then(|| settings.engine_plan(limits).ok()).flatten();
    if let Some(current) = job.current.clone().or(job.server.plan.clone()).or_else(from_variables) {
        match rivals.iter_mut().find(|(_, plan)| *plan == current) {
            Some((name, _)) => name.push_str(" (current)"),
            None => rivals.push(("current".to_owned(), current)),
        }
    }
    rivals
}

fn warnings(
    job: &Job,
    planned: &Planned,
    file: &str,
    traffic: &Histogram,
) -> anyhow::Result<Vec<String>> {
    let (settings, limits) = (&job.resolved.settings, &job.resolved.limits);
    let mut warnings: Vec<_> = planned.caveats.iter().map(ToString::to_string).collect();
    let misses = reach::logged_misses(&job.server);
    warnings.extend(reach::warning(if traffic.is_empty() { &misses } else { traffic }, limits));
    if job.traffic.padded_only {
        warnings.push(
            "the input has shapes that were already padded, so each overhead leaves out the \
             padding inside the buckets that ran, and flatters them"
                .to_owned(),
        );
    }
    if job.resolved.stated.num_blocks.is_none() {
        warnings.push(format!(
            "the decode buckets assume a cache of {} blocks. Pass the server's own with \
             --num-blocks; it logs \"Usable num_blocks\" as it starts",
            limits.num_blocks
        ));
    }
    // Variables that the planner does not model, such as sliced attention, can still drop a bucket.
    let report = lint::check_file(&file.parse()?, settings, limits)?;
    warnings.extend(report.faults().map(|fault| format!("with the current variables, {fault}")));
    Ok(warnings)
}

fn paste(job: &Job, file: &str) -> anyhow::Result<Paste> {
    let limits = &job.resolved.limits;
    let (writing, path) = match job.args.output.as_ref().filter(|_| !job.args.stores_json()) {
        Some(written) => {
            let path = path::absolute(written)?;
            let path = path.to_str().with_context(|| format!("{written:?} is not UTF-8"))?;
            (String::new(), shlex::try_quote(path)?.into_owned())
        }
        None => {
            (format!("cat > {PASTED_FILE} <<'EOF'\n{file}EOF\n"), format!("\"$PWD/{PASTED_FILE}\""))
        }
    };
    Ok(Paste {
        instructions: "Paste into the server's shell, with your model and other flags:".to_owned(),
        lines: format!(
            "{writing}export VLLM_BUCKETING_FROM_FILE={path}\nexport {}\nvllm serve \"$MODEL\" {}\n",
            gaudi_variables(limits),
            gaudi_flags(limits)
        ),
    })
}
