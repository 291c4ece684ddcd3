//! Turns prose into a stream of batches.

/// An empty line ends a paragraph.
pub(crate) fn paragraphs(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let groups = lines.split(|line| line.is_empty()).filter(|group| !group.is_empty());
    groups.map(|group| group.join(" ")).collect()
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
