//! The `snugfit` command: dispatch and exit status.

mod commands {
    pub(crate) mod buckets;
    pub(crate) mod check;
    pub(crate) mod completions;
    pub(crate) mod cost;
    pub(crate) mod plan;
    pub(crate) mod replay;
    pub(crate) mod shapes;
    pub(crate) mod watch;
}
mod comparison;
mod cost;
mod document;
mod interrupt;
mod limits;
mod output;
mod prose;
mod reach;
mod report;
mod stored_plan;
mod traffic;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::Level;

/// The exit status for bad input or usage, which is also clap's.
const BAD_INPUT: u8 = 2;

/// Plan, check and replay shape buckets for accelerators that need fixed shapes.
#[derive(Debug, Parser)]
#[command(name = "snugfit", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Log each resolved setting and other detail to standard error
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Fit buckets to traffic, and compare them with what the engine would use
    Plan(Box<commands::plan::Args>),
    /// Find what vllm-gaudi would drop, miss or crash on, and explain a server's stalls
    Check(Box<commands::check::Args>),
    /// Print the buckets that vllm-gaudi would generate for these limits and variables
    Buckets(commands::buckets::Args),
    /// Turn traces, logs, profiles or metrics into a histogram of step shapes
    Shapes(Box<commands::shapes::Args>),
    /// Show, derive, fit or store the cost model behind the estimates
    Cost(Box<commands::cost::Args>),
    /// Warm up, then send each step of a trace through the runtime and a probe program
    Replay(Box<commands::replay::Args>),
    /// Follow an unpatched server's log or profile, and serve padding and compile metrics
    Watch(commands::watch::Args),
    /// Print a shell's completion script
    Completions(commands::completions::Args),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(if cli.verbose { Level::DEBUG } else { Level::WARN })
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();

    let outcome = match cli.command {
        Command::Plan(args) => commands::plan::run(*args),
        Command::Check(args) => commands::check::run(*args),
        Command::Buckets(args) => commands::buckets::run(args),
        Command::Shapes(args) => commands::shapes::run(*args),
        Command::Cost(args) => commands::cost::run(*args),
        Command::Replay(args) => commands::replay::run(*args),
        Command::Watch(args) => commands::watch::run(args),
        Command::Completions(args) => commands::completions::run(args),
    };
    outcome.unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(BAD_INPUT)
    })
}
