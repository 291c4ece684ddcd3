//! Memory in use on the devices and the host.

mod host;
mod sampler;

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::naming::Names;
use crate::page::Page;
use host::HostMemory;
pub use sampler::{MemorySampler, MemorySamplerBuilder};

/// A device's memory, in bytes. A figure that the device does not report has no series.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct DeviceMemory {
    /// In use now.
    pub used: u64,
    /// The most that was ever in use.
    pub peak: Option<u64>,
    /// The most that can be used.
    pub total: Option<u64>,
}

/// Why a probe could not read its device.
pub type ProbeError = Box<dyn std::error::Error + Send + Sync>;

/// Reads one device's memory. Closures with the signature of [`sample`](Self::sample) are probes.
pub trait MemoryProbe: Send + 'static {
    /// The memory now, or `None` if the device keeps no statistics.
    ///
    /// # Errors
    ///
    /// Anything. The sampler counts it, and tries again in the next round.
    fn sample(&mut self) -> Result<Option<DeviceMemory>, ProbeError>;
}

impl<F> MemoryProbe for F
where
    F: FnMut() -> Result<Option<DeviceMemory>, ProbeError> + Send + 'static,
{
    fn sample(&mut self) -> Result<Option<DeviceMemory>, ProbeError> {
        self()
    }
}

/// The latest round of samples.
#[derive(Debug, Clone, Default)]
pub(crate) struct Readings {
    host: Option<HostMemory>,
    devices: BTreeMap<String, DeviceReading>,
}

#[derive(Debug, Clone, Copy, Default)]
struct DeviceReading {
    memory: Option<DeviceMemory>,
    failures: u64,
}

pub(crate) fn write(page: &mut Page, names: Names, readings: &Readings) -> fmt::Result {
    let devices = readings.devices.iter().filter_map(|(id, reading)| Some((id, reading.memory?)));
    page.family(
        &names.family("device_memory_bytes", "jax_memory_used_bytes"),
        "Memory of a device.",
        devices.flat_map(|(id, memory)| {
            let device = (names.pick("device", "device_id"), id.as_str());
            // EasyDeL has no total, and shows an unknown peak as zero.
            let peak = memory.peak.or(names.pick(None, Some(0)));
            let total = names.pick(memory.total, None);
            [("used", Some(memory.used)), ("peak", peak), ("total", total)].into_iter().filter_map(
                move |(kind, bytes)| {
                    let kind = (names.pick("type", "memory_type"), kind);
                    Some(([device, kind], ConstGauge::new(bytes?)))
                },
            )
        }),
    )?;
    page.family(
        &names.family("host_memory_bytes", "host_memory_used_bytes"),
        "Memory of the host, or of the container if it has a limit.",
        readings.host.iter().flat_map(|host| {
            [("total", host.total), ("available", host.available), ("used", host.used)]
                .map(|(kind, bytes)| ([("type", kind)], ConstGauge::new(bytes)))
        }),
    )
}

pub(crate) fn write_failures(page: &mut Page, readings: &Readings) -> fmt::Result {
    page.family(
        "snugfit_memory_probe_failures",
        "Times that a device's memory could not be read.",
        readings
            .devices
            .iter()
            .map(|(id, reading)| ([("device", id.as_str())], ConstCounter::new(reading.failures))),
    )
}
