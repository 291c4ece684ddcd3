//! The handle on which everything about one model is recorded.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::compiles::Compiles;
use crate::naming::ModelName;
use crate::steps::Steps;
use crate::{BucketMetrics, ModelMetadata, Phase, RequestMetrics, Step};

/// One model's metrics, from [`Metrics::model`](crate::Metrics::model). Clones share them.
///
/// The default value records as usual and is exported nowhere.
#[derive(Debug, Clone, Default)]
pub struct ModelMetrics(pub(crate) Arc<Model>);

#[derive(Debug, Default)]
pub(crate) struct Model {
    pub(crate) name: ModelName,
    pub(crate) steps: Steps,
    pub(crate) compiles: Compiles,
    pub(crate) requests: OnceLock<RequestMetrics>,
    pub(crate) metadata: Mutex<Option<ModelMetadata>>,
}

impl Model {
    pub(crate) fn new(name: ModelName) -> Self {
        Self { name, ..Self::default() }
    }

    /// The labels of a series that is kept for each phase.
    pub(crate) fn labels(&self, phase: Phase) -> [(&'static str, &str); 2] {
        [("model", &self.name.given), ("phase", phase.as_str())]
    }
}

impl ModelMetrics {
    /// The handle for steps in the bucket `[batch, query, blocks]`.
    ///
    /// Make it at warm-up, keep it beside the executable, and drop it when the bucket leaves the
    /// plan. Handles for one bucket share their counts.
    pub fn bucket(&self, phase: Phase, bucket: impl Into<[u32; 3]>) -> BucketMetrics {
        self.0.steps.bucket(phase, bucket.into())
    }

    /// Records a step that ran at its real shape, in no bucket. Does not allocate.
    pub fn record_eager(&self, step: Step) {
        self.0.steps.record_eager(step);
    }

    /// Counts a step that no planned bucket held, whatever then became of it.
    pub fn record_miss(&self, phase: Phase) {
        self.0.steps.record_miss(phase);
    }

    /// Records how long a successful compile of `function` took. Leave cache hits out.
    pub fn record_compile(&self, function: &'static str, elapsed: Duration) {
        self.0.compiles.record(function, elapsed);
    }

    /// Runs `compile`, and records how long it took if it succeeds.
    ///
    /// # Errors
    ///
    /// Whatever `compile` returns.
    pub fn time_compile<T, E>(
        &self,
        function: &'static str,
        compile: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let start = Instant::now();
        compile().inspect(|_| self.record_compile(function, start.elapsed()))
    }

    /// Counts a compile after warm-up, and the time for which it held up a step.
    pub fn record_late_compile(&self, phase: Phase, stall: Duration) {
        self.0.compiles.record_late(phase, stall);
    }

    /// Says that `done` of `total` buckets are warm.
    pub fn set_warmup_progress(&self, done: usize, total: usize) {
        self.0.compiles.set_warmup_progress(done, total);
    }

    /// Replaces the model's metadata.
    pub fn set_metadata(&self, metadata: ModelMetadata) {
        *self.0.metadata.lock() = Some(metadata);
    }

    /// The request metrics. They are on the page from the first call, so make that at start-up.
    pub fn requests(&self) -> &RequestMetrics {
        self.0.requests.get_or_init(RequestMetrics::new)
    }
}
