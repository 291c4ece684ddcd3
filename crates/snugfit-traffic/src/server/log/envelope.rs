//! What the text before a message says about who wrote it, and when.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use memchr::memmem;

use crate::scanner::Scanner;

/// Tells apart the servers, or data-parallel replicas, that share a log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ReplicaId {
    container: u64,
    data_parallel: u32,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Envelope {
    pub(super) replica: ReplicaId,
    /// Tells apart the processes of one replica.
    pub(super) rank: u64,
    /// Seconds since midnight.
    pub(super) clock: Option<u32>,
}

impl Envelope {
    pub(super) fn of_process(name: &[u8], pid: u64) -> Self {
        let data_parallel = Scanner(name).after("_DP");
        let data_parallel = data_parallel.or_else(|| Scanner(name).after("EngineCore_"));
        let data_parallel = data_parallel.and_then(|mut rest| rest.number()).unwrap_or(0);
        Self {
            replica: ReplicaId { container: 0, data_parallel },
            rank: FixedState::default().hash_one((name, pid)),
            clock: None,
        }
    }

    /// Takes in what `header` has of `container | (Name pid=1) LEVEL 03-04 10:00:01`.
    pub(super) fn update(&mut self, header: &[u8]) {
        if let Some(at) = memmem::rfind(header, b" pid=")
            && let Some(open) = memchr::memrchr(b'(', &header[..at])
            && let Some(pid) = Scanner(&header[at + " pid=".len()..]).number()
        {
            *self = Self::of_process(&header[open + 1..at], pid);
        }
        let mut start = Scanner(header);
        let name = start.run(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !name.is_empty() && start.0.starts_with(b" ") && start.eat("|") {
            self.replica.container = FixedState::default().hash_one(name);
        }
        self.clock = memchr::memrchr_iter(b':', header)
            .find_map(|colon| clock(Scanner(header.get(colon.checked_sub(5)?..colon + 3)?)));
    }
}

/// The seconds in `MM:SS` or `H:MM:SS`.
pub(super) fn seconds(text: &mut Scanner<'_>) -> Option<u32> {
    let mut total: u32 = text.number()?;
    while text.eat(":") {
        total = total.checked_mul(60)?.checked_add(text.number()?)?;
    }
    Some(total)
}

fn clock(mut text: Scanner<'_>) -> Option<u32> {
    (text.0[2] == b':').then(|| seconds(&mut text))?.filter(|_| text.0.is_empty())
}
