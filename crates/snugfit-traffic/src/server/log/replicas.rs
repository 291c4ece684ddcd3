//! Follows each process of each replica through start-up, warm-up and service, and turns their
//! messages into events: once for each replica, and none for the passes of warm-up.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use foldhash::HashMap;
use snugfit_bucketing::{LimitsBuilder, Phase, Shape};

use super::envelope::{ReplicaId, Sender, clock};
use super::message::Message;
use super::setup::Setup;
use crate::server::{MAX_HELD_STEPS, Visit};
use crate::{Event, Skip, Skipped};

/// Beyond this many processes and tallies, all are forgotten. It keeps an endless log bounded.
const MAX_TRACKED: usize = 1 << 20;
/// How many misses of one process can wait for the pass that they caused.
const MAX_PENDING: usize = 64;
const DAY_SECONDS: u32 = 24 * 60 * 60;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// The log began after it started, so its passes may or may not be warm-up.
    #[default]
    Unknown,
    Starting,
    /// It has listed its buckets and is warming them.
    Listed,
    Serving,
}

/// Who writes a message of start-up.
#[derive(Debug, Clone, Copy)]
enum Role {
    FrontEnd,
    Engine,
    Worker,
}

#[derive(Debug, Default)]
struct Process {
    stage: Stage,
    /// Its passes while the stage is unknown.
    held: Vec<(Phase, Shape)>,
    /// The shapes that it missed, each with the bucket that it added.
    pending: Vec<(Phase, Shape, Option<Shape>)>,
}

/// A message that every rank writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Repeated {
    Forward(Phase, Shape),
    NotWarmed(Phase, Shape),
    NotPrepared(Phase, Shape),
    WarmedUp,
}

#[derive(Debug, Default)]
struct Replica {
    /// How many times it has started.
    starts: u32,
    /// The furthest that any of its processes has come, as far as telling a restart needs.
    listed: bool,
    served: bool,
    processes: BTreeMap<u64, Process>,
    /// How often each rank has written a message and, under `None`, the most of any rank.
    tallies: HashMap<(Repeated, Option<u64>), u64>,
}

impl Replica {
    /// Whether `rank` is the first to write this occurrence of `message`. Going by counts, and
    /// not by one chosen rank, also suits excerpts and logs that lose lines.
    fn is_news(&mut self, rank: u64, message: Repeated, skipped: &mut Skipped) -> bool {
        let own = self.tallies.entry((message, Some(rank))).or_default();
        *own += 1;
        let own = *own;
        let most = self.tallies.entry((message, None)).or_default();
        let is_news = own > *most;
        *most = own.max(*most);
        skipped.add(Skip::OtherRank, (!is_news).into());
        is_news
    }

    fn step(&mut self, rank: u64, pass: (Phase, Shape), skipped: &mut Skipped, visit: Visit<'_>) {
        let (phase, bucket) = pass;
        if self.is_news(rank, Repeated::Forward(phase, bucket), skipped) {
            visit(Event::Step { phase, bucket, real: None, padded_context: false });
        }
    }

    fn process(&mut self, rank: u64) -> &mut Process {
        self.processes.entry(rank).or_default()
    }

    fn tracked(&self) -> usize {
        self.processes.len() + self.tallies.len()
    }
}

#[derive(Debug, Default)]
pub(super) struct Replicas {
    replicas: HashMap<ReplicaId, Replica>,
    tracked: usize,
    /// The processes that may hold passes, and how many they hold in all.
    holders: Vec<(ReplicaId, u64)>,
    held: usize,
    /// The most starts of any replica.
    starts: u32,
    setup: Setup,
    told_limits: LimitsBuilder,
    /// The phase being warmed, and the clock and count of its first line.
    warming: Option<(Phase, u32, u32)>,
    pub(super) skipped: Skipped,
}

