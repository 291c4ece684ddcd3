//! Spends a budget: lowers the price of a bucket, for all tables together, until it is gone.
//!
//! One price for every table is what shares the budget fairly between them: the last bucket of
//! each saves about the same. Starting dear also puts the buckets that matter most in place first.

use std::f64::consts::SQRT_2;

use super::exchange::Layouts;
use super::layout::Layout;
use super::moves::Mover;
use super::table::Table;

/// Sweeps at one price. The next price carries on where these stop.
const SWEEPS: usize = 3;
/// A sweep that gains less than this share of what the buckets are charged is the last.
const SETTLED: f64 = 0.1;
/// Below this price for a whole plan, as a share of the traffic's cost, no bucket is worth adding.
const LOWEST_PRICE: f64 = 1e-6;

/// A plan for some tables, and the price at which it is worth what it spends.
#[derive(Debug, Clone)]
pub(crate) struct Search<'a> {
    layouts: Layouts<'a>,
    price: f64,
}

/// A reachable shape that no allowed bucket holds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Uncovered {
    pub(crate) table: usize,
    pub(crate) row: u32,
    pub(crate) column: u32,
}

impl<'a> Search<'a> {
    /// The plan that spends least and leaves no hole.
    pub(crate) fn new(tables: &'a [Table]) -> Result<Self, Uncovered> {
        let sparsest = |(table, candidates)| {
            Layout::sparsest(candidates).map_err(|(row, column)| Uncovered { table, row, column })
        };
        let layouts = tables.iter().enumerate().map(sparsest).collect::<Result<_, _>>()?;
        let mut search = Self { layouts: Layouts(layouts), price: 0.0 };
        // No bucket can save more than everything.
        search.price = search.cost() * search.buckets().count() as f64 / search.spend();
        search.settle(search.spend());
        Ok(search)
    }

    /// The table, row value and column value of each bucket.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (usize, u32, u32)> {
        (self.layouts.0.iter().enumerate()).flat_map(|(table, layout)| {
            layout.values().map(move |(row, column)| (table, row, column))
        })
    }

    /// The weighted time of all steps.
    pub(crate) fn cost(&self) -> f64 {
        self.layouts.cost()
    }

    /// How much of the budget the buckets take.
    pub(crate) fn spend(&self) -> f64 {
        self.layouts.spend()
    }

    /// This plan and ever larger ones, each at half the price of the last, until more buckets
    /// would save nothing.
    pub(crate) fn descent(self) -> impl Iterator<Item = Self> {
        let mut upcoming = Some(self);
        let mut started = false;
        std::iter::from_fn(move || {
            if std::mem::replace(&mut started, true) {
                upcoming =
                    upcoming.take().filter(|search| !search.is_exhausted()).map(|mut search| {
                        search.price /= 2.0;
                        search.settle(f64::INFINITY);
                        search
                    });
            }
            upcoming.clone()
        })
    }

    /// The best plan found that spends at most `budget`, which must be enough for this one.
    pub(crate) fn within(self, budget: f64) -> Self {
        let start = self.clone().descent().take_while(|search| search.spend() <= budget).last();
        start.unwrap_or(self).grown_to(budget)
    }

    /// The plan of a size at which twice the spend would lower the cost by about `saving`.
    pub(crate) fn until_doubling_saves(mut self, saving: f64) -> Self {
        // The cost above its floor goes roughly as spend^(-1/2), whose slope is the price.
        let doubling_saves = |search: &Self| (2.0 - SQRT_2) * search.price * search.spend();
        while doubling_saves(&self) > 1.05 * saving {
            self.price *= (saving / doubling_saves(&self)).powi(3).max(0.5);
            self.settle(f64::INFINITY);
        }
        self
    }

    /// Grows a plan of the descent to a `budget` that the next one exceeds.
    pub(crate) fn grown_to(mut self, budget: f64) -> Self {
        if self.is_exhausted() {
            return self;
        }
        let floor = self.price / 2.0;
        while self.price > floor && self.spend() < budget {
            // The number of buckets goes roughly as price^(-2/3), so this stops just short.
            self.price *= (self.spend() / budget).clamp(0.5, 0.95);
            self.settle(budget);
        }
        self.layouts.finish(budget);
        self
    }

    fn is_exhausted(&self) -> bool {
        self.price * self.spend() < LOWEST_PRICE
    }

    /// Improves every table at the present price, without spending more than `budget`.
    fn settle(&mut self, budget: f64) {
        for table in 0..self.layouts.0.len() {
            let room = budget - self.spend();
            let settled = SETTLED * self.price * self.layouts.0[table].spend();
            let mut mover = Mover::new(&mut self.layouts.0[table], self.price, room);
            for _ in 0..SWEEPS {
                if mover.sweep() <= settled {
                    break;
                }
            }
        }
    }
}
