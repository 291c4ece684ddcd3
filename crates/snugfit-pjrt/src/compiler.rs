//! Compiles programs, through the disk cache if there is one.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{env, fs, io, thread};

use crate::cache::DiskCache;
use crate::sys::{COMPILE_OPTIONS, Client, Program};
use crate::{Error, OptionValue};

#[derive(Debug)]
pub(crate) struct Compiler {
    client: Arc<Client>,
    cache: Option<DiskCache>,
}

impl Compiler {
    pub(crate) fn new(client: &Arc<Client>) -> Self {
        Self { client: Arc::clone(client), cache: None }
    }

    pub(crate) fn client(&self) -> &Arc<Client> {
        &self.client
    }

    pub(crate) fn use_cache(
        &mut self,
        folder: &Path,
        limit: u64,
        plugin: &Path,
        options: &BTreeMap<String, OptionValue>,
    ) -> Result<(), Error> {
        let unusable = |source| Error::Cache { folder: folder.to_owned(), source };
        // Hashing a plugin of several hundred megabytes would cost more than the cache saves.
        let file = fs::metadata(plugin).map_err(unusable)?;
        let client = &self.client;
        // Everything but the program that decides which code the compiler emits.
        let context = format!(
            "{:?}",
            (
                (COMPILE_OPTIONS, options),
                ["XLA_FLAGS", "LIBTPU_INIT_ARGS"].map(env::var_os),
                (file.len(), file.modified().map_err(unusable)?),
                (client.platform()?, client.platform_version()?, client.device_kind()?),
                (processor().map_err(unusable)?, thread::available_parallelism().ok()),
            )
        );
        self.cache = Some(DiskCache::open(folder, limit, &context)?);
        Ok(())
    }

    /// Also says whether the program came from the disk cache.
    pub(crate) fn compile(&self, code: &[u8]) -> Result<(Program, bool), Error> {
        let Some(cache) = &self.cache else {
            return Ok((Program::compile(&self.client, code)?, false));
        };
        let entry = cache.entry(code);
        let restored = entry.read().and_then(|saved| {
            // SAFETY: Only this user can have written the entry. Its checksum shows that it is
            // what was saved under this key, which names the plugin and the machine.
            unsafe { Program::restore(&self.client, &saved) }.map_err(io::Error::other)
        });
        match restored {
            Ok(program) => return Ok((program, true)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => tracing::warn!(%entry, %error, "compiling a cached program again"),
        }

        let program = Program::compile(&self.client, code)?;
        let saved = program.save().map_err(io::Error::other);
        if let Err(error) = saved.and_then(|saved| entry.write(&saved)) {
            tracing::warn!(%entry, %error, "a compiled program was not cached");
        }
        Ok((program, false))
    }
}

/// The model and instruction sets of the first processor, on x86 or Arm.
fn processor() -> io::Result<Vec<String>> {
    let info = fs::read_to_string("/proc/cpuinfo").map_err(|error| {
        io::Error::new(error.kind(), format!("/proc/cpuinfo must name the processor: {error}"))
    })?;
    Ok(describe_processor(&info).map(Into::into).collect())
}

/// Leaves out what changes from one reading to the next, such as the clock.
fn describe_processor(info: &str) -> impl Iterator<Item = &str> {
    const FIELDS: [&str; 5] = ["model name", "flags", "CPU implementer", "CPU part", "Features"];
    let first = info.lines().take_while(|line| !line.is_empty());
    first.filter(|line| FIELDS.iter().any(|field| line.starts_with(field)))
}

#[test]
fn a_processor_is_known_by_its_model_and_instructions_but_not_its_clock() {
    let info = "model name\t: Ten\ncpu MHz\t: 2250.1\nflags\t: sse avx2\n\nmodel name\t: Ten\n";
    assert!(describe_processor(info).eq(["model name\t: Ten", "flags\t: sse avx2"]));
}
