//! The convex-hull trick: the best bucket to precede another, in amortised constant time.
//!
//! On one axis, let `below[j]` be the weight of the shapes up to size `j`, and `best[j]` the least
//! cost of serving them with a last bucket at `j`. Then
//!
//! ```text
//! best[j] = min over i < j of  best[i] + (below[j] − below[i]) · cost[j]
//! ```
//!
//! Each `i` is a straight line in `cost[j]`, so only the lower envelope of the lines matters.

/// The buckets so far that could be the best predecessor of a later one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Envelope {
    prefixes: Vec<Prefix>,
    /// Where the last answer was. Costs tend to rise, so the next is usually close by.
    cursor: usize,
}

/// A way to serve the smallest shapes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prefix {
    /// How many sizes it covers, which is one more than the index of its last bucket.
    pub(crate) height: usize,
    /// The weight of the shapes that it serves.
    pub(crate) weight: f64,
    /// What they cost.
    pub(crate) cost: f64,
}

impl Prefix {
    /// No buckets, serving nothing.
    pub(crate) const EMPTY: Self = Self { height: 0, weight: 0.0, cost: 0.0 };

    /// The total if one more bucket, at `unit_cost` a step, takes the weight up to `weight`.
    fn extended(self, weight: f64, unit_cost: f64) -> f64 {
        self.cost + (weight - self.weight) * unit_cost
    }
}

impl Envelope {
    /// Forgets every prefix.
    pub(crate) fn clear(&mut self) {
        self.prefixes.clear();
        self.cursor = 0;
    }

    /// Offers a prefix that serves at least as much weight as those before it.
    #[inline]
    pub(crate) fn push(&mut self, new: Prefix) {
        if let Some(last) = self.prefixes.last()
            && last.weight >= new.weight
        {
            if last.cost <= new.cost {
                return;
            }
            self.prefixes.pop();
        }
        while let [.., first, middle] = self.prefixes[..]
            && (middle.cost - first.cost) * (new.weight - middle.weight)
                >= (new.cost - middle.cost) * (middle.weight - first.weight)
        {
            self.prefixes.pop();
        }
        self.prefixes.push(new);
    }

    /// The cheapest way to serve `weight` with a last bucket of `unit_cost`: the height of the
    /// prefix that it extends, and the total.
    #[inline]
    pub(crate) fn cheapest(&mut self, weight: f64, unit_cost: f64) -> Option<(usize, f64)> {
        let total = |index: usize| self.prefixes[index].extended(weight, unit_cost);
        let last = self.prefixes.len().checked_sub(1)?;
        let mut at = self.cursor.min(last);
        while at < last && total(at + 1) <= total(at) {
            at += 1;
        }
        // A measured cost can fall as the size rises.
        while at > 0 && total(at - 1) < total(at) {
            at -= 1;
        }
        self.cursor = at;
        Some((self.prefixes[at].height, total(at)))
    }
}
