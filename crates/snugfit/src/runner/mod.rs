//! One step from end to end: look up, pad, upload, execute, record.

mod arrays;
mod error;
mod model;
mod rows;
mod warm_up;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use self::arrays::Arrays;
pub use self::error::Error;
pub use self::model::{BoxError, Bucket, Inputs, Model};
pub use self::rows::{stage_padded, upload_padded};
pub use self::warm_up::WarmUp;
use crate::bucketing::{
    BoundedHistogram, Bucketer, Fit, Histogram, Limits, MissPolicy, Phase, Plan, Shape,
};
use crate::device::{ArraySpec, Backend, Device};
use crate::metrics::{self, BucketMetrics, ModelMetrics};
use crate::monitor::{LateCompiles, LatePolicy, Origin, ShapeCache};
use crate::padding::{Layout, Sequence, Step, StepInputs};

/// The most distinct shapes that a runner remembers. Beyond them it rounds.
const HISTOGRAM_SHAPES: usize = 1 << 14;

/// Runs a [`Model`] on batches of any shape, by padding each to a bucket compiled in advance.
///
/// [Warm up](Self::warm_up) a plan, then call [`step`](Self::step). A runner can be shared between
/// threads. Their steps take turns, as they would on the device, but a warm-up holds up none.
pub struct Runner<B: Backend, M: Model<B>> {
    // Declared first, so that executables are dropped before the model that made them.
    cache: ShapeCache<Bucket, Compiled<B, M::Executable>>,
    /// Held for a whole step, so that once a new plan is in, no step needs the old one's buckets.
    serving: Mutex<Serving<B>>,
    /// Held for a whole warm-up, so that one cannot drop what another has just compiled.
    warming: Mutex<()>,
    device: Device<B>,
    model: M,
    limits: Limits,
    layouts: [Layout; 2],
    metrics: ModelMetrics,
    miss_policy: MissPolicy,
}

struct Serving<B: Backend> {
    bucketer: Bucketer,
    histogram: BoundedHistogram,
    /// The arrays of eager steps with their lengths, which grow on demand.
    eager: (Arrays<B>, StepInputs<usize>),
}

/// All that a step needs of its bucket.
struct Compiled<B: Backend, E> {
    // Declared before the arrays, which it may have captured.
    executable: E,
    arrays: Arc<RwLock<Arrays<B>>>,
    specs: StepInputs<ArraySpec>,
    metrics: BucketMetrics,
}

/// A finished step.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// What the model returned.
    pub output: T,
    /// The batch's real shape.
    pub shape: Shape,
    /// The bucket that it ran in.
    pub fit: Fit,
    /// The time taken to look up, pad and queue the uploads, without any compile.
    pub host_time: Duration,
}

impl<B: Backend, M: Model<B>> Runner<B, M> {
    /// A runner with no plan yet.
    ///
    /// # Errors
    ///
    /// If the limits are not valid, or the device fails.
    pub fn new(device: Device<B>, model: M, limits: Limits) -> Result<Self, Error> {
        limits.validate()?;
        // A warm-up ignores the seal, and any compile that holds up a step is late.
        let cache = ShapeCache::new();
        cache.seal(LatePolicy::default());
        let no_room = StepInputs::default();
        Ok(Self {
            cache,
            serving: Mutex::new(Serving {
                bucketer: Bucketer::with_holes(Plan::default(), limits),
                histogram: BoundedHistogram::new(HISTOGRAM_SHAPES),
                eager: (Arrays::new(&device, no_room)?, no_room),
            }),
            warming: Mutex::new(()),
            layouts: [
                arrays::layout(&limits, Phase::Prompt)?,
                arrays::layout(&limits, Phase::Decode)?,
            ],
            device,
            model,
            limits,
            metrics: ModelMetrics::default(),
            miss_policy: MissPolicy::default(),
        })
    }

    /// Records steps, misses, compiles and warm-up progress in `metrics`. Set it before warm-up.
    #[must_use]
    pub fn metrics(mut self, metrics: ModelMetrics) -> Self {
        self.metrics = metrics;
        self
    }

    /// Sets what happens to a step that no bucket holds. By default it is rounded up and compiled.
    #[must_use]
    pub fn miss_policy(mut self, policy: MissPolicy) -> Self {
        let serving = self.serving.get_mut();
        serving.bucketer = serving.bucketer.clone().with_policy(policy);
        self.miss_policy = policy;
        self
    }

    /// Sets whether a step may compile. By default it may, which is counted and logged.
    #[must_use]
    pub fn late_policy(self, policy: LatePolicy) -> Self {
        self.cache.seal(policy);
        self
    }

