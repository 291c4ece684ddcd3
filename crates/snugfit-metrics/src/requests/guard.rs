//! Guards that record a request however it ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Requests;

/// A timed part of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Tokenising and whatever else comes before the model.
    Preprocessing,
    /// Running the model.
    Inference,
    /// Turning tokens into the response.
    Postprocessing,
}

impl Stage {
    pub(super) const ALL: [Self; 3] = [Self::Preprocessing, Self::Inference, Self::Postprocessing];

    /// The value of the `stage` label.
    pub(super) const fn as_str(self) -> &'static str {
        match self {
            Self::Preprocessing => "preprocessing",
            Self::Inference => "inference",
            Self::Postprocessing => "postprocessing",
        }
    }
}

/// What was done with a token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    /// It was read, as part of a prompt.
    Prefill,
    /// It was generated.
    Decode,
}

/// One request, from [`RequestMetrics::enqueue`](crate::RequestMetrics::enqueue).
///
/// It is queued until it first [enters](Self::enter) a stage, and running from then on. Dropped
/// without [`succeed`](Self::succeed), by an early return, a panic or a cancelled future, it
/// counts as an error.
#[derive(Debug)]
#[must_use = "a request that is dropped counts as an error"]
pub struct Request {
    requests: Arc<Requests>,
    /// The stage in progress and its start; `None` while queued.
    stage: Option<(Stage, Instant)>,
    has_stepped: bool,
    generated: u64,
    succeeded: bool,
}

impl Request {
    pub(super) fn new(requests: Arc<Requests>) -> Self {
        requests.queued.inc();
        Self { requests, stage: None, has_stepped: false, generated: 0, succeeded: false }
    }

    /// Starts `stage`, which ends the one before it or the wait in the queue.
    ///
    /// Entering the stage that is already in progress changes nothing.
    pub fn enter(&mut self, stage: Stage) {
        match self.stage {
            Some((current, _)) if current == stage => return,
            Some((current, start)) => self.end_stage(current, start),
            None => {
                self.requests.queued.dec();
                self.requests.running.inc();
            }
        }
        self.stage = Some((stage, Instant::now()));
    }

    /// Enters [`Stage::Inference`] and times one step, until the timer is dropped.
    pub fn step(&mut self) -> StepTimer<'_> {
        self.enter(Stage::Inference);
        StepTimer { request: self, start: Instant::now() }
    }

    /// As [`step`](Self::step), for a step that was timed once for its whole batch.
    ///
    /// A request's first step and its later ones go to separate histograms.
    pub fn record_step(&mut self, elapsed: Duration) {
        self.enter(Stage::Inference);
        let Requests { first_step, later_steps, .. } = &*self.requests;
        if self.has_stepped { later_steps } else { first_step }.observe(elapsed.as_secs_f64());
        self.has_stepped = true;
    }

    /// Counts tokens. Those decoded also make up the request's generation length.
    pub fn add_tokens(&mut self, operation: Operation, tokens: u64) {
        self.requests.tokens[operation as usize].inc_by(tokens);
        if operation == Operation::Decode {
            self.generated = self.generated.saturating_add(tokens);
        }
    }

    /// Ends the request as a success, and records its generation length.
    pub fn succeed(mut self) {
        self.succeeded = true;
    }

    fn end_stage(&self, stage: Stage, start: Instant) {
        self.requests.stages[stage as usize].observe(start.elapsed().as_secs_f64());
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if let Some((stage, start)) = self.stage {
            self.end_stage(stage, start);
            self.requests.running.dec();
        } else {
            self.requests.queued.dec();
        }
        if self.succeeded {
            self.requests.successes.inc();
            self.requests.generation_length.observe(self.generated as f64);
        } else {
            self.requests.errors.inc();
        }
    }
}

/// Times one step of a request; see [`Request::step`].
#[derive(Debug)]
#[must_use = "the step ends when the timer is dropped"]
pub struct StepTimer<'a> {
    request: &'a mut Request,
    start: Instant,
}

impl Drop for StepTimer<'_> {
    fn drop(&mut self) {
        self.request.record_step(self.start.elapsed());
    }
}
