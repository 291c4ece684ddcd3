//! `snugfit cost`: shows or stores a cost model.

use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::HumanBytes;
use snugfit::bucketing::{Limits, LimitsBuilder, Phase, Shape};
use snugfit::planner::CostModel;

use crate::cost::CostArgs;
use crate::limits::LimitArgs;
use crate::output::{self, Format};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// json is the form that --cost-model reads
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Also store the model in this file, for --cost-model
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    limits: LimitArgs,

    #[command(flatten)]
    cost: CostArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let limits = args.limits.resolve(LimitsBuilder::default())?.limits;
    let model = args.cost.resolve(&limits, None)?;
    let json = serde_json::to_string_pretty(&model)? + "\n";
    if let Some(path) = &args.output {
        output::write_file(path, &json)?;
    }
    output::print(if args.format == Format::Json { json } else { examples(&model, &limits) })?;
    Ok(ExitCode::SUCCESS)
}

/// The model's estimates at the corners of the limits.
fn examples(model: &CostModel, limits: &Limits) -> String {
    let (query, batch) = (limits.longest_query(1), limits.largest_batch(Phase::Decode));
    let shapes = [
        (Phase::Prompt, Shape::new(1, limits.block_size.min(query), 0)),
        (Phase::Prompt, Shape::new(1, query, 0)),
        (Phase::Prompt, Shape::new(1, query, limits.most_prompt_blocks(query))),
        (Phase::Decode, Shape::new(1, 1, 1)),
        (Phase::Decode, Shape::new(batch, 1, limits.most_decode_blocks(batch))),
    ];
    let rows = shapes.map(|(phase, shape)| {
        [
            format!("{phase} {shape}"),
            output::seconds(model.step_micros(phase, shape, limits.block_size_for(phase)) / 1e6),
            output::seconds(model.compile_seconds(shape)),
            HumanBytes(model.graph_bytes(shape) as u64).to_string(),
        ]
    });
    let table = output::table(["Shape", "Step", "Warm-up", "Graph memory"], rows);
    format!("Estimates of the cost model \"{}\"\n\n{table}", model.name())
}
