//! A private folder of checksummed files, each named for the hash of what it was made from.
//!
//! An entry appears by an atomic rename and is never changed, so processes need no lock. It is not
//! flushed to disk either: one that a crash cut short fails its checksum.

use std::cmp::Reverse;
use std::fmt;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::digest::Output;
use sha2::{Digest, Sha256};

use crate::Error;

/// Marks our files, finished or not. No other file in the folder is ever removed.
const EXTENSION: &str = "snugfit-xla";

/// Part of every key, so that a release with another layout of entries never reads these.
const FORMAT_VERSION: u8 = 1;

#[derive(Debug)]
pub(crate) struct DiskCache {
    folder: PathBuf,
    context: Output<Sha256>,
}

/// The place of one program in the cache. The file holds a checksum, then the contents.
pub(crate) struct Entry<'a> {
    folder: &'a Path,
    key: Output<Sha256>,
}

impl DiskCache {
    /// Only a cache opened with the same `context` finds this one's entries.
    pub(crate) fn open(folder: &Path, limit: u64, context: &str) -> Result<Self, Error> {
        let unusable = |source| Error::Cache { folder: folder.to_owned(), source };
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder).map_err(unusable)?;
        if !is_private(&fs::metadata(folder).map_err(unusable)?) {
            return Err(Error::SharedCache(folder.to_owned()));
        }
        let cache = Self {
            folder: folder.canonicalize().map_err(unusable)?,
            context: Sha256::new_with_prefix([FORMAT_VERSION]).chain_update(context).finalize(),
        };
        cache.trim(limit).map_err(unusable)?;
        Ok(cache)
    }

    pub(crate) fn entry(&self, program: &[u8]) -> Entry<'_> {
        Entry { folder: &self.folder, key: hash(&self.context, program) }
    }

    /// Keeps the most recently used entries that fit in `limit` bytes.
    fn trim(&self, limit: u64) -> io::Result<()> {
        // Another process may be removing the same files, so one that is gone is no fault.
        let mut files: Vec<_> = fs::read_dir(&self.folder)?
            .filter_map(|file| {
                let path = file.ok()?.path();
                let metadata = path.metadata().ok().filter(Metadata::is_file)?;
                let used = metadata.modified().ok()?;
                (path.extension()? == EXTENSION).then_some((Reverse(used), metadata.len(), path))
            })
            .collect();
        files.sort_unstable();
        let mut total = 0_u64;
        for (_, bytes, path) in files {
            total = total.saturating_add(bytes);
            if total > limit
                && let Err(error) = fs::remove_file(&path)
            {
                tracing::debug!(path = %path.display(), %error, "a cached program was not removed");
            }
        }
        Ok(())
    }
}

impl Entry<'_> {
    /// The contents, if this user wrote them for this key and they are intact.
    pub(crate) fn read(&self) -> io::Result<Vec<u8>> {
        let mut file = File::open(self.path())?;
        // Asked of the open file, so that swapping the folder for another achieves nothing.
        if !is_private(&file.metadata()?) {
            return Err(io::Error::other("another user can write to it"));
        }
        let (mut checksum, mut contents) = (Output::<Sha256>::default(), Vec::new());
        file.read_exact(&mut checksum)?;
        file.read_to_end(&mut contents)?;
        if checksum != hash(&self.key, &contents) {
            return Err(io::Error::other("it is damaged"));
        }
        // This only orders the trimming, and a cache on a read-only disk is never trimmed.
        let _ = file.set_modified(SystemTime::now());
        Ok(contents)
    }

    pub(crate) fn write(&self, contents: &[u8]) -> io::Result<()> {
        // A temporary file is private, and removed if anything fails.
        let mut file =
            tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(self.folder)?;
        file.write_all(&hash(&self.key, contents))?;
        file.write_all(contents)?;
        file.persist(self.path())?;
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{:x}.{EXTENSION}", self.key))
    }
}

impl fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().display().fmt(f)
    }
}

fn hash(prefix: &Output<Sha256>, bytes: &[u8]) -> Output<Sha256> {
    Sha256::new_with_prefix(prefix).chain_update(bytes).finalize()
}

/// Whether this user owns the file, and no other can write to it.
#[cfg(unix)]
fn is_private(metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    // SAFETY: `geteuid` takes nothing and cannot fail.
    metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0
}

#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    false
}
