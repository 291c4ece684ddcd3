//! Runs the shell examples of the manual. Its Rust examples are doctests of `crates/manual`.

use std::env;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{markdown, tools};

const DOCTESTS: &str = "crates/manual/src/lib.rs";

/// Runs each page's `sh` blocks, in order, in a scratch folder that holds the sample inputs.
pub(crate) fn check(sh: &Shell) -> Result<()> {
    tools::provide_pjrt_plugin(sh)?;
    // The same selection as the tests', whose build this reuses.
    cmd!(sh, "cargo build --quiet --workspace --all-features --tests").run()?;
    let mut search = vec![sh.current_dir().join("target/debug")];
    search.extend(env::split_paths(&sh.var("PATH")?));
    let _path = sh.push_env("PATH", env::join_paths(search)?);

    let mut pages = sh.read_dir("docs")?;
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.extend(["README.md", "crates/snugfit-cli/README.md"].map(Into::into));
    let doctests = sh.read_file(DOCTESTS)?;
    for page in pages {
        let text = sh.read_file(&page)?;
        let name = page.file_name().unwrap_or_default().display();
        ensure!(
            markdown::blocks(&text, "rust").next().is_none()
                || doctests.contains(&format!("/{name}\"")),
            "nothing runs the Rust examples of {name}; add the page to {DOCTESTS}"
        );
        let scratch = sh.create_temp_dir()?;
        copy_samples(sh, scratch.path())?;
        let _inside = sh.push_dir(scratch.path());
        for script in markdown::blocks(&text, "sh") {
            let run = cmd!(sh, "bash -e -o pipefail -c {script}").ignore_status().output()?;
            let stderr = String::from_utf8_lossy(&run.stderr);
            ensure!(run.status.success(), "in {}:\n{script}\n{stderr}", page.display());
        }
    }
    Ok(())
}

pub(crate) fn copy_samples(sh: &Shell, folder: &Path) -> Result<()> {
    for sample in sh.read_dir("crates/snugfit-cli/tests/samples")? {
        sh.copy_file(sample, folder)?;
    }
    Ok(())
}
