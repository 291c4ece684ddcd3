//! Spends the end of a budget one bucket at a time.
//!
//! A price finds only the plans at which returns diminish, and there may be none of exactly the
//! size allowed. In a large plan that costs next to nothing. In a small one every bucket counts.

use super::layout::{Layout, View};
use super::moves::NOISE;
use super::table::Cell;

/// Above this many buckets, exchanging them one by one gains too little for the time it takes.
const MOST_EXCHANGED: usize = 40;

/// The layouts of all tables, changed by single buckets.
#[derive(Debug, Clone)]
pub(super) struct Layouts<'a>(pub(super) Vec<Layout<'a>>);

/// A bucket, and where it is or could be.
#[derive(Debug, Clone, Copy)]
struct Place {
    table: usize,
    row: usize,
    cell: Cell,
}

impl Layouts<'_> {
    pub(super) fn cost(&self) -> f64 {
        self.0.iter().map(Layout::cost).sum()
    }

    pub(super) fn spend(&self) -> f64 {
        self.0.iter().map(Layout::spend).sum()
    }

    /// Makes the most of `budget`, which these layouts are within.
    pub(super) fn finish(&mut self, budget: f64) {
        self.fill(budget);
        if self.places().count() > MOST_EXCHANGED {
            return;
        }
        self.exchange(budget);
        // The best plan one bucket larger or smaller may be arranged quite differently.
        let via_larger = |this: &mut Self| {
            this.add_best(f64::INFINITY);
            this.exchange(this.spend());
            while this.spend() > budget && this.remove_cheapest() {}
            this.exchange(budget);
        };
        let via_smaller = |this: &mut Self| {
            this.remove_cheapest();
            this.exchange(this.spend());
            this.fill(budget);
            this.exchange(budget);
        };
        while self.attempt(budget, via_larger) || self.attempt(budget, via_smaller) {}
    }

    /// Replaces one bucket at a time with a better one, until none is better.
    fn exchange(&mut self, budget: f64) {
        let mut improved = true;
        while std::mem::take(&mut improved) {
            for place in self.places().collect::<Vec<_>>() {
                improved |= self.attempt(budget, |this| {
                    if this.remove(place) {
                        this.fill(budget);
                    }
                });
            }
        }
    }

    /// Makes a change if it lowers the cost, fits the budget and leaves no hole.
    fn attempt(&mut self, budget: f64, change: impl FnOnce(&mut Self)) -> bool {
        let mut changed = self.clone();
        change(&mut changed);
        let gains =
            changed.spend() <= budget && changed.is_whole() && changed.cost() < self.cost() - NOISE;
        if gains {
            *self = changed;
        }
        gains
    }

    fn is_whole(&self) -> bool {
        self.0.iter().all(|layout| layout.last_hole().is_none())
    }

    fn fill(&mut self, budget: f64) {
        while self.add_best(budget) {}
    }

    /// Adds the affordable bucket that saves most for what it spends. If there are holes, it is
    /// the best of those that close them all.
    fn add_best(&mut self, budget: f64) -> bool {
        let room = budget - self.spend();
        if room <= 0.0 {
            return false;
        }
        let is_whole = self.is_whole();
        let mut view = View::default();
        let mut best = (if is_whole { NOISE } else { f64::NEG_INFINITY }, None);
        for (table, layout) in self.0.iter().enumerate() {
            let hole = layout.last_hole();
            if !is_whole && hole.is_none() {
                continue;
            }
            for (row, candidates) in layout.table.rows.iter().enumerate().skip(hole.unwrap_or(0)) {
                for (cell, saved) in
                    view.look(layout, row).additions(&candidates.cells, layout.row(row))
                {
                    if saved > best.0 * cell.spend && cell.spend <= room {
                        best = (saved / cell.spend, Some(Place { table, row, cell }));
                    }
                }
            }
        }
        let Some(Place { table, row, cell }) = best.1 else { return false };
        let mut buckets = self.0[table].row(row).to_vec();
        buckets.insert(buckets.partition_point(|other| other.height < cell.height), cell);
        self.0[table].replace(row, buckets);
        true
    }

    /// Removes the bucket that is missed least for what it spends, among those that can go.
    fn remove_cheapest(&mut self) -> bool {
        let cost = self.cost();
        let without = |place: Place| {
            let mut rest = self.clone();
            (rest.remove(place) && rest.is_whole())
                .then(|| ((rest.cost() - cost) / place.cell.spend, place))
        };
        let cheapest = self.places().filter_map(without).min_by(|a, b| a.0.total_cmp(&b.0));
        cheapest.is_some_and(|(_, place)| self.remove(place))
    }

    /// Removes a bucket, unless it is pinned or its row could not end without it.
    fn remove(&mut self, Place { table, row, cell }: Place) -> bool {
        let mut rest = self.0[table].row(row).to_vec();
        rest.retain(|other| other.height != cell.height);
        let can_go = !cell.pinned && rest.last().is_none_or(|last| last.may_end);
        if can_go {
            self.0[table].replace(row, rest);
        }
        can_go
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        self.0.iter().enumerate().flat_map(|(table, layout)| {
            (0..layout.heights().len()).flat_map(move |row| {
                layout.row(row).iter().map(move |&cell| Place { table, row, cell })
            })
        })
    }
}
