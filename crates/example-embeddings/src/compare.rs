//! Serves one stream under four strategies, and tabulates what each costs.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use snugfit::planner::{Grid, GridPlanner};

use crate::embedder::{Embedder, bucket, powers_of_two, shape};
use crate::model::{Model, Shape};
use crate::prediction::{self, Prediction};

type Batch<'a> = &'a [Vec<u32>];

pub(crate) struct Comparison {
    limits: Shape,
    /// How many batches the plan was fitted to, how many came after those, and how many were timed.
    batches: [usize; 3],
    pub strategies: Vec<Outcome>,
    /// Between any two strategies, in any element of any embedding.
    pub largest_difference: f32,
    prediction: Prediction,
}

pub(crate) struct Outcome {
    name: &'static str,
    pub graphs: usize,
    warm_up: Duration,
    pub late_compiles: u64,
    timed: Tokens,
    /// Counted over every batch that the plan has not seen, timed or not.
    unseen: Tokens,
    /// In ascending order.
    latencies: Vec<Duration>,
}

#[derive(Default)]
struct Tokens {
    real: usize,
    /// With each row padded to the longest of its batch, which no choice of buckets avoids.
    rectangular: usize,
    /// With each batch padded to its bucket.
    padded: usize,
}

/// Fits a plan to the first half of `stream`, and times `steps` batches from across the second.
pub(crate) fn run(
    model: &Model,
    stream: &[Batch<'_>],
    limits: Shape,
    steps: usize,
) -> Result<Comparison> {
    let (seen, unseen) = stream.split_at(stream.len() / 2);
    ensure!(
        seen.len() >= steps,
        "the text makes {} batches, and timing {steps} takes twice as many; give more text or \
         fewer --steps",
        stream.len()
    );
    let timed: Vec<_> = (0..steps).map(|step| unseen[step * unseen.len() / steps]).collect();

    let powers = powers_of_two(limits);
    let traffic = seen.iter().map(|rows| shape(rows)).map(|(batch, length)| (batch, length, 1));
    let fitted = GridPlanner::new(limits.0, limits.1).traffic(traffic).plan(powers.len())?;
    let warm_up = |name, grid| {
        eprintln!("Warming up: {name}");
        anyhow::Ok((name, Embedder::warm_up(model, grid, limits)?, Vec::new()))
    };
    let mut strategies = [
        warm_up("Compile every new shape", Grid::default())?,
        warm_up("Pad to the maximum", Grid::from_iter([limits]))?,
        warm_up("Powers of two", powers)?,
        warm_up("Fitted plan", fitted)?,
    ];

    // Each batch goes to every strategy, in a shuffled order, so that noise hits them alike.
    let (mut order, mut dice) = ([0, 1, 2, 3], fastrand::Rng::with_seed(0));
    let mut largest_difference = 0.0_f32;
    for (step, rows) in timed.iter().enumerate() {
        if step % 10 == 0 {
            eprintln!("Timing batch {} of {steps}", step + 1);
        }
        dice.shuffle(&mut order);
        let mut results = Vec::new();
        for index in order {
            let (_, embedder, latencies) = &mut strategies[index];
            let start = Instant::now();
            let vectors = embedder.embed(rows)?;
            latencies.push(start.elapsed());
            results.push(vectors.concat());
        }
        ensure!(results.iter().flatten().all(|x| x.is_finite()), "an embedding is not finite");
        for (a, b) in results.iter().flat_map(|a| results.iter().map(move |b| (a, b))) {
            largest_difference = largest_difference.max(difference(a, b));
        }
    }

    eprintln!("Timing each bucket for the cost model");
    let [.., (_, powers, _), (_, fitted, _)] = &mut strategies;
    let prediction = prediction::run(powers, fitted)?;

    let strategies = strategies.map(|(name, embedder, mut latencies)| {
        latencies.sort();
        Outcome {
            name,
            graphs: embedder.programs.len(),
            warm_up: embedder.warm_up,
            late_compiles: embedder.programs.late_compiles().total.compiled,
            timed: Tokens::count(&timed, &embedder.grid),
            unseen: Tokens::count(unseen, &embedder.grid),
            latencies,
        }
    });
    let batches = [seen.len(), unseen.len(), steps];
    Ok(Comparison {
        limits,
        batches,
        strategies: strategies.into(),
        largest_difference,
        prediction,
    })
}

/// The largest between two elements in the same place.
pub(crate) fn difference(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap_or(0.0)
}

impl Tokens {
    fn count(batches: &[Batch<'_>], grid: &Grid) -> Self {
        let area = |(batch, length): Shape| batch as usize * length as usize;
        batches.iter().fold(Self::default(), |sum, rows| Self {
            real: sum.real + rows.iter().map(Vec::len).sum::<usize>(),
            rectangular: sum.rectangular + area(shape(rows)),
            padded: sum.padded + area(bucket(grid, rows)),
        })
    }

    fn percent_above(&self, base: usize) -> f64 {
        100.0 * (self.padded - base) as f64 / base as f64
    }
}

impl Outcome {
    /// By nearest rank.
    fn percentile_ms(&self, percent: usize) -> f64 {
        self.latencies[(self.latencies.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Strategy | Graphs | Warm-up | Compiles after warm-up | Bucket padding | All padding \
             | Real tokens/s | p50 | p99 |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
        )?;
        for outcome @ Outcome { name, graphs, late_compiles, timed, .. } in &self.strategies {
            writeln!(
                f,
                "| {name} | {graphs} | {:.1} s | {late_compiles} | {:.0}% | {:.0}% | {:.0} \
                 | {:.0} ms | {:.0} ms |",
                outcome.warm_up.as_secs_f64(),
                timed.percent_above(timed.rectangular),
                timed.percent_above(timed.real),
                timed.real as f64 / outcome.latencies.iter().sum::<Duration>().as_secs_f64(),
                outcome.percentile_ms(50),
                outcome.percentile_ms(99),
            )?;
        }
        let ((rows, tokens), [seen, unseen, timed]) = (self.limits, self.batches);
        writeln!(
            f,
            "\n- Batches have up to {rows} rows of up to {tokens} tokens. The plan was fitted to \
             the first {seen}, and {timed} of the other {unseen} were timed."
        )?;
        let padding = |Outcome { name, unseen, .. }: &Outcome| {
            let [bucket, all] = [unseen.rectangular, unseen.real].map(|n| unseen.percent_above(n));
            format!("{} {bucket:.1}% and {all:.1}%", name.to_lowercase())
        };
        let padding: Vec<_> = self.strategies[1..].iter().map(padding).collect();
        writeln!(f, "- Bucket padding and all padding over all {unseen}: {}.", padding.join("; "))?;
        let difference = self.largest_difference;
        writeln!(f, "- Padding changed no element of an embedding by more than {difference:.1e}.")?;
        write!(f, "\n{}", self.prediction)
    }
}
