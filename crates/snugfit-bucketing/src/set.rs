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
    grid: Grid,
    /// First fit for each cell of the grid, as a position or `u32::MAX`. Absent if the buckets
    /// share so few values that the table would dwarf them.
    fits: Option<Vec<u32>>,
}

impl BucketSet {
    /// Sorts the buckets and removes duplicates.
    pub fn new(buckets: impl IntoIterator<Item = Shape>) -> Self {
        let mut buckets: Vec<Shape> = buckets.into_iter().collect();
        // Buckets mostly arrive in long ascending runs, which the stable sort merges.
        buckets.sort();
        buckets.dedup();
        let grid = Grid::new(&buckets);
        let fits = grid.tabulate(&buckets);
        Self { buckets, grid, fits }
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
        match &self.fits {
            Some(fits) => self.grid.cell(shape).map(|cell| fits[cell] as usize),
            None => self.scan(shape),
        }
    }

    #[cold]
    fn scan(&self, shape: Shape) -> Option<usize> {
        let start = self.buckets.partition_point(|&bucket| bucket < shape);
        self.buckets[start..].iter().position(|bucket| bucket.holds(shape)).map(|at| start + at)
    }

    /// The one bucket that data-parallel ranks run together: the first that holds every rank's
    /// shape. It depends on nothing but the shapes, in any order, so ranks that exchange them
    /// agree. `None` if there is no shape, or no bucket holds them all, which can happen in a
    /// complete set when one rank has a long query and another a long context.
    pub fn first_fit_all(&self, shapes: impl IntoIterator<Item = Shape>) -> Option<Shape> {
        self.first_fit(shapes.into_iter().reduce(Shape::union)?)
    }

    /// The longest query, up to `shape`'s, that its bucket does not pad: the chunk that a
    /// scheduler should cut from a prompt of `shape.query` waiting tokens.
    pub fn largest_chunk(&self, shape: Shape) -> Option<u32> {
        let is_exact = |&query: &u32| {
            self.first_fit(Shape { query, ..shape }).is_some_and(|bucket| bucket.query == query)
        };
        self.grid.queries.up_to(shape.query).iter().copied().rfind(is_exact)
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

    /// The batch sizes that occur.
    pub(crate) fn batches(&self) -> &Ranks {
        &self.grid.batches
    }

    /// The query lengths that occur.
    pub(crate) fn queries(&self) -> &Ranks {
        &self.grid.queries
    }
}

/// Every combination of the batch, query and block values that occur in a set; blocks vary
/// fastest. Any shape has the same first fit as the cell that it rounds up to.
#[derive(Clone, Default)]
struct Grid {
    batches: Ranks,
    queries: Ranks,
    blocks: Ranks,
}

impl Grid {
    const FREE_CELLS: usize = 1 << 18;
    const CELLS_PER_BUCKET: usize = 16;

    fn new(buckets: &[Shape]) -> Self {
        Self {
            batches: Ranks::new(buckets.iter().map(|bucket| bucket.batch)),
            queries: Ranks::new(buckets.iter().map(|bucket| bucket.query)),
            blocks: Ranks::new(buckets.iter().map(|bucket| bucket.blocks)),
        }
    }

    fn tabulate(&self, buckets: &[Shape]) -> Option<Vec<u32>> {
        let row = self.blocks.values().len();
        let plane = row.checked_mul(self.queries.values().len())?;
        let cells = plane.checked_mul(self.batches.values().len())?;
        if cells == 0 || cells > Self::FREE_CELLS + Self::CELLS_PER_BUCKET * buckets.len() {
            return None;
        }

        let mut fits = vec![u32::MAX; cells];
        for (index, &bucket) in buckets.iter().enumerate() {
            fits[self.cell(bucket)?] = index.try_into().ok()?;
        }
        // The first fit is the smallest position at or above a cell on all three axes.
        for line in fits.chunks_exact_mut(row) {
            let mut first = u32::MAX;
            for fit in line.iter_mut().rev() {
                first = first.min(*fit);
                *fit = first;
            }
        }
        fits.chunks_exact_mut(plane).for_each(|plane| inherit_from_next(plane, row));
        inherit_from_next(&mut fits, plane);
        Some(fits)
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