impl Replicas {
    pub(super) fn apply(
        &mut self,
        from: Sender,
        header: &[u8],
        message: Message,
        visit: Visit<'_>,
    ) {
        if self.held > MAX_HELD_STEPS || self.tracked > MAX_TRACKED {
            self.release(visit);
        }
        if self.tracked > MAX_TRACKED {
            (self.replicas, self.tracked) = Default::default();
        }
        match message {
            Message::Forward(phase, bucket) => return self.forward(from, (phase, bucket), visit),
            Message::NotWarmed(phase, bucket) => {
                return self.not_warmed(from, phase, bucket, visit);
            }
            Message::NotPrepared { phase, shape, added } => {
                return self.not_prepared(from, (phase, shape, added), visit);
            }
            Message::Progress { phase, done, total, elapsed } => {
                let elapsed = elapsed.or_else(|| self.elapsed(phase, done, clock(header)?));
                return visit(Event::WarmingUp { phase, done, total, elapsed });
            }
            Message::WarmedUp { time, bytes } => {
                return self.warmed_up(from, Event::WarmedUp { time, bytes }, visit);
            }
            Message::Plain(event) => return visit(event),
            Message::Unified => return self.skipped.add(Skip::Unified, 1),
            Message::UserText | Message::Unrelated => return,
            Message::Arguments(limits) => {
                self.starting(from, Role::FrontEnd, visit);
                self.setup.state(limits);
            }
            Message::Limits(limits) => {
                self.starting(from, Role::Engine, visit);
                self.setup.state(limits);
            }
            Message::Blocks(blocks) => {
                self.setup.state(LimitsBuilder { num_blocks: Some(blocks), ..Default::default() });
            }
            Message::Config(phase, config) => {
                self.starting(from, Role::Worker, visit);
                self.setup.configure(phase, config);
            }
            Message::List { phase, buckets, axes } => self.list(from, phase, buckets, axes, visit),
            Message::PrefixList(mut buckets) => {
                buckets.extend(self.setup.buckets(Phase::Prompt).into_iter().flatten());
                let buckets = self.setup.list(Phase::Prompt, buckets, 3);
                visit(Event::Buckets { phase: Phase::Prompt, buckets });
            }
        }
        let limits = self.setup.limits();
        if mem::replace(&mut self.told_limits, limits) != limits {
            visit(Event::Limits(limits));
        }
    }

    /// Gives out the passes that were held back, as steps.
    pub(super) fn release(&mut self, visit: Visit<'_>) {
        for (id, rank) in mem::take(&mut self.holders) {
            self.with_replica(id, |replica, skipped| {
                for pass in mem::take(&mut replica.process(rank).held) {
                    replica.process(rank).stage = Stage::Serving;
                    replica.step(rank, pass, skipped, visit);
                }
            });
        }
        self.held = 0;
    }

    #[inline]
    fn with_replica<T>(
        &mut self,
        id: ReplicaId,
        change: impl FnOnce(&mut Replica, &mut Skipped) -> T,
    ) -> T {
        let replica = self.replicas.entry(id).or_default();
        let before = replica.tracked();
        let result = change(replica, &mut self.skipped);
        self.tracked = self.tracked - before + replica.tracked();
        result
    }

    /// Notes a message of start-up. Coming too late for the start in hand, it opens a new one.
    /// Process ids cannot tell, since a restarted container gets the same ones.
    fn starting(&mut self, from: Sender, role: Role, visit: Visit<'_>) {
        self.release(visit);
        let starts = self.with_replica(from.replica, |replica, _| {
            let late = match (role, replica.process(from.rank).stage) {
                (_, Stage::Listed | Stage::Serving) => true,
                // With warm-up skipped, one rank can be done before another lists its buckets.
                (Role::Worker, Stage::Starting) => false,
                (Role::FrontEnd, _) => replica.served || replica.listed,
                (Role::Engine | Role::Worker, _) => replica.served,
            };
            if replica.starts == 0 || late {
                *replica = Replica { starts: replica.starts + 1, ..Replica::default() };
            }
            replica.process(from.rank).stage = Stage::Starting;
            replica.starts
        });
        if starts > self.starts {
            self.starts = starts;
            (self.setup, self.told_limits, self.warming) = Default::default();
            visit(Event::Started);
        }
    }

