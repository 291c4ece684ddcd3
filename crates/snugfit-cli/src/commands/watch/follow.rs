//! Reads a file as it grows, through rotation and truncation, or a pipe as it fills.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use same_file::Handle;

use crate::traffic::is_stdin;

/// How long to wait for more before looking again.
const PAUSE: Duration = Duration::from_millis(200);
const CHUNK_BYTES: usize = 256 * 1024;
/// How much of what was last read must still be in place for the file to be the same one.
const TAIL_BYTES: usize = 4096;

/// What a source had to give.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Bytes(Vec<u8>),
    /// The file was rotated or truncated: what comes next does not continue what came before.
    Break,
    /// Nothing more for now.
    Idle,
    /// A pipe was closed.
    End,
}

#[derive(Debug)]
pub(super) enum Source {
    File(GrowingFile),
    Pipe(Receiver<io::Result<Vec<u8>>>),
}

impl Source {
    /// Opens `path`, or standard input for `-`.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        if is_stdin(path) {
            return Self::pipe(|| Ok(io::stdin()));
        }
        let (path, kind) = (path.to_owned(), fs::metadata(path)?.file_type());
        if kind.is_file() {
            Ok(Self::File(GrowingFile::new(Handle::from_path(&path)?, path)))
        } else if kind.is_dir() {
            Err(io::ErrorKind::IsADirectory.into())
        } else {
            Self::pipe(|| File::open(path))
        }
    }

    /// Opening and reading a pipe both block, so they happen where they cannot hold up Ctrl-C.
    fn pipe<R: Read>(open: impl FnOnce() -> io::Result<R> + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(4);
        thread::Builder::new().spawn(move || {
            let forward = || {
                let (mut pipe, mut buffer) = (open()?, vec![0; CHUNK_BYTES]);
                loop {
                    let count = pipe.read(&mut buffer)?;
                    if count == 0 || sender.send(Ok(buffer[..count].to_vec())).is_err() {
                        return Ok(());
                    }
                }
            };
            forward().or_else(|error| sender.send(Err(error)))
        })?;
        Ok(Self::Pipe(receiver))
    }

    /// The next piece. [`Piece::Idle`] takes a [`PAUSE`], so this can be called in a loop.
    pub(super) fn read(&mut self) -> io::Result<Piece> {
        match self {
            Self::File(file) => file.read().inspect(|piece| {
                if *piece == Piece::Idle {
                    thread::sleep(PAUSE);
                }
            }),
            Self::Pipe(chunks) => match chunks.recv_timeout(PAUSE) {
                Ok(chunk) => chunk.map(Piece::Bytes),
                Err(RecvTimeoutError::Timeout) => Ok(Piece::Idle),
                Err(RecvTimeoutError::Disconnected) => Ok(Piece::End),
            },
        }
    }
}

#[derive(Debug)]
pub(super) struct GrowingFile {
    path: PathBuf,
    handle: Handle,
    offset: u64,
    /// The bytes just before `offset`. Size alone misses a file that was cut and has grown back.
    tail: Vec<u8>,
}

impl GrowingFile {
    fn new(handle: Handle, path: PathBuf) -> Self {
        Self { path, handle, offset: 0, tail: Vec::new() }
    }

    fn read(&mut self) -> io::Result<Piece> {
        // Looked for first, so that all that the old file was given before the switch is read.
        let successor = self.successor();

        let mut file = self.handle.as_file();
        let mut bytes = Vec::with_capacity(self.tail.len() + CHUNK_BYTES);
        file.seek(SeekFrom::Start(self.offset - self.tail.len() as u64))?;
        file.take(bytes.capacity() as u64).read_to_end(&mut bytes)?;

        let Some(new) = bytes.strip_prefix(self.tail.as_slice()) else {
            (self.offset, self.tail) = (0, Vec::new());
            return Ok(Piece::Break);
        };
        if !new.is_empty() {
            self.offset += new.len() as u64;
            // A server started with `>` goes on at its old offset after a cut, behind a gap of
            // zeros.
            let in_gap = self.tail.iter().all(|&byte| byte == 0);
            let gap = new.iter().take_while(|&&byte| in_gap && byte == 0).count();
            self.tail = bytes[bytes.len().saturating_sub(TAIL_BYTES)..].to_vec();
            return Ok(Piece::Bytes(new[gap..].to_vec()));
        }
        let Some(handle) = successor else { return Ok(Piece::Idle) };
        *self = Self::new(handle, self.path.clone());
        Ok(Piece::Break)
    }

    /// Another file under our name. While it is empty, the server may still be writing to ours.
    fn successor(&self) -> Option<Handle> {
        fs::metadata(&self.path).ok().filter(|found| found.is_file() && found.len() > 0)?;
        Handle::from_path(&self.path).ok().filter(|handle| *handle != self.handle)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    struct Followed {
        path: PathBuf,
        writer: File,
        file: GrowingFile,
        _folder: tempfile::TempDir,
    }

    impl Followed {
        fn new(text: &str) -> Self {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("server.log");
            let writer = File::create(&path).unwrap();
            let file = GrowingFile::new(Handle::from_path(&path).unwrap(), path.clone());
            let mut followed = Self { path, writer, file, _folder: folder };
            followed.write(text);
            assert_eq!(followed.news(), text);
            followed
        }

        fn write(&mut self, text: &str) {
            self.writer.write_all(text.as_bytes()).unwrap();
        }

        /// What has come since the last call, with `|` for a break.
        fn news(&mut self) -> String {
            let mut news = String::new();
            loop {
                match self.file.read().unwrap() {
                    Piece::Bytes(bytes) => news += str::from_utf8(&bytes).unwrap(),
                    Piece::Break => news += "|",
                    _ => return news,
                }
            }
        }
    }

    #[test]
    fn growth_is_read_once() {
        let mut log = Followed::new(&"line\n".repeat(CHUNK_BYTES / 2));
        assert_eq!(log.news(), "");
        log.write("more");
        assert_eq!(log.news(), "more");
    }

    #[test]
    fn a_renamed_file_is_followed_until_its_successor_is_written_to() {
        let mut log = Followed::new("a");
        fs::rename(&log.path, log.path.with_extension("1")).unwrap();
        log.write("b");
        assert_eq!(log.news(), "b");
        fs::write(&log.path, "").unwrap();
        log.write("c");
        assert_eq!(log.news(), "c");
        log.write("d");
        fs::write(&log.path, "e").unwrap();
        assert_eq!(log.news(), "d|e");
    }

    #[test]
    fn a_cut_is_seen_even_if_the_file_has_grown_back() {
        let mut log = Followed::new("first");
        for text in ["two", "2nd", "longer than before", ""] {
            fs::write(&log.path, text).unwrap();
            assert_eq!(log.news(), format!("|{text}"));
        }
    }

    #[test]
    fn the_gap_left_by_a_writer_that_does_not_append_is_skipped() {
        let mut log = Followed::new(&"x".repeat(2 * CHUNK_BYTES + 5));
        log.writer.set_len(0).unwrap();
        log.write("after the cut");
        assert_eq!(log.news(), "|after the cut");
    }
}
