//! Project tasks, run as `cargo xtask TASK`.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "a command-line tool")]

mod bench;
mod ci;
mod dependencies;
mod install;
mod manual;
mod markdown;
mod tools;

use std::path::Path;

use anyhow::bail;
use xshell::Shell;

const USAGE: &str = "\
usage: cargo xtask ci [STEP...]    run every check, or only the named steps
       cargo xtask bench [FILTER]  time each operation beside its baselines";

/// The published libraries. Each but the last is also a feature of the last, the facade.
const LIBRARIES: [&str; 11] = [
    "snugfit-bucketing",
    "snugfit-padding",
    "snugfit-monitor",
    "snugfit-metrics",
    "snugfit-device",
    "snugfit-hpu",
    "snugfit-pjrt",
    "snugfit-cuda",
    "snugfit-traffic",
    "snugfit-planner",
    "snugfit",
];

fn main() -> anyhow::Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize()?);
    // The tasks look for build products under `target/`, wherever the user's own builds go.
    sh.set_var("CARGO_TARGET_DIR", sh.current_dir().join("target"));

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first() {
        Some((task, steps)) if task == "ci" => ci::run(&sh, steps),
        Some((task, filter)) if task == "bench" && filter.len() < 2 => {
            bench::run(&sh, filter.first())
        }
        _ => bail!(USAGE),
    }
}
