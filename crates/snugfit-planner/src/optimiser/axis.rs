//! Picks the values on one axis that are worth considering, so that large limits plan quickly.

/// Candidates are at most this far apart, as one part in so many of their size.
pub(crate) const SPACING: u32 = 24;
/// How many more candidates go where the traffic is.
const QUANTILES: usize = 64;

/// Ascending multiples of `step` from `first`, ending exactly at `last`.
///
/// Small values are all there. Large ones thin out, except around the `observed` values, which
/// come with weights: a value that carries real weight is always a candidate.
pub(crate) fn candidates(
    first: u32,
    last: u32,
    step: u32,
    observed: impl IntoIterator<Item = (u32, f64)>,
) -> Vec<u32> {
    let align = |value: u32| align_up(value.max(first), step, last);
    let next = |&value: &u32| {
        (value < last).then(|| align(value.saturating_add((value / SPACING / step * step).max(1))))
    };
    let mut values: Vec<u32> = std::iter::successors(Some(align(first)), next).collect();

    let mut weights = std::collections::BTreeMap::new();
    for (value, weight) in observed {
        *weights.entry(align(value)).or_insert(0.0) += weight;
    }
    let quantum = weights.values().sum::<f64>() / QUANTILES as f64;
    let (few, mut passed) = (weights.len() <= QUANTILES, 0.0);
    for (&value, weight) in &weights {
        passed += weight;
        if few || passed >= quantum {
            values.push(value);
            passed = 0.0;
        }
    }
    sorted(values)
}

/// The first multiple of `step` from `value` on, or `last` if that is less.
pub(crate) fn align_up(value: u32, step: u32, last: u32) -> u32 {
    value.checked_next_multiple_of(step).map_or(last, |aligned| aligned.min(last))
}

/// The values in ascending order, each once.
pub(crate) fn sorted(values: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut values: Vec<u32> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values
}
