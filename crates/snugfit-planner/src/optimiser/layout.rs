//! A choice of buckets for one table, and the exact best choice for any one of its rows.

use super::envelope::{Envelope, Prefix};
use super::table::{Cell, Table};

/// The buckets chosen in each row of a table, lowest first.
#[derive(Debug, Clone)]
pub(super) struct Layout<'a> {
    pub(super) table: &'a Table,
    buckets: Vec<Vec<Cell>>,
    /// The height of each row's last bucket, or 0. Kept apart because it is scanned so often.
    heights: Vec<usize>,
}

/// What a set of buckets amounts to, or how a change alters that.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    /// The weighted time of the steps.
    pub(super) cost: f64,
    /// The budget taken.
    pub(super) spend: f64,
}

impl Totals {
    /// The one number to minimise when a unit of budget is worth `price`.
    pub(super) fn at(self, price: f64) -> f64 {
        self.cost + price * self.spend
    }
}

impl std::ops::Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cost: self.cost + other.cost, spend: self.spend + other.spend }
    }
}

impl std::ops::Sub for Totals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { cost: self.cost - other.cost, spend: self.spend - other.spend }
    }
}

impl<'a> Layout<'a> {
    /// The pinned buckets, and the fewest others that leave no hole.
    ///
    /// Fails with the values of a row and column that no bucket can cover.
    pub(super) fn sparsest(table: &'a Table) -> Result<Self, (u32, u32)> {
        let rows = table.rows.len();
        let mut layout = Self { table, buckets: vec![Vec::new(); rows], heights: vec![0; rows] };
        // The tallest bucket that a row can end with covers the most of the rows before it.
        let ends: Vec<Option<Cell>> = (table.rows.iter())
            .map(|row| match row.cells.iter().rfind(|cell| cell.pinned) {
                Some(pin) if !pin.may_continue => Some(*pin),
                _ => row.cells.iter().rfind(|cell| cell.may_end).copied(),
            })
            .collect();
        for (index, row) in table.rows.iter().enumerate() {
            layout.replace(index, row.cells.iter().filter(|cell| cell.pinned).copied().collect());
            if let Some(pin) = layout.buckets[index].last().filter(|pin| !pin.may_end) {
                let end = ends[index].filter(|end| end.height > pin.height);
                layout.append(index, end.ok_or((row.value, table.columns[row.reach - 1]))?);
            }
        }
        while let Some(hole) = layout.last_hole() {
            let row = &table.rows[hole];
            let (index, end) = ((hole..rows).rev())
                .filter_map(|index| Some((index, ends[index]?)))
                .filter(|(_, end)| end.height >= row.reach)
                .max_by_key(|(_, end)| end.height)
                .ok_or((row.value, table.columns[row.reach - 1]))?;
            layout.append(index, end);
        }
        Ok(layout)
    }

    fn append(&mut self, row: usize, bucket: Cell) {
        self.heights[row] = bucket.height;
        self.buckets[row].push(bucket);
    }

    /// Gives a row other buckets, and returns those that it had.
    pub(super) fn replace(&mut self, row: usize, buckets: Vec<Cell>) -> Vec<Cell> {
        self.heights[row] = height(&buckets);
        std::mem::replace(&mut self.buckets[row], buckets)
    }

    pub(super) fn row(&self, row: usize) -> &[Cell] {
        &self.buckets[row]
    }

    pub(super) fn heights(&self) -> &[usize] {
        &self.heights
    }

    /// The row and column values of every bucket.
    pub(super) fn values(&self) -> impl Iterator<Item = (u32, u32)> {
        self.table.rows.iter().zip(&self.buckets).flat_map(|(row, buckets)| {
            buckets.iter().map(|bucket| (row.value, self.table.columns[bucket.height - 1]))
        })
    }

    /// The last row with a reachable shape that no bucket holds.
    pub(super) fn last_hole(&self) -> Option<usize> {
        let mut covered = 0;
        (0..self.heights.len()).rfind(|&row| {
            covered = self.heights[row].max(covered);
            covered < self.table.rows[row].reach
        })
    }

    pub(super) fn spend(&self) -> f64 {
        self.buckets.iter().flatten().map(|bucket| bucket.spend).sum()
    }

    pub(super) fn cost(&self) -> f64 {
        let mut view = View::default();
        (0..self.heights.len())
            .filter(|&row| self.heights[row] > 0)
            .map(|row| view.look(self, row).served(&self.buckets[row]).cost)
            .sum()
    }
}

fn height(buckets: &[Cell]) -> usize {
    buckets.last().map_or(0, |bucket| bucket.height)
}

/// The rest of a layout as one row sees it: what arrives from the rows before, and what the rows
/// after would charge for it. That is all it takes to choose the row's buckets.
#[derive(Debug, Default)]
pub(super) struct View {
    /// By height, the weight up to that height which no earlier row takes.
    arriving: Vec<f64>,
    /// By height, what later rows charge for the weight above that height.
    overflow: Vec<f64>,
    /// The row must be this high, or a shape or a pinned bucket is lost.
    least_height: usize,
    /// Working memory of [`Self::best`]: by height, the bucket there and the height before it.
    links: Vec<(usize, usize)>,
    envelope: Envelope,
}

impl View {
    /// Takes the point of view of `row`.
    pub(super) fn look(&mut self, layout: &Layout<'_>, row: usize) -> &mut Self {
        let reach = self.look_back(layout, row);
        let covered = self.look_ahead(layout, row);
        let needed = if reach > covered { reach } else { 0 };
        self.least_height = needed.max(layout.table.rows[row].pinned_height);
        self
    }

