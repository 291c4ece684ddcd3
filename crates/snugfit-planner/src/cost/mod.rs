//! What a step and a bucket cost, as data.

mod derive;
mod fit;
mod stored;

use serde::{Deserialize, Serialize};
use snugfit_bucketing::{Phase, Shape};

pub use self::derive::{Architecture, Card};
pub use self::fit::Timing;

/// Estimates of step time, compile time and graph memory for one model on one device.
///
/// With `B` the block size, a step of shape `(b, q, c)` takes
///
/// - prompt: `base + per_token · b·q + per_attention · b·q·(q + c·B)`
/// - decode: `base + per_token · b·q + per_attention · c·B`
///
/// The default holds round figures for an 8B bf16 model on one card. It is a model, not a
/// measurement. A cost model serialises with a format version, and every coefficient is finite and
/// not negative.
///
/// ```
/// use snugfit_bucketing::{Phase, Shape};
/// use snugfit_planner::CostModel;
///
/// let model = CostModel::default();
/// let micros = model.step_micros(Phase::Decode, Shape::new(8, 1, 100), 128);
/// assert_eq!(micros.round(), 9232.0);
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "stored::File", into = "stored::File")]
pub struct CostModel {
    name: String,
    prompt: StepCost,
    decode: StepCost,
    compile_seconds: BucketCost,
    graph_bytes: BucketCost,
}

/// The coefficients of one phase's step time, in microseconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct StepCost {
    /// Paid once a step: launching it and reading the weights.
    pub base: f64,
    /// For each new token: the matrix work.
    pub per_token: f64,
    /// For each query-key pair of a prompt, or each cached token that a decode reads.
    pub per_attention: f64,
}

/// What keeping one bucket costs, as a line in its tokens (batch × query).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BucketCost {
    /// Paid for any bucket.
    pub base: f64,
    /// Paid for each of its tokens.
    pub per_token: f64,
}

/// Step time for a fixed batch and query, which is a straight line in the number of blocks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BlockLine {
    /// Microseconds with no blocks.
    pub base: f64,
    /// Microseconds for each block.
    pub per_block: f64,
}

/// Why a cost model could not be made.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CostError {
    /// A coefficient is negative, absurdly large or not a number.
    #[error("{name} is {value}; it must be between 0 and {MAX_COEFFICIENT:e}")]
    Coefficient {
        /// Which coefficient.
        name: String,
        /// Its value.
        value: f64,
    },
    /// Every coefficient of a phase is zero, so overhead would be 0 ÷ 0.
    #[error("{0} steps cost nothing in this model; set its base or per-token time above 0")]
    FreeSteps(Phase),
    /// The stored model is from a later release.
    #[error("cost model version {0} is not known; this release reads version 1")]
    Version(u32),
    /// There is nothing to fit.
    #[error("there are no timings to fit a cost model to")]
    NoTimings,
    /// A phase was timed at too few shapes to tell its coefficients apart.
    #[error(
        "{phase} steps were timed at {shapes} shape(s); a fit needs {} or more",
        fit::FEWEST_SHAPES
    )]
    TooFewShapes {
        /// The phase.
        phase: Phase,
        /// How many different shapes were timed.
        shapes: usize,
    },
    /// A measured time is not a plausible duration.
    #[error("{shape} took {seconds} s; a measured time must be between 1e-9 and 1e9 seconds")]
    Time {
        /// The shape that was timed.
        shape: Shape,
        /// Its time.
        seconds: f64,
    },
    /// A model's configuration is not JSON.
    #[error("the model's configuration is not JSON: {0}")]
    Json(String),
    /// A model's configuration lacks a dimension.
    #[error(
        "the model's configuration has no positive `{0}`; add it, or fit measured times instead"
    )]
    Dimension(&'static str),
    /// A card's figure is not positive.
    #[error("a card of {} TFLOPS and {} TB/s cannot run; both must be above 0", .0.teraflops, .0.terabytes_per_second)]
    Card(Card),
}

/// Keeps every sum of step times finite, whatever the shapes and counts.
const MAX_COEFFICIENT: f64 = 1e15;

impl CostModel {
    /// A model with these step times and the default compile time and graph memory.
    ///
    /// # Errors
    ///
    /// If a coefficient is out of range, or a phase's steps would cost nothing.
    pub fn new(
        name: impl Into<String>,
        prompt: StepCost,
        decode: StepCost,
    ) -> Result<Self, CostError> {
        for (phase, cost) in [(Phase::Prompt, prompt), (Phase::Decode, decode)] {
            in_range(format_args!("the {phase} base time"), cost.base)?;
            in_range(format_args!("the {phase} time per token"), cost.per_token)?;
            in_range(format_args!("the {phase} attention time"), cost.per_attention)?;
            let has_own_attention = phase == Phase::Prompt && cost.per_attention > 0.0;
            if cost.base + cost.per_token == 0.0 && !has_own_attention {
                return Err(CostError::FreeSteps(phase));
            }
        }
        Ok(Self { name: name.into(), prompt, decode, ..Self::default() })
    }

