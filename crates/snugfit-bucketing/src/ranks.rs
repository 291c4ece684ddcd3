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
    pub(crate) fn new(mut values: Vec<u32>) -> Self {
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
