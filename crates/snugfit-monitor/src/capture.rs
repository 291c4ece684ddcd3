//! The switch that turns a graph capture after start-up into an error.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::Error;

/// Says whether graphs may be captured now. It starts on.
///
/// ```
/// let capture = snugfit_monitor::CaptureSwitch::default();
/// capture.set(false);
/// {
///     let _capturing = capture.allow();
///     assert!(capture.check().is_ok());
/// }
/// assert!(capture.check().is_err());
/// ```
#[derive(Debug, Default)]
pub struct CaptureSwitch {
    off: AtomicBool,
    /// Counting guards, instead of having each restore what it found, stays right when threads
    /// drop them out of order.
    guards: AtomicUsize,
}

impl CaptureSwitch {
    /// Turns the switch on or off. Live [guards](Self::allow) still allow capture.
    pub fn set(&self, allowed: bool) {
        self.off.store(!allowed, Ordering::Release);
    }

    /// Allows capture until the guard is dropped, whatever the switch says.
    pub fn allow(&self) -> CaptureGuard<'_> {
        self.guards.fetch_add(1, Ordering::AcqRel);
        CaptureGuard(self)
    }

    /// Call this before each capture.
    ///
    /// # Errors
    /// [`Error::CaptureForbidden`] if the switch is off and no guard is alive.
    pub fn check(&self) -> Result<(), Error> {
        if self.off.load(Ordering::Acquire) && self.guards.load(Ordering::Acquire) == 0 {
            Err(Error::CaptureForbidden)
        } else {
            Ok(())
        }
    }
}

/// Allows graph capture while it lives.
#[derive(Debug)]
#[must_use = "capture is allowed only while the guard lives"]
pub struct CaptureGuard<'a>(&'a CaptureSwitch);

impl Drop for CaptureGuard<'_> {
    fn drop(&mut self) {
        self.0.guards.fetch_sub(1, Ordering::AcqRel);
    }
}