    /// Replaces the compile time of a bucket, in seconds.
    ///
    /// # Errors
    ///
    /// If a coefficient is out of range.
    pub fn with_compile_seconds(self, cost: BucketCost) -> Result<Self, CostError> {
        Ok(Self { compile_seconds: cost.checked("compile time")?, ..self })
    }

    /// Replaces the memory that a bucket's graph keeps, in bytes.
    ///
    /// # Errors
    ///
    /// If a coefficient is out of range.
    pub fn with_graph_bytes(self, cost: BucketCost) -> Result<Self, CostError> {
        Ok(Self { graph_bytes: cost.checked("graph memory")?, ..self })
    }

    /// Replaces the name.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The name to show beside every estimate made with this model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The coefficients of a phase's step time.
    pub const fn step_cost(&self, phase: Phase) -> StepCost {
        match phase {
            Phase::Prompt => self.prompt,
            Phase::Decode => self.decode,
        }
    }

    /// The time of one step, in microseconds.
    #[inline]
    pub fn step_micros(&self, phase: Phase, shape: Shape, block_size: u32) -> f64 {
        self.block_line(phase, shape.batch, shape.query, block_size).at(shape.blocks)
    }

    /// The time of the steps with this batch and query, as a function of their blocks.
    #[inline]
    pub fn block_line(&self, phase: Phase, batch: u32, query: u32, block_size: u32) -> BlockLine {
        self.step_cost(phase).line(phase, batch, query, block_size)
    }

    /// The time to compile and warm up a bucket, in seconds. It does not depend on the blocks.
    pub fn compile_seconds(&self, bucket: Shape) -> f64 {
        self.compile_seconds.of(bucket)
    }

    /// The device memory that a bucket's graph keeps, in bytes. It does not depend on the blocks.
    pub fn graph_bytes(&self, bucket: Shape) -> f64 {
        self.graph_bytes.of(bucket)
    }
}

impl Default for CostModel {
    /// An 8B bf16 model on one card. Each bucket is guessed to take 5 s to warm up and to keep
    /// 16 MiB, plus one 4,096-wide hidden state for each token.
    fn default() -> Self {
        Self {
            name: "default-8b".to_owned(),
            prompt: StepCost { base: 8000.0, per_token: 50.0, per_attention: 0.0035 },
            decode: StepCost { base: 8000.0, per_token: 50.0, per_attention: 0.065 },
            compile_seconds: BucketCost::flat(5.0),
            graph_bytes: BucketCost { base: f64::from(16 << 20), per_token: 8192.0 },
        }
    }
}

impl StepCost {
    #[inline]
    fn line(self, phase: Phase, batch: u32, query: u32, block_size: u32) -> BlockLine {
        let StepCost { base, per_token, per_attention } = self;
        let tokens = f64::from(batch) * f64::from(query);
        let (own_pairs, readers) = match phase {
            Phase::Prompt => (tokens * f64::from(query), tokens),
            Phase::Decode => (0.0, 1.0),
        };
        BlockLine {
            base: base + per_token * tokens + per_attention * own_pairs,
            per_block: per_attention * readers * f64::from(block_size),
        }
    }
}

impl BucketCost {
    /// The same cost for every bucket.
    pub const fn flat(base: f64) -> Self {
        Self { base, per_token: 0.0 }
    }

    fn of(self, bucket: Shape) -> f64 {
        self.base + self.per_token * f64::from(bucket.batch) * f64::from(bucket.query)
    }

    fn checked(self, what: &str) -> Result<Self, CostError> {
        in_range(format_args!("the {what} of a bucket"), self.base)?;
        in_range(format_args!("the {what} per token"), self.per_token)?;
        Ok(self)
    }
}

impl BlockLine {
    /// The step time with this many blocks, in microseconds.
    #[inline]
    pub fn at(self, blocks: u32) -> f64 {
        self.base + self.per_block * f64::from(blocks)
    }
}

fn in_range(name: std::fmt::Arguments<'_>, value: f64) -> Result<(), CostError> {
    if (0.0..=MAX_COEFFICIENT).contains(&value) {
        Ok(())
    } else {
        Err(CostError::Coefficient { name: name.to_string(), value })
    }
}
