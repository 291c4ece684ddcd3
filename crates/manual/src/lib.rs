//! Runs the Rust examples under `docs/` as doctests. `cargo xtask ci` checks that no page with one
//! is missing here.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/devices.md")]
mod devices {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/engines.md")]
mod engines {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/metrics.md")]
mod metrics {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/pjrt.md")]
mod pjrt {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/settings.md")]
mod settings {}
