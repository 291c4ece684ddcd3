//! Compiling a plan and switching to it, at start-up or while serving.

use std::num::NonZeroUsize;
use std::{fmt, mem};

use super::{Bucket, Error, Model, Runner};
use crate::bucketing::{Bucketer, Phase, Plan};
use crate::device::Backend;
use crate::monitor::{Progress, WarmUpSummary};

/// A warm-up that is ready to [`run`](Self::run).
#[must_use = "a warm-up does nothing until it is run"]
pub struct WarmUp<'a, B: Backend, M: Model<B>> {
    runner: &'a Runner<B, M>,
    plan: Plan,
    complete: bool,
    threads: Option<NonZeroUsize>,
    on_progress: OnProgress<'a>,
}

type OnProgress<'a> = Box<dyn FnMut(Progress<'_, Bucket>) + 'a>;

impl<B: Backend, M: Model<B>> Runner<B, M> {
    /// Prepares to compile `plan`, largest bucket first, and then to serve from it.
    ///
    /// To change plans while serving, run this on another thread. Steps go on in the old plan until
    /// the new one is wholly compiled. Buckets that both have are kept, and the rest of the old
    /// plan is then dropped.
    pub fn warm_up(&self, plan: Plan) -> WarmUp<'_, B, M> {
        WarmUp { runner: self, plan, complete: true, threads: None, on_progress: Box::new(|_| {}) }
    }
}

impl<'a, B: Backend, M: Model<B>> WarmUp<'a, B, M> {
    /// Takes the plan as it is. By default buckets are added until every reachable shape has one.
    pub fn keep_holes(self) -> Self {
        Self { complete: false, ..self }
    }

    /// Compiles on this many new threads, instead of the calling one.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Calls `on_progress` before and after each compile, on the calling thread.
    pub fn on_progress(self, on_progress: impl FnMut(Progress<'_, Bucket>) + 'a) -> Self {
        Self { on_progress: Box::new(on_progress), ..self }
    }

    /// Compiles the buckets that are not warm yet, and switches to the plan.
    ///
    /// # Errors
    ///
    /// If a bucket cannot be allocated or compiled. The old plan then stays, and so does what was
    /// compiled, so a second attempt resumes.
    pub fn run(self) -> Result<WarmUpSummary, Error> {
        let Self { runner, plan, complete, threads, mut on_progress } = self;
        let Runner { cache, metrics, limits, .. } = runner;
        let bucketer = if complete { Bucketer::new } else { Bucketer::with_holes };
        let bucketer = bucketer(plan, *limits).with_policy(runner.miss_policy);
        let plan = bucketer.plan().clone();
        let buckets = plan.iter().map(|(phase, shape)| Bucket { phase, shape });

        let _alone = runner.warming.lock();
        // Arrays of their own, so that no compile touches what a step is using.
        let arrays = runner.arrays_for(buckets.clone().filter(|b| cache.get(b).is_none()))?;
        let warm_up = cache.warm_up_by_size(buckets, size).on_progress(|progress| {
            metrics.set_warmup_progress(progress.done, progress.total);
            on_progress(progress);
        });
        let compile = |&bucket: &Bucket| runner.compile(bucket, &arrays);
        let summary = match threads {
            Some(threads) => warm_up.run_parallel(threads, compile),
            None => warm_up.run(compile),
        }?;
        metrics.set_warmup_progress(plan.len(), plan.len());

        // Bound to names, so that both are freed on this thread and outside any lock of a step's.
        let _old_plan = mem::replace(&mut runner.serving.lock().bucketer, bucketer);
        let _old_buckets = cache.retain(|bucket| plan[bucket.phase].contains(bucket.shape));
        Ok(summary)
    }
}

/// Activations follow the tokens of a step, and prompts have far more of them.
fn size(&Bucket { phase, shape }: &Bucket) -> (bool, u64, u32) {
    (phase == Phase::Prompt, u64::from(shape.batch) * u64::from(shape.query), shape.blocks)
}

impl<B: Backend, M: Model<B>> fmt::Debug for WarmUp<'_, B, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WarmUp").field("buckets", &self.plan.len()).finish_non_exhaustive()
    }
}
