//! The textbook way to choose buckets: dynamic programmes over every aligned size.

use snugfit_bucketing::{Histogram, Limits, Phase, Plan, Shape};
use snugfit_planner::CostModel;

/// The `length` sizes with the least padding, for ascending `steps` with their counts.
pub(crate) fn ladder(steps: &[(u32, u64)], length: usize) -> Vec<u32> {
    let below = running_sums(steps.iter().map(|&(_, count)| count as f64));
    let mut best = vec![(f64::INFINITY, 0); below.len()];
    best[0].0 = 0.0;
    let mut rounds = Vec::new();
    for _ in 0..length {
        // Downwards, so that each entry builds on the last round's.
        for end in (1..below.len()).rev() {
            let size = f64::from(steps[end - 1].0);
            best[end] =
                cheapest(0..end, |start| best[start].0 + (below[end] - below[start]) * size);
        }
        rounds.push(best.clone());
    }
    let mut end = steps.len();
    let sizes = rounds.iter().rev().map_while(|round| {
        let size = steps[end.checked_sub(1)?].0;
        end = round[end].1;
        Some(size)
    });
    sizes.collect()
}

/// Up to `budget` buckets in rows that each cover all their own shapes. One price for a bucket is
/// bisected until the count is right.
pub(crate) fn plan(limits: &Limits, cost: &CostModel, traffic: &Histogram, budget: usize) -> Plan {
    let tables = Phase::ALL.map(|phase| Table::new(phase, limits, cost, traffic));
    let (mut cheap, mut dear, mut best) = (1e-7_f64, 1.0_f64, Plan::default());
    while best.len() < budget && dear > 1.01 * cheap {
        let price = (cheap * dear).sqrt();
        let plan: Plan = tables.iter().flat_map(|table| table.buckets(price)).collect();
        if plan.len() > budget {
            cheap = price;
        } else {
            (dear, best) = (price, plan);
        }
    }
    best
}

/// The aligned buckets of one phase with their costs, by row and column.
struct Table {
    phase: Phase,
    cells: Vec<Vec<(Shape, f64)>>,
    /// The weight in the rows and columns before each index.
    before: Vec<Vec<f64>>,
}

impl Table {
    fn new(phase: Phase, limits: &Limits, cost: &CostModel, traffic: &Histogram) -> Self {
        let block = limits.block_size;
        let micros = |phase, shape| cost.step_micros(phase, shape, block);
        let cell = |shape| (shape, micros(phase, shape));
        let cells: Vec<Vec<_>> = match phase {
            Phase::Prompt => (1..=limits.longest_query(1) / block)
                .map(|q| (q * block, limits.most_prompt_blocks((q - 1) * block + 1)))
                .map(|(query, most)| (0..=most).map(|c| cell(Shape::new(1, query, c))).collect())
                .collect(),
            Phase::Decode => (1..=limits.max_num_seqs)
                .map(|batch| (batch, limits.most_decode_blocks(batch) / 32))
                .map(|(batch, most)| {
                    (1..=most).map(|c| cell(Shape::new(batch, 1, 32 * c))).collect()
                })
                .collect(),
        };

        // Every reachable cell has a little weight, falling with its size, and then the traffic's.
        let spare = |r: usize, c: usize, cost: f64| 0.005 / ((r + 1) * (c + 1)) as f64 / cost;
        let mut weights: Vec<Vec<f64>> = (cells.iter().enumerate())
            .map(|(r, row)| row.iter().enumerate().map(|(c, cell)| spare(r, c, cell.1)).collect())
            .collect();
        let steps = || traffic.iter_unsorted();
        let time: f64 = steps().map(|(phase, shape, n)| n as f64 * micros(phase, shape)).sum();
        for (_, shape, count) in steps().filter(|step| step.0 == phase) {
            let (row, column) = match phase {
                Phase::Prompt => ((shape.query - 1) / block, shape.blocks),
                Phase::Decode => (shape.batch - 1, (shape.blocks - 1) / 32),
            };
            weights[row as usize][column as usize] += count as f64 / time;
        }
        let width = cells.iter().map(Vec::len).max().unwrap();
        let mut before = vec![vec![0.0; width + 1]];
        for mut row in weights {
            row.resize(width, 0.0);
            let sums = running_sums(row).into_iter().zip(before.last().unwrap());
            before.push(sums.map(|(row, earlier)| row + earlier).collect());
        }
        Self { phase, cells, before }
    }

    fn blocks(&self, column: usize) -> u32 {
        if self.phase == Phase::Prompt { column as u32 } else { 32 * (column as u32 + 1) }
    }

    fn buckets(&self, price: f64) -> Vec<(Phase, Shape)> {
        let mut links = Vec::new();
        let mut best = vec![(0.0, 0)];
        for end in 1..=self.cells.len() {
            let total = |start: usize| best[start].0 + self.row(start, end, price, &mut links);
            best.push(cheapest(0..end, total));
        }
        let (mut buckets, mut end) = (Vec::new(), self.cells.len());
        while end > 0 {
            self.row(best[end].1, end, price, &mut links);
            let mut height = links.len() - 1;
            while height > 0 {
                let blocks = self.blocks(height - 1);
                buckets.push((self.phase, Shape { blocks, ..self.cells[end - 1][0].0 }));
                height = links[height];
            }
            end = best[end].1;
        }
        buckets
    }

    /// The least total of one row for the shapes of `start..end`, by the convex-hull trick.
    /// `links` gets the height before each bucket's.
    fn row(&self, start: usize, end: usize, price: f64, links: &mut Vec<usize>) -> f64 {
        // The longest reach is at one end: rows of prompts get shorter, and of decodes longer.
        let cells = &self.cells[end - 1];
        let reach = cells.len().max(self.cells[start].len());
        let (first, slope) = (cells[0].1, cells.get(1).map_or(0.0, |next| next.1 - cells[0].1));
        let (mut hull, mut at, mut total) = (vec![(0.0, 0.0, 0)], 0, 0.0);
        links.clear();
        links.push(0);
        for height in 1..=reach {
            let weight = self.before[end][height] - self.before[start][height];
            let cost = first + slope * (height - 1) as f64;
            let via = |(below, total, _): (f64, f64, usize)| total + (weight - below) * cost;
            at = at.min(hull.len() - 1);
            while at + 1 < hull.len() && via(hull[at + 1]) <= via(hull[at]) {
                at += 1;
            }
            total = via(hull[at]) + price;
            links.push(hull[at].2);
            while let [.., a, b] = hull[..]
                && (b.1 - a.1) * (weight - b.0) >= (total - b.1) * (b.0 - a.0)
            {
                hull.pop();
            }
            hull.push((weight, total, height));
        }
        total
    }
}

/// The least `total` of any of the `choices`, and that choice.
fn cheapest(choices: std::ops::Range<usize>, mut total: impl FnMut(usize) -> f64) -> (f64, usize) {
    let totals = choices.map(|choice| (total(choice), choice));
    totals.fold((f64::INFINITY, 0), |best, next| if next.0 < best.0 { next } else { best })
}

/// Zero, and the sum after each value.
fn running_sums(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sums = vec![0.0];
    values.into_iter().for_each(|value| sums.push(sums[sums.len() - 1] + value));
    sums
}
