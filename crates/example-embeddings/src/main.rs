//! Sentence embeddings with all-MiniLM-L6-v2 on XLA, and a measurement of what buckets buy.
//!
//! Start reading at `embedder.rs`, which holds all the serving code.
#![allow(clippy::print_stderr, reason = "progress goes to standard error")]

mod bert;
mod compare;
mod embedder;
mod hub;
mod model;
mod prediction;
mod stablehlo;
mod stream;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, value_parser};
use snugfit::pjrt::{PLUGIN_VARIABLE, PjrtOptions};

use crate::embedder::{Embedder, bucket, powers_of_two};
use crate::model::{MAX_LENGTH, Model};

/// Sentence embeddings with all-MiniLM-L6-v2 on XLA.
#[derive(Parser)]
struct Args {
    /// The shared library of a PJRT plugin
    #[arg(long, global = true, value_name = "FILE", env = PLUGIN_VARIABLE)]
    pjrt_plugin: Option<PathBuf>,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: download them]
    #[arg(long, global = true, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// The most texts in a batch
    #[arg(long, global = true, default_value_t = 16, value_parser = value_parser!(u32).range(1..=1024))]
    max_batch: u32,
    /// The most tokens in a text; a longer one is cut
    #[arg(long, global = true, default_value_t = MAX_LENGTH,
          value_parser = value_parser!(u32).range(2..=i64::from(MAX_LENGTH)))]
    max_length: u32,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print each text's embedding as a line of JSON
    Embed {
        #[arg(required = true)]
        texts: Vec<String>,
    },
    /// Time four ways of choosing shapes on a stream of paragraphs
    Compare {
        /// A UTF-8 text file, in which an empty line ends a paragraph
        prose: PathBuf,
        /// How many batches to time
        #[arg(long, default_value = "100")]
        steps: NonZeroUsize,
        /// For the batch sizes
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Time a warm-up with an empty disk cache, and then again with the full one
    WarmUp,
}

fn main() -> ExitCode {
    let Err(error) = run(&Args::parse()) else { return ExitCode::SUCCESS };
    if error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::from(2)
}

fn run(args: &Args) -> Result<()> {
    let plugin = (args.pjrt_plugin.as_ref())
        .with_context(|| format!("name a PJRT plugin with --pjrt-plugin or {PLUGIN_VARIABLE}"))?;
    let load = |options: PjrtOptions| {
        let device = options.open(plugin)?;
        Model::load(&args.model.clone().map_or_else(hub::fetch, Ok)?, device)
    };
    let limits = (args.max_batch, args.max_length);
    let mut out = io::stdout().lock();

    match &args.command {
        Command::Embed { texts } => {
            let model = load(PjrtOptions::default())?;
            let rows = model.tokenize(texts, args.max_length)?;
            let batches = rows.chunks(args.max_batch as usize);
            // Every batch is known already, so only their buckets need warming.
            let powers = powers_of_two(limits);
            let grid = batches.clone().map(|rows| bucket(&powers, rows)).collect();
            let mut embedder = Embedder::warm_up(&model, grid, limits)?;
            for rows in batches {
                for vector in embedder.embed(rows)? {
                    writeln!(out, "{}", serde_json::to_string(&vector)?)?;
                }
            }
        }
        Command::Compare { prose, steps, seed } => {
            let text = fs::read_to_string(prose)
                .with_context(|| format!("cannot read {} as UTF-8 text", prose.display()))?;
            let model = load(PjrtOptions::default())?;
            let rows = model.tokenize(&stream::paragraphs(&text), args.max_length)?;
            let stream = stream::batches(&rows, args.max_batch, *seed);
            writeln!(out, "{}", compare::run(&model, &stream, limits, steps.get())?)?;
        }
        Command::WarmUp => {
            let (scratch, grid) = (tempfile::tempdir()?, powers_of_two(limits));
            // Each opens the device anew, so that only the files carry over.
            let seconds = |cached: bool| {
                eprintln!("Warming up {} graphs", grid.len());
                let model = load(PjrtOptions::default().cache(scratch.path().join("cache")))?;
                let Embedder { programs, warm_up, .. } =
                    Embedder::warm_up(&model, grid.clone(), limits)?;
                let mut programs = grid.iter().filter_map(|bucket| programs.get(&bucket));
                ensure!(programs.all(|p| p.was_cached() == cached), "the disk cache was not used");
                Ok(warm_up.as_secs_f64())
            };
            let (graphs, first, second) = (grid.len(), seconds(false)?, seconds(true)?);
            writeln!(
                out,
                "| Graphs | First warm-up | Second warm-up | Faster by |\n|--:|--:|--:|--:|"
            )?;
            writeln!(out, "| {graphs} | {first:.1} s | {second:.2} s | {:.1}× |", first / second)?;
        }
    }
    Ok(())
}
