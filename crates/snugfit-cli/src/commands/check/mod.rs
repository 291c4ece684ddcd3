//! `snugfit check`: a dry run of a bucket file or the current variables, for people and for CI.

mod diagnosis;
mod finding;
mod subject;
mod usage;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use snugfit::bucketing::lint::Severity;
use snugfit::bucketing::{Limits, Plan};

use self::diagnosis::Diagnosis;
use self::finding::Finding;
use self::subject::Subject;
use self::usage::Usage;
use crate::comparison;
use crate::cost::CostArgs;
use crate::limits::LimitArgs;
use crate::output::{self, Format};
use crate::prose::{self, counted};
use crate::stored_plan::StoredPlan;
use crate::traffic::TrafficArgs;

/// The exit status when there is a fault.
const FAULT: u8 = 1;
/// Text shows this many findings of each severity.
const FINDINGS_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A bucket file or a JSON plan; - is standard input [default: what the VLLM_* variables
    /// give, or if none is set the buckets in a server log]
    #[arg(value_name = "BUCKET_FILE")]
    file: Option<PathBuf>,

    /// Also score the buckets on these traces, logs, profiles or histograms
    #[arg(long = "traffic", value_name = "INPUT", num_args = 1..)]
    inputs: Vec<PathBuf>,

    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    limits: LimitArgs,

    #[command(flatten)]
    traffic: TrafficArgs,

    #[command(flatten)]
    cost: CostArgs,
}

/// Everything that a check found. Its field names are a public format.
#[derive(Debug, Serialize)]
struct Outcome {
    source: String,
    limits: Limits,
    #[serde(skip)]
    limits_line: String,
    cost_model: String,
    /// The model that the file was fitted under, if it says.
    planned_cost_model: Option<String>,
    buckets: usize,
    warm_up_seconds: f64,
    faults: usize,
    findings: Vec<Finding>,
    diagnosis: Option<Diagnosis>,
    traffic: Option<Usage>,
    /// The buckets that the engine ends up with.
    plan: Plan,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = args.file.clone().or(args.limits.resolve(Default::default())?.settings.file);
    let file = path.as_deref().map(open).transpose()?;
    let inputs = args.traffic.read(&args.inputs)?;
    let server = inputs.server();
    let header = file.as_ref().map(StoredPlan::limits).unwrap_or_default();
    let resolved = args.limits.resolve(server.limits.or(header))?;
    let limits = &resolved.limits;
    let cost = args.cost.resolve(limits, Some(&server))?;
    let traffic = inputs.into_traffic(limits, &cost)?;

    let planned_cost_model = file.as_ref().and_then(StoredPlan::cost_model).map(str::to_owned);
    let subject = Subject::new(path.as_deref().zip(file), &server, &resolved)?;
    let usage = Usage::new(&subject, &traffic, &server, limits, &cost)?;
    let diagnosis = Diagnosis::new(&subject, usage.as_ref(), &server, limits, &cost);
    let mut findings = subject.findings(limits, &cost);
    findings.extend(usage.iter().flat_map(Usage::findings));
    findings.extend(diagnosis.as_ref().and_then(|diagnosis| diagnosis.finding(&subject)));
    findings.sort_by_key(Finding::severity);

    let outcome = Outcome {
        limits: *limits,
        limits_line: prose::limits(&resolved),
        cost_model: cost.name().to_owned(),
        planned_cost_model,
        buckets: subject.plan.len(),
        warm_up_seconds: comparison::warm_up_seconds(
            subject.plan.iter().map(|(_, bucket)| bucket),
            &cost,
        ),
        faults: findings.partition_point(|finding| finding.severity() == Severity::Fault),
        source: subject.name,
        findings,
        diagnosis,
        traffic: usage,
        plan: subject.plan,
    };
    match args.format {
        Format::Text => output::print(outcome.to_string()),
        Format::Json => output::print_json(&outcome),
    }?;
    Ok(if outcome.faults > 0 { ExitCode::from(FAULT) } else { ExitCode::SUCCESS })
}

/// `plan` takes traffic where `check` takes buckets, which is easy to mix up.
fn open(path: &Path) -> anyhow::Result<StoredPlan> {
    StoredPlan::open(path).map_err(|error| match path.extension().and_then(|end| end.to_str()) {
        Some("log" | "csv" | "jsonl" | "gz") => {
            error.context("expected a bucket file; a log or a trace goes after --traffic")
        }
        _ => error,
    })
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = counted(self.buckets as u64, "bucket");
        let warm_up = output::seconds(self.warm_up_seconds);
        let mut estimates =
            format!("times and overhead are from the cost model {:?}", self.cost_model);
        if let Some(planned) =
            self.planned_cost_model.as_ref().filter(|&name| *name != self.cost_model)
        {
            estimates += &format!("; the file was planned under {planned:?}");
        }
        f.write_str(&prose::facts(&[
            ("Checked", format!("{}: {size}, {warm_up} of warm-up", self.source)),
            ("Limits", self.limits_line.clone()),
            ("Estimates", estimates),
        ]))?;

        let (faults, advice) = self.findings.split_at(self.faults);
        for findings in [faults, advice].into_iter().filter(|findings| !findings.is_empty()) {
            let lead = format!("{}: ", findings[0].severity());
            writeln!(f)?;
            for finding in findings.iter().take(FINDINGS_SHOWN) {
                f.write_str(&prose::paragraph(&lead, finding.to_string()))?;
            }
            if let more @ 1.. = findings.len().saturating_sub(FINDINGS_SHOWN) {
                writeln!(f, "{lead}and {more} more, which --format json lists")?;
            }
        }
        if let Some(diagnosis) = &self.diagnosis {
            write!(f, "\n{diagnosis}")?;
        }
        if let Some(usage) = &self.traffic {
            write!(f, "\n{usage}")?;
        }
        match self.faults {
            0 => writeln!(f, "\nNo faults."),
            faults => writeln!(f, "\n{}.", counted(faults as u64, "fault")),
        }
    }
}
