//! Compiling a list of shapes ahead of time, on one thread or several.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{panic, thread};

use super::{Origin, Purpose, ShapeCache};
use crate::Error;

/// What just happened to a shape during warm-up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its compile began at this instant. A display can show `elapsed()` until the next event.
    Started(Instant),
    /// It is in the cache, after this long.
    Finished(Duration),
    /// Its compile failed after this long, which ends the warm-up.
    Failed(Duration),
}

/// One event of a warm-up.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a, K> {
    /// The shape in hand.
    pub shape: &'a K,
    /// What happened to it.
    pub stage: Stage,
    /// The shapes that are ready, including this one if it has finished and any cached earlier.
    pub done: usize,
    /// The distinct shapes that the warm-up was given.
    pub total: usize,
}

/// What a warm-up did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct WarmUpSummary {
    /// The shapes that it compiled.
    pub compiled: usize,
    /// The shapes that were cached already, or that another thread compiled meanwhile.
    pub reused: usize,
    /// The time from start to end.
    pub elapsed: Duration,
}

/// A warm-up that is ready to [`run`](Self::run).
#[must_use = "a warm-up does nothing until it is run"]
pub struct WarmUp<'a, K, E> {
    cache: &'a ShapeCache<K, E>,
    shapes: Vec<K>,
    on_progress: OnProgress<'a, K>,
}

type OnProgress<'a, K> = Box<dyn FnMut(Progress<'_, K>) + 'a>;

impl<K: Clone + Eq + Hash + Debug, E> ShapeCache<K, E> {
    /// Prepares to compile `shapes`, greatest first by their own ordering.
    ///
    /// Largest first finds a shape that runs out of memory at once, and lets the smaller ones
    /// reuse its allocations. Shapes that are cached or repeated are compiled only once. A warm-up
    /// neither seals the cache nor is hindered by a seal.
    pub fn warm_up(&self, shapes: impl IntoIterator<Item = K>) -> WarmUp<'_, K, E>
    where
        K: Ord,
    {
        self.warm_up_by_size(shapes, K::clone)
    }

    /// Like [`warm_up`](Self::warm_up), but largest `size` first. Ties keep their order.
    pub fn warm_up_by_size<S: Ord>(
        &self,
        shapes: impl IntoIterator<Item = K>,
        mut size: impl FnMut(&K) -> S,
    ) -> WarmUp<'_, K, E> {
        let mut seen = HashSet::new();
        let mut shapes: Vec<K> =
            shapes.into_iter().filter(|shape| seen.insert(shape.clone())).collect();
        shapes.sort_by_cached_key(|shape| Reverse(size(shape)));
        WarmUp { cache: self, shapes, on_progress: Box::new(|_| {}) }
    }
}

