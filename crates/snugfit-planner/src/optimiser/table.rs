//! The optimiser's problem: candidate buckets, what they cost, and the shapes they must serve.

use crate::PlanError;

/// What the caller knows about buckets, in terms of a row's value and a column's.
pub(crate) trait Rules {
    /// The highest column value that a shape can have, for row values in `first..=last`.
    fn reach(&self, first: u32, last: u32) -> u32;

    /// The time of a step run in this bucket.
    fn cost(&self, row: u32, column: u32) -> f64;

    /// How much of the budget this bucket takes, above zero, or `None` if it may not be planned.
    fn spend(&self, row: u32, column: u32) -> Option<f64>;

    /// Whether every plan must have this bucket.
    fn is_pinned(&self, _row: u32, _column: u32) -> bool {
        false
    }

    /// Whether a row may end with this bucket.
    fn may_end(&self, _row: u32, _column: u32) -> bool {
        true
    }

    /// Whether a row may go on after this bucket.
    fn may_continue(&self, _row: u32, _column: u32) -> bool {
        true
    }
}

/// Candidate buckets, in the order that first fit searches them.
#[derive(Debug)]
pub(crate) struct Table {
    pub(super) rows: Vec<Row>,
    pub(super) columns: Vec<u32>,
    /// `weight_before[r][c]` is the weight in the first `r` rows and the first `c` columns.
    pub(super) weight_before: Vec<Vec<f64>>,
}

/// The candidates that share a value on the leading axis.
#[derive(Debug)]
pub(super) struct Row {
    pub(super) value: u32,
    /// How many columns the shapes that round up to this row can reach.
    pub(super) reach: usize,
    /// The buckets that may be planned, lowest first.
    pub(super) cells: Vec<Cell>,
    /// The height of the last pinned bucket, or 0.
    pub(super) pinned_height: usize,
}

/// A bucket that may be planned.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cell {
    /// How many columns it holds, which is one more than the index of its own.
    pub(super) height: usize,
    pub(super) cost: f64,
    pub(super) spend: f64,
    pub(super) pinned: bool,
    pub(super) may_end: bool,
    pub(super) may_continue: bool,
}

impl Table {
    /// A table of these ascending candidates. Each of the `shapes` is a row value, a column value
    /// and a weight; one beyond reach counts as the nearest within it.
    pub(crate) fn new(
        rules: &impl Rules,
        rows: &[u32],
        columns: Vec<u32>,
        shapes: impl IntoIterator<Item = (u32, u32, f64)>,
    ) -> Result<Self, PlanError> {
        let firsts = std::iter::once(0).chain(rows.iter().map(|row| row.saturating_add(1)));
        let rows: Vec<Row> =
            firsts.zip(rows).map(|(first, &last)| Row::new(rules, first, last, &columns)).collect();
        rows.iter()
            .flat_map(|row| &row.cells)
            .try_for_each(|cell| PlanError::check_cost(cell.cost))?;

        let mut weight_before = vec![vec![0.0; columns.len() + 1]; rows.len() + 1];
        for (row, column, weight) in shapes {
            let row = rows.partition_point(|other| other.value < row).min(rows.len() - 1);
            weight_before[row + 1][height_of(column, &columns).min(rows[row].reach)] += weight;
        }
        for row in 1..=rows.len() {
            let (earlier, later) = weight_before.split_at_mut(row);
            let mut in_row = 0.0;
            for (weight, before) in later[0].iter_mut().zip(&earlier[row - 1]) {
                in_row += *weight;
                *weight = before + in_row;
            }
        }
        Ok(Self { rows, columns, weight_before })
    }
}

impl Row {
    fn new(rules: &impl Rules, first: u32, value: u32, columns: &[u32]) -> Self {
        let cell = |(height, &column): (usize, &u32)| {
            Some(Cell {
                height,
                spend: rules.spend(value, column)?,
                cost: rules.cost(value, column),
                pinned: rules.is_pinned(value, column),
                may_end: rules.may_end(value, column),
                may_continue: rules.may_continue(value, column),
            })
        };
        let cells: Vec<Cell> = (1..).zip(columns).filter_map(cell).collect();
        let pinned_height = cells.iter().rfind(|cell| cell.pinned).map_or(0, |cell| cell.height);
        Self { value, reach: height_of(rules.reach(first, value), columns), cells, pinned_height }
    }
}

/// The height of the column that `value` rounds up to, or of the last.
fn height_of(value: u32, columns: &[u32]) -> usize {
    (columns.partition_point(|&column| column < value) + 1).min(columns.len())
}
