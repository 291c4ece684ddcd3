//! The `/metrics` endpoint.
//!
//! One thread serves every connection without blocking, so a stalled client costs a socket and
//! no more, and any number of scrapers take at most one core from the engine.

mod connection;
mod response;
mod server;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use mio::Waker;

use crate::{Error, Registry};
use server::Server;

const THREAD_NAME: &str = "snugfit-metrics";

/// Serves a registry at `/metrics` until it is dropped.
///
/// The format follows the `Accept` header. A request's head may take 16 KiB, and a connection
/// 30 seconds. Of more than 64 connections, the oldest that has asked for nothing is closed.
/// There is no TLS and no authentication.
///
/// ```
/// use snugfit_metrics::{Endpoint, Metrics, Registry};
///
/// let mut registry = Registry::default();
/// let metrics = Metrics::register(&mut registry);
/// let endpoint = Endpoint::start(0, registry)?;
/// assert!(endpoint.local_addr().ip().is_loopback());
///
/// // Models can still be added.
/// metrics.model("llama").set_warmup_progress(0, 120);
/// # Ok::<(), snugfit_metrics::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "serving stops when this is dropped"]
pub struct Endpoint {
    address: SocketAddr,
    stop: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Endpoint {
    /// Serves on `port` of the loopback interface. Port 0 picks a free one.
    ///
    /// # Errors
    ///
    /// As for [`bind`](Self::bind).
    pub fn start(port: u16, registry: impl Into<Arc<Registry>>) -> Result<Self, Error> {
        Self::bind((Ipv4Addr::LOCALHOST, port).into(), registry)
    }

    /// Serves on `address`, to everyone who can reach it.
    ///
    /// # Errors
    ///
    /// [`Error::AddressInUse`], [`Error::Listen`] or [`Error::Thread`].
    pub fn bind(address: SocketAddr, registry: impl Into<Arc<Registry>>) -> Result<Self, Error> {
        let listen_error = |source: io::Error| match source.kind() {
            io::ErrorKind::AddrInUse => Error::AddressInUse { address },
            _ => Error::Listen { address, source },
        };
        let (server, stop) = Server::bind(address, registry.into()).map_err(listen_error)?;
        let address = server.local_addr().map_err(listen_error)?;
        let thread = thread::Builder::new()
            .name(THREAD_NAME.to_owned())
            .spawn(move || {
                if let Err(error) = server.run() {
                    tracing::error!(%error, %address, "the metrics endpoint stopped");
                }
            })
            .map_err(|source| Error::Thread { name: THREAD_NAME, source })?;
        Ok(Self { address, stop, thread: Some(thread) })
    }

    /// The address being served, with the port that was picked.
    pub const fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.stop.wake().is_ok() {
            // A panic on the thread has been reported by the panic hook.
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
