//! A plugin's device as a snugfit back end.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use snugfit_device::backend::{Adopt, Source, Stored};
use snugfit_device::{ArraySpec, Backend, Device, MemoryStats};

use crate::compiler::Compiler;
use crate::rows::RowUpdates;
use crate::sys::{Client, HostMemory, Memory};
use crate::{Error, OptionValue};

type DeviceResult<T> = Result<T, snugfit_device::Error>;

/// How a [`Pjrt`] device is opened. The default is the first device, with no disk cache.
#[derive(Clone, Debug, PartialEq)]
pub struct PjrtOptions {
    device: usize,
    cache: Option<PathBuf>,
    cache_limit: u64,
    client: BTreeMap<String, OptionValue>,
}

impl Default for PjrtOptions {
    fn default() -> Self {
        Self { device: 0, cache: None, cache_limit: 4 << 30, client: BTreeMap::new() }
    }
}

impl PjrtOptions {
    /// Uses this one of the plugin's devices, counted from 0.
    #[must_use]
    pub fn device(self, index: usize) -> Self {
        Self { device: index, ..self }
    }

    /// Keeps compiled programs in `folder`, which any number of this user's processes may share.
    ///
    /// Entries are native code, so the folder is created private, and refused if another user can
    /// write to it.
    #[must_use]
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// On opening, removes the least recently used programs beyond `bytes` from the disk cache. The
    /// default is 4 GiB.
    #[must_use]
    pub fn cache_limit(self, bytes: u64) -> Self {
        Self { cache_limit: bytes, ..self }
    }

    /// Sets one of the plugin's own options.
    ///
    /// ```
    /// use snugfit_pjrt::{OptionValue, PjrtOptions};
    ///
    /// // The CUDA plugin would otherwise take most of the card's memory at once.
    /// let options = PjrtOptions::default().set("preallocate", OptionValue::Flag(false));
    /// ```
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: OptionValue) -> Self {
        self.client.insert(name.into(), value);
        self
    }

    /// Loads the shared library `plugin`, and opens its device.
    ///
    /// This runs the library's code, so name only a file that you trust. It stays loaded until the
    /// process ends.
    ///
    /// # Errors
    ///
    /// If the file is not a usable plugin, it finds no such device, or the cache's folder cannot be
    /// created or is not private.
    pub fn open(&self, plugin: impl AsRef<Path>) -> Result<Device<Pjrt>, Error> {
        let plugin = plugin.as_ref();
        let plugin = &path::absolute(plugin)
            .map_err(|error| Error::Load { path: plugin.to_owned(), reason: error.to_string() })?;
        let client = Arc::new(Client::open(plugin, &self.client, self.device)?);
        let name = format!("pjrt-{}:{}", client.platform()?, self.device);
        let mut compiler = Compiler::new(&client);
        if let Some(folder) = &self.cache {
            compiler.use_cache(folder, self.cache_limit, plugin, &self.client)?;
        }
        tracing::info!(device = name, plugin = %plugin.display(), "opened a PJRT device");
        Ok(Device::new(Pjrt { name, client, compiler, row_updates: RowUpdates::default() }))
    }
}

/// The back end for XLA, on whichever hardware its PJRT plugin drives.
///
/// Its programs are [`Executable`](crate::Executable)s.
#[derive(Debug)]
pub struct Pjrt {
    name: String,
    client: Arc<Client>,
    pub(crate) compiler: Compiler,
    row_updates: RowUpdates,
}

impl Pjrt {
    /// Opens the first device of `plugin`, with no disk cache.
    ///
    /// # Errors
    ///
    /// As [`PjrtOptions::open`].
    pub fn open(plugin: impl AsRef<Path>) -> Result<Device<Self>, Error> {
        PjrtOptions::default().open(plugin)
    }

    /// Compiles every program that [`Device::update_rows`] can need for this kind of table, and
    /// returns how many there are: one for each power of two up to its rows.
    ///
    /// Without this, each is compiled by the first update that needs it.
    ///
    /// # Errors
    ///
    /// If the plugin fails.
    pub fn warm_up_row_updates(&self, table: &ArraySpec) -> Result<usize, Error> {
        self.row_updates.warm_up(&self.compiler, table)
    }
}

impl Backend for Pjrt {
    type Memory = Memory;
    type Pinned = HostMemory;

    fn name(&self) -> &str {
        &self.name
    }

    fn allocate(&self, spec: &ArraySpec) -> DeviceResult<Memory> {
        Memory::copy_of(&self.client, spec, HostMemory::zeroed(spec.bytes())?.bytes())
    }

    fn pin(&self, bytes: usize) -> DeviceResult<HostMemory> {
        HostMemory::zeroed(bytes)
    }

    fn upload(&self, target: &mut Memory, source: Source<'_, Self>) -> DeviceResult<()> {
        *target = self.upload_new(source)?;
        Ok(())
    }

    fn upload_new(&self, source: Source<'_, Self>) -> DeviceResult<Memory> {
        source.pinned.upload(&self.client, source.spec)
    }

    fn update_rows(
        &self,
        target: &mut Memory,
        source: Source<'_, Self>,
        rows: &[usize],
    ) -> DeviceResult<()> {
        target.spec().check_same(source.spec)?;
        Ok(self.row_updates.apply(&self.compiler, target, source.pinned.bytes(), rows)?)
    }

    fn download(&self, array: Stored<'_, Self>, out: &mut [u8]) -> DeviceResult<()> {
        array.memory.spec().check_same(array.spec)?;
        Ok(array.memory.download(out)?)
    }

    fn synchronize(&self) -> DeviceResult<()> {
        Ok(self.client.synchronize()?)
    }

    fn memory_stats(&self) -> DeviceResult<MemoryStats> {
        Ok(self.client.memory_stats()?)
    }
}

impl Adopt for Pjrt {}
