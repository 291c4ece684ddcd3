//! A plugin's client, with the one device that it is used for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use snugfit_device::MemoryStats;

use super::abi::{self, Handle, Versioned, error_code, value_type};
use super::event::Pending;
use super::plugin::{Plugin, array, text};
use crate::{CallError, Error};

/// The value of an option for a plugin's client. See [`PjrtOptions::set`](crate::PjrtOptions::set).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum OptionValue {
    /// Such as the CUDA plugin's `allocator`.
    Text(String),
    /// Such as the CPU plugin's `cpu_device_count`.
    Integer(i64),
    /// Such as the CUDA plugin's `memory_fraction`.
    Float(f32),
    /// Such as the CUDA plugin's `preallocate`.
    Flag(bool),
}

impl OptionValue {
    /// The result points into `self` and `name`.
    fn named(&self, name: &str) -> Versioned<abi::NamedValue> {
        let union = |bytes: &[u8]| {
            u64::from_ne_bytes(std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0)))
        };
        let (r#type, int64_value, value_size) = match self {
            Self::Text(text) => (
                value_type::String,
                union(&text.as_ptr().expose_provenance().to_ne_bytes()),
                text.len(),
            ),
            Self::Integer(integer) => (value_type::Int64, union(&integer.to_ne_bytes()), 1),
            Self::Float(float) => (value_type::Float, union(&float.to_ne_bytes()), 1),
            Self::Flag(flag) => (value_type::Bool, union(&[u8::from(*flag)]), 1),
        };
        let (name, name_size) = (name.as_ptr(), name.len());
        Versioned::new(abi::NamedValue { name, name_size, r#type, int64_value, value_size })
    }
}

/// Every buffer and program holds its client in an `Arc`, so the client is destroyed last.
#[derive(Debug)]
pub(crate) struct Client {
    pub(super) plugin: Plugin,
    pub(super) handle: Handle,
    /// Owned by the client.
    pub(super) device: Handle,
    pub(super) pending: Pending,
    /// Our own count of bytes in buffers, for plugins that keep none.
    in_use: AtomicU64,
    peak: AtomicU64,
}

// SAFETY: PJRT clients and their devices are thread-safe.
unsafe impl Send for Client {}
// SAFETY: As above.
unsafe impl Sync for Client {}

impl Client {
    pub(crate) fn open(
        path: &Path,
        options: &BTreeMap<String, OptionValue>,
        index: usize,
    ) -> Result<Self, Error> {
        let plugin = Plugin::load(path)?;
        let options: Vec<_> = options.iter().map(|(name, value)| value.named(name)).collect();
        let (create_options, num_options) = (options.as_ptr(), options.len());
        let args = abi::ClientCreate { create_options, num_options, ..Default::default() };
        // SAFETY: The options, and the text that they point to, outlive the call.
        let handle = unsafe { plugin.call(args) }
            .map_err(|source| Error::Start { path: path.to_owned(), source })?
            .client;
        let mut client = Self {
            plugin,
            handle,
            device: Handle::default(),
            pending: Pending::default(),
            in_use: AtomicU64::new(0),
            peak: AtomicU64::new(0),
        };

        // SAFETY: The client is live, and owns the list.
        let devices = unsafe {
            let found =
                plugin.call(abi::AddressableDevices { client: handle, ..Default::default() })?;
            array(found.addressable_devices, found.num_addressable_devices)
        };
        client.device =
            *devices.get(index).ok_or(Error::NoDevice { index, count: devices.len() })?;
        Ok(client)
    }

    /// Such as `cpu`, `cuda` or `tpu`.
    pub(crate) fn platform(&self) -> Result<String, CallError> {
        let args = abi::PlatformName { client: self.handle, ..Default::default() };
        // SAFETY: The client is live, and owns the text.
        unsafe { self.plugin.call(args).map(|a| text(a.platform_name, a.platform_name_size)) }
    }

    /// Such as the version of CUDA.
    pub(crate) fn platform_version(&self) -> Result<String, CallError> {
        let args = abi::PlatformVersion { client: self.handle, ..Default::default() };
        // SAFETY: The client is live, and owns the text.
        unsafe { self.plugin.call(args).map(|a| text(a.platform_version, a.platform_version_size)) }
    }

    /// The model of the card.
    pub(crate) fn device_kind(&self) -> Result<String, CallError> {
        let args = abi::DeviceDescription { device: self.device, ..Default::default() };
        // SAFETY: The device is live, and owns its description and the text.
        unsafe {
            let device_description = self.plugin.call(args)?.device_description;
            let args = abi::DeviceKind { device_description, ..Default::default() };
            self.plugin.call(args).map(|a| text(a.device_kind, a.device_kind_size))
        }
    }

    pub(crate) fn synchronize(&self) -> Result<(), CallError> {
        self.pending.wait()
    }

    pub(crate) fn memory_stats(&self) -> Result<MemoryStats, CallError> {
        let args = abi::MemoryStats { device: self.device, ..Default::default() };
        // SAFETY: The device is live.
        match unsafe { self.plugin.call(args) } {
            Ok(stats) => {
                let bytes = |count: i64| u64::try_from(count).unwrap_or(0);
                Ok(MemoryStats {
                    in_use: bytes(stats.bytes_in_use),
                    peak: stats.peak_bytes_in_use_is_set.then(|| bytes(stats.peak_bytes_in_use)),
                    total: stats.bytes_limit_is_set.then(|| bytes(stats.bytes_limit)),
                })
            }
            Err(error) if error.code == error_code::UNIMPLEMENTED => {
                let in_use = self.in_use.load(Relaxed);
                let peak = Some(self.peak.load(Relaxed).max(in_use));
                Ok(MemoryStats { in_use, peak, total: None })
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn count_allocated(&self, bytes: usize) {
        let before = self.in_use.fetch_add(bytes as u64, Relaxed);
        self.peak.fetch_max(before.saturating_add(bytes as u64), Relaxed);
    }

    pub(super) fn count_freed(&self, bytes: usize) {
        self.in_use.fetch_sub(bytes as u64, Relaxed);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Err(error) = self.pending.wait() {
            tracing::warn!(%error, "work failed on a PJRT device that is being closed");
        }
        // SAFETY: No buffer or program is left, and no work is running.
        unsafe { self.plugin.destroy(abi::ClientDestroy { client: self.handle }) }
    }
}
