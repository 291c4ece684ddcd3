//! The scheduling loop: admission, the token budget and the clock.

use std::ops::Range;
use std::time::Duration;

use snugfit_bucketing::{Limits, Phase, Shape};

use super::cache::{Cache, Refusal, Seat};
use super::decoding::Decoding;
use super::{Pace, SimulationError, Simulator, Summary};
use crate::{Request, Skip, SpoolError, Trace};

/// An admitted request whose prompt is not finished.
#[derive(Debug, Clone, Copy)]
pub(super) struct Prompt {
    pub(super) seat: Seat,
    pub(super) request: u64,
    pub(super) length: u32,
    pub(super) computed: u32,
    /// The computed tokens at which it stops generating.
    end: u32,
}

/// The part of a prompt that one round computes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Chunk {
    pub(super) prompt: Prompt,
    pub(super) tokens: u32,
}

impl Chunk {
    pub(super) fn ends_prompt(&self) -> bool {
        self.prompt.computed + self.tokens == self.prompt.length
    }
}

#[derive(Debug)]
pub(super) struct ScheduledStep {
    pub(super) phase: Phase,
    pub(super) shape: Shape,
    /// In nanoseconds.
    pub(super) start: u64,
    /// Which of the round's chunks it computes.
    pub(super) chunks: Range<usize>,
}

/// The steps that share one token budget, and the state that they start from.
#[derive(Debug)]
pub(super) struct Round<'a> {
    pub(super) steps: &'a [ScheduledStep],
    pub(super) chunks: &'a [Chunk],
    /// How many such rounds run in a row. Only a lone decode step repeats.
    pub(super) repeats: u64,
    /// How many of the trace's requests have been admitted or refused.
    pub(super) requests_taken: u64,
    pub(super) decoding: &'a Decoding,
    pub(super) cache: &'a Cache,
}

/// The request at the head of the queue.
#[derive(Debug)]
struct Waiting {
    request: Request,
    /// In nanoseconds on the simulated clock.
    arrival: u64,
    /// It did not fit the cache, and nothing has left the cache since.
    blocked: bool,
}

pub(super) struct Scheduler<'a, C, R> {
    limits: &'a Limits,
    step_micros: &'a C,
    /// What arrival times are divided by, unless all requests wait from the start.
    speed: Option<f64>,
    seats: usize,
    /// Whether every round is wanted singly, with block tables.
    detailed: bool,
    queue: R,
    waiting: Option<Waiting>,
    requests_taken: u64,
    unfinished: Option<Prompt>,
    decoding: Decoding,
    cache: Cache,
    /// In whole nanoseconds, so that repeating a step adds up exactly as multiplying it does.
    clock: u64,
    steps: Vec<ScheduledStep>,
    chunks: Vec<Chunk>,
    repeats: u64,
    summary: Summary,
}

