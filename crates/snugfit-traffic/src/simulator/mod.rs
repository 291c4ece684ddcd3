//! A vLLM-style scheduler on a simulated clock, which turns requests into steps.

mod block_ids;
mod cache;
mod decoding;
mod prefixes;
mod scheduler;
mod step;

use std::num::NonZeroU32;
use std::ops::ControlFlow;
use std::time::Duration;

use snugfit_bucketing::{Limits, LimitsError, Phase, Shape};

use self::scheduler::{Round, Scheduler};
pub use self::step::{Sequence, Step};
use crate::counts::Timeline;
use crate::{Counts, Skipped, SpoolError, Trace, Traffic};

/// How requests reach the simulated server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pace {
    /// At the trace's own times divided by this factor.
    Speed(f64),
    /// In a closed loop: this many are in flight, and each that ends is replaced at once.
    Concurrency(NonZeroU32),
}

impl Default for Pace {
    fn default() -> Self {
        Self::Speed(1.0)
    }
}

/// Schedules a trace as a server with these limits would.
///
/// Each round runs one decode step for all generating sequences, then spends the rest of the token
/// budget on prompts, first come first served and in chunks. A request is admitted once all of it
/// fits the cache, so nothing is preempted. Prefixes stay cached until they are the least recently
/// used. The clock advances by each step's cost, which the caller supplies.
///
/// Every shape is reachable under the limits.
#[derive(Debug, Clone)]
pub struct Simulator<C> {
    limits: Limits,
    step_micros: C,
    pace: Pace,
    acceptance_rate: f64,
}

impl<C: Fn(Phase, Shape) -> f64> Simulator<C> {
    /// A simulator whose steps take `step_micros` microseconds.
    pub fn new(limits: &Limits, step_micros: C) -> Self {
        Self { limits: *limits, step_micros, pace: Pace::default(), acceptance_rate: 0.7 }
    }

    /// Sets how requests arrive; at the trace's own times by default.
    #[must_use]
    pub fn pace(self, pace: Pace) -> Self {
        Self { pace, ..self }
    }

    /// Sets the chance that a draft token is accepted if those before it were; 0.7 by default.
    /// It matters only with speculative decoding.
    #[must_use]
    pub fn acceptance_rate(self, acceptance_rate: f64) -> Self {
        Self { acceptance_rate, ..self }
    }

    /// Counts the steps of `trace`, telling `progress` now and then how many requests are done.
    ///
    /// Equal steps in a row are counted at once, so the time taken follows the number of requests
    /// and not of tokens. The shapes are exactly those that [`run`](Self::run) visits.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or the trace's temporary file cannot be read.
    pub fn count(
        &self,
        trace: &Trace,
        mut progress: impl FnMut(u64),
    ) -> Result<(Traffic, Summary), SimulationError> {
        let mut scheduler = Scheduler::new(self, trace, trace.requests(), false)?;
        let mut timeline = Timeline::new(trace.len());
        let mut rounds = 0_u64;
        while let Some(round) = scheduler.next_round()? {
            tally(&round, timeline.at(round.requests_taken - 1));
            rounds += 1;
            if rounds.is_multiple_of(1 << 14) {
                progress(round.requests_taken);
            }
        }
        let summary = scheduler.into_summary();
        let (requests, skipped) = (summary.requests, summary.skipped.clone());
        Ok((Traffic { requests, skipped, ..Traffic::ordered(timeline) }, summary))
    }

    /// Shows each step of `trace` to `visit`, with its sequences, until that breaks.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or the trace's temporary file cannot be read.
    pub fn run(
        &self,
        trace: &Trace,
        mut visit: impl FnMut(&Step<'_>) -> ControlFlow<()>,
    ) -> Result<Summary, SimulationError> {
        let mut scheduler = Scheduler::new(self, trace, trace.requests(), true)?;
        while let Some(round) = scheduler.next_round()? {
            if step::visit_steps(&round, &self.limits, &mut visit).is_break() {
                break;
            }
        }
        Ok(scheduler.into_summary())
    }
}

fn tally(round: &Round<'_>, counts: &mut Counts) {
    let mut tokens = 0;
    for step in round.steps {
        counts.histogram.add(step.phase, step.shape, round.repeats);
        if step.phase == Phase::Decode {
            tokens += step.shape.batch;
            round.decoding.count_longest(round.repeats, &mut counts.longest_sequences);
        }
    }
    for chunk in round.chunks {
        tokens += chunk.tokens;
        if chunk.ends_prompt() {
            counts.prompt_lengths.add(chunk.prompt.length, 1);
        }
    }
    counts.step_tokens.add(tokens, round.repeats);
    if !round.chunks.is_empty() {
        counts.mixed_step_tokens.add(tokens, 1);
    }
}

/// How a simulation went.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The requests admitted.
    pub requests: u64,
    /// The requests that the server would refuse.
    pub skipped: Skipped,
    /// The tokens of the admitted prompts.
    pub prompt_tokens: u64,
    /// Those of them that were found in the prefix cache.
    pub cached_tokens: u64,
    /// The simulated time at the end.
    pub duration: Duration,
    /// The longest time from a request's arrival to its admission; zero in a closed loop.
    pub longest_wait: Duration,
    /// Whether a request that fitted the cache had to wait so that decode steps stayed within the
    /// sharing factor. A real server would have run it, and exceeded that factor.
    pub limited_by_sharing: bool,
}

/// Why a trace could not be simulated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SimulationError {
    /// The limits are not valid.
    #[error(transparent)]
    Limits(#[from] LimitsError),
    /// The speed is not a positive number.
    #[error("the speed is {0}; set it to a finite number above 0")]
    Speed(f64),
    /// The acceptance rate is not a probability.
    #[error("the acceptance rate is {0}; set it between 0 and 1")]
    AcceptanceRate(f64),
    /// The trace could not be read back.
    #[error(transparent)]
    Spool(#[from] SpoolError),
}
