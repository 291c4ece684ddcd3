//! The flags that choose, derive or fit a cost model.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::HumanBytes;
use snugfit::bucketing::{Limits, Phase, Shape};
use snugfit::planner::CostModel;
use snugfit::planner::cost::{Architecture, BucketCost, Card, Timing};
use snugfit::traffic::Server;

use crate::{document, output};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Cost model (default: an 8B bf16 model on one card)")]
pub(crate) struct CostArgs {
    /// A model stored by `snugfit cost --format json`
    #[arg(long, value_name = "FILE", conflicts_with = "model_config")]
    cost_model: Option<PathBuf>,

    /// Derive a model from this Hugging Face config.json and a card
    #[arg(long, value_name = "FILE")]
    model_config: Option<PathBuf>,

    /// The card for --model-config
    #[arg(long, requires = "model_config", ignore_case = true, value_parser = known_card())]
    card: Option<(&'static str, Card)>,

    /// The card's peak 16-bit matrix throughput
    #[arg(long, value_name = "X", requires = "model_config", hide_short_help = true)]
    teraflops: Option<f64>,

    /// The card's peak memory bandwidth
    #[arg(long, value_name = "X", requires = "model_config", hide_short_help = true)]
    terabytes_per_second: Option<f64>,

    /// Cards that share the model [default: 1]
    #[arg(long, value_name = "N", requires = "model_config", alias = "tensor-parallel")]
    tensor_parallel_size: Option<NonZeroU32>,

    /// Bits for each weight [default: from the configuration]
    #[arg(long, value_name = "N", requires = "model_config", hide_short_help = true)]
    weight_bits: Option<NonZeroU32>,

    /// Bits for each value in the KV cache [default: from the configuration]
    #[arg(long, value_name = "N", requires = "model_config", hide_short_help = true)]
    cache_bits: Option<NonZeroU32>,

    /// Fit step times to a CSV of phase,batch,query,blocks,seconds
    #[arg(long, value_name = "FILE")]
    step_times: Option<PathBuf>,

    /// Fit compile times to a CSV with the same columns
    #[arg(long, value_name = "FILE", conflicts_with = "seconds_per_graph")]
    compile_times: Option<PathBuf>,

    /// The warm-up time of one bucket [default: from a server log, else 5]
    #[arg(long, value_name = "X")]
    seconds_per_graph: Option<f64>,

    /// The device memory that one bucket keeps [default: 16, and more for long prompts]
    #[arg(long, value_name = "X", hide_short_help = true)]
    mib_per_graph: Option<f64>,
}

impl CostArgs {
    /// The model that the flags ask for. Its name tells where each part came from.
    ///
    /// What a `server` logged of its warm-up replaces only the default's guesses.
    pub(crate) fn resolve(
        &self,
        limits: &Limits,
        server: Option<&Server>,
    ) -> anyhow::Result<CostModel> {
        let mut model = match (&self.cost_model, &self.model_config) {
            (Some(path), _) => serde_json::from_str(&document::read(path)?)
                .with_context(|| format!("{} is not a cost model", path.display()))?,
            (None, Some(path)) => self.derive(path)?,
            (None, None) => CostModel::default(),
        };
        let mut name = vec![model.name().to_owned()];

        if let Some(path) = &self.step_times {
            model = fit_steps(model, path, limits).with_context(|| path.display().to_string())?;
            name.push(format!("steps fitted to {}", file_name(path)));
        }
        let compile_time = |model: &CostModel| model.compile_seconds(Shape::new(1, 1, 0));
        let logged = server
            .and_then(|server| server.seconds_per_graph)
            .filter(|&seconds| seconds > 0.0)
            .filter(|_| compile_time(&model) == compile_time(&CostModel::default()));
        if let Some(path) = &self.compile_times {
            let fitted = timings(path).and_then(|compiles| Ok(model.fit_compiles(&compiles)?));
            model = fitted.with_context(|| path.display().to_string())?;
            name.push(format!("compiles fitted to {}", file_name(path)));
        } else if let Some(seconds) = self.seconds_per_graph.or(logged) {
            model = model.with_compile_seconds(BucketCost::flat(seconds))?;
            let source = if self.seconds_per_graph.is_some() { "" } else { " as logged" };
            name.push(format!("{} a graph{source}", output::seconds(seconds)));
        }
        if let Some(mib) = self.mib_per_graph {
            model = model.with_graph_bytes(BucketCost::flat(mib * f64::from(1 << 20)))?;
            name.push(format!("{mib} MiB a graph"));
        } else if let Some(bytes) = server.and_then(|server| server.bytes_per_graph)
            && bytes > 0.0
            && self.cost_model.is_none()
        {
            model = model.with_graph_bytes(BucketCost::flat(bytes))?;
            name.push(format!("{} a graph as logged", HumanBytes(bytes as u64)));
        }
        Ok(model.with_name(name.join(", ").replace(char::is_control, " ")))
    }

