//! `snugfit buckets`: what vllm-gaudi would generate, without starting it.

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use snugfit::bucketing::{
    LimitsBuilder, PlanFile, SettingsError, Strategy,
    lint::{self, Problem},
};

use crate::limits::LimitArgs;
use crate::output::{self, Format};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Use this strategy, whatever strategy or file the variables name
    #[arg(long, value_parser = strategy_parser())]
    strategy: Option<Strategy>,

    /// Text is in the syntax of a bucket file
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    limits: LimitArgs,
}

/// Parses a strategy's name, and lists the names in help and completions.
pub(crate) fn strategy_parser() -> impl TypedValueParser<Value = Strategy> {
    PossibleValuesParser::new(Strategy::ALL.map(Strategy::as_str)).try_map(|name| name.parse())
}

#[derive(Serialize)]
struct Json {
    source: String,
    notes: Vec<String>,
    #[serde(flatten)]
    plan: PlanFile,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The engine does not read a file's header, so neither does its dry run.
    let mut resolved = args.limits.resolve(LimitsBuilder::default())?;
    if let Some(strategy) = args.strategy {
        (resolved.settings.strategy, resolved.settings.file) = (strategy, None);
    }
    let report = lint::check(&resolved.settings, &resolved.limits)?;

    let (mut notes, mut other_faults) = (Vec::new(), 0);
    for finding in &report.findings {
        match finding.problem {
            Problem::MissingPhase { phase } => Err(SettingsError::MissingPhase { phase })?,
            Problem::Disabled | Problem::Syntax { .. } | Problem::Unused(_) => {
                notes.push(finding.to_string());
            }
            _ => other_faults += usize::from(finding.is_fault()),
        }
    }
    if other_faults > 0 {
        notes.push(format!("`snugfit check` lists the faults of these buckets ({other_faults})"));
    }
    notes.iter().for_each(output::note);

    let source = match &resolved.settings.file {
        Some(path) => format!("the file {path:?}"),
        None => format!("the {} strategy", resolved.settings.strategy),
    };
    match args.format {
        Format::Text => {
            output::print(format!(
                "# vllm-gaudi's buckets from {source}\n# {resolved}\n{}",
                report.plan
            ))?;
        }
        Format::Json => {
            let plan = PlanFile::new(resolved.limits, report.plan);
            output::print_json(&Json { source, notes, plan })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