    /// Obliges the row to reach `height`, whatever other rows hold.
    pub(super) fn at_least(&mut self, height: usize) -> &mut Self {
        self.least_height = self.least_height.max(height);
        self
    }

    /// Fills `arriving`, and returns the greatest height that an arriving shape can have.
    ///
    /// Each earlier row hides everything behind it that is no taller, like a skyline.
    fn look_back(&mut self, layout: &Layout<'_>, row: usize) -> usize {
        let Table { rows, columns, weight_before } = layout.table;
        self.arriving.clear();
        self.arriving.push(0.0);
        let (mut hidden, mut reach) = (0, 0);
        for first in (0..=row).rev() {
            if rows[first].reach > hidden {
                reach = rows[first].reach.max(reach);
            }
            let wall = first.checked_sub(1).map_or(columns.len(), |before| layout.heights[before]);
            if wall > hidden {
                // Between `hidden` and `wall`, shapes arrive from the rows `first..=row`.
                let (upper, lower) = (&weight_before[row + 1], &weight_before[first]);
                let offset = self.arriving[hidden] - (upper[hidden] - lower[hidden]);
                let band = upper[hidden + 1..=wall].iter().zip(&lower[hidden + 1..=wall]);
                self.arriving.extend(band.map(|(upper, lower)| offset + (upper - lower)));
                hidden = wall;
            }
            if hidden == columns.len() {
                break;
            }
        }
        reach
    }

    /// Fills `overflow`, and returns the height that later rows cover. What they do not cover
    /// counts as free, since holes are ruled out separately.
    fn look_ahead(&mut self, layout: &Layout<'_>, row: usize) -> usize {
        let top = layout.table.columns.len();
        // First the cost of the weight below each height, then its complement.
        self.overflow.clear();
        self.overflow.push(0.0);
        let mut covered = 0;
        for later in row + 1..layout.heights.len() {
            if layout.heights[later] <= covered {
                continue;
            }
            for bucket in &layout.buckets[later] {
                if bucket.height > covered {
                    let (cost, weight) = (self.overflow[covered], self.arriving[covered]);
                    let band = self.arriving[covered + 1..=bucket.height].iter();
                    self.overflow.extend(band.map(|below| cost + (below - weight) * bucket.cost));
                    covered = bucket.height;
                }
            }
            if covered == top {
                break;
            }
        }
        let all = self.overflow[covered];
        self.overflow.iter_mut().for_each(|below| *below = all - *below);
        self.overflow.resize(top + 1, 0.0);
        covered
    }

    /// The totals of the shapes that `buckets` would serve in this row.
    fn served(&self, buckets: &[Cell]) -> Totals {
        let mut below = 0.0;
        buckets.iter().fold(Totals::default(), |totals, bucket| {
            let upto = self.arriving[bucket.height];
            let weight = upto - std::mem::replace(&mut below, upto);
            totals + Totals { cost: weight * bucket.cost, spend: bucket.spend }
        })
    }

    /// The totals of every shape that arrives, if this row has `buckets`.
    pub(super) fn totals(&self, buckets: &[Cell]) -> Totals {
        self.served(buckets) + Totals { cost: self.overflow[height(buckets)], spend: 0.0 }
    }

    /// The buckets among `cells` with the least total at `price`. A row that cannot be as high as
    /// it should gets `None`. With `occupied`, an empty row is not an answer.
    pub(super) fn best(&mut self, cells: &[Cell], price: f64, occupied: bool) -> Option<Vec<Cell>> {
        let may_be_empty = self.least_height == 0 && !occupied;
        let mut best = (if may_be_empty { self.overflow[0] } else { f64::INFINITY }, 0);
        self.links.resize(self.arriving.len(), (0, 0));
        self.envelope.clear();
        self.envelope.push(Prefix::EMPTY);
        for (index, cell) in cells.iter().enumerate() {
            let (height, weight) = (cell.height, self.arriving[cell.height]);
            let Some((before, cost)) = self.envelope.cheapest(weight, cell.cost) else { break };
            let cost = cost + price * cell.spend;
            self.links[height] = (index, before);

            let total = cost + self.overflow[height];
            if total < best.0 && cell.may_end && height >= self.least_height {
                best = (total, height);
            }
            if cell.pinned {
                self.envelope.clear();
            }
            if cell.may_continue {
                self.envelope.push(Prefix { height, weight, cost });
            }
        }

        let (total, mut height) = best;
        let mut buckets = Vec::new();
        while height > 0 {
            let (index, before) = self.links[height];
            buckets.push(cells[index]);
            height = before;
        }
        buckets.reverse();
        total.is_finite().then_some(buckets)
    }

    /// Each of the `cells` that could join `buckets` and leave the row as high as it should be,
    /// with the cost that it would save.
    pub(super) fn additions(
        &self,
        cells: &[Cell],
        buckets: &[Cell],
    ) -> impl Iterator<Item = (Cell, f64)> {
        cells.iter().filter_map(|&cell| {
            let (below, above) =
                buckets.split_at(buckets.partition_point(|b| b.height < cell.height));
            if cell.height.max(height(buckets)) < self.least_height {
                return None;
            }
            let weight = self.arriving[cell.height] - self.arriving[height(below)];
            let before = match above.first() {
                Some(next) if next.height > cell.height && cell.may_continue => weight * next.cost,
                None if cell.may_end && below.last().is_none_or(|last| last.may_continue) => {
                    self.overflow[height(below)] - self.overflow[cell.height]
                }
                _ => return None,
            };
            Some((cell, before - weight * cell.cost))
        })
    }
}
