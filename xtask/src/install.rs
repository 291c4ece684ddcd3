//! Uses the crates as a stranger would: from packages and from git, outside the checkout.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use xshell::{Shell, cmd};

use crate::{LIBRARIES, manual, markdown, tools};

/// The version of every crate in the workspace, this one included.
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn check(sh: &Shell) -> Result<()> {
    tools::provide_pjrt_plugin(sh)?;
    let checkout = sh.current_dir();
    // One build folder for all the projects, so that each dependency is compiled once.
    let _lean = sh.push_env("CARGO_PROFILE_DEV_DEBUG", "false");
    let _target = sh.push_env("CARGO_TARGET_DIR", checkout.join("target/install"));

    let scratch = sh.create_temp_dir()?;
    let unpacked = unpack_packages(sh, scratch.path())?;
    let command = unpacked.join(format!("snugfit-cli-{VERSION}"));
    use_everything(
        sh,
        scratch.path(),
        &format!("version = {VERSION:?}"),
        &["--path", &command.to_string_lossy()],
    )?;

    if cmd!(sh, "git rev-parse HEAD").read().is_err() {
        return tools::skip("installing from git", &anyhow!("this is not a git checkout"));
    }
    let scratch = sh.create_temp_dir()?;
    let url = format!("file://{}", checkout.display());
    let source = ["--git", &url, "--locked", "snugfit-cli"];
    use_everything(sh, scratch.path(), &format!("git = {url:?}"), &source)
}

/// Packages every crate, and makes the results stand in for the registry's below `scratch`.
fn unpack_packages(sh: &Shell, scratch: &Path) -> Result<PathBuf> {
    let names: Vec<_> = LIBRARIES.into_iter().chain(["snugfit-cli"]).collect();
    let packages = names.iter().map(|name| format!("--package={name}"));
    // Building each example below is a stricter test than cargo's own verification.
    cmd!(
        sh,
        "cargo package --quiet --no-verify --allow-dirty --target-dir {scratch} {packages...}"
    )
    .run()?;

    let unpacked = sh.create_dir(scratch.join("unpacked"))?;
    for name in names {
        let archive = scratch.join(format!("package/{name}-{VERSION}.crate"));
        // Packages carry a fixed date, which cargo would take for "already built".
        cmd!(sh, "tar -xmzf {archive} -C {unpacked}").quiet().run()?;
    }
    let mut config = "[patch.crates-io]\n".to_owned();
    for name in LIBRARIES {
        writeln!(config, "{name} = {{ path = \"unpacked/{name}-{VERSION}\" }}")?;
    }
    sh.write_file(scratch.join(".cargo/config.toml"), config)?;
    Ok(unpacked)
}

/// Runs each library's README example in a project of its own, then installs and runs the command.
fn use_everything(sh: &Shell, scratch: &Path, dependency: &str, source: &[&str]) -> Result<()> {
    for name in LIBRARIES {
        let readme = sh.read_file(format!("crates/{name}/README.md"))?;
        let example = markdown::blocks(&readme, "rust").next();
        let project = scratch.join(format!("try-{name}"));
        sh.write_file(project.join("src/main.rs"), example.context("a README has no example")?)?;
        sh.write_file(
            project.join("Cargo.toml"),
            format!(
                "[package]\nname = \"try-{name}\"\nedition = \"2024\"\n\n\
                 [dependencies]\n{name} = {{ {dependency} }}\n"
            ),
        )?;
        // The versions that the other checks used, so that a new release elsewhere cannot fail us.
        sh.copy_file("Cargo.lock", &project)?;
        let _inside = sh.push_dir(&project);
        let run = cmd!(sh, "cargo run --quiet").ignore_status().output()?;
        ensure!(run.status.success(), "{name}: {}", String::from_utf8_lossy(&run.stderr));
        eprintln!("the README example of {name} runs with {{ {dependency} }}");
    }

    manual::copy_samples(sh, scratch)?;
    let _inside = sh.push_dir(scratch);
    cmd!(sh, "cargo install --quiet --debug --root {scratch} {source...}").run()?;
    let snugfit = scratch.join("bin/snugfit");
    let plan = cmd!(sh, "{snugfit} plan trace.csv --max-buckets 60 --format gaudi").read()?;
    sh.write_file("plan.txt", plan)?;
    cmd!(sh, "{snugfit} check plan.txt").ignore_stdout().run()?;
    Ok(cmd!(sh, "{snugfit} replay trace.csv --buckets plan.txt").ignore_stdout().run()?)
}
