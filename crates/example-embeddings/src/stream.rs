//! Turns prose on disk into a stream of batches.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use walkdir::WalkDir;

/// The paragraphs of a file, or of the `.txt` and `.md` files under a folder. An empty line ends one.
pub(crate) fn paragraphs(path: &Path) -> Result<Vec<String>> {
    let mut paragraphs = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        let file = entry.path();
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        let wanted = entry.depth() == 0 || extension == "txt" || extension == "md";
        if wanted && !entry.file_type().is_dir() {
            let text = fs::read_to_string(file)
                .with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?;
            let lines: Vec<_> = text.lines().map(str::trim).collect();
            let groups = lines.split(|line| line.is_empty()).filter(|group| !group.is_empty());
            paragraphs.extend(groups.map(|group| group.join(" ")));
        }
    }
    Ok(paragraphs)
}

/// Cuts `rows` into consecutive batches. Sizes are log-uniform, so small ones are the most common.
pub(crate) fn batches<T>(mut rows: &[T], max_batch: u32, seed: u64) -> Vec<&[T]> {
    let mut dice = fastrand::Rng::with_seed(seed);
    std::iter::from_fn(|| {
        let size = (f64::from(max_batch) + 1.0).powf(dice.f64()) as usize;
        rows.split_off(..size.clamp(1, max_batch as usize).min(rows.len()))
            .filter(|batch| !batch.is_empty())
    })
    .collect()
}
