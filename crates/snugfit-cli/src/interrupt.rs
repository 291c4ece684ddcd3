//! Lets a long-running command finish tidily on Ctrl-C or a termination signal.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The exit status that shells give a command ended by Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

/// Whether the user has asked the command to stop.
#[derive(Debug, Clone)]
pub(crate) struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// From now on the first signal is only noted. A second one ends the process at once.
    pub(crate) fn catch() -> io::Result<Self> {
        let requested = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // Handlers run in this order, so the first sees the flag from before this signal.
            flag::register_conditional_shutdown(signal, INTERRUPTED.into(), requested.clone())?;
            flag::register(signal, requested.clone())?;
        }
        Ok(Self(requested))
    }

    pub(crate) fn requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Sleeps for `duration`, or until interrupted.
    pub(crate) fn sleep(&self, duration: Duration) {
        let start = Instant::now();
        while !self.requested() && start.elapsed() < duration {
            thread::sleep(duration.saturating_sub(start.elapsed()).min(Duration::from_millis(50)));
        }
    }
}