    fn derive(&self, path: &Path) -> anyhow::Result<CostModel> {
        let mut model = Architecture::from_config(&document::read(path)?)
            .with_context(|| path.display().to_string())?;
        model.weight_bits = self.weight_bits.map_or(model.weight_bits, NonZeroU32::get);
        model.cache_bits = self.cache_bits.map_or(model.cache_bits, NonZeroU32::get);

        let known = self.card.map(|(_, card)| card);
        let (Some(teraflops), Some(terabytes_per_second)) = (
            self.teraflops.or(known.map(|card| card.teraflops)),
            self.terabytes_per_second.or(known.map(|card| card.terabytes_per_second)),
        ) else {
            bail!("--model-config needs --card, or both --teraflops and --terabytes-per-second");
        };
        let card = Card { teraflops, terabytes_per_second };
        let card_name = match self.card {
            Some((name, known)) if known == card => name.to_owned(),
            _ => format!("{teraflops} TFLOPS and {terabytes_per_second} TB/s"),
        };
        let cards = self.tensor_parallel_size.unwrap_or(NonZeroU32::MIN);
        let billions = model.read_parameters / 1e9;
        let name = format!("{billions:.1}B at {} bits on {cards} x {card_name}", model.weight_bits);
        Ok(CostModel::derive(name, &model, card, cards)?)
    }
}

fn known_card() -> impl TypedValueParser<Value = (&'static str, Card)> {
    PossibleValuesParser::new(Card::KNOWN.map(|(name, _)| name)).try_map(|given| {
        let known = Card::KNOWN.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        known.ok_or("no such card")
    })
}

/// Fits each timed phase, and tells how close the fit came.
fn fit_steps(mut model: CostModel, path: &Path, limits: &Limits) -> anyhow::Result<CostModel> {
    let all = timings(path)?;
    anyhow::ensure!(!all.is_empty(), "there are no timings to fit a cost model to");
    for phase in Phase::ALL {
        let steps: Vec<_> = all.iter().copied().filter(|step| step.phase == phase).collect();
        if steps.is_empty() {
            output::note(format_args!(
                "no {phase} step was timed; those keep {}'s estimates",
                model.name().escape_debug()
            ));
            continue;
        }
        let block_size = limits.block_size_for(phase);
        model = model.fit_steps(&steps, block_size)?;
        let errors =
            || steps.iter().map(|&step| 100.0 * model.relative_error(step, block_size).abs());
        output::note(format_args!(
            "the fit is {:.1}% from the {} timed {phase} steps on average, and {:.1}% at worst",
            errors().sum::<f64>() / steps.len() as f64,
            steps.len(),
            errors().fold(0.0, f64::max),
        ));
    }
    Ok(model)
}

fn timings(path: &Path) -> anyhow::Result<Vec<Timing>> {
    let rows = snugfit::traffic::read_timings(document::open(path)?)?;
    Ok(rows.into_iter().map(|(phase, shape, seconds)| Timing { phase, shape, seconds }).collect())
}

fn file_name(path: &Path) -> impl std::fmt::Display {
    path.file_name().unwrap_or(path.as_os_str()).display()
}
