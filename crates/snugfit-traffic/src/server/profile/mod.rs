//! Follows the JSON of vllm-gaudi's profiler, an array of trace events that is never closed.

mod trace_event;

use std::mem;
use std::time::Duration;

use foldhash::HashSet;
use snugfit_bucketing::{Limits, LimitsBuilder, Phase, Plan, Shape};

use self::trace_event::{Counters, Forward, Pass, TraceEvent};
use super::{MAX_HELD_STEPS, Visit};
use crate::objects::{Item, Objects};
use crate::{Event, ReadError, Skip, Skipped};

/// A pass with its start, in microseconds, and its duration.
type Timed = (Pass, f64, Option<Duration>);

#[derive(Debug)]
pub(super) struct Profile {
    objects: Objects,
    run: Run,
    /// Whether any pass was found.
    pub(super) recognised: bool,
    pub(super) skipped: Skipped,
}

impl Profile {
    pub(super) fn new() -> Self {
        let (objects, skipped) = (Objects::new(b'{'), Skipped::default());
        Self { objects, run: Run::default(), recognised: false, skipped }
    }

    pub(super) fn push(&mut self, piece: &[u8], visit: Visit<'_>) -> Result<(), ReadError> {
        self.objects.push(piece);
        self.read(false, visit)
    }

    /// Warm-up fills the batch of each bucket and runs it once or a few times. Traffic does not.
    pub(super) fn catch_up(&mut self, visit: Visit<'_>) {
        const REPEATS: usize = 16;
        let is_padded = |(Pass { real, bucket, .. }, ..): &Timed| {
            real.batch < bucket.batch || real.query < bucket.query - 1
        };
        let repeats = |run: &[Timed]| run[0].0.phase == Phase::Decode && run.len() >= REPEATS;
        let held = &self.run.held;
        if held.iter().any(is_padded) || held.chunk_by(|a, b| a.0.bucket == b.0.bucket).any(repeats)
        {
            self.run.release(visit);
        }
    }

    pub(super) fn finish(&mut self, visit: Visit<'_>) {
        // With no more text to come, a record that is too long has been reported already.
        let _ = self.read(true, visit);
        self.objects = Objects::new(b'{');
        self.run.release(visit);
    }

    fn read(&mut self, ended: bool, visit: Visit<'_>) -> Result<(), ReadError> {
        let mut outcome = Ok(());
        while let Some(item) = self.objects.next::<TraceEvent<'_>>(ended) {
            let sound = match item {
                Item::Object(event) => match (&*event.ph, &event.args) {
                    ("C", Some(counters)) if counters.is_pass() => {
                        self.recognised = true;
                        self.run.count(counters, event.ts, &mut self.skipped, visit).is_some()
                    }
                    ("X", _) => {
                        self.run.span(&event, &mut self.skipped, visit);
                        true
                    }
                    _ => true,
                },
                Item::Stray(_) => {
                    self.skipped.add(Skip::NotData, 1);
                    true
                }
                Item::CutOff => {
                    self.skipped.add(Skip::CutOff, 1);
                    true
                }
                Item::TooLong => {
                    outcome = outcome.and(Err(self.objects.too_long()));
                    true
                }
                Item::Malformed(_) => false,
            };
            if !sound {
                let (line, column) = self.objects.position();
                self.skipped.add_malformed(line, column.saturating_add(1));
            }
        }
        outcome
    }
}

/// The state of one start of the server.
#[derive(Debug, Default)]
struct Run {
    limits: LimitsBuilder,
    forward: Option<Forward>,
    /// The passes so far, while a span named `warmup` could still claim them.
    held: Vec<Timed>,
    serving: bool,
    warm_up: Option<WarmUp>,
}

#[derive(Debug)]
struct WarmUp {
    end: f64,
    plan: Plan,
    /// The buckets that have run since.
    late: HashSet<(Phase, Shape)>,
}

