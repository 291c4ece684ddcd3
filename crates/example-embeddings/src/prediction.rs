//! Fits the planner's cost model to the clock, and tests it on shapes left out of the fit.

use std::fmt;
use std::time::Instant;

use anyhow::Result;
use snugfit::bucketing::{Phase, Shape};
use snugfit::planner::cost::{CostModel, Timing};

use crate::embedder::Embedder;

const ROUNDS: usize = 3;
/// An encoder has no cache blocks, so their size does not matter.
const BLOCK_SIZE: u32 = 1;

pub(crate) struct Prediction {
    model: CostModel,
    fitted_shapes: usize,
    /// For each shape left out: the estimate's distance from the clock, in percent, ascending.
    errors: Vec<f64>,
}

/// Fits to the buckets of `known`, and tests on those that only `other` has.
pub(crate) fn run<'m>(known: &mut Embedder<'m>, other: &mut Embedder<'m>) -> Result<Prediction> {
    let is_new = |bucket: &_| known.programs.get(bucket).is_none();
    let mut buckets: Vec<_> = (known.grid.iter().map(|bucket| (bucket, true, Vec::new())))
        .chain(other.grid.iter().filter(is_new).map(|bucket| (bucket, false, Vec::new())))
        .collect();

    let mut dice = fastrand::Rng::with_seed(0);
    for _ in 0..ROUNDS {
        dice.shuffle(&mut buckets);
        for ((batch, length), is_known, seconds) in &mut buckets {
            let rows = vec![vec![0; *length as usize]; *batch as usize];
            let start = Instant::now();
            if *is_known { known.embed(&rows) } else { other.embed(&rows) }?;
            seconds.push(start.elapsed().as_secs_f64());
        }
    }

    let (mut fit, mut left_out) = (Vec::new(), Vec::new());
    for ((batch, length), is_known, mut seconds) in buckets {
        seconds.sort_by(f64::total_cmp);
        let shape = Shape::new(batch, length, 0);
        let timing = Timing { phase: Phase::Prompt, shape, seconds: seconds[ROUNDS / 2] };
        if is_known { &mut fit } else { &mut left_out }.push(timing);
    }
    let model = CostModel::default().fit_steps(&fit, BLOCK_SIZE)?;
    let error = |&timing| 100.0 * model.relative_error(timing, BLOCK_SIZE).abs();
    let mut errors: Vec<_> = left_out.iter().map(error).collect();
    errors.sort_by(f64::total_cmp);
    Ok(Prediction { model, fitted_shapes: fit.len(), errors })
}

impl fmt::Display for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, fitted_shapes, errors } = self;
        let cost = model.step_cost(Phase::Prompt);
        writeln!(
            f,
            "The cost model, fitted to {fitted_shapes} shapes, is {:.1} ms a step, {:.0} µs a \
             token and {:.3} µs a pair of tokens.\n",
            cost.base / 1e3,
            cost.per_token,
            cost.per_attention,
        )?;
        let Some(worst) = errors.last() else { return write!(f, "No shape was left out.") };
        writeln!(f, "| Shapes left out of the fit | Mean error | Worst error | Within 15% |")?;
        writeln!(f, "|--:|--:|--:|--:|")?;
        write!(
            f,
            "| {} | {:.1}% | {worst:.1}% | {} |",
            errors.len(),
            errors.iter().sum::<f64>() / errors.len() as f64,
            errors.partition_point(|&error| error <= 15.0),
        )
    }
}
