//! Adds up a server's events: its traffic, and what it says about itself.

use std::time::Duration;

use snugfit_bucketing::{BucketSet, Histogram, LimitsBuilder, Phase, Plan};

use super::Event;
use crate::counts::Timeline;
use crate::{MAX_ENTRIES, ReadError, Sizes, Skip, Skipped, Traffic};

/// What a log or profile says about the server that wrote it.
///
/// It describes the last start. The counts include earlier starts that had the same buckets.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Server {
    /// The limits that it states or implies.
    pub limits: LimitsBuilder,
    /// The buckets that it planned; of a profile, those that warm-up ran.
    pub plan: Option<Plan>,
    /// How many times it started.
    pub starts: u32,
    /// The mean time to warm one bucket, even if warm-up never finished.
    pub seconds_per_graph: Option<f64>,
    /// The mean device memory that warm-up allocated for one bucket.
    pub bytes_per_graph: Option<f64>,
    /// Whether it was told to skip warm-up, which makes every first use of a bucket late.
    pub skipped_warm_up: bool,
    /// Steps by the bucket that they ran in. Empty if it does not record steps.
    pub used: Histogram,
    /// Each [`Event::Miss`], by shape.
    pub misses: Histogram,
    /// Each [`Event::LateCompile`], by padded shape.
    pub late_compiles: Histogram,
}

impl Server {
    /// Adds another replica, or another record of the same one. Where both state a limit, a plan
    /// or a cost, this one's stays.
    pub fn merge(&mut self, other: &Self) {
        self.limits = self.limits.or(other.limits);
        self.plan = self.plan.take().or_else(|| other.plan.clone());
        self.starts = self.starts.max(other.starts);
        self.seconds_per_graph = self.seconds_per_graph.or(other.seconds_per_graph);
        self.bytes_per_graph = self.bytes_per_graph.or(other.bytes_per_graph);
        self.skipped_warm_up |= other.skipped_warm_up;
        self.used.merge(&other.used);
        self.misses.merge(&other.misses);
        self.late_compiles.merge(&other.late_compiles);
    }
}

/// What one start has said about its buckets.
#[derive(Debug, Default)]
struct Start {
    lists: [Option<BucketSet>; 2],
    /// The buckets done and the time that they took, by phase.
    progress: [(u32, Duration); 2],
    total: [u32; 2],
}

#[derive(Debug)]
pub(crate) struct Recorder {
    server: Server,
    start: Start,
    timeline: Timeline,
    /// The steps and iteration lines so far.
    position: u64,
    padded_only: bool,
    iterations: Sizes,
    /// The rows of CUDA-graph tables.
    tabulated: Sizes,
}

impl Recorder {
    pub(crate) fn new() -> Self {
        Self {
            server: Server::default(),
            start: Start::default(),
            timeline: Timeline::new(0),
            position: 0,
            padded_only: false,
            iterations: Sizes::default(),
            tabulated: Sizes::default(),
        }
    }

    pub(crate) fn record(&mut self, event: Event) {
        let Self { server, start, .. } = self;
        match event {
            Event::Started => {
                *start = Start::default();
                server.starts = server.starts.saturating_add(1);
                (server.limits, server.skipped_warm_up) = (LimitsBuilder::default(), false);
            }
            Event::Limits(limits) => server.limits = limits,
            Event::Buckets { phase, buckets } => self.list(phase, buckets),
            Event::WarmingUp { phase, done, total, elapsed } => {
                start.total[phase as usize] = total;
                if let Some(elapsed) = elapsed {
                    start.progress[phase as usize] = (done, elapsed);
                    let [prompt, decode] = start.progress;
                    let seconds = prompt.1.as_secs_f64() + decode.1.as_secs_f64();
                    let graphs = f64::from(prompt.0) + f64::from(decode.0);
                    server.seconds_per_graph = mean(seconds, graphs).or(server.seconds_per_graph);
                }
            }
            Event::WarmedUp { time, bytes } => {
                let graphs = |phase: usize| match &start.lists[phase] {
                    Some(list) => list.len() as f64,
                    None => start.total[phase].into(),
                };
                let each = |total: f64| mean(total, graphs(0) + graphs(1));
                server.skipped_warm_up = time.is_none();
                server.seconds_per_graph =
                    time.and_then(|time| each(time.as_secs_f64())).or(server.seconds_per_graph);
                server.bytes_per_graph =
                    bytes.and_then(|bytes| each(bytes as f64)).or(server.bytes_per_graph);
            }
            Event::Step { phase, bucket, real, padded_context } => {
                server.used.add(phase, bucket, 1);
                self.padded_only |= real.is_none() || padded_context;
                self.timeline.at(self.position).histogram.add(phase, real.unwrap_or(bucket), 1);
                self.position += 1;
            }
            Event::Tokens { real, prompt: Some(prompt), steps, .. } => {
                self.iterations.add(real, steps);
                let counts = self.timeline.at(self.position);
                counts.step_tokens.add(real, steps);
                counts.mixed_step_tokens.add(real, if prompt > 0 { steps } else { 0 });
                self.position += 1;
            }
            Event::Tokens { real, steps, .. } => self.tabulated.add(real, steps),
            Event::Miss { phase, shape } => server.misses.add(phase, shape, 1),
            Event::LateCompile { phase, bucket, .. } => server.late_compiles.add(phase, bucket, 1),
        }
    }

    fn list(&mut self, phase: Phase, buckets: BucketSet) {
        self.start.lists[phase as usize] = Some(buckets);
        let [Some(prompt), Some(decode)] = self.start.lists.clone() else { return };
        let plan = Plan { prompt, decode };
        if self.server.plan.as_ref().is_some_and(|old| *old != plan) {
            let Server { used, misses, late_compiles, .. } = &mut self.server;
            (*used, *misses, *late_compiles) = Default::default();
        }
        self.server.plan = Some(plan);
    }

    /// Fails once there are too many distinct shapes.
    pub(crate) fn check_size(&self) -> Result<(), ReadError> {
        let Server { used, misses, late_compiles, .. } = &self.server;
        let others = used.len() + misses.len() + late_compiles.len() + self.tabulated.len();
        if self.timeline.entries() + others > MAX_ENTRIES {
            return Err(ReadError::too_many("distinct shapes"));
        }
        Ok(())
    }

    pub(crate) fn finish(self, skipped: Skipped) -> (Traffic, Server) {
        let padded_only = self.padded_only;
        let mut traffic = Traffic { padded_only, skipped, ..Traffic::ordered(self.timeline) };
        // Up to three kinds of line tell of the same steps, which must count once.
        let shaped = traffic.steps() > 0;
        let mut tokens = self.iterations;
        if tokens.is_empty() {
            traffic.unordered.step_tokens.merge(&self.tabulated);
            tokens = self.tabulated;
        } else {
            traffic.skipped.add(Skip::Repeated, self.tabulated.total());
        }
        if !shaped {
            traffic.shapeless = tokens;
        }
        (traffic, self.server)
    }
}

fn mean(total: f64, count: f64) -> Option<f64> {
    (total > 0.0 && count > 0.0).then(|| total / count)
}
