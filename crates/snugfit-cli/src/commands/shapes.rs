//! `snugfit shapes`: any input as a histogram of step shapes.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use snugfit::planner::CostModel;
use snugfit::traffic::Traffic;

use crate::limits::LimitArgs;
use crate::output::{self, count, note};
use crate::traffic::TrafficArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Traces, logs, profiles, benchmark results, metrics pages or histograms; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// CSV has the columns phase,batch,query,blocks,count
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Write the histogram to this file instead of standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,

    #[command(flatten)]
    limits: LimitArgs,

    #[command(flatten)]
    traffic: TrafficArgs,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "text")]
    Csv,
    Json,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let inputs = args.traffic.read(&args.inputs)?;
    let server = inputs.server();
    let resolved = args.limits.resolve(server.limits)?;
    let mut traffic = inputs.into_traffic(&resolved.limits, &CostModel::default())?;
    if traffic.requests > 0 {
        note(format_args!("requests were scheduled on a simulated server. {resolved}"));
    }
    if traffic.steps() == 0 {
        ensure!(!server.misses.is_empty(), "found no step and no miss in the input");
        note("these are only the shapes that missed, so they are no picture of the traffic");
        traffic.merge(Traffic::from(server.misses));
    }
    let text = match args.format {
        Format::Csv => traffic.to_csv(),
        Format::Json => serde_json::to_string(&traffic.to_stored())? + "\n",
    };
    output::write_file(&args.output, text)?;
    note(format_args!("{} steps in all", count(traffic.steps())));
    Ok(ExitCode::SUCCESS)
}
