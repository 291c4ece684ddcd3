//! A sorted set of buckets, and first fit.

use std::{fmt, iter, slice};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Shape, ranks::Ranks};

/// The buckets of one phase: sorted, distinct and immutable.
///
/// Building a set tabulates first fit, so a look-up takes the same few nanoseconds at any size.
///
/// ```
/// use snugfit_bucketing::{BucketSet, Shape};
///
/// let set: BucketSet = [[4, 1, 64], [4, 1, 256], [8, 1, 512]].map(Shape::from).into();
/// assert_eq!(set.first_fit(Shape::new(3, 1, 100)), Some(Shape::new(4, 1, 256)));
/// assert_eq!(set.first_fit(Shape::new(3, 1, 300)), Some(Shape::new(8, 1, 512)));
/// assert_eq!(set.first_fit(Shape::new(9, 1, 100)), None);
/// ```
#[derive(Clone, Default)]
pub struct BucketSet {
    buckets: Vec<Shape>,
    /// Absent if the buckets share so few values that the table would dwarf them.
    table: Option<FitTable>,
}

impl BucketSet {
    /// Sorts the buckets and removes duplicates.
    pub fn new(buckets: impl IntoIterator<Item = Shape>) -> Self {
        let mut buckets: Vec<Shape> = buckets.into_iter().collect();
        buckets.sort_unstable();
        buckets.dedup();
        let table = FitTable::new(&buckets);
        Self { buckets, table }
    }

    /// The first bucket, in sorted order, that holds `shape`. This is vllm-gaudi's rule; the
    /// answer is not always the cheapest bucket that holds the shape.
    #[inline]
    pub fn first_fit(&self, shape: Shape) -> Option<Shape> {
        self.buckets.get(self.position(shape)?).copied()
    }

    /// The position in [`as_slice`](Self::as_slice) of [`first_fit`](Self::first_fit)'s answer.
    #[inline]
    pub fn first_fit_index(&self, shape: Shape) -> Option<usize> {
        self.position(shape).filter(|&index| index < self.buckets.len())
    }

    /// The position of the first fit. Out of bounds also means that there is none.
    #[inline]
    fn position(&self, shape: Shape) -> Option<usize> {
        match &self.table {
            Some(table) => table.cell(shape).map(|cell| table.fits[cell] as usize),
            None => self.scan(shape),
        }
    }

    #[cold]
    fn scan(&self, shape: Shape) -> Option<usize> {
        let start = self.buckets.partition_point(|&bucket| bucket < shape);
        self.buckets[start..].iter().position(|bucket| bucket.holds(shape)).map(|at| start + at)
    }

    /// Whether exactly this bucket is in the set.
    pub fn contains(&self, bucket: Shape) -> bool {
        self.first_fit(bucket) == Some(bucket)
    }

    /// The buckets in ascending order.
    pub fn as_slice(&self) -> &[Shape] {
        &self.buckets
    }

    /// The buckets in ascending order.
    pub fn iter(&self) -> iter::Copied<slice::Iter<'_, Shape>> {
        self.buckets.iter().copied()
    }

    /// The *rows*: runs of buckets that differ only in their blocks. None is empty.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = &[Shape]> {
        self.buckets.chunk_by(|a, b| (a.batch, a.query) == (b.batch, b.query))
    }

    /// The number of buckets.
    pub fn len(&self) -> usize {
        self.buckets.len()
    }

    /// Whether there is no bucket.
    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }
}

/// First fit for every combination of the batch, query and block values that occur in a set.
/// Any other shape has the answer of the combination that it rounds up to.
#[derive(Clone)]
struct FitTable {
    batches: Ranks,
    queries: Ranks,
    blocks: Ranks,
    /// Positions in the set, or `u32::MAX`; blocks vary fastest.
    fits: Vec<u32>,
}

impl FitTable {
    const FREE_CELLS: usize = 1 << 18;
    const CELLS_PER_BUCKET: usize = 16;

    fn new(buckets: &[Shape]) -> Option<Self> {
        let axis = |of: fn(&Shape) -> u32| {
            let mut values: Vec<u32> = buckets.iter().map(of).collect();
            values.dedup();
            Ranks::new(values)
        };
        let (batches, queries, blocks) = (axis(|b| b.batch), axis(|b| b.query), axis(|b| b.blocks));
        let row = blocks.values().len();
        let plane = row.checked_mul(queries.values().len())?;
        let cells = plane.checked_mul(batches.values().len())?;
        if cells == 0 || cells > Self::FREE_CELLS + Self::CELLS_PER_BUCKET * buckets.len() {
            return None;
        }

        let mut table = Self { batches, queries, blocks, fits: vec![u32::MAX; cells] };
        for (index, &bucket) in buckets.iter().enumerate() {
            let cell = table.cell(bucket)?;
            table.fits[cell] = index.try_into().ok()?;
        }
        // The first fit is the smallest position at or above a cell on all three axes.
        for line in table.fits.chunks_exact_mut(row) {
            let mut first = u32::MAX;
            for fit in line.iter_mut().rev() {
                first = first.min(*fit);
                *fit = first;
            }
        }
        table.fits.chunks_exact_mut(plane).for_each(|plane| inherit_from_next(plane, row));
        inherit_from_next(&mut table.fits, plane);
        Some(table)
    }

    #[inline]
    fn cell(&self, shape: Shape) -> Option<usize> {
        let batch = self.batches.rank(shape.batch)?;
        let row = batch * self.queries.values().len() + self.queries.rank(shape.query)?;
        Some(row * self.blocks.values().len() + self.blocks.rank(shape.blocks)?)
    }
}

/// Lowers each run of `width` cells to the runs after it.
fn inherit_from_next(cells: &mut [u32], width: usize) {
    cells.rchunks_exact_mut(width).reduce(|next, run| {
        run.iter_mut().zip(next).for_each(|(fit, next)| *fit = (*fit).min(*next));
        run
    });
}

impl fmt::Debug for BucketSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(<[u32; 3]>::from)).finish()
    }
}

impl PartialEq for BucketSet {
    fn eq(&self, other: &Self) -> bool {
        self.buckets == other.buckets
    }
}

impl Eq for BucketSet {}

impl FromIterator<Shape> for BucketSet {
    fn from_iter<I: IntoIterator<Item = Shape>>(buckets: I) -> Self {
        Self::new(buckets)
    }
}

impl<const N: usize> From<[Shape; N]> for BucketSet {
    fn from(buckets: [Shape; N]) -> Self {
        Self::new(buckets)
    }
}

impl<'a> IntoIterator for &'a BucketSet {
    type Item = Shape;
    type IntoIter = iter::Copied<slice::Iter<'a, Shape>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Serialize for BucketSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.buckets.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for BucketSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Shape>::deserialize(deserializer).map(Self::new)
    }
}
