//! Warms a runner up, then runs, checks and counts its steps.

use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::bail;
use indicatif::ProgressBar;
use snugfit::bucketing::{Histogram, Limits, Plan, Shape};
use snugfit::device::Backend;
use snugfit::monitor::Stage;
use snugfit::padding::{Sequence, StepInputs};
use snugfit::{Bucket, Model, Runner, traffic};

use super::probe::{self, Checksums};
use crate::output;

/// Compiles exactly `plan`, showing the bucket in hand and how long it has taken so far.
pub(super) fn warm_up<B: Backend>(
    runner: &Runner<B, impl Model<B>>,
    plan: Plan,
) -> anyhow::Result<Duration> {
    let template = "warming up [{bar:30}] {pos} of {len}: {msg} for {elapsed}";
    let bar = output::progress(template, Some(plan.len() as u64));
    bar.enable_steady_tick(Duration::from_millis(250));
    let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let mut in_hand = Vec::new();
    let warm_up = runner.warm_up(plan).keep_holes().threads(threads).on_progress(|progress| {
        match progress.stage {
            Stage::Started(since) => in_hand.push((*progress.shape, since)),
            _ => in_hand.retain(|(bucket, _)| bucket != progress.shape),
        }
        bar.set_position(progress.done as u64);
        if let Some((oldest, since)) = in_hand.first() {
            bar.clone().with_elapsed(since.elapsed()).set_message(oldest.to_string());
        }
    });
    Ok(warm_up.run()?.elapsed)
}

/// What the steps add up to.
#[derive(Debug, Default)]
pub(super) struct Totals {
    pub(super) steps: u64,
    pub(super) misses: u64,
    pub(super) real_tokens: u64,
    pub(super) padded_tokens: u64,
    pub(super) host_time: Duration,
    /// Exact, which the runner's own bounded histogram is not.
    pub(super) shapes: Histogram,
}

/// Sends simulated steps through a runner.
pub(super) struct Steps<'a, B: Backend, M: Model<B>> {
    runner: &'a Runner<B, M>,
    limits: &'a Limits,
    totals: Totals,
    tokens: Vec<u32>,
    bar: ProgressBar,
}

impl<'a, B: Backend, M: Model<B, Output = Checksums>> Steps<'a, B, M> {
    pub(super) fn new(runner: &'a Runner<B, M>, limits: &'a Limits, requests: u64) -> Self {
        let template = "replaying [{bar:30}] {human_pos} of {human_len} requests";
        let bar = output::progress(template, Some(requests));
        Self { runner, limits, totals: Totals::default(), tokens: Vec::new(), bar }
    }

    pub(super) fn count(&self) -> u64 {
        self.totals.steps
    }

    /// Runs one step, checks what reached the device, and says how long the step took.
    pub(super) fn run(&mut self, step: &traffic::Step<'_>) -> anyhow::Result<Duration> {
        let batch = with_tokens(step, &mut self.tokens);
        let started = Instant::now();
        let outcome = self.runner.step(step.phase, &batch)?;
        let elapsed = started.elapsed();

        let bucket = Bucket { phase: step.phase, shape: outcome.fit.padded() };
        let expected = StepInputs::NAMES.zip(probe::expected(self.limits, bucket, &batch));
        for ((array, expected), found) in expected.into_iter().zip(outcome.output) {
            if expected != found {
                let number = self.totals.steps + 1;
                bail!(
                    "wrong `{array}` reached the device in step {number}, in the bucket {bucket}"
                );
            }
        }

        let Shape { batch: rows, query, .. } = bucket.shape;
        let totals = &mut self.totals;
        totals.steps += 1;
        totals.misses += u64::from(outcome.fit.is_miss());
        totals.real_tokens += self.tokens.len() as u64;
        totals.padded_tokens += u64::from(rows) * u64::from(query);
        totals.host_time += outcome.host_time;
        totals.shapes.add(step.phase, outcome.shape, 1);
        if totals.steps.is_multiple_of(1024) {
            let newest = step.sequences.iter().map(|sequence| sequence.request).max();
            self.bar.set_position(newest.unwrap_or(0).max(self.bar.position()));
        }
        Ok(elapsed)
    }

    pub(super) fn finish(self) -> Totals {
        self.totals
    }
}

/// Traces hold no text, so each position of each request is given a token of its own.
fn with_tokens<'a>(step: &traffic::Step<'a>, tokens: &'a mut Vec<u32>) -> Vec<Sequence<'a>> {
    tokens.clear();
    for &traffic::Sequence { request, computed, new_tokens, .. } in step.sequences {
        let first = (request as u32).wrapping_mul(0x9E37_79B9) >> 8;
        tokens.extend((computed..computed + new_tokens).map(|position| first + position));
    }
    let mut rest = &tokens[..];
    let sequence = |sequence: &traffic::Sequence<'a>| {
        let tokens;
        (tokens, rest) = rest.split_at(sequence.new_tokens as usize);
        Sequence { tokens, computed: sequence.computed, block_table: sequence.blocks }
    };
    step.sequences.iter().map(sequence).collect()
}
