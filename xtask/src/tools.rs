//! Finds the tools that the checks need, or installs them under `target/tools`.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

const PLUGIN_VARIABLE: &str = "SNUGFIT_PJRT_PLUGIN";

/// Says loudly that a check cannot run. A CI machine must be able to run everything.
pub(crate) fn skip(what: &str, why: &anyhow::Error) -> Result<()> {
    if env::var("CI").is_ok_and(|value| value == "true") {
        bail!("{what} cannot run, and with CI=true nothing may be skipped: {why:#}");
    }
    eprintln!("SKIPPED: {what}: {why:#}");
    Ok(())
}

fn folder(sh: &Shell) -> PathBuf {
    sh.current_dir().join("target/tools")
}

pub(crate) fn cargo_deny(sh: &Shell) -> Result<PathBuf> {
    if cmd!(sh, "cargo-deny --version").read().is_ok() {
        return Ok("cargo-deny".into());
    }
    let root = folder(sh).join("deny");
    let deny = root.join("bin/cargo-deny");
    if !deny.exists() {
        cmd!(sh, "cargo install --quiet --locked --debug --root {root} cargo-deny@0.19.0").run()?;
    }
    Ok(deny)
}

/// A Python that has the packages of `xtask/requirements.txt`.
pub(crate) fn python(sh: &Shell) -> Result<PathBuf> {
    let root = folder(sh).join("python");
    let python = root.join("bin/python");
    if !root.join("bin/pip").exists() {
        cmd!(sh, "python3 -m venv {root}").run()?;
    }
    cmd!(sh, "{python} -m pip install --quiet --requirement xtask/requirements.txt").run()?;
    Ok(python)
}

/// Points later commands at XLA's CPU plugin, unless the user has chosen a plugin.
pub(crate) fn provide_pjrt_plugin(sh: &Shell) -> Result<()> {
    if sh.var_os(PLUGIN_VARIABLE).is_none() {
        match fetch_pjrt_plugin(sh) {
            Ok(plugin) => sh.set_var(PLUGIN_VARIABLE, plugin),
            Err(why) => skip("the PJRT tests", &why)?,
        }
    }
    Ok(())
}

fn fetch_pjrt_plugin(sh: &Shell) -> Result<PathBuf> {
    let root = folder(sh).join("pjrt");
    let plugin = root.join("xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so");
    if !plugin.exists() {
        let python = python(sh)?;
        let wheel = ["--no-deps", "--require-hashes", "--requirement", "xtask/pjrt-plugin.txt"];
        cmd!(sh, "{python} -m pip install --quiet --target {root} {wheel...}").run()?;
    }
    Ok(plugin)
}