impl Run {
    /// `None` if the counters lack something.
    fn count(
        &mut self,
        counters: &Counters,
        start: f64,
        skipped: &mut Skipped,
        visit: Visit<'_>,
    ) -> Option<()> {
        let forward = self.forward.take();
        // Only the first counters of a process have the constants.
        if let block_size @ Some(_) = counters.const_block_size {
            self.release(visit);
            let num_blocks = counters.const_cache_num_blocks.filter(|&blocks| blocks > 0);
            let limits = LimitsBuilder { block_size, num_blocks, ..LimitsBuilder::default() };
            *self = Self { limits, ..Self::default() };
            visit(Event::Started);
            visit(Event::Limits(limits));
        }
        if counters.precedes_cache() || self.warm_up.as_ref().is_some_and(|up| start < up.end) {
            skipped.add(Skip::WarmUp, 1);
            return Some(());
        }
        let timed =
            (counters.pass(forward, self.block_size())?, start, forward.map(|f| f.duration));
        if self.serving {
            self.step(timed, visit);
        } else {
            self.held.push(timed);
            if self.held.len() > MAX_HELD_STEPS {
                self.release(visit);
            }
        }
        Some(())
    }

    fn span(&mut self, event: &TraceEvent<'_>, skipped: &mut Skipped, visit: Visit<'_>) {
        if event.name != "warmup" {
            self.forward = event.forward().or(self.forward);
            return;
        }
        let end = event.ts + event.duration().as_secs_f64() * 1e6;
        let warmed: Vec<_> = self.held.extract_if(.., |&mut (_, start, _)| start < end).collect();
        skipped.add(Skip::WarmUp, warmed.len() as u64);
        // Passes before the span measured memory, at a shape that need not be a bucket.
        let inside = warmed.iter().filter(|(_, start, _)| *start >= event.ts);
        let plan: Plan = inside.map(|(pass, ..)| (pass.phase, pass.bucket)).collect();
        if Phase::ALL.iter().all(|&phase| !plan[phase].is_empty()) {
            warmed.iter().for_each(|(pass, ..)| self.widen_limits(pass));
            visit(Event::Limits(self.limits));
            for phase in Phase::ALL {
                visit(Event::Buckets { phase, buckets: plan[phase].clone() });
            }
        }
        visit(Event::WarmedUp { time: Some(event.duration()), bytes: None });
        (self.forward, self.warm_up) = (None, Some(WarmUp { end, plan, late: HashSet::default() }));
        self.serving = true;
        self.release(visit);
    }

    /// A profile states few limits, but warm-up runs up to the others.
    fn widen_limits(&mut self, &Pass { phase, real, .. }: &Pass) {
        let block_size = self.block_size().max(1);
        let limits = &mut self.limits;
        let raise = |limit: &mut Option<u32>, value| *limit = (*limit).max(Some(value));
        if phase == Phase::Decode {
            return raise(&mut limits.max_num_seqs, real.batch);
        }
        let blocks = real.blocks.saturating_add(real.query.div_ceil(block_size));
        raise(&mut limits.max_model_len, blocks.saturating_mul(block_size));
        raise(&mut limits.max_num_batched_tokens, real.batch.saturating_mul(real.query));
        if real.batch > 1 {
            raise(&mut limits.max_num_prefill_seqs, real.batch);
        }
    }

    fn release(&mut self, visit: Visit<'_>) {
        for timed in mem::take(&mut self.held) {
            self.serving = true;
            self.step(timed, visit);
        }
    }

    fn step(&mut self, (pass, _, stall): Timed, visit: Visit<'_>) {
        let Pass { phase, real, bucket, padded_context } = pass;
        if let Some(WarmUp { plan, late, .. }) = &mut self.warm_up
            && !plan[phase].is_empty()
            && !plan[phase].contains(bucket)
        {
            if plan.first_fit(phase, real).is_none() {
                visit(Event::Miss { phase, shape: real });
            }
            if late.len() < Plan::MAX_BUCKETS && late.insert((phase, bucket)) {
                visit(Event::LateCompile { phase, bucket, stall });
            }
        }
        visit(Event::Step { phase, bucket, real: Some(real), padded_context });
    }

    fn block_size(&self) -> u32 {
        self.limits.block_size.unwrap_or(Limits::default().block_size)
    }
}
