//! The messages of a log, as they are written.

use std::time::Duration;

use snugfit_bucketing::{LimitsBuilder, Phase, Shape};

use crate::Event;

#[derive(Debug)]
pub(super) enum Message {
    /// Limits that the front end states, before any engine process has started.
    Arguments(LimitsBuilder),
    /// Limits that an engine process states as it starts.
    Limits(LimitsBuilder),
    /// The fork's cache size, which can follow its bucket lists.
    Blocks(u32),
    Config(Phase, Config),
    /// `axes` is how many numbers each bucket was written with.
    List {
        phase: Phase,
        buckets: Vec<Shape>,
        axes: usize,
    },
    /// The fork's further prompt buckets, which have context.
    PrefixList(Vec<Shape>),
    /// A progress bar with its own `elapsed` time, or the line before one bucket is warmed.
    Progress {
        phase: Phase,
        done: u32,
        total: u32,
        elapsed: Option<Duration>,
    },
    WarmedUp {
        time: Option<Duration>,
        bytes: Option<u64>,
    },
    Forward(Phase, Shape),
    NotWarmed(Phase, Shape),
    NotPrepared {
        phase: Phase,
        shape: Shape,
        added: Option<Shape>,
    },
    /// Needs no context, and only one process of a replica writes it.
    Plain(Event),
    Unified,
    /// What follows is a prompt or an answer, which could imitate a message.
    UserText,
    /// It only began like a message of interest.
    Unrelated,
}

/// What a strategy's configuration line says about the limits.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Config {
    pub(super) largest_batch: u32,
    /// The step and maximum of the query axis, in releases that bucket the context as well.
    pub(super) query: Option<(u32, u32)>,
    pub(super) exponential: bool,
    /// Whether the second axis is a sequence length, as the earliest release has it for decode.
    pub(super) by_length: bool,
}
