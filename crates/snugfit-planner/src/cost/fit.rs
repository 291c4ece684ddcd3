//! Fits a cost model to measured times.

use std::collections::BTreeSet;

use snugfit_bucketing::{Phase, Shape};

use super::{BucketCost, CostError, CostModel, StepCost};

/// One measured duration: of a step, or of compiling a bucket.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timing {
    /// The phase that ran. An encoder's batches are prompts with no blocks.
    pub phase: Phase,
    /// The shape that ran, padding included.
    pub shape: Shape,
    /// How long it took.
    pub seconds: f64,
}

/// One shape for each coefficient of a phase.
pub(super) const FEWEST_SHAPES: usize = 3;

impl CostModel {
    /// Replaces the step times by a fit to `steps`. A phase with no timing keeps its coefficients.
    ///
    /// The fit is non-negative least squares on *relative* error, so a 5 ms step counts as much as
    /// a 2 s one.
    ///
    /// ```
    /// use snugfit_bucketing::{Phase, Shape};
    /// use snugfit_planner::cost::{CostModel, Timing};
    ///
    /// let steps = [(1, 16, 0.0036), (1, 128, 0.0148), (8, 64, 0.0532)].map(|(b, q, seconds)| {
    ///     Timing { phase: Phase::Prompt, shape: Shape::new(b, q, 0), seconds }
    /// });
    /// let model = CostModel::default().fit_steps(&steps, 128)?.with_name("my encoder");
    /// assert_eq!(model.step_micros(Phase::Prompt, Shape::new(4, 64, 0), 128).round(), 27_600.0);
    /// # Ok::<(), snugfit_planner::cost::CostError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a time is not positive, or a phase was timed at only one or two shapes.
    pub fn fit_steps(&self, steps: &[Timing], block_size: u32) -> Result<Self, CostError> {
        check(steps)?;
        let fit = |phase| {
            let timed = || steps.iter().filter(move |timing| timing.phase == phase);
            match timed().map(|timing| timing.shape).collect::<BTreeSet<_>>().len() {
                0 => return Ok(self.step_cost(phase)),
                shapes @ ..FEWEST_SHAPES => return Err(CostError::TooFewShapes { phase, shapes }),
                _ => {}
            }
            // Step time is linear in its coefficients, so unit models give the features.
            let units = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]].map(step_cost);
            let samples: Vec<_> = timed()
                .map(|&Timing { shape, seconds, .. }| {
                    let line =
                        |unit: StepCost| unit.line(phase, shape.batch, shape.query, block_size);
                    (units.map(|unit| line(unit).at(shape.blocks)), seconds * 1e6)
                })
                .collect();
            Ok(step_cost(non_negative_fit(&samples)))
        };
        let fitted = Self::new(self.name(), fit(Phase::Prompt)?, fit(Phase::Decode)?)?;
        Ok(Self { prompt: fitted.prompt, decode: fitted.decode, ..self.clone() })
    }

    /// Replaces the compile time by a fit to `compiles`, in the manner of [`Self::fit_steps`].
    ///
    /// # Errors
    ///
    /// If there is no timing, or a time is not positive.
    pub fn fit_compiles(&self, compiles: &[Timing]) -> Result<Self, CostError> {
        check(compiles)?;
        let tokens = BucketCost { base: 0.0, per_token: 1.0 };
        let samples: Vec<_> = compiles
            .iter()
            .map(|timing| ([1.0, tokens.of(timing.shape)], timing.seconds))
            .collect();
        let [base, per_token] = non_negative_fit(&samples);
        self.clone().with_compile_seconds(BucketCost { base, per_token })
    }

    /// How far the model is from a measured step: (estimate − measurement) ÷ measurement.
    pub fn relative_error(&self, step: Timing, block_size: u32) -> f64 {
        self.step_micros(step.phase, step.shape, block_size) / (step.seconds * 1e6) - 1.0
    }
}

fn step_cost([base, per_token, per_attention]: [f64; 3]) -> StepCost {
    StepCost { base, per_token, per_attention }
}

fn check(timings: &[Timing]) -> Result<(), CostError> {
    match timings.iter().find(|timing| !(1e-9..=1e9).contains(&timing.seconds)) {
        Some(&Timing { shape, seconds, .. }) => Err(CostError::Time { shape, seconds }),
        None if timings.is_empty() => Err(CostError::NoTimings),
        None => Ok(()),
    }
}

/// The `x ≥ 0` that minimises the sum of `(features · x ÷ target − 1)²`.
///
/// The optimum is the unconstrained fit on some subset of the features, and with so few of them
/// every subset can be tried. Where subsets fit equally well, the earlier features win.
fn non_negative_fit<const N: usize>(samples: &[([f64; N], f64)]) -> [f64; N] {
    let mut gram = [[0.0; N]; N];
    let mut sums = [0.0; N];
    for (features, target) in samples {
        let row = features.map(|feature| feature / target);
        for i in 0..N {
            sums[i] += row[i];
            for j in 0..N {
                gram[i][j] += row[i] * row[j];
            }
        }
    }
    // At an unconstrained optimum the squared error is the sample count minus `sums · x`.
    let explained = |x: &[f64; N]| x.iter().zip(sums).map(|(x, sum)| x * sum).sum::<f64>();
    (1..1 << N)
        .filter_map(|subset| solve(gram, sums, subset))
        .filter(|x| x.iter().all(|&x| x >= 0.0))
        .fold(
            [0.0; N],
            |best, x| if explained(&x) > explained(&best) * (1.0 + 1e-12) { x } else { best },
        )
}

/// Solves the normal equations for the features in the bit set `subset`, leaving the others at 0.
/// Gives nothing if those features are linearly dependent.
fn solve<const N: usize>(gram: [[f64; N]; N], sums: [f64; N], subset: u32) -> Option<[f64; N]> {
    let chosen = || (0..N).filter(move |i| subset >> i & 1 == 1);
    let (mut matrix, mut right) = (gram, sums);
    for i in chosen() {
        let pivot = matrix[i];
        if pivot[i] <= gram[i][i] * 1e-10 {
            return None;
        }
        for j in chosen().filter(|&j| j != i) {
            let factor = matrix[j][i] / pivot[i];
            right[j] -= factor * right[i];
            matrix[j].iter_mut().zip(pivot).for_each(|(entry, above)| *entry -= factor * above);
        }
    }
    let mut x = [0.0; N];
    chosen().for_each(|i| x[i] = right[i] / matrix[i][i]);
    Some(x)
}
