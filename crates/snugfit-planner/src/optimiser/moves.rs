//! Local search at one price: disturb a row, let its neighbours adapt, and keep what gained.
//!
//! Refitting rows one at a time soon stalls, because a row is only worth adding, dropping or moving
//! once the rows that take its overflow have changed too. Every move here is a few refits in a row,
//! judged as a whole.

use super::layout::{Layout, Totals, View};
use super::table::Cell;

/// Gains below this share of the traffic's cost are rounding noise.
pub(super) const NOISE: f64 = 1e-12;
/// How far a row's price is moved, either way, to shake it out of its present shape.
const SHAKE: f64 = 3.0;

/// A layout being improved at one price.
pub(super) struct Mover<'l, 'a> {
    layout: &'l mut Layout<'a>,
    price: f64,
    /// How much more of the budget may be spent.
    room: f64,
    view: View,
    /// What the move in hand has replaced, and its effect so far.
    undo: Vec<(usize, Vec<Cell>)>,
    change: Totals,
}

impl<'l, 'a> Mover<'l, 'a> {
    pub(super) fn new(layout: &'l mut Layout<'a>, price: f64, room: f64) -> Self {
        let (view, undo, change) = Default::default();
        Self { layout, price, room, view, undo, change }
    }

    /// Tries every move on every row. Returns the gain, with buckets charged at the price.
    pub(super) fn sweep(&mut self) -> f64 {
        let mut gain = 0.0;
        let mut gap_start = 0;
        for row in 0..self.layout.heights().len() {
            if self.layout.heights()[row] == 0 {
                continue;
            }
            gain += self.open(gap_start..row);
            gain += self.attempt(|this| this.refit(row, this.price, false));
            gain += self.relieve(row);
            gain += self.shake(row, self.price / SHAKE);
            gain += self.shake(row, self.price * SHAKE);
            gain += self.close(row);
            gain += self.shift(row);
            gap_start = row + 1;
        }
        gain
    }

    /// Opens the most promising of the empty rows in `gap`.
    fn open(&mut self, gap: std::ops::Range<usize>) -> f64 {
        // At a discount, since later rows will give up buckets in return.
        let price = self.price / SHAKE;
        let promise = |row: usize| {
            let view = self.view.look(self.layout, row);
            let buckets = view.best(&self.layout.table.rows[row].cells, price, true)?;
            Some((row, (view.totals(&buckets) - view.totals(&[])).at(price)))
        };
        let Some((row, _)) = gap.filter_map(promise).min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return 0.0;
        };
        let gain = self.shake(row, self.price);
        gain + self.shake(row, price)
    }

    /// Refits a row at a false price, and then everything around it at the true one.
    fn shake(&mut self, row: usize, price: f64) -> f64 {
        self.attempt(|this| {
            let height = this.layout.heights()[row];
            this.refit(row, price, true);
            if !this.undo.is_empty() {
                this.adapt(row, height.max(this.layout.heights()[row]));
                this.refit(row, this.price, false);
            }
        })
    }

    /// If a row's last bucket allows no more after it, lets another row take over its tallest
    /// shapes. Nothing else would make that row grow, since those shapes weigh so little.
    fn relieve(&mut self, row: usize) -> f64 {
        let Some(&last) = self.layout.row(row).last().filter(|last| !last.may_continue) else {
            return 0.0;
        };
        let heights = self.layout.heights();
        let previous = heights[..row].iter().rposition(|&height| height > 0);
        let source = self.layout.table.rows[..row].iter().rposition(|row| row.reach >= last.height);
        let mut later = (row + 1..heights.len()).filter(|&later| heights[later] > 0);
        let (next, farthest) = (later.next(), later.next_back());
        let raise = |other: usize| {
            self.attempt(|this| {
                let view = this.view.look(this.layout, other).at_least(last.height);
                let cells = &this.layout.table.rows[other].cells;
                if let Some(buckets) = view.best(cells, this.price, true) {
                    this.replace_viewed(other, buckets);
                    this.refit(row, this.price, false);
                    this.refit(other, this.price, false);
                    this.adapt(other, last.height);
                }
            })
        };
        [previous, source, row.checked_sub(1), next, farthest]
            .into_iter()
            .flatten()
            .map(raise)
            .sum()
    }

    /// Empties a row.
    fn close(&mut self, row: usize) -> f64 {
        self.attempt(|this| {
            if let Some(height) = this.vacate(row) {
                this.adapt(row, height);
            }
        })
    }

    /// Hands a row's work to another row nearby, looking further for as long as that gains.
    fn shift(&mut self, mut row: usize) -> f64 {
        let mut gain = 0.0;
        for direction in [-1, 1] {
            let mut stride = direction;
            while let Some(target) = row.checked_add_signed(stride)
                && target < self.layout.heights().len()
            {
                let gained = self.attempt(|this| {
                    if let Some(height) = this.vacate(row) {
                        this.refit(target, this.price, true);
                        this.adapt(target, height.max(this.layout.heights()[target]));
                    }
                });
                if gained > 0.0 {
                    (gain, row) = (gain + gained, target);
                } else if stride == direction {
                    stride *= 2;
                } else {
                    break;
                }
            }
        }
        gain
    }

    /// Refits the rows that a change to `row` bears on most: the later ones that take its overflow
    /// up to `height`, and the one before it.
    fn adapt(&mut self, row: usize, height: usize) {
        let mut covered = 0;
        for later in row + 1..self.layout.heights().len() {
            if self.layout.heights()[later] > covered {
                self.refit(later, self.price, false);
                covered = self.layout.heights()[later].max(covered);
                if covered >= height {
                    break;
                }
            }
        }
        if let Some(earlier) = self.layout.heights()[..row].iter().rposition(|&height| height > 0) {
            self.refit(earlier, self.price, false);
        }
    }

    /// Gives a row its best buckets at `price`, the other rows being as they are.
    fn refit(&mut self, row: usize, price: f64, occupied: bool) {
        let cells = &self.layout.table.rows[row].cells;
        if let Some(buckets) = self.view.look(self.layout, row).best(cells, price, occupied) {
            self.replace_viewed(row, buckets);
        }
    }

    /// Empties a row that has buckets and no pin, and returns the height that it had.
    fn vacate(&mut self, row: usize) -> Option<usize> {
        let height = self.layout.heights()[row];
        (height > 0 && self.layout.table.rows[row].pinned_height == 0).then(|| {
            self.view.look(self.layout, row);
            self.replace_viewed(row, Vec::new());
            height
        })
    }

    fn replace_viewed(&mut self, row: usize, buckets: Vec<Cell>) {
        let old = self.layout.row(row);
        if !old.iter().map(|cell| cell.height).eq(buckets.iter().map(|cell| cell.height)) {
            self.change = self.change + (self.view.totals(&buckets) - self.view.totals(old));
            self.undo.push((row, self.layout.replace(row, buckets)));
        }
    }

    /// Makes a move, and takes it back unless it gains, fits the budget and leaves no hole.
    fn attempt(&mut self, make: impl FnOnce(&mut Self)) -> f64 {
        make(self);
        let change = std::mem::take(&mut self.change);
        let gain = -change.at(self.price);
        if gain > NOISE && change.spend <= self.room && self.layout.last_hole().is_none() {
            self.room -= change.spend;
            self.undo.clear();
            return gain;
        }
        while let Some((row, buckets)) = self.undo.pop() {
            self.layout.replace(row, buckets);
        }
        0.0
    }
}
