//! vllm-gaudi's bucket files.

mod entry;
mod error;
mod header;
mod literal;
mod write;

use std::{fs::File, io::Read, path::Path, str::FromStr};

pub use self::{
    error::{BucketFileError, Quirk, SyntaxError},
    header::Header,
};
use crate::{Phase, Plan, Shape};

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_LINE_BYTES: usize = 1 << 20;
/// vllm-gaudi's own limit.
const MAX_RANGE_VALUES: u64 = 10_000;
const MAX_NESTING: usize = 16;

/// A parsed bucket file, as `VLLM_BUCKETING_FROM_FILE` names it.
///
/// Each line is `(batch, query, blocks)`, and stands for the product of its fields. A field is a
/// number, a `[list]` or a `range(start, stop, step)`. A query of 1 makes a decode bucket.
///
/// Some harmless slips that crash vllm-gaudi are accepted; the [`lint`](crate::lint) reports them.
///
/// ```
/// use snugfit_bucketing::BucketFile;
///
/// let file: BucketFile = "(1, [128, 256], 0)  # prompts\n(8, 1, range(32, 129, 32))".parse()?;
/// let plan = file.plan();
/// assert_eq!((plan.prompt.len(), plan.decode.len()), (2, 4));
/// # Ok::<(), snugfit_bucketing::BucketFileError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BucketFile {
    header: Header,
    entries: Vec<Entry>,
    /// The first quirk of each line that has one.
    pub(crate) quirks: Vec<(u32, Quirk)>,
    /// Lines with a field that has no value.
    pub(crate) empty_lines: Vec<u32>,
}

/// One bucket of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The line that gives it, counted from 1.
    pub line: u32,
    /// The bucket.
    pub bucket: Shape,
}

impl Entry {
    /// The phase, which a file tells only by the query.
    pub fn phase(self) -> Phase {
        if self.bucket.query == 1 { Phase::Decode } else { Phase::Prompt }
    }
}

impl BucketFile {
    /// Reads the file at `path`.
    ///
    /// # Errors
    ///
    /// As [`read`](Self::read), with the path.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, BucketFileError> {
        let path = path.as_ref();
        let file = File::open(path).map_err(BucketFileError::Io).and_then(Self::read);
        file.map_err(|error| BucketFileError::InFile { path: path.into(), error: error.into() })
    }

    /// Reads a file of at most 32 MiB of UTF-8.
    ///
    /// # Errors
    ///
    /// If reading fails, a line is malformed, or the file is beyond a limit.
    pub fn read(reader: impl Read) -> Result<Self, BucketFileError> {
        let mut bytes = Vec::new();
        reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(BucketFileError::Io)?;
        check_size(&bytes)?;
        let text = str::from_utf8(&bytes).map_err(|error| {
            let before = &bytes[..error.valid_up_to()];
            BucketFileError::NotUtf8 { line: before.split(|&byte| byte == b'\n').count() }
        })?;
        text.parse()
    }

    /// What the file's comments record about its making.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Every bucket in the order written, duplicates included.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The buckets as written. A [`lint::Report`](crate::lint::Report) has what vllm-gaudi keeps.
    pub fn plan(&self) -> Plan {
        self.entries.iter().map(|entry| (entry.phase(), entry.bucket)).collect()
    }

    /// How many more buckets the file may have. A line that gives none counts as one.
    fn room(&self) -> usize {
        Plan::MAX_BUCKETS - self.entries.len() - self.empty_lines.len()
    }

    fn read_line(&mut self, line: u32, text: &str) -> Result<(), literal::Fault> {
        if text.len() > MAX_LINE_BYTES {
            return Err((0, SyntaxError::LineTooLong));
        }
        // Joining files with `cat` leaves marks on later lines too.
        let unmarked = text.strip_prefix('\u{feff}');
        let mut quirk = unmarked.map(|_| Quirk::ByteOrderMark);
        let content = unmarked.unwrap_or(text).trim_start();
        let indent = text.len() - content.len();
        let in_line = |(offset, error)| (indent + offset, error);

        if content.starts_with('#') {
            self.header.read_comment(content).map_err(in_line)?;
        } else if !content.is_empty() {
            let literal = literal::parse(content.trim_end(), &mut quirk).map_err(in_line)?;
            self.add(line, &literal, &mut quirk).map_err(in_line)?;
        }
        // A mark before every comment of a huge file must not outweigh the file.
        if self.quirks.len() < Plan::MAX_BUCKETS {
            self.quirks.extend(quirk.map(|quirk| (line, quirk)));
        }
        Ok(())
    }
}

impl FromStr for BucketFile {
    type Err = BucketFileError;

    fn from_str(text: &str) -> Result<Self, BucketFileError> {
        check_size(text.as_bytes())?;
        let (mut file, mut rest, mut line) = (Self::default(), text, 0);
        while !rest.is_empty() {
            line += 1;
            if let Some((bucket, after)) = literal::plain_line(rest).filter(|_| file.room() > 0) {
                file.entries.push(Entry { line, bucket });
                rest = after;
                continue;
            }
            let text;
            (text, rest) = split_line(rest);
            file.read_line(line, text).map_err(|(offset, error)| {
                let before = text[..offset].trim_start_matches('\u{feff}');
                BucketFileError::Syntax { line, column: before.chars().count() + 1, error }
            })?;
        }
        Ok(file)
    }
}

/// The first line and what follows its end, which for Python is LF, CRLF or a lone CR.
fn split_line(text: &str) -> (&str, &str) {
    match text.bytes().position(|byte| matches!(byte, b'\n' | b'\r')) {
        Some(end) => (&text[..end], text[end..].strip_prefix("\r\n").unwrap_or(&text[end + 1..])),
        None => (text, ""),
    }
}

fn check_size(bytes: &[u8]) -> Result<(), BucketFileError> {
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(BucketFileError::TooLarge) } else { Ok(()) }
}
