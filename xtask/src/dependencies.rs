//! Keeps the crate table of `docs/architecture.md` true.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::LIBRARIES;

/// Checks that each library's row ends with the siblings and the number of crates it brings.
pub(crate) fn check(sh: &Shell) -> Result<()> {
    let page = sh.read_file("docs/architecture.md")?;
    let mut stale = Vec::new();
    for name in LIBRARIES {
        let flags = ["--edges=normal", "--prefix=none", "--target=x86_64-unknown-linux-gnu"];
        let tree = cmd!(sh, "cargo tree --package {name} {flags...}").read()?;
        let (ours, others): (BTreeSet<_>, BTreeSet<_>) = tree
            .lines()
            .skip(1)
            .map(|line| line.trim_end_matches(" (*)"))
            .partition(|line| line.starts_with("snugfit-"));
        let siblings: Vec<_> =
            ours.iter().filter_map(|line| line.split(['-', ' ']).nth(1)).collect();
        let siblings = if siblings.is_empty() { "none".to_owned() } else { siblings.join(", ") };

        let (start, end) = (format!("| `{name}` |"), format!("| {siblings} | {} |", others.len()));
        if !page.lines().any(|row| row.starts_with(&start) && row.ends_with(&end)) {
            stale.push(format!("{start} … {end}"));
        }
    }
    ensure!(stale.is_empty(), "docs/architecture.md should have:\n{}", stale.join("\n"));
    Ok(())
}
