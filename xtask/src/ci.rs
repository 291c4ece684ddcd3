//! `cargo xtask ci`: every check, the same on a laptop as on a CI machine.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use xshell::{Shell, cmd};

use crate::{LIBRARIES, dependencies, install, manual, tools};

type Step = fn(&Shell) -> Result<()>;

/// Quick checks come first, so that most mistakes show within seconds.
const STEPS: [(&str, Step); 11] = [
    ("format", format),
    ("clippy", clippy),
    ("check", check),
    ("python", python),
    ("deny", deny),
    ("dependencies", dependencies::check),
    ("test", test),
    ("bench", bench),
    ("manual", manual::check),
    ("rustdoc", rustdoc),
    ("install", install::check),
];

pub(crate) fn run(sh: &Shell, chosen: &[String]) -> Result<()> {
    let names = STEPS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no step `{unknown}`; choose from {}", names.join(", "));
    }
    for (name, step) in STEPS {
        if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            let start = Instant::now();
            step(sh).with_context(|| format!("step `{name}` failed"))?;
            eprintln!("== {name}: done in {:.0?}\n", start.elapsed());
        }
    }
    Ok(())
}

fn format(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    Ok(cmd!(sh, "cargo fmt --check --manifest-path crates/fuzz/Cargo.toml").run()?)
}

fn clippy(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo clippy --locked --workspace --all-targets --all-features -- -D warnings")
        .run()?;
    Ok(cmd!(sh, "cargo clippy --manifest-path crates/fuzz/Cargo.toml -- -D warnings").run()?)
}

/// Cargo merges features across a workspace, which hides a missing one. So: one crate at a time.
fn check(sh: &Shell) -> Result<()> {
    for name in LIBRARIES.into_iter().chain(["snugfit-cli"]) {
        cmd!(sh, "cargo check --quiet --package {name}").run()?;
    }
    let facade = ["check", "--quiet", "--package", "snugfit", "--no-default-features"];
    cmd!(sh, "cargo {facade...}").run()?;
    for feature in facade_features(sh)? {
        cmd!(sh, "cargo {facade...} --features {feature}").run()?;
    }
    Ok(cmd!(sh, "cargo {facade...} --all-features").run()?)
}

fn facade_features(sh: &Shell) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    #[derive(Deserialize)]
    struct Package {
        name: String,
        features: BTreeMap<String, Vec<String>>,
    }
    let json = cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?;
    let Metadata { packages } = serde_json::from_str(&json)?;
    let facade = packages.into_iter().find(|package| package.name == "snugfit");
    Ok(facade.context("the facade is not in the workspace")?.features.into_keys().collect())
}

fn python(sh: &Shell) -> Result<()> {
    let python = match tools::python(sh) {
        Ok(python) => python,
        Err(why) => return tools::skip("the Python checks", &why),
    };
    cmd!(sh, "{python} -m ruff check --no-cache .").run()?;
    cmd!(sh, "{python} -m ruff format --check --no-cache xtask").run()?;
    Ok(cmd!(sh, "{python} -m mypy --strict --cache-dir target/mypy xtask").run()?)
}

fn deny(sh: &Shell) -> Result<()> {
    let deny = tools::cargo_deny(sh)?;
    cmd!(sh, "{deny} check --hide-inclusion-graph bans licenses sources").run()?;
    if cmd!(sh, "{deny} fetch db").ignore_stderr().run().is_ok() {
        cmd!(sh, "{deny} check --disable-fetch advisories").run()?;
    } else {
        eprintln!("SKIPPED: security advisories, because their database cannot be reached");
    }
    Ok(())
}

fn test(sh: &Shell) -> Result<()> {
    tools::provide_pjrt_plugin(sh)?;
    // A test that skips itself says so on standard error, which capturing would hide.
    Ok(cmd!(sh, "cargo test --locked --workspace --all-features -- --nocapture").run()?)
}

/// Under `cargo test`, criterion runs each benchmark once.
fn bench(sh: &Shell) -> Result<()> {
    tools::provide_pjrt_plugin(sh)?;
    let report = cmd!(sh, "cargo test --quiet --workspace --all-features --bench '*'").read()?;
    let ran = report.lines().filter(|line| *line == "Success").count();
    ensure!(ran > 0, "no benchmark ran");
    eprintln!("{ran} benchmarks ran once");
    Ok(())
}

fn rustdoc(sh: &Shell) -> Result<()> {
    let _strict = sh.push_env("RUSTDOCFLAGS", "-D warnings");
    Ok(cmd!(sh, "cargo doc --quiet --workspace --no-deps --all-features").run()?)
}