impl<'a, K: Clone + Eq + Hash + Debug, E> WarmUp<'a, K, E> {
    /// Calls `on_progress` before and after each compile, always on the thread that runs the
    /// warm-up.
    pub fn on_progress(mut self, on_progress: impl FnMut(Progress<'_, K>) + 'a) -> Self {
        self.on_progress = Box::new(on_progress);
        self
    }

    /// Compiles the shapes one by one on this thread, as CUDA graph capture requires.
    ///
    /// # Errors
    /// The first error from `compile`. What was compiled stays cached, so running the same
    /// warm-up again resumes it.
    pub fn run<F: From<Error>>(
        self,
        compile: impl FnMut(&K) -> Result<E, F>,
    ) -> Result<WarmUpSummary, F> {
        let (queue, mut reporter) = self.start();
        let compiled = queue.work(compile, |shape, stage| reporter.report(shape, stage))?;
        Ok(reporter.finish(compiled))
    }

    /// Compiles the shapes on up to `threads` new threads, starting them largest first.
    ///
    /// # Errors
    /// An error from `compile`, once the compiles that were under way have ended; no more are
    /// started. A panic in `compile` is passed on in the same way. [`Error::Spawn`] if a thread
    /// cannot be started.
    pub fn run_parallel<F: From<Error> + Send>(
        self,
        threads: NonZeroUsize,
        compile: impl Fn(&K) -> Result<E, F> + Sync,
    ) -> Result<WarmUpSummary, F>
    where
        K: Send + Sync,
        E: Send + Sync,
    {
        let (queue, mut reporter) = self.start();
        let (queue, compile) = (&queue, &compile);
        let compiled = thread::scope(|scope| {
            let _stop = StopOnDrop(queue);
            let (events, inbox) = mpsc::channel();
            let workers = (0..threads.get().min(queue.shapes.len()))
                .map(|_| {
                    let events = events.clone();
                    // Sending fails only if the progress callback has panicked.
                    let report = move |shape, stage| _ = events.send((shape, stage));
                    thread::Builder::new()
                        .name("snugfit-warm-up".into())
                        .spawn_scoped(scope, move || queue.work(compile, report))
                })
                .collect::<Result<Vec<_>, _>>()
                .map_err(|source| Error::Spawn { threads: threads.get(), source })?;
            drop(events);
            for (shape, stage) in inbox {
                reporter.report(shape, stage);
            }
            let results: Vec<_> = workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
                .collect();
            results.into_iter().sum::<Result<usize, F>>()
        })?;
        Ok(reporter.finish(compiled))
    }

    fn start(self) -> (Queue<'a, K, E>, Reporter<'a, K>) {
        let Self { cache, mut shapes, on_progress } = self;
        let total = shapes.len();
        shapes.retain(|shape| cache.get(shape).is_none());
        let done = total - shapes.len();
        let reporter = Reporter { on_progress, done, total, started: Instant::now() };
        (Queue { cache, shapes, next: AtomicUsize::new(0) }, reporter)
    }
}

impl<K: Debug, E> Debug for WarmUp<'_, K, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WarmUp").field("shapes", &self.shapes).finish_non_exhaustive()
    }
}

/// The cold shapes, handed out in order to whichever thread asks.
struct Queue<'a, K, E> {
    cache: &'a ShapeCache<K, E>,
    shapes: Vec<K>,
    next: AtomicUsize,
}

impl<K: Clone + Eq + Hash + Debug, E> Queue<'_, K, E> {
    /// Compiles shapes until none is left, and says how many that was.
    fn work<'q, F: From<Error>>(
        &'q self,
        mut compile: impl FnMut(&K) -> Result<E, F>,
        mut report: impl FnMut(&'q K, Stage),
    ) -> Result<usize, F> {
        let _stop = StopOnDrop(self);
        let mut compiled = 0;
        while let Some(shape) = self.shapes.get(self.next.fetch_add(1, Ordering::Relaxed)) {
            let started = Instant::now();
            report(shape, Stage::Started(started));
            let cached = self
                .cache
                .compile_once(shape, Purpose::WarmUp, &mut compile)
                .inspect_err(|_| report(shape, Stage::Failed(started.elapsed())))?;
            compiled += usize::from(matches!(cached.origin(), Origin::Compiled(_)));
            report(shape, Stage::Finished(started.elapsed()));
        }
        Ok(compiled)
    }
}

/// Empties the queue when a thread leaves, so that its error or panic stops the others too.
struct StopOnDrop<'q, 'a, K, E>(&'q Queue<'a, K, E>);

impl<K, E> Drop for StopOnDrop<'_, '_, K, E> {
    fn drop(&mut self) {
        self.0.next.store(self.0.shapes.len(), Ordering::Relaxed);
    }
}

/// Counts events, and passes them to the log and the caller.
struct Reporter<'a, K> {
    on_progress: OnProgress<'a, K>,
    done: usize,
    total: usize,
    started: Instant,
}

impl<K: Debug> Reporter<'_, K> {
    fn report(&mut self, shape: &K, stage: Stage) {
        self.done += usize::from(matches!(stage, Stage::Finished(_)));
        let (done, total) = (self.done, self.total);
        match stage {
            Stage::Started(_) => tracing::debug!(?shape, done, total, "warming up"),
            Stage::Finished(elapsed) => tracing::debug!(?shape, ?elapsed, done, total, "warmed up"),
            Stage::Failed(elapsed) => tracing::error!(?shape, ?elapsed, "warm-up failed"),
        }
        (self.on_progress)(Progress { shape, stage, done, total });
    }

    fn finish(self, compiled: usize) -> WarmUpSummary {
        let (reused, elapsed) = (self.total - compiled, self.started.elapsed());
        tracing::info!(compiled, reused, ?elapsed, "warm-up finished");
        WarmUpSummary { compiled, reused, elapsed }
    }
}
