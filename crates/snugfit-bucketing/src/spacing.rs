//! The three ways to space values along one axis.

use std::iter;

use crate::Plan;

/// The most candidates that are examined to build one list of values or buckets.
pub(crate) const MAX_CANDIDATES: u64 = 1 << 24;

/// A rule for the values of one axis.
///
/// [`values`](Self::values) gives exactly vllm-gaudi's list, which may lack the maximum or repeat
/// a value. [`Ladder::spaced`](crate::Ladder::spaced) gives a tidy one.
///
/// ```
/// use snugfit_bucketing::Spacing;
///
/// let spacing = Spacing::Linear { min: 2, step: 16, max: 50 };
/// assert_eq!(spacing.values()?, [2, 4, 8, 16, 32, 48]);
/// # Ok::<(), snugfit_bucketing::SpacingError>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Spacing {
    /// A geometric series, each term rounded up to a multiple of the step.
    Exponential {
        /// The first term. If it is 0 or 1, it is kept and the series starts at `step`.
        min: u32,
        /// What the terms are multiples of.
        step: u32,
        /// The last term.
        max: u32,
        /// The number of terms, before equal ones merge.
        count: u32,
        /// Whether the last term is `max` before rounding, as under contiguous attention.
        exact_max: bool,
    },
    /// Doubling up to the step, then every multiple of it.
    Linear {
        /// Where the doubling starts. If it is 0, it is kept and nothing doubles.
        min: u32,
        /// The distance between the later values.
        step: u32,
        /// No value is larger.
        max: u32,
    },
    /// Doubling past the step, then only the steps needed to bound the padding.
    PaddingAware {
        /// The first value.
        min: u32,
        /// The distance between candidates, and so the finest that the bounds can be kept.
        step: u32,
        /// The last value.
        max: u32,
        /// The most padding; its multiples are kept too. 0 stands for `max`.
        pad_max: u32,
        /// The most padding as a share of the padded size, up to 50.
        pad_percent: u32,
    },
}

impl Spacing {
    /// The values in ascending order.
    ///
    /// # Errors
    ///
    /// If a parameter is out of range, or the list would be too long.
    pub fn values(self) -> Result<Vec<u32>, SpacingError> {
        match self {
            Self::Exponential { min, step, max, count, exact_max } => {
                exponential(min, step, max, count, exact_max)
            }
            Self::Linear { min, step, max } => linear(min, step, max),
            Self::PaddingAware { min, step, max, pad_max, pad_percent } => {
                padding_aware(min, step, max, pad_max, pad_percent)
            }
        }
    }

    pub(crate) fn bounds(self) -> (u32, u32) {
        match self {
            Self::Exponential { min, max, .. }
            | Self::Linear { min, max, .. }
            | Self::PaddingAware { min, max, .. } => (min, max),
        }
    }
}

fn exponential(
    min: u32,
    step: u32,
    max: u32,
    count: u32,
    exact_max: bool,
) -> Result<Vec<u32>, SpacingError> {
    match count {
        0 => return Err(SpacingError::ZeroCount),
        1 => return Ok(vec![max]),
        _ if step == 0 => return Err(SpacingError::ZeroStep),
        _ => check_length(count as usize)?,
    }
    let first = f64::from(if min <= 1 { step } else { min });
    let term = |index: u32| {
        if exact_max && index == count - 1 {
            return max;
        }
        // The rounding noise of exactly this expression is part of vllm-gaudi's answer, and
        // `libm` gives the same noise on every platform.
        let exponent = (1.0 / f64::from(count - 1)) * f64::from(index);
        let size = first * libm::pow(f64::from(max) / first, exponent);
        ((size / f64::from(step)).ceil() as u32).saturating_mul(step)
    };
    let mut values: Vec<u32> = (0..count).map(term).chain((min <= 1).then_some(min)).collect();
    values.sort_unstable();
    values.dedup();
    if let Some(top) = values.last_mut() {
        *top = max.min(*top);
    }
    values.sort_unstable();
    Ok(values)
}

fn linear(min: u32, step: u32, max: u32) -> Result<Vec<u32>, SpacingError> {
    if max == 0 && min == 0 {
        return Ok(vec![0]);
    }
    check_bounds(min, step, max)?;
    let multiples = (min.max(1).div_ceil(step)..=max / step).map(|factor| factor * step);
    check_length(multiples.size_hint().0)?;
    let ramp = iter::successors(Some(min), |&value| value.checked_mul(2).filter(|_| value > 0));
    Ok(ramp.take_while(|&value| value < step && value <= max).chain(multiples).collect())
}

fn padding_aware(
    min: u32,
    step: u32,
    max: u32,
    pad_max: u32,
    pad_percent: u32,
) -> Result<Vec<u32>, SpacingError> {
    check_bounds(min, step, max)?;
    if pad_percent > 50 {
        return Err(SpacingError::PadPercent { percent: pad_percent });
    }
    if u64::from((max - min) / step) > MAX_CANDIDATES {
        return Err(SpacingError::TooManyValues);
    }
    let pad_max = if pad_max == 0 { max } else { pad_max };

    let mut values = vec![min];
    let mut last = min;
    while last <= step {
        match last.checked_mul(2).map(|double| double.max(1)).filter(|&next| next <= max) {
            Some(next) => last = next,
            // The ramp has passed the maximum, so there is nothing to walk.
            None => last = max,
        }
        values.push(last);
        if last == max {
            break;
        }
    }
    let mut candidate = last;
    while let Some(next) = candidate.checked_add(step).filter(|&next| next <= max) {
        candidate = next;
        let following = u64::from(candidate) + u64::from(step);
        let padding_if_skipped = following - u64::from(last) - 1;
        if 100 * padding_if_skipped > u64::from(pad_percent) * following
            || padding_if_skipped > u64::from(pad_max)
            || candidate.is_multiple_of(pad_max)
        {
            last = candidate;
            values.push(last);
            check_length(values.len())?;
        }
    }
    values.push(max);
    values.dedup();
    Ok(values)
}

fn check_bounds(min: u32, step: u32, max: u32) -> Result<(), SpacingError> {
    if min > max {
        Err(SpacingError::MinAboveMax { min, max })
    } else if step == 0 {
        Err(SpacingError::ZeroStep)
    } else {
        Ok(())
    }
}

fn check_length(length: usize) -> Result<(), SpacingError> {
    if length > Plan::MAX_BUCKETS { Err(SpacingError::TooManyValues) } else { Ok(()) }
}

/// A [`Spacing`] that gives no list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpacingError {
    /// The bounds are the wrong way round.
    #[error("the minimum {min} is above the maximum {max}; lower one or raise the other")]
    MinAboveMax {
        /// The minimum.
        min: u32,
        /// The maximum.
        max: u32,
    },
    /// The step is 0.
    #[error("the step is 0; make it at least 1")]
    ZeroStep,
    /// An exponential series has no terms.
    #[error("the count is 0; make it at least 1")]
    ZeroCount,
    /// The padding bound is looser than doubling.
    #[error("the padding bound is {percent}%; set it between 0 and 50")]
    PadPercent {
        /// The bound.
        percent: u32,
    },
    /// The list would be too long to be of use.
    #[error(
        "the axis has more than {} values or {MAX_CANDIDATES} steps; raise its step or lower its \
         maximum",
        Plan::MAX_BUCKETS
    )]
    TooManyValues,
}
