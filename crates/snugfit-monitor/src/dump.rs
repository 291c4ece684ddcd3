//! A directory for the compiler's debug output, open for the length of a compile scope.

use std::ffi::OsStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use crate::{Error, Rank};

const VARIABLE: &str = "VLLM_DEBUG_DUMP_PATH";

/// Turns a compiler's dumping on and off. Concurrent scopes call it concurrently.
pub trait DumpSink: Send + Sync {
    /// Starts dumping into `directory`, which exists.
    ///
    /// # Errors
    /// An error fails the scope before its body runs, and `close` is not called.
    fn open(&self, directory: &Path) -> io::Result<()>;

    /// Stops dumping, however the body ended.
    ///
    /// # Errors
    /// An error or panic is logged as a warning, and leaves the scope's outcome alone.
    fn close(&self, directory: &Path) -> io::Result<()>;
}

/// Where compile scopes dump: `<base>/rank_<worker>_dp_<data parallel>`. The default is nowhere.
///
/// The directory is created for each scope and nothing in it is ever deleted. A scope's body finds
/// it through [`Scope::dump_directory`](crate::Scope::dump_directory).
#[derive(Default)]
#[must_use]
pub struct DebugDump {
    base: Option<PathBuf>,
    sink: Option<Box<dyn DumpSink>>,
}

impl DebugDump {
    /// Dumps below `base`.
    pub fn new(base: impl Into<PathBuf>) -> Self {
        Self { base: Some(base.into()), sink: None }
    }

    /// Lets `VLLM_DEBUG_DUMP_PATH`, if it is set and not empty, supply or override the base.
    pub fn with_env(self) -> Self {
        self.with_vars(env::vars_os())
    }

    /// Like [`with_env`](Self::with_env), but reads these variables instead of the process's.
    pub fn with_vars(
        mut self,
        vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        let mut vars = vars.into_iter().filter(|(_, value)| !value.as_ref().is_empty());
        if let Some((_, value)) = vars.find(|(name, _)| name.as_ref() == VARIABLE) {
            let base = PathBuf::from(value.as_ref());
            if let Some(configured) = &self.base {
                tracing::warn!(?configured, ?base, "{VARIABLE} overrides the debug dump path");
            }
            self.base = Some(base);
        }
        self
    }

    /// Opens and closes `sink` around each scope.
    pub fn with_sink(self, sink: impl DumpSink + 'static) -> Self {
        Self { sink: Some(Box::new(sink)), ..self }
    }

    pub(crate) fn open(&self, rank: Rank) -> Result<Option<OpenDump<'_>>, Error> {
        let Some(base) = &self.base else { return Ok(None) };
        let directory = base.join(format!("rank_{}_dp_{}", rank.worker, rank.data_parallel));
        let sink = self.sink.as_deref();
        match fs::create_dir_all(&directory)
            .and_then(|()| sink.map_or(Ok(()), |sink| sink.open(&directory)))
        {
            Ok(()) => Ok(Some(OpenDump { directory, sink })),
            Err(source) => Err(Error::Dump { directory, source }),
        }
    }
}

impl fmt::Debug for DebugDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DebugDump").field("base", &self.base).finish_non_exhaustive()
    }
}

/// Closes the sink when dropped.
pub(crate) struct OpenDump<'a> {
    pub(crate) directory: PathBuf,
    sink: Option<&'a dyn DumpSink>,
}

impl Drop for OpenDump<'_> {
    fn drop(&mut self) {
        let Self { directory, sink: Some(sink) } = &*self else { return };
        // A panic that escaped would replace the body's error, or abort during the body's panic.
        let closed = catch_unwind(AssertUnwindSafe(|| sink.close(directory)));
        if let Err(error) = closed.unwrap_or_else(|_| Err(io::Error::other("the sink panicked"))) {
            tracing::warn!(?directory, %error, "cannot close the debug dump");
        }
    }
}
