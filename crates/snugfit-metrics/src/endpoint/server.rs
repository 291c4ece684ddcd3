//! The loop that accepts connections and bounds their number and age.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

use super::connection::Connection;
use crate::Registry;

const MAX_CONNECTIONS: usize = 64;
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(30);
/// How often old connections are closed, and a failed `accept` is tried again.
const TICK: Duration = Duration::from_secs(1);

const STOP: Token = Token(usize::MAX - 1);
const LISTENER: Token = Token(usize::MAX - 2);

pub(super) struct Server {
    poll: Poll,
    listener: TcpListener,
    registry: Arc<Registry>,
    /// Tokens count up, so the first connection is the oldest.
    connections: BTreeMap<Token, Connection>,
    next_token: usize,
}

impl Server {
    /// Opens the socket. The waker makes [`run`](Self::run) return.
    pub(super) fn bind(address: SocketAddr, registry: Arc<Registry>) -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        let mut listener = TcpListener::bind(address)?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let stop = Waker::new(poll.registry(), STOP)?;
        Ok((Self { poll, listener, registry, connections: BTreeMap::new(), next_token: 0 }, stop))
    }

    pub(super) fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub(super) fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(2 * MAX_CONNECTIONS);
        let mut timeout = TICK;
        loop {
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match event.token() {
                    STOP => return Ok(()),
                    LISTENER => {}
                    token => self.advance(token),
                }
            }
            self.connections.retain(|_, connection| connection.age() < MAX_CONNECTION_AGE);
            // One new connection a turn, so that a flood of them cannot starve those that are open.
            timeout = match self.listener.accept().and_then(|(stream, _)| self.admit(stream)) {
                Ok(()) => Duration::ZERO,
                Err(error) if error.kind() == ErrorKind::WouldBlock => TICK,
                Err(error) => {
                    tracing::warn!(%error, "the metrics endpoint could not accept a connection");
                    TICK
                }
            };
        }
    }

    fn admit(&mut self, mut stream: TcpStream) -> io::Result<()> {
        if self.connections.len() >= MAX_CONNECTIONS {
            let oldest_idle = self.connections.iter().min_by_key(|(_, open)| open.is_replying());
            if let Some((&token, _)) = oldest_idle {
                self.connections.remove(&token);
            }
        }
        let token = Token(self.next_token);
        self.next_token = (self.next_token + 1) % LISTENER.0;
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut stream, token, interest)?;
        self.connections.insert(token, Connection::new(stream));
        Ok(())
    }

    fn advance(&mut self, token: Token) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        let outcome = connection.advance(&self.registry);
        if !outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            self.connections.remove(&token);
        }
    }
}
