//! What can go wrong.

use std::io;
use std::net::SocketAddr;

/// A failure to set up or export metrics. Recording never fails.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The endpoint's port is taken.
    #[error("{address} is already in use; choose another port, or port 0 for any free one")]
    AddressInUse {
        /// The address asked for.
        address: SocketAddr,
    },
    /// The endpoint's socket could not be opened.
    #[error("cannot listen on {address}; give an address of this machine and a port you may use")]
    Listen {
        /// The address asked for.
        address: SocketAddr,
        /// The system's reason.
        source: io::Error,
    },
    /// A background thread could not be started.
    #[error("cannot start the {name} thread; check the limit on processes")]
    Thread {
        /// The thread's name.
        name: &'static str,
        /// The system's reason.
        source: io::Error,
    },
    /// A metric that was registered beside this crate's refused to be encoded.
    #[error("a metric in the registry cannot be written as text; check its custom collectors")]
    Encode,
    /// The text is not a model's metadata.
    #[error("model metadata needs batch_size, sequence_length, dtype and platform: {reason}")]
    Metadata {
        /// What is wrong, and where.
        reason: String,
    },
    /// The name is not one of a [`TokenSource`](crate::TokenSource).
    #[error(
        "unknown token source {name:?}; use local_compute, local_cache_hit or external_kv_transfer"
    )]
    UnknownTokenSource {
        /// The name given.
        name: String,
    },
}
