//! Buckets for engines that pad one number.

use std::{fmt, iter};

use serde::{Deserialize, Serialize};

use crate::{Spacing, SpacingError, ranks::Ranks};

/// The sizes of one axis, such as tokens, batch rows or image patches: positive, sorted, distinct
/// and at least one.
///
/// ```
/// use snugfit_bucketing::Ladder;
///
/// let ladder = Ladder::new([2, 4])?;
/// assert_eq!(ladder.fit(3), Some(4));
/// assert_eq!(ladder.largest_within(3), Some(2));
/// assert_eq!(ladder.split(7).collect::<Vec<_>>(), [4, 2, 2]);
/// # Ok::<(), snugfit_bucketing::LadderError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<u32>", into = "Vec<u32>")]
pub struct Ladder {
    sizes: Ranks,
}

impl Ladder {
    /// Sorts the sizes and removes duplicates.
    ///
    /// # Errors
    ///
    /// If there is no size, or one is 0.
    pub fn new(sizes: impl IntoIterator<Item = u32>) -> Result<Self, LadderError> {
        let sizes = Ranks::new(sizes);
        match sizes.values().first() {
            None => Err(LadderError::Empty),
            Some(0) => Err(LadderError::Zero),
            Some(_) => Ok(Self { sizes }),
        }
    }

    /// A ladder with this spacing, whose top is exactly the spacing's maximum.
    ///
    /// # Errors
    ///
    /// If the spacing is invalid, or its maximum is 0.
    pub fn spaced(spacing: Spacing) -> Result<Self, LadderError> {
        let (min, max) = spacing.bounds();
        if min > max {
            return Err(SpacingError::MinAboveMax { min, max }.into());
        }
        Self::new(spacing.values()?.into_iter().filter(|size| (1..max).contains(size)).chain([max]))
    }

    /// The sizes in ascending order.
    pub fn sizes(&self) -> &[u32] {
        self.sizes.values()
    }

    /// The largest size.
    pub fn top(&self) -> u32 {
        self.sizes()[self.sizes().len() - 1]
    }

    /// The smallest size that holds `count`.
    #[inline]
    pub fn fit(&self, count: u32) -> Option<u32> {
        self.sizes.at_least(count)
    }

    /// The position in [`sizes`](Self::sizes) of [`fit`](Self::fit)'s answer.
    #[inline]
    pub(crate) fn fit_index(&self, count: u32) -> Option<usize> {
        self.sizes.rank(count)
    }

    /// The largest size up to `count`: the most that a scheduler can take with no padding.
    pub fn largest_within(&self, count: u32) -> Option<u32> {
        self.sizes.up_to(count).last().copied()
    }

    /// Sizes that together hold `count`, largest first. Only the last can need padding.
    pub fn split(&self, count: u32) -> impl Iterator<Item = u32> {
        let mut rest = count;
        iter::from_fn(move || {
            let size = (rest > 0).then(|| self.largest_within(rest).unwrap_or(self.sizes()[0]))?;
            rest = rest.saturating_sub(size);
            Some(size)
        })
    }
}

impl fmt::Debug for Ladder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ladder").field(&self.sizes()).finish()
    }
}

impl TryFrom<Vec<u32>> for Ladder {
    type Error = LadderError;

    fn try_from(sizes: Vec<u32>) -> Result<Self, LadderError> {
        Self::new(sizes)
    }
}

impl From<Ladder> for Vec<u32> {
    fn from(ladder: Ladder) -> Self {
        ladder.sizes().to_vec()
    }
}

/// Sizes that make no ladder.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LadderError {
    /// There is no size.
    #[error("a ladder has no sizes; give it at least one")]
    Empty,
    /// A size is 0.
    #[error("a ladder has the size 0, which holds nothing; use sizes of at least 1")]
    Zero,
    /// The spacing gives no list.
    #[error(transparent)]
    Spacing(#[from] SpacingError),
}
