//! The crate as its users see it: through the page that it writes.

#[cfg(feature = "endpoint")]
mod endpoint;
mod memory;
mod naming;
mod requests;
mod steps;
mod support;
