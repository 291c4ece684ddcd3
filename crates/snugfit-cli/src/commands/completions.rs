//! `snugfit completions`: completion scripts for the common shells.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The shell to complete for
    shell: Shell,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    // `generate` panics on a failed write, so it gets a writer that cannot fail.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "snugfit", &mut script);
    output::print(script)?;
    Ok(ExitCode::SUCCESS)
}