    /// Runs one forward pass. In a bucket that is warm, this thread allocates nothing but what the
    /// model does.
    ///
    /// # Errors
    ///
    /// If the batch is malformed, a policy refuses it, or the device or the model fails.
    pub fn step(&self, phase: Phase, batch: &[Sequence<'_>]) -> Result<Outcome<M::Output>, Error> {
        let mut serving = self.serving.lock();
        let started = Instant::now();
        let step = self.layout(phase).step(batch)?;
        let shape = Shape::from(step.shape());
        serving.histogram.record(phase, shape);

        let fit = serving.bucketer.lookup(phase, shape);
        if fit.as_ref().map_or(true, Fit::is_miss) {
            self.metrics.record_miss(label(phase));
        }
        let fit = fit?;
        let bucket = Bucket { phase, shape: fit.padded() };
        let (output, host_time) = match fit {
            Fit::Eager(_) => self.run_eagerly(&mut serving, bucket, step, started)?,
            _ => self.run_compiled(bucket, step, started)?,
        };
        Ok(Outcome { output, shape, fit, host_time })
    }

    /// The real shapes of the steps so far, from which a better plan can be fitted.
    ///
    /// It has at most 16,384 entries. To stay within them shapes are rounded up; no step is lost.
    pub fn histogram(&self) -> Histogram {
        self.serving.lock().histogram.histogram().clone()
    }

    /// As [`histogram`](Self::histogram), and starts a new one, so that old traffic is forgotten.
    pub fn take_histogram(&self) -> Histogram {
        let mut serving = self.serving.lock();
        let taken = serving.histogram.histogram().clone();
        serving.histogram.clear();
        taken
    }

    /// The buckets being served.
    pub fn plan(&self) -> Plan {
        self.serving.lock().bucketer.plan().clone()
    }

    /// The compiles that held up a step, with their buckets and stalls.
    pub fn late_compiles(&self) -> LateCompiles<Bucket> {
        self.cache.late_compiles()
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    fn run_compiled(
        &self,
        bucket: Bucket,
        step: Step<'_>,
        started: Instant,
    ) -> Result<(M::Output, Duration), Error> {
        let compiled = self
            .cache
            .get_or_compile(&bucket, |&bucket| self.compile(bucket, &self.arrays_for([bucket])?))?;
        let stall = match compiled.origin() {
            Origin::Hit => Duration::ZERO,
            Origin::Compiled(stall) | Origin::Waited(stall) => stall,
            Origin::Late(stall) => {
                self.metrics.record_late_compile(label(bucket.phase), stall);
                stall
            }
        };
        let Compiled { executable, arrays, specs, metrics } = &*compiled;
        let mut arrays = arrays.write();
        arrays.upload(&self.device, &step, bucket.shape, specs)?;
        let host_time = started.elapsed().saturating_sub(stall);

        let inputs = Inputs { bucket, specs, buffers: &arrays.buffers, step };
        let output = self.model.execute(executable, inputs);
        let output = output.map_err(|source| Error::Execute { bucket, source })?;
        metrics.record(measurement(bucket.phase, &step, host_time));
        Ok((output, host_time))
    }

    fn run_eagerly(
        &self,
        serving: &mut Serving<B>,
        bucket: Bucket,
        step: Step<'_>,
        started: Instant,
    ) -> Result<(M::Output, Duration), Error> {
        let specs = &arrays::specs(self.layout(bucket.phase), bucket.shape)?;
        let (arrays, room) = &mut serving.eager;
        // In powers of two, or a growing batch would pin new memory at every step.
        let needed = arrays::grown(*room, specs).map(usize::next_power_of_two);
        if needed != *room {
            (*arrays, *room) = (Arrays::new(&self.device, needed)?, needed);
        }
        arrays.upload(&self.device, &step, bucket.shape, specs)?;
        let host_time = started.elapsed();

        let inputs = Inputs { bucket, specs, buffers: &arrays.buffers, step };
        let output = self.model.execute_eagerly(inputs);
        let output = output.map_err(|source| Error::Execute { bucket, source })?;
        self.metrics.record_eager(measurement(bucket.phase, &step, host_time));
        Ok((output, host_time))
    }

    /// New arrays that hold a step of any of `buckets`.
    fn arrays_for(
        &self,
        buckets: impl IntoIterator<Item = Bucket>,
    ) -> Result<Arc<RwLock<Arrays<B>>>, Error> {
        let mut room = StepInputs::default();
        for Bucket { phase, shape } in buckets {
            room = arrays::grown(room, &arrays::specs(self.layout(phase), shape)?);
        }
        Ok(Arc::new(RwLock::new(Arrays::new(&self.device, room)?)))
    }

    fn compile(
        &self,
        bucket: Bucket,
        arrays: &Arc<RwLock<Arrays<B>>>,
    ) -> Result<Compiled<B, M::Executable>, Error> {
        let layout = self.layout(bucket.phase);
        let specs = arrays::specs(layout, bucket.shape)?;
        let buffers = &arrays.read().buffers;
        let inputs = Inputs { bucket, specs: &specs, buffers, step: layout.step(&[])? };
        let executable = self
            .metrics
            .time_compile(bucket.phase.as_str(), || self.model.compile(inputs))
            .map_err(|source| Error::Compile { bucket, source })?;
        let metrics = self.metrics.bucket(label(bucket.phase), bucket.shape);
        Ok(Compiled { executable, arrays: Arc::clone(arrays), specs, metrics })
    }

    fn layout(&self, phase: Phase) -> &Layout {
        &self.layouts[phase as usize]
    }
}

impl<B: Backend, M: Model<B>> fmt::Debug for Runner<B, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner")
            .field("device", &self.device.name())
            .field("limits", &self.limits)
            .field("cache", &self.cache)
            .finish_non_exhaustive()
    }
}

/// The metrics crate stands alone, and so has a phase of its own.
fn label(phase: Phase) -> metrics::Phase {
    match phase {
        Phase::Prompt => metrics::Phase::Prompt,
        Phase::Decode => metrics::Phase::Decode,
    }
}

fn measurement(phase: Phase, step: &Step<'_>, host_time: Duration) -> metrics::Step {
    metrics::Step::new(label(phase), step.shape())
        .tokens(step.real_tokens().into())
        .blocks(step.real_blocks().into())
        .host_time(host_time)
}
