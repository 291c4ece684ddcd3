//! The end of a piece of asynchronous work, and the list of those still to come.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::abi::{self, Handle};
use super::plugin::Plugin;
use crate::CallError;

/// Fires once, when some work has ended or failed.
#[derive(Debug)]
pub(super) struct Event {
    plugin: Plugin,
    handle: Handle,
    /// Also keeps two threads from awaiting the handle at once, which the API does not promise.
    outcome: OnceLock<Result<(), CallError>>,
}

// SAFETY: An event is a future that the plugin's own threads complete. It belongs to no thread.
unsafe impl Send for Event {}
// SAFETY: Polling only reads the future, and `outcome` lets one thread await it.
unsafe impl Sync for Event {}

impl Event {
    /// # Safety
    ///
    /// `handle` must be a live event of `plugin` that nothing else frees.
    pub(super) unsafe fn new(plugin: Plugin, handle: Handle) -> Arc<Self> {
        Arc::new(Self { plugin, handle, outcome: OnceLock::new() })
    }

    /// Does not block. Answers no if the plugin cannot tell, so that the caller goes on to wait.
    pub(super) fn has_fired(&self) -> bool {
        let args = abi::EventIsReady { event: self.handle, is_ready: false };
        // SAFETY: The event is live.
        self.outcome.get().is_some() || unsafe { self.plugin.call(args) }.is_ok_and(|a| a.is_ready)
    }

    /// Blocks until the work has ended, and gives its outcome.
    pub(super) fn wait(&self) -> &Result<(), CallError> {
        let args = abi::EventAwait { event: self.handle };
        // SAFETY: The event is live.
        self.outcome.get_or_init(|| unsafe { self.plugin.call(args) }.map(drop))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: The event is ours, and this is its last use. Its work goes on regardless.
        unsafe { self.plugin.destroy(abi::EventDestroy { event: self.handle }) }
    }
}

/// The work that a client has queued. PJRT has no call that waits for a whole device.
#[derive(Debug, Default)]
pub(super) struct Pending(Mutex<Queue>);

#[derive(Debug, Default)]
struct Queue {
    events: VecDeque<Arc<Event>>,
    /// The first since the last wait.
    failure: Option<CallError>,
}

impl Queue {
    fn forget_fired(&mut self) {
        while let Some(event) = self.events.pop_front_if(|event| event.has_fired()) {
            if let Err(failure) = event.wait() {
                self.failure.get_or_insert_with(|| failure.clone());
            }
        }
    }
}

impl Pending {
    pub(super) fn push(&self, event: Arc<Event>) {
        let mut queue = self.0.lock();
        queue.forget_fired();
        queue.events.push_back(event);
    }

    /// Waits for what is queued now, without holding up threads that queue more.
    pub(super) fn wait(&self) -> Result<(), CallError> {
        let events = self.0.lock().events.clone();
        for event in events {
            event.wait();
        }
        let mut queue = self.0.lock();
        queue.forget_fired();
        queue.failure.take().map_or(Ok(()), Err)
    }
}
