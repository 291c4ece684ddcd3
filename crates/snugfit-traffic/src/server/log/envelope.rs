//! What the text before a message says about who wrote it, and when.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::scanner::Scanner;

/// Tells apart the servers, or data-parallel replicas, that share a log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct ReplicaId {
    container: u64,
    data_parallel: u32,
}

/// The process that wrote a message.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sender {
    pub(super) replica: ReplicaId,
    /// Tells apart the processes of one replica.
    pub(super) rank: u64,
}

impl Sender {
    /// From a name such as `EngineCore_1` or `Worker_DP1_TP0`.
    pub(super) fn of_process(name: &[u8], pid: u64) -> Self {
        let second_part = name.split(|&byte| byte == b'_').nth(1).unwrap_or_default();
        let data_parallel = match second_part.strip_prefix(b"DP") {
            Some(number) => Scanner(number).number(),
            None => Scanner(second_part).number().filter(|_| name.starts_with(b"EngineCore")),
        };
        // A name that only one process has at a time stands for it across restarts too.
        let is_unique = name.starts_with(b"EngineCore") || name.iter().any(u8::is_ascii_digit);
        Self {
            replica: ReplicaId { container: 0, data_parallel: data_parallel.unwrap_or(0) },
            rank: FixedState::default().hash_one((name, if is_unique { 0 } else { pid })),
        }
    }

    /// Takes in what `header` has of `container | (Name pid=1)`.
    pub(super) fn update(&mut self, header: &[u8]) {
        let process = memchr::memrchr_iter(b'=', header).find_map(|at| {
            let before = header[..at].strip_suffix(b" pid")?;
            Some((before, Scanner(&header[at + 1..]).number()?))
        });
        if let Some((before, pid)) = process
            && let Some(open) = memchr::memrchr(b'(', before)
        {
            *self = Self::of_process(&before[open + 1..], pid);
        }
        let mut start = Scanner(header);
        let name = start.run(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !name.is_empty() && start.0.starts_with(b" ") && start.eat("|") {
            self.replica.container = FixedState::default().hash_one(name);
        }
    }
}

/// The last time of day in `header`, in seconds since midnight.
pub(super) fn clock(header: &[u8]) -> Option<u32> {
    header.windows("10:00:01".len()).rev().find_map(|window| {
        let mut text = Scanner(window);
        let is_time = window[2] == b':' && window[5] == b':';
        is_time.then(|| seconds(&mut text))?.filter(|_| text.0.is_empty())
    })
}

/// The seconds in `MM:SS` or `H:MM:SS`.
pub(super) fn seconds(text: &mut Scanner<'_>) -> Option<u32> {
    let mut total: u32 = text.number()?;
    while text.eat(":") {
        total = total.checked_mul(60)?.checked_add(text.number()?)?;
    }
    Some(total)
}