    fn list(
        &mut self,
        from: Sender,
        phase: Phase,
        buckets: Vec<Shape>,
        axes: usize,
        visit: Visit<'_>,
    ) {
        self.starting(from, Role::Worker, visit);
        if phase == Phase::Decode {
            self.with_replica(from.replica, |replica, _| {
                replica.listed = true;
                replica.process(from.rank).stage = Stage::Listed;
            });
        }
        visit(Event::Buckets { phase, buckets: self.setup.list(phase, buckets, axes) });
    }

    /// The time since the line for this phase's first bucket. The clock has no date.
    fn elapsed(&mut self, phase: Phase, done: u32, clock: u32) -> Option<Duration> {
        if done == 0 && self.warming.is_none_or(|(known, _, seen)| known != phase || seen > 0) {
            self.warming = Some((phase, clock, 0));
        }
        let (_, start, seen) = self.warming.as_mut().filter(|(known, ..)| *known == phase)?;
        *seen = done;
        let seconds = (clock + DAY_SECONDS - *start % DAY_SECONDS) % DAY_SECONDS;
        Some(Duration::from_secs(seconds.into()))
    }

    fn warmed_up(&mut self, from: Sender, event: Event, visit: Visit<'_>) {
        self.with_replica(from.replica, |replica, skipped| {
            replica.served = true;
            let process = replica.process(from.rank);
            skipped.add(Skip::WarmUp, process.held.len() as u64);
            *process = Process { stage: Stage::Serving, ..Process::default() };
            if replica.is_news(from.rank, Repeated::WarmedUp, skipped) {
                visit(event);
            }
        });
    }

    #[inline]
    fn forward(&mut self, from: Sender, pass: (Phase, Shape), visit: Visit<'_>) {
        let held = self.with_replica(from.replica, |replica, skipped| {
            let process = replica.process(from.rank);
            match process.stage {
                Stage::Serving => replica.step(from.rank, pass, skipped, visit),
                Stage::Starting | Stage::Listed => skipped.add(Skip::WarmUp, 1),
                Stage::Unknown => {
                    process.held.push(pass);
                    return process.held.len();
                }
            }
            0
        });
        self.held += usize::from(held > 0);
        self.holders.extend((held == 1).then_some((from.replica, from.rank)));
    }

    fn not_prepared(
        &mut self,
        from: Sender,
        miss: (Phase, Shape, Option<Shape>),
        visit: Visit<'_>,
    ) {
        let (phase, shape, _) = miss;
        self.with_replica(from.replica, |replica, skipped| {
            let pending = &mut replica.process(from.rank).pending;
            if pending.len() == MAX_PENDING {
                pending.remove(0);
            }
            pending.push(miss);
            if replica.is_news(from.rank, Repeated::NotPrepared(phase, shape), skipped) {
                visit(Event::Miss { phase, shape });
            }
        });
    }

    fn not_warmed(&mut self, from: Sender, phase: Phase, bucket: Shape, visit: Visit<'_>) {
        // Warm-up never writes this message, so it is over.
        self.release(visit);
        let planned = self.setup.buckets(phase).is_some_and(|set| set.first_fit(bucket).is_some());
        self.with_replica(from.replica, |replica, skipped| {
            replica.served = true;
            let process = replica.process(from.rank);
            process.stage = Stage::Serving;
            let latest = |caused: &dyn Fn(Shape, Option<Shape>) -> bool| {
                let mut pending = process.pending.iter();
                pending.rposition(|&(missed, shape, added)| missed == phase && caused(shape, added))
            };
            let cause = latest(&|_, added| added == Some(bucket))
                .or_else(|| latest(&|shape, _| bucket.holds(shape)));
            let told = cause.map(|index| process.pending.remove(index)).is_some();
            if replica.is_news(from.rank, Repeated::NotWarmed(phase, bucket), skipped) {
                // Decode blocks beyond the largest bucket are missed without a word.
                if !told && !planned {
                    visit(Event::Miss { phase, shape: bucket });
                }
                visit(Event::LateCompile { phase, bucket, stall: None });
            }
        });
    }
}
