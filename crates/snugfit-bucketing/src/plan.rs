//! The buckets of both phases.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use crate::{BucketSet, Phase, Shape};

/// Every shape that a server compiles in advance. Index it by [`Phase`] for one of its sets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// The buckets for prompt steps.
    pub prompt: BucketSet,
    /// The buckets for decode steps.
    pub decode: BucketSet,
}

impl Plan {
    /// The most buckets that a bucket file, or one phase of a strategy, may stand for.
    pub const MAX_BUCKETS: usize = 1 << 20;

    /// A plan of these buckets, in any order.
    pub fn new(
        prompt: impl IntoIterator<Item = Shape>,
        decode: impl IntoIterator<Item = Shape>,
    ) -> Self {
        Self { prompt: BucketSet::new(prompt), decode: BucketSet::new(decode) }
    }

    /// The first bucket of this phase that holds `shape`.
    #[inline]
    pub fn first_fit(&self, phase: Phase, shape: Shape) -> Option<Shape> {
        self[phase].first_fit(shape)
    }

    /// The prompt buckets in ascending order, then the decode buckets.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Phase, Shape)> + Clone {
        Phase::ALL.into_iter().flat_map(|phase| self[phase].iter().map(move |b| (phase, b)))
    }

    /// The number of buckets in both phases.
    pub fn len(&self) -> usize {
        self.prompt.len() + self.decode.len()
    }

    /// Whether neither phase has a bucket.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Index<Phase> for Plan {
    type Output = BucketSet;

    #[inline]
    fn index(&self, phase: Phase) -> &BucketSet {
        match phase {
            Phase::Prompt => &self.prompt,
            Phase::Decode => &self.decode,
        }
    }
}

impl IndexMut<Phase> for Plan {
    fn index_mut(&mut self, phase: Phase) -> &mut BucketSet {
        match phase {
            Phase::Prompt => &mut self.prompt,
            Phase::Decode => &mut self.decode,
        }
    }
}

impl FromIterator<(Phase, Shape)> for Plan {
    fn from_iter<I: IntoIterator<Item = (Phase, Shape)>>(buckets: I) -> Self {
        let (mut prompt, mut decode) = (Vec::new(), Vec::new());
        for (phase, bucket) in buckets {
            match phase {
                Phase::Prompt => prompt.push(bucket),
                Phase::Decode => decode.push(bucket),
            }
        }
        Self::new(prompt, decode)
    }
}
