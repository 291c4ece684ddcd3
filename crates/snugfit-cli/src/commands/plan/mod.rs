//! `snugfit plan`: fits buckets to traffic, for one engine.

mod budget;
mod choices;
mod encoder;
mod gaudi;
mod ladders;
mod proposal;
mod split;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::ValueEnum;
use serde::Serialize;
use snugfit::bucketing::{LimitsBuilder, Plan, PlanFile};
use snugfit::planner::CostModel;
use snugfit::planner::export::Engine;
use snugfit::traffic::{Server, Traffic};

use self::budget::BudgetArgs;
use self::choices::ChoiceArgs;
use crate::cost::CostArgs;
use crate::limits::{LimitArgs, Resolved};
use crate::output;
use crate::stored_plan::StoredPlan;
use crate::traffic::TrafficArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Request traces, server logs, profiles or shape histograms; - is standard input. With none,
    /// the plan follows from the limits alone
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// What to plan for
    #[arg(long, value_enum, default_value_t)]
    engine: Target,

    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Also write the plan to this file: as JSON if its name ends in .json, else as the engine
    /// takes it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also write one self-contained HTML page with charts
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Compare with this bucket file or JSON plan [default: the file that the variables name, else the
    /// buckets in a server log]
    #[arg(long, value_name = "FILE")]
    current: Option<PathBuf>,

    #[command(flatten)]
    budget: BudgetArgs,

    #[command(flatten)]
    choices: ChoiceArgs,

    #[command(flatten)]
    limits: LimitArgs,

    #[command(flatten)]
    traffic: TrafficArgs,

    #[command(flatten)]
    cost: CostArgs,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Target {
    /// vllm-gaudi, or snugfit's own runtime: (batch, query, blocks) buckets
    #[default]
    #[value(alias = "vllm-gaudi")]
    Gaudi,
    /// vLLM's CUDA graphs, with one list
    Vllm,
    /// vLLM 0.36, with separate prefill and decode lists
    VllmSplit,
    /// SGLang 1.0
    Sglang,
    /// SGLang 0.5
    SglangLegacy,
    /// TensorRT-LLM
    #[value(alias = "trtllm")]
    TensorrtLlm,
    /// vLLM on TPU
    Tpu,
    /// AWS Neuron
    Neuron,
    /// An embedding or ranking model: (batch, length) buckets
    Encoder,
}

impl Target {
    /// The engine, if it is one that pads one number at a time.
    fn with_ladders(self) -> Option<Engine> {
        match self {
            Self::Gaudi | Self::Encoder => None,
            Self::Vllm => Some(Engine::Vllm),
            Self::VllmSplit => Some(Engine::VllmSplit),
            Self::Sglang => Some(Engine::Sglang),
            Self::SglangLegacy => Some(Engine::SglangLegacy),
            Self::TensorrtLlm => Some(Engine::TensorRtLlm),
            Self::Tpu => Some(Engine::Tpu),
            Self::Neuron => Some(Engine::Neuron),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    /// A comparison, then the lines to paste
    #[default]
    Text,
    /// Only a vllm-gaudi bucket file
    Gaudi,
    /// Only another engine's flags
    Flags,
    /// A versioned plan that the runtime loads, with the comparison
    Json,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.check_combination()?;
    let current = args.current_file()?;
    let inputs = args.traffic.read(&args.inputs)?;
    let server = inputs.server();
    let recorded = server.limits.or(current.as_ref().map(StoredPlan::limits).unwrap_or_default());
    let resolved = match args.engine {
        Target::Encoder => encoder::limits(&args.limits, recorded)?,
        _ => gaudi::limits(&args.limits, recorded, &server)?,
    };
    let cost = args.cost.resolve(&resolved.limits, Some(&server))?;
    let current =
        current.map(|file| file.plan(&resolved.settings, &resolved.limits)).transpose()?;
    let traffic = inputs.into_traffic(&resolved.limits, &cost)?;

    let job = Job { args, resolved, cost, traffic, server, current };
    match job.args.engine.with_ladders() {
        Some(engine) => ladders::run(&job, engine),
        None if job.args.engine == Target::Encoder => encoder::run(&job),
        None => gaudi::run(&job),
    }?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn check_combination(&self) -> anyhow::Result<()> {
        let has_ladders = self.engine.with_ladders().is_some();
        ensure!(
            self.format != Format::Gaudi || self.engine == Target::Gaudi,
            "--format gaudi is only for --engine gaudi; use --format {}",
            if has_ladders { "flags or json" } else { "json" }
        );
        ensure!(
            self.format != Format::Flags || has_ladders,
            "--format flags is for an --engine that takes its sizes as flags, such as vllm"
        );
        ensure!(
            !has_ladders || (self.report.is_none() && self.current.is_none()),
            "--report and --current are only for --engine gaudi and --engine encoder"
        );
        for path in [&self.output, &self.report].into_iter().flatten() {
            ensure!(
                path.as_os_str() != "-",
                "give a file's name; --format chooses what is printed"
            );
            let is_it = |input: &PathBuf| same_file::is_same_file(input, path).unwrap_or(false);
            ensure!(!self.inputs.iter().any(is_it), "{path:?} is an input; write to another file");
        }
        ensure!(
            self.output.is_none() || self.output != self.report,
            "--output and --report name the same file"
        );
        Ok(())
    }

    /// The file that the server runs on now, if one is named.
    fn current_file(&self) -> anyhow::Result<Option<StoredPlan>> {
        if let Some(path) = &self.current {
            return StoredPlan::open(path).map(Some);
        }
        let variable = self.limits.resolve(LimitsBuilder::default())?.settings.file;
        let Some(path) = variable.filter(|_| self.engine == Target::Gaudi) else { return Ok(None) };
        // The variable may well name the file that this run is about to write.
        let left_out = |error: &_| {
            output::note(format_args!("not comparing with VLLM_BUCKETING_FROM_FILE: {error:#}"));
        };
        Ok(StoredPlan::open(&path).inspect_err(left_out).ok())
    }

    fn stores_json(&self) -> bool {
        let extension = self.output.as_deref().and_then(|path| path.extension());
        extension.is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    }
}

/// Everything that planning starts from.
#[derive(Debug)]
struct Job {
    args: Args,
    resolved: Resolved,
    cost: CostModel,
    traffic: Traffic,
    server: Server,
    /// The buckets of the file that the server runs on now.
    current: Option<Plan>,
}

impl Job {
    /// Writes `--output`, and prints what `--format` asks for.
    ///
    /// `native` is the plan as its engine takes it, if that is not JSON.
    fn deliver(&self, text: &str, json: &str, native: Option<&str>) -> anyhow::Result<()> {
        let native = native.unwrap_or(json);
        if let Some(path) = &self.args.output {
            output::write_file(path, if self.args.stores_json() { json } else { native })?;
        }
        output::print(match self.args.format {
            Format::Text => text,
            Format::Json => json,
            Format::Gaudi | Format::Flags => native,
        })
    }

    /// A stored plan, followed by `details` that a runtime ignores.
    fn json(&self, mut file: PlanFile, details: impl Serialize) -> anyhow::Result<String> {
        #[derive(Serialize)]
        struct Json<'a, T> {
            #[serde(flatten)]
            file: PlanFile,
            engine: Option<&'a str>,
            #[serde(flatten)]
            details: T,
        }
        file.cost_model = Some(self.cost.name().to_owned());
        let engine = self.args.engine.to_possible_value();
        let engine = engine.as_ref().map(|value| value.get_name());
        Ok(serde_json::to_string(&Json { file, engine, details })? + "\n")
    }
}
