//! Reads the small files that are taken whole: plans, cost models and model configurations.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, ensure};

const MOST_BYTES: u64 = 32 << 20;

/// The file at `path`. `-` is standard input.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// All of its bytes.
pub(crate) fn bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)
        .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "{} is larger than {} MiB; is it the right file?",
        path.display(),
        MOST_BYTES >> 20
    );
    Ok(bytes)
}

/// Its text, without a byte-order mark.
pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    let bytes = bytes(path)?;
    let text =
        str::from_utf8(&bytes).with_context(|| format!("{} is not UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
