//! vllm-gaudi's bucketing settings, and the plans that they give.

mod axes;
mod environment;
mod error;
mod generate;
mod multimodal;
mod unused;
mod variable;

use std::{collections::BTreeMap, fmt, path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};

use self::generate::Defaults;
pub use self::{
    environment::Environment,
    error::SettingsError,
    unused::{Unused, UnusedReason},
    variable::{Axis, Field, Variable},
};
use crate::{BucketFile, Limits, Phase, Plan, Shape, rules::Rules};

/// How the values of each axis are spaced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Strategy {
    /// `exp`: few buckets and much padding. It ignores nearly all axis settings.
    #[default]
    #[serde(rename = "exp")]
    Exponential,
    /// `lin`: little padding and very many buckets.
    #[serde(rename = "lin")]
    Linear,
    /// `pad`: as many buckets as it takes to bound the padding on each axis.
    #[serde(rename = "pad")]
    PaddingAware,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: [Self; 3] = [Self::Exponential, Self::Linear, Self::PaddingAware];

    /// The name that `VLLM_BUCKETING_STRATEGY` takes.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Exponential => "exp",
            Self::Linear => "lin",
            Self::PaddingAware => "pad",
        }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Strategy {
    type Err = SettingsError;

    fn from_str(name: &str) -> Result<Self, SettingsError> {
        Self::ALL.into_iter().find(|strategy| strategy.as_str() == name).ok_or_else(|| {
            SettingsError::bad_value("VLLM_BUCKETING_STRATEGY", name, "exactly exp, lin or pad")
        })
    }
}

/// Sliced attention for sliding-window models, which needs long queries in whole slices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlidingWindow {
    /// Tokens in one slice.
    pub slice: u32,
    /// The shortest query that is sliced.
    pub threshold: u32,
}

impl Default for SlidingWindow {
    fn default() -> Self {
        Self { slice: 1024, threshold: 8192 }
    }
}

/// Where buckets come from: a strategy with its axes, or a file.
///
/// Build settings with the `with_` methods, deserialise them, or read them from an
/// [`Environment`].
///
/// ```
/// use snugfit_bucketing::{Axis, Field, Limits, Settings, Strategy};
///
/// let limits = Limits::default();
/// let settings = Settings::new(Strategy::PaddingAware).with(Axis::DecodeBatch, Field::Step, 8);
/// assert!(!settings.engine_plan(&limits)?.holes(&limits).is_empty());
/// assert!(settings.plan(&limits)?.holes(&limits).is_empty());
/// # Ok::<(), snugfit_bucketing::SettingsError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Whether there are buckets at all. Without them, every plan is empty.
    pub enabled: bool,
    /// The strategy.
    pub strategy: Strategy,
    /// Replacements for the strategy's defaults.
    pub axes: BTreeMap<Axis, BTreeMap<Field, u32>>,
    /// A bucket file, which replaces the strategy and the axes.
    pub file: Option<PathBuf>,
    /// Sliced attention, if it is on.
    pub sliding_window: Option<SlidingWindow>,
    /// Whether `exp` keeps decode blocks within three times the cache. vllm-gaudi does not for
    /// gated-delta-net and interleaved-sliding-window models. The limits already tell of its other
    /// two exceptions, Mamba models and a separate decode block size.
    pub decode_clamp: bool,
    /// Whether queries are rounded up to Mamba chunks. vllm-gaudi does not round for a model
    /// whose configuration states no chunk size.
    pub chunk_rounding: bool,
    /// Variables that were read from the environment and left no trace above.
    #[serde(skip)]
    strays: Vec<Unused>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(Strategy::default())
    }
}

impl Settings {
    /// A strategy with its defaults.
    pub fn new(strategy: Strategy) -> Self {
        Self {
            enabled: true,
            strategy,
            axes: BTreeMap::new(),
            file: None,
            sliding_window: None,
            decode_clamp: true,
            chunk_rounding: true,
            strays: Vec::new(),
        }
    }

    /// Replaces one default of the strategy.
    #[must_use]
    pub fn with(mut self, axis: Axis, field: Field, value: u32) -> Self {
        self.axes.entry(axis).or_default().insert(field, value);
        self
    }

    /// Takes the buckets from a file.
    #[must_use]
    pub fn with_file(self, path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Turns sliced attention on.
    #[must_use]
    pub fn with_sliding_window(self, window: SlidingWindow) -> Self {
        Self { sliding_window: Some(window), ..self }
    }

    /// A plan to serve with: [`engine_plan`](Self::engine_plan) without its faults.
    ///
    /// Every reachable shape has a bucket, a strategy's decode buckets stay within the sharing
    /// factor, and defaults that clash with small limits give way.
    ///
    /// # Errors
    ///
    /// If the limits are invalid, a setting clashes with another or with a limit, the plan would
    /// be too large, or the bucket file cannot be used.
    pub fn plan(&self, limits: &Limits) -> Result<Plan, SettingsError> {
        let mut plan = self.seeds(limits, Defaults::GiveWay)?.with_speculation(limits);
        if !self.enabled {
            return Ok(plan);
        }
        if self.file.is_none() {
            let within_reach = |bucket: Shape| Shape {
                blocks: bucket.blocks.min(limits.most_decode_blocks(bucket.batch)),
                ..bucket
            };
            plan.decode = plan.decode.iter().map(within_reach).collect();
        }
        Ok(plan.complete(limits))
    }

    /// Exactly the buckets that vllm-gaudi generates, holes and rounding noise included.
    ///
    /// # Errors
    ///
    /// As [`plan`](Self::plan), and wherever else vllm-gaudi fails to generate buckets.
    pub fn engine_plan(&self, limits: &Limits) -> Result<Plan, SettingsError> {
        Ok(self.engine_seeds(limits)?.with_speculation(limits))
    }

    /// The engine's plan before it adds buckets for speculation.
    pub(crate) fn engine_seeds(&self, limits: &Limits) -> Result<Plan, SettingsError> {
        self.seeds(limits, Defaults::Strict)
    }

    fn seeds(&self, limits: &Limits, defaults: Defaults) -> Result<Plan, SettingsError> {
        let rules = self.rules(limits)?;
        if !self.enabled {
            return Ok(Plan::default());
        }
        let Some(file) = self.read_file()? else {
            return generate::seeds(self, limits, &rules, defaults);
        };
        let plan =
            rules.admit_all(file.entries().iter().map(|entry| (entry.phase(), entry.bucket)));
        match Phase::ALL.into_iter().find(|&phase| plan[phase].is_empty()) {
            Some(phase) => Err(SettingsError::MissingPhase { phase }),
            None => Ok(plan),
        }
    }

    pub(crate) fn read_file(&self) -> Result<Option<BucketFile>, SettingsError> {
        Ok(self.file.as_ref().map(BucketFile::open).transpose()?)
    }

    /// The engine's rules, once what they rest on has been checked.
    pub(crate) fn rules(&self, limits: &Limits) -> Result<Rules, SettingsError> {
        limits.validate()?;
        if self.sliding_window.is_some_and(|window| window.slice == 0) {
            return Err(SettingsError::bad_value("PT_HPU_SDPA_BC_FACTOR", 0, "at least 1"));
        }
        Ok(Rules::new(limits, self.sliding_window))
    }

    fn get(&self, Variable { axis, field }: Variable) -> Option<u32> {
        self.axes.get(&axis)?.get(&field).copied()
    }
}
