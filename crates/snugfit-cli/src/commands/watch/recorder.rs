//! Turns a server's events into metrics.

use std::collections::HashMap;

use serde::Serialize;
use snugfit::bucketing::{Phase, Shape};
use snugfit::metrics::{self, BucketMetrics, ModelMetrics, Step};
use snugfit::traffic::Event;

/// More buckets than a server can warm up. Steps in further ones are still counted.
const MAX_BUCKETS: usize = 100_000;

/// What has been seen since watching began, over both phases.
#[derive(Debug, Default, Serialize)]
pub(super) struct Totals {
    pub(super) steps: u64,
    /// The steps whose real shape is known, and whose tokens are added up below.
    pub(super) measured_steps: u64,
    pub(super) real_tokens: u64,
    pub(super) padded_tokens: u64,
    pub(super) misses: u64,
    pub(super) compiles_after_warmup: u64,
    pub(super) compile_stall_seconds: f64,
}

#[derive(Debug)]
pub(super) struct Recorder {
    model: ModelMetrics,
    /// The running server's buckets: those it listed, and those it has used since.
    buckets: HashMap<(Phase, Shape), BucketMetrics>,
    /// For each phase.
    warm_up: [Progress; 2],
    totals: Totals,
}

#[derive(Debug, Clone, Copy, Default)]
struct Progress {
    done: usize,
    total: usize,
}

impl Recorder {
    pub(super) fn new(model: ModelMetrics) -> Self {
        let (buckets, warm_up, totals) = Default::default();
        Self { model, buckets, warm_up, totals }
    }

    pub(super) fn totals(&self) -> &Totals {
        &self.totals
    }

    pub(super) fn record(&mut self, event: Event) {
        match event {
            Event::Started => {
                self.buckets.clear();
                self.set_warm_up(|both| *both = Default::default());
            }
            Event::Buckets { phase, buckets } => {
                self.buckets.retain(|&(held, _), _| held != phase);
                for bucket in &buckets {
                    self.bucket(phase, bucket);
                }
                let progress = Progress { done: 0, total: buckets.len() };
                self.set_warm_up(|both| both[phase as usize] = progress);
            }
            Event::WarmingUp { phase, done, total, .. } => {
                let progress = Progress { done: done as usize, total: total as usize };
                self.set_warm_up(|both| both[phase as usize] = progress);
            }
            // A skipped warm-up has nothing left to do, and must not look stuck.
            Event::WarmedUp { time: None, .. } => {
                self.set_warm_up(|both| *both = Default::default());
            }
            Event::WarmedUp { .. } => {
                self.set_warm_up(|both| both.iter_mut().for_each(|one| one.done = one.total));
            }
            Event::Step { phase, bucket, real, .. } => self.record_step(phase, bucket, real),
            Event::Miss { phase, .. } => {
                self.model.record_miss(label(phase));
                self.totals.misses += 1;
            }
            Event::LateCompile { phase, stall, .. } => {
                let stall = stall.unwrap_or_default();
                self.model.record_late_compile(label(phase), stall);
                self.totals.compiles_after_warmup += 1;
                self.totals.compile_stall_seconds += stall.as_secs_f64();
            }
            _ => {}
        }
    }

    fn record_step(&mut self, phase: Phase, bucket: Shape, real: Option<Shape>) {
        let metrics = self.bucket(phase, bucket);
        let totals = &mut self.totals;
        totals.steps += 1;
        let Some(real) = real else { return metrics.record_unmeasured() };
        metrics.record(Step::new(label(phase), real));
        let tokens = |shape: Shape| u64::from(shape.batch) * u64::from(shape.query);
        totals.measured_steps += 1;
        totals.real_tokens = totals.real_tokens.saturating_add(tokens(real));
        totals.padded_tokens = totals.padded_tokens.saturating_add(tokens(bucket));
    }

    fn bucket(&mut self, phase: Phase, shape: Shape) -> BucketMetrics {
        let open = || self.model.bucket(label(phase), shape);
        if self.buckets.len() >= MAX_BUCKETS {
            return open();
        }
        self.buckets.entry((phase, shape)).or_insert_with(open).clone()
    }

    fn set_warm_up(&mut self, change: impl FnOnce(&mut [Progress; 2])) {
        change(&mut self.warm_up);
        let [prompt, decode] = self.warm_up;
        self.model.set_warmup_progress(prompt.done + decode.done, prompt.total + decode.total);
    }
}

fn label(phase: Phase) -> metrics::Phase {
    match phase {
        Phase::Prompt => metrics::Phase::Prompt,
        Phase::Decode => metrics::Phase::Decode,
    }
}
