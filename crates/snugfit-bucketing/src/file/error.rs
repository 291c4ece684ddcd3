//! What can be wrong with a bucket file.

use std::{fmt, io, path::PathBuf};

use serde::Serialize;

use super::{MAX_FILE_BYTES, MAX_LINE_BYTES, MAX_NESTING, MAX_RANGE_VALUES};
use crate::{Phase, Plan, Shape};

/// A bucket file that cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BucketFileError {
    /// Another error, with the file that it is in.
    #[error("bucket file {}: {error}", path.display())]
    InFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        error: Box<Self>,
    },
    /// Reading failed.
    #[error(transparent)]
    Io(io::Error),
    /// The file is beyond the size limit.
    #[error("it is larger than {} MiB; write runs of buckets as ranges", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// The file is in another encoding, or is not text.
    #[error("line {line} is not UTF-8; save the file as plain UTF-8 text")]
    NotUtf8 {
        /// The line, counted from 1.
        line: usize,
    },
    /// A line is malformed.
    #[error("line {line}, column {column}: {error}")]
    Syntax {
        /// The line, counted from 1.
        line: u32,
        /// The character in the line, counted from 1.
        column: usize,
        /// What is wrong there.
        error: SyntaxError,
    },
    /// A plan has a bucket that the format cannot express.
    #[error(
        "a file cannot hold the {phase} bucket {bucket}: it needs a batch of at least 1, and a \
         query of 1 for decode and more for prompts"
    )]
    Unwritable {
        /// The bucket's phase.
        phase: Phase,
        /// The bucket.
        bucket: Shape,
    },
}

/// What is wrong at one place in a bucket file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SyntaxError {
    /// Something else stands where this was expected.
    #[error(
        "expected {expected}, found {}; a line looks like (1, [128, 256], range(0, 9, 4)), and a \
         comment starts with #",
        found.map_or("the end of the line".into(), |found| format!("{found:?}"))
    )]
    Unexpected {
        /// What could stand here.
        expected: &'static str,
        /// What does.
        found: Option<char>,
    },
    /// A number is malformed, fractional or too large.
    #[error("this is no whole number from 0 to {}; write it in plain digits", u32::MAX)]
    BadNumber,
    /// A field has a value below its least.
    #[error("the {field} is {value}; it must be at least {least}")]
    TooSmall {
        /// The field.
        field: &'static str,
        /// The value.
        value: i64,
        /// The least that it can be.
        least: i64,
    },
    /// An entry has the wrong number of fields.
    #[error("an entry has three fields, (batch, query, blocks), and this has {0}")]
    FieldCount(usize),
    /// Round brackets could be a field's values or an entry.
    #[error("put the values of a field in square brackets, and each entry on a line of its own")]
    RoundBrackets,
    /// A range has the wrong arguments.
    #[error("write range(start, stop) or range(start, stop, step), with a step other than 0")]
    BadRange,
    /// A range is beyond vllm-gaudi's limit.
    #[error(
        "this range has {0} values and the limit is {MAX_RANGE_VALUES}; split it or raise its step"
    )]
    LongRange(u64),
    /// The file stands for too many buckets.
    #[error("this takes the file past {} buckets; use fewer values", Plan::MAX_BUCKETS)]
    TooManyBuckets,
    /// Brackets are nested too deeply.
    #[error("brackets are nested more than {MAX_NESTING} deep; remove the redundant ones")]
    TooDeep,
    /// A line is too long.
    #[error("the line is longer than {} MiB; split it", MAX_LINE_BYTES >> 20)]
    LineTooLong,
    /// A header's limit is unknown or malformed, or contradicts an earlier one.
    #[error(
        "expected a limit such as max_num_seqs=256, with one value in the whole file; correct or \
         remove it"
    )]
    BadLimit,
}

/// A slip whose meaning is clear, but which crashes vllm-gaudi as it loads the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Quirk {
    /// The line starts with a byte-order mark.
    ByteOrderMark,
    /// A comma follows the entry.
    TrailingComma,
    /// The line has several entries, or a list of them.
    SeveralEntries,
    /// The entry is in square brackets.
    SquareBrackets,
    /// A list holds a range or another list.
    NestedList,
    /// A range is not written exactly `range(start, stop)` or `range(start, stop, step)`.
    LooseRange,
    /// A number starts with 0.
    LeadingZero,
    /// White space is neither a space nor a tab.
    OddSpace,
}

impl fmt::Display for Quirk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ByteOrderMark => "a byte-order mark; save the file without one",
            Self::TrailingComma => "a comma after the closing bracket; remove it",
            Self::SeveralEntries => "a list of entries; give each a line of its own",
            Self::SquareBrackets => "an entry in square brackets; use round ones",
            Self::NestedList => "a range or list inside a list; give it a line of its own",
            Self::LooseRange => {
                "this form of range; write exactly range(start, stop) or range(start, stop, step)"
            }
            Self::LeadingZero => "a number with a leading zero; remove the zero",
            Self::OddSpace => "a non-breaking or other special space; type an ordinary one",
        })
    }
}
