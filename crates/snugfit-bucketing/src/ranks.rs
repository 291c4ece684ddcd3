//! Finds the first of a sorted list's values that is at least a given one, nearly always with a
//! single table read and no branch that depends on the value.

/// The table stays in the first-level cache.
const CELL_BITS: u32 = 12;

/// Sorted, distinct values with an index over them.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Ranks {
    values: Vec<u32>,
    /// For each run of `1 << shift` numbers, the rank of its smallest.
    cells: Vec<u32>,
    shift: u32,
}

impl Ranks {
    pub(crate) fn new(values: impl IntoIterator<Item = u32>) -> Self {
        // An axis of a large set repeats a few values many times. Skipping those seen lately
        // leaves little to sort.
        let mut seen = [None; 1031];
        let is_new = |&value: &u32| seen[value as usize % seen.len()].replace(value) != Some(value);
        let mut values: Vec<u32> = values.into_iter().filter(is_new).collect();
        values.sort_unstable();
        values.dedup();
        let top = values.last().map_or(0, |top| top.saturating_sub(1));
        let shift = (u32::BITS - top.leading_zeros()).saturating_sub(CELL_BITS);
        let mut cells = Vec::new();
        for (rank, &value) in (0..).zip(&values) {
            cells.resize(cell(value, shift) + 1, rank);
        }
        Self { values, cells, shift }
    }

    pub(crate) fn values(&self) -> &[u32] {
        &self.values
    }

    /// The position of the first value that is at least `value`.
    #[inline]
    pub(crate) fn rank(&self, value: u32) -> Option<usize> {
        let guess = *self.cells.get(cell(value, self.shift))? as usize;
        if self.values[guess] >= value { Some(guess) } else { self.search(guess, value) }
    }

    /// The first value that is at least `value`.
    #[inline]
    pub(crate) fn at_least(&self, value: u32) -> Option<u32> {
        self.rank(value).map(|rank| self.values[rank])
    }

    /// The values that are at most `value`.
    pub(crate) fn up_to(&self, value: u32) -> &[u32] {
        let above = value.checked_add(1).and_then(|above| self.rank(above));
        &self.values[..above.unwrap_or(self.values.len())]
    }

    #[cold]
    fn search(&self, from: usize, value: u32) -> Option<usize> {
        let rank = from + self.values[from..].partition_point(|&other| other < value);
        (rank < self.values.len()).then_some(rank)
    }
}

/// Rounds up, so that round values, the usual ones, end their cell and never need a search.
#[inline]
fn cell(value: u32, shift: u32) -> usize {
    ((u64::from(value) + (1 << shift) - 1) >> shift) as usize
}
