//! The thread that reads memory at intervals.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::host::HostProbe;
use super::{MemoryProbe, Readings};
use crate::Error;

const THREAD_NAME: &str = "snugfit-memory";

/// A sampler that has not started; see [`Metrics::memory_sampler`](crate::Metrics::memory_sampler).
#[derive(Debug)]
#[must_use = "nothing is sampled until `start` is called"]
pub struct MemorySamplerBuilder {
    readings: Arc<Mutex<Readings>>,
    devices: Vec<Device>,
    interval: Duration,
}

impl MemorySamplerBuilder {
    pub(crate) fn new(readings: Arc<Mutex<Readings>>) -> Self {
        Self { readings, devices: Vec::new(), interval: Duration::from_secs(1) }
    }

    /// Adds a device, whose series carry `id` as a label.
    pub fn device(mut self, id: impl Into<String>, probe: impl MemoryProbe) -> Self {
        self.devices.push(Device { id: id.into(), probe: Box::new(probe), failing: false });
        self
    }

    /// Sets the pause between rounds: one second by default.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// Samples once before it returns, and then in the background.
    ///
    /// # Errors
    ///
    /// [`Error::Thread`] if the system refuses another thread.
    pub fn start(self) -> Result<MemorySampler, Error> {
        let Self { readings, devices, interval } = self;
        let host = HostProbe::new()
            .inspect_err(|error| tracing::warn!(%error, "host memory cannot be sampled"))
            .ok();
        let mut probes = Probes { readings, devices, host };
        probes.sample();

        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new()
            .name(THREAD_NAME.to_owned())
            .spawn(move || {
                while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    probes.sample();
                }
            })
            .map_err(|source| Error::Thread { name: THREAD_NAME, source })?;
        Ok(MemorySampler { stop, thread: Some(thread) })
    }
}

/// Keeps the memory series current. Dropping it stops the thread and withdraws its readings.
///
/// The drop waits for a round of samples that is in progress.
#[derive(Debug)]
#[must_use = "sampling stops when this is dropped"]
pub struct MemorySampler {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for MemorySampler {
    fn drop(&mut self) {
        // Either call fails only if the thread has ended already.
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Probes {
    readings: Arc<Mutex<Readings>>,
    devices: Vec<Device>,
    host: Option<HostProbe>,
}

impl Probes {
    /// Reads everything once. No probe runs under the lock, so a slow one delays no scrape.
    fn sample(&mut self) {
        let host = self.host.as_mut().map(HostProbe::sample);
        self.readings.lock().host = host;

        for device in &mut self.devices {
            let sample = catch_unwind(AssertUnwindSafe(|| device.probe.sample()))
                .unwrap_or_else(|_| Err("the probe panicked".into()));
            if let (Err(error), false) = (&sample, device.failing) {
                tracing::warn!(device = device.id, %error, "device memory cannot be read");
            }
            device.failing = sample.is_err();

            let mut readings = self.readings.lock();
            let reading = readings.devices.entry(device.id.clone()).or_default();
            reading.failures += u64::from(device.failing);
            reading.memory = sample.ok().flatten();
        }
    }
}

impl Drop for Probes {
    /// A gauge that nobody updates would pass for a steady one.
    fn drop(&mut self) {
        let mut readings = self.readings.lock();
        readings.host = None;
        for device in &self.devices {
            readings.devices.remove(&device.id);
        }
    }
}

struct Device {
    id: String,
    probe: Box<dyn MemoryProbe>,
    /// Whether the last sample failed, so that a run of failures is logged once.
    failing: bool,
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("id", &self.id).finish_non_exhaustive()
    }
}