impl<'a, C, R> Scheduler<'a, C, R>
where
    C: Fn(Phase, Shape) -> f64,
    R: Iterator<Item = Result<Request, SpoolError>>,
{
    pub(super) fn new(
        simulator: &'a Simulator<C>,
        trace: &Trace,
        queue: R,
        detailed: bool,
    ) -> Result<Self, SimulationError> {
        let Simulator { limits, step_micros, pace, acceptance_rate } = simulator;
        limits.validate()?;
        if !(0.0..=1.0).contains(acceptance_rate) {
            return Err(SimulationError::AcceptanceRate(*acceptance_rate));
        }
        let (speed, concurrency) = match *pace {
            Pace::Speed(speed) if speed > 0.0 && speed.is_finite() => {
                (trace.is_timed().then_some(speed), trace.concurrency())
            }
            Pace::Speed(speed) => return Err(SimulationError::Speed(speed)),
            Pace::Concurrency(most) => (None, Some(most)),
        };
        // Every running sequence must fit its tokens into each round's budget.
        let affordable = (limits.max_num_batched_tokens / limits.tokens_per_decode()).max(1);
        let seats =
            limits.max_num_seqs.min(affordable).min(concurrency.map_or(u32::MAX, u32::from));
        let mut scheduler = Self {
            limits,
            step_micros,
            speed,
            seats: seats as usize,
            detailed,
            queue,
            waiting: None,
            requests_taken: 0,
            unfinished: None,
            decoding: Decoding::new(limits, *acceptance_rate),
            cache: Cache::new(limits, trace.tokens_per_hash(), detailed),
            clock: 0,
            steps: Vec::new(),
            chunks: Vec::new(),
            repeats: 0,
            summary: Summary::default(),
        };
        scheduler.pull()?;
        Ok(scheduler)
    }

    pub(super) fn into_summary(self) -> Summary {
        Summary { duration: Duration::from_nanos(self.clock), ..self.summary }
    }

    /// Completes the last round and schedules the next, if any work is left.
    pub(super) fn next_round(&mut self) -> Result<Option<Round<'_>>, SpoolError> {
        self.complete_round();
        if self.cache.occupied() == 0 {
            let Some(waiting) = &self.waiting else { return Ok(None) };
            self.clock = self.clock.max(waiting.arrival);
        }
        self.schedule_chunks()?;
        self.cache.defragment();
        self.repeats = 1;
        if self.decoding.len() > 0 {
            self.schedule_decode();
        }
        self.schedule_prompt_steps();
        Ok(Some(Round {
            steps: &self.steps,
            chunks: &self.chunks,
            repeats: self.repeats,
            requests_taken: self.requests_taken,
            decoding: &self.decoding,
            cache: &self.cache,
        }))
    }

    fn complete_round(&mut self) {
        let occupied = self.cache.occupied();
        self.decoding.advance(self.repeats, &mut self.cache);
        for chunk in self.chunks.drain(..) {
            let Prompt { seat, request, length, computed, end } = chunk.prompt;
            if !chunk.ends_prompt() {
                self.unfinished =
                    Some(Prompt { computed: computed + chunk.tokens, ..chunk.prompt });
            } else if length < end {
                self.decoding.join(seat, request, length..end, &mut self.cache);
            } else {
                self.cache.release(seat);
            }
        }
        self.steps.clear();
        if let Some(waiting) = &mut self.waiting {
            waiting.blocked &= self.cache.occupied() == occupied;
        }
    }

    /// Moves the next request that the server would accept to the head of the queue.
    fn pull(&mut self) -> Result<(), SpoolError> {
        self.waiting = None;
        while let Some(request) = self.queue.next().transpose()? {
            let tokens = request.prompt_tokens.saturating_add(request.output_tokens);
            let reason = if request.prompt_tokens == 0 {
                Skip::EmptyPrompt
            } else if tokens > self.limits.max_model_len {
                Skip::TooLong
            } else if self.limits.blocks_for(Phase::Prompt, self.peak_tokens(&request))
                > self.limits.num_blocks
            {
                Skip::LargerThanCache
            } else {
                let nanos = request.arrival.as_secs_f64() * 1e9;
                let arrival = self.speed.map_or(0, |speed| (nanos / speed).round() as u64);
                self.waiting = Some(Waiting { request, arrival, blocked: false });
                break;
            };
            self.summary.skipped.add(reason, 1);
            self.requests_taken += 1;
        }
        Ok(())
    }

    /// The most tokens that a request has in the cache, drafts included.
    fn peak_tokens(&self, request: &Request) -> u32 {
        let drafts = self.limits.num_speculative_tokens;
        (request.prompt_tokens + request.output_tokens + drafts).min(self.limits.max_model_len)
    }

    fn schedule_chunks(&mut self) -> Result<(), SpoolError> {
        let mut budget = self.limits.max_num_batched_tokens.saturating_sub(self.decoding.rows());
        while budget > 0 {
            let prompt = match self.unfinished.take() {
                Some(prompt) => prompt,
                None => {
                    let Some(prompt) = self.admit() else { break };
                    self.pull()?;
                    prompt
                }
            };
            let tokens = budget.min(prompt.length - prompt.computed);
            self.cache.grow(prompt.seat, prompt.computed + tokens);
            self.chunks.push(Chunk { prompt, tokens });
            budget -= tokens;
        }
        Ok(())
    }

    /// The head of the queue, if nothing but time keeps it from being tried.
    fn candidate(&self) -> Option<&Waiting> {
        self.waiting.as_ref().filter(|next| !next.blocked && self.cache.occupied() < self.seats)
    }

    fn admit(&mut self) -> Option<Prompt> {
        let peak = self.candidate().filter(|next| next.arrival <= self.clock);
        let peak = self.peak_tokens(&peak?.request);
        let Waiting { request, arrival, blocked } = self.waiting.as_mut()?;
        let (seat, computed) = (self.cache.admit(request, peak))
            .inspect_err(|refusal| {
                *blocked = true;
                self.summary.limited_by_sharing |= matches!(refusal, Refusal::Sharing);
            })
            .ok()?;

        let length = request.prompt_tokens;
        self.summary.requests += 1;
        self.summary.prompt_tokens += u64::from(length);
        self.summary.cached_tokens += u64::from(computed);
        if self.speed.is_some() {
            let wait = Duration::from_nanos(self.clock - *arrival);
            self.summary.longest_wait = self.summary.longest_wait.max(wait);
        }
        // The prompt's last step yields the first token, and no draft may pass the model length.
        let last = self.limits.max_model_len.saturating_sub(self.limits.num_speculative_tokens);
        let end = (length + request.output_tokens - 1).min(last);
        self.requests_taken += 1;
        Some(Prompt { seat, request: self.requests_taken - 1, length, computed, end })
    }

    fn schedule_decode(&mut self) {
        let blocks = if self.limits.contiguous_pa {
            self.cache.extent(|seat| self.decoding.contains(seat))
        } else {
            self.decoding.blocks()
        };
        let shape = Shape::new(self.decoding.rows(), 1, blocks);
        let nanos = self.step_nanos(Phase::Decode, shape);
        if self.chunks.is_empty() && !self.detailed {
            let gap = self.candidate().map(|next| next.arrival.saturating_sub(self.clock));
            let until_arrival = gap.map_or(u64::MAX, |gap| gap.div_ceil(nanos).max(1));
            self.repeats = self.decoding.steps_until_change().min(until_arrival);
        }
        self.push_step(Phase::Decode, shape, 0..0, nanos.saturating_mul(self.repeats));
    }

    /// Groups the round's chunks into steps, in order.
    fn schedule_prompt_steps(&mut self) {
        let mut first = 0;
        while let Some(Chunk { prompt, tokens }) = self.chunks.get(first) {
            let context = self.limits.blocks_for(Phase::Prompt, prompt.computed);
            let mut shape = Shape::new(1, *tokens, context);
            let mut end = first + 1;
            while let Some(joined) = self.chunks.get(end).and_then(|next| self.joined(shape, next))
            {
                (shape, end) = (joined, end + 1);
            }
            self.push_step(Phase::Prompt, shape, first..end, self.step_nanos(Phase::Prompt, shape));
            first = end;
        }
    }

    /// The shape of a step after `next` joins it. Only prompts without context share a step.
    fn joined(&self, shape: Shape, next: &Chunk) -> Option<Shape> {
        if shape.blocks > 0 || next.prompt.computed > 0 || self.limits.mamba_chunk_size > 0 {
            return None;
        }
        let joined = if self.limits.merged_prefill {
            Shape::new(1, shape.query + next.tokens, 0)
        } else {
            Shape::new(shape.batch + 1, shape.query.max(next.tokens), 0)
        };
        self.limits.is_reachable(Phase::Prompt, joined).then_some(joined)
    }

    fn step_nanos(&self, phase: Phase, shape: Shape) -> u64 {
        (((self.step_micros)(phase, shape) * 1e3) as u64).max(1)
    }

    fn push_step(&mut self, phase: Phase, shape: Shape, chunks: Range<usize>, nanos: u64) {
        self.steps.push(ScheduledStep { phase, shape, start: self.clock, chunks });
        self.clock = self.clock.saturating_add(nanos);
    }
}
