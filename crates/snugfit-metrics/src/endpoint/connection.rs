//! One request and its reply, on a socket that never blocks.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use mio::net::TcpStream;

use super::response::respond;
use crate::Registry;

/// How much of a refused request is read and thrown away before the connection is cut.
const MAX_DISCARDED: u64 = 1 << 20;

pub(super) struct Connection {
    stream: TcpStream,
    opened: Instant,
    state: State,
}

enum State {
    Reading {
        head: Vec<u8>,
    },
    Replying {
        reply: Vec<u8>,
        sent: usize,
    },
    /// Closing a socket that has unread input resets it, and the client may lose the reply.
    Draining {
        discarded: u64,
    },
}

impl Connection {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self { stream, opened: Instant::now(), state: State::Reading { head: Vec::new() } }
    }

    pub(super) fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    pub(super) fn is_replying(&self) -> bool {
        matches!(self.state, State::Replying { .. })
    }

    /// Goes on until the exchange is over, or fails with `WouldBlock` to be called again.
    pub(super) fn advance(&mut self, registry: &Registry) -> io::Result<()> {
        let mut buffer = [0; 4096];
        loop {
            match &mut self.state {
                State::Reading { head } => {
                    let count = self.stream.read(&mut buffer)?;
                    if count == 0 {
                        return Ok(());
                    }
                    head.extend_from_slice(&buffer[..count]);
                    if let Some(reply) = respond(head, registry) {
                        self.state = State::Replying { reply, sent: 0 };
                    }
                }
                State::Replying { reply, sent } => {
                    *sent += self.stream.write(&reply[*sent..])?;
                    if *sent == reply.len() {
                        self.stream.shutdown(Shutdown::Write)?;
                        self.state = State::Draining { discarded: 0 };
                    }
                }
                State::Draining { discarded } => {
                    let count = self.stream.read(&mut buffer)?;
                    *discarded += count as u64;
                    if count == 0 || *discarded > MAX_DISCARDED {
                        return Ok(());
                    }
                }
            }
        }
    }
}
