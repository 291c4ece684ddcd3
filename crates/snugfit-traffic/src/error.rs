//! Why an input could not be read.

use std::{fmt, io};

use crate::SpoolError;

/// The longest line, row or JSON record that is read, in bytes after decompression.
pub const MAX_RECORD_BYTES: usize = 32 << 20;

/// The most distinct shapes in one input, and the most requests in one benchmark result.
pub const MAX_ENTRIES: usize = 5_000_000;

/// Why an input could not be read. No message repeats prompt or generated text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// Reading or decompressing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A large trace could not be stored.
    #[error(transparent)]
    Spool(#[from] SpoolError),
    /// There is nothing but white space.
    #[error("the input is empty")]
    Empty,
    /// The input is binary.
    #[error("the input is not text; export it as CSV or JSON Lines, plain or gzipped")]
    NotText,
    /// The input stands in for a file that Git has not fetched.
    #[error("the input is a Git LFS pointer, not the data; fetch it with `git lfs pull`")]
    LfsPointer,
    /// The input is in no known format.
    #[error(
        "found no table with known column names, no vllm-gaudi or vLLM log message about shapes \
         and no request metrics"
    )]
    Unrecognised,
    /// A column that is needed is absent.
    #[error("found no column {}", match name {
        Some(name) => format!("named {name:?} for the {column}"),
        None => format!("for the {column}"),
    })]
    MissingColumn {
        /// What it would hold.
        column: Column,
        /// The name that was asked for, if any.
        name: Option<String>,
    },
    /// Two columns could hold the same thing.
    #[error("both {first:?} and {second:?} could be the column for the {column}")]
    AmbiguousColumn {
        /// What they could hold.
        column: Column,
        /// The name of one.
        first: String,
        /// The name of the other.
        second: String,
    },
    /// A value cannot be used.
    #[error("line {line}, column {position} ({}): {value} {fault}", name.escape_debug())]
    BadValue {
        /// Its line, from 1.
        line: u64,
        /// Its column, or its key's place in the record, from 1.
        position: usize,
        /// The column's name.
        name: String,
        /// The value, or a description of it if it looks like prose.
        value: String,
        /// What is wrong with it.
        fault: Fault,
    },
    /// A row has more values than the header has names, so they may have shifted.
    #[error(
        "line {line}, column {found}: the header has only {expected} columns; \
         quote values that contain the separator"
    )]
    ExtraValues {
        /// The row's line, from 1.
        line: u64,
        /// The values in the row.
        found: usize,
        /// The names in the header.
        expected: usize,
    },
    /// The text is not the JSON, or the metric sample, that belongs here.
    #[error("line {line}, column {column}: {problem}")]
    Syntax {
        /// The line, from 1.
        line: u64,
        /// The byte in the line, from 1.
        column: usize,
        /// What is wrong.
        problem: String,
    },
    /// A record exceeds [`MAX_RECORD_BYTES`].
    #[error(
        "line {line}: a record is longer than the limit of {} MiB; \
         look there for an unclosed quote or bracket, or binary data",
        MAX_RECORD_BYTES >> 20
    )]
    RecordTooLong {
        /// The line on which it starts, from 1.
        line: u64,
    },
    /// The input has too much of something that has to be held in memory.
    #[error("the input has more than the limit of {limit} {what}; use a part of it")]
    TooMany {
        /// What there is too much of.
        what: &'static str,
        /// The most that is allowed.
        limit: usize,
    },
    /// A benchmark result has only totals.
    #[error(
        "the benchmark result has no request lengths; \
         run `vllm bench serve` again with --save-result --save-detailed"
    )]
    NotDetailed,
    /// The arrays of a benchmark result do not run in parallel.
    #[error("the benchmark result has {found} {name} for {expected} input_lens; save it again")]
    UnevenArrays {
        /// The array that differs.
        name: &'static str,
        /// Its length.
        found: usize,
        /// The number of requests.
        expected: usize,
    },
    /// A metrics page lacks a metric that the others are no use without.
    #[error("the metrics page has no {0}; save the whole page")]
    MissingMetric(&'static str),
    /// A histogram was written by a later release.
    #[error("the histogram has format version {0}, and this release reads version 1; upgrade")]
    Version(u64),
}

/// What a column holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Column {
    /// When a request arrived.
    Time,
    /// The length of a request's prompt.
    Prompt,
    /// The length of a request's output.
    Output,
    /// The hashes of a request's prompt.
    Hashes,
    /// Whether a step is prompt or decode.
    Phase,
    /// A shape's rows.
    Batch,
    /// A shape's tokens in each row.
    Query,
    /// A shape's cache blocks.
    Blocks,
    /// How many steps had a shape.
    Count,
    /// How long a shape took.
    Seconds,
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Time => "arrival time",
            Self::Prompt => "prompt tokens",
            Self::Output => "output tokens",
            Self::Hashes => "prefix hashes",
            Self::Phase => "phase",
            Self::Batch => "batch",
            Self::Query => "query",
            Self::Blocks => "blocks",
            Self::Count => "count",
            Self::Seconds => "seconds",
        })
    }
}

/// What is wrong with a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// There is no value.
    #[error("is missing")]
    Missing,
    /// It is not a whole number in range.
    #[error("is not a whole number from {min} to {max}")]
    NotCount {
        /// The smallest allowed.
        min: u64,
        /// The largest allowed.
        max: u64,
    },
    /// It is not a finite number of at least zero.
    #[error("is not a number of 0 or more")]
    NotNumber,
    /// It is no time.
    #[error("is neither a date since 1970 with a time of day, nor a number of 0 or more")]
    NotTime,
    /// It names no phase.
    #[error("is neither prompt nor decode")]
    NotPhase,
    /// It is not a row of a stored histogram.
    #[error("is not a possible shape with its phase, batch, query, blocks and count")]
    NotShape,
    /// It is not a list of hashes.
    #[error("is not a list in square brackets")]
    NotList,
    /// Its point or comma could start the fraction or group thousands.
    #[error("could have a decimal mark or a thousands separator")]
    UnknownDecimalMark,
    /// Its day and month could be either way round.
    #[error("could have the day or the month first")]
    UnknownDateOrder,
    /// It is a number in a layout that does not fix the unit.
    #[error("is a time in an unknown unit")]
    UnknownTimeUnit,
}

impl Fault {
    /// Whether the value is fine, but an option must say how to read it.
    pub const fn is_ambiguity(self) -> bool {
        matches!(self, Self::UnknownDecimalMark | Self::UnknownDateOrder | Self::UnknownTimeUnit)
    }
}

impl ReadError {
    /// Whether only one record is at fault, so that the others could be read without it.
    pub fn is_bad_record(&self) -> bool {
        self.bad_record().is_some()
    }

    /// The line and column of the one record that is at fault.
    pub(crate) fn bad_record(&self) -> Option<(u64, usize)> {
        match *self {
            Self::BadValue { fault, .. } if fault.is_ambiguity() => None,
            Self::BadValue { line, position: column, .. }
            | Self::ExtraValues { line, found: column, .. }
            | Self::Syntax { line, column, .. } => Some((line, column)),
            _ => None,
        }
    }

    pub(crate) fn too_many(what: &'static str) -> Self {
        Self::TooMany { what, limit: MAX_ENTRIES }
    }

    /// `error` from text that starts at `line`, `column` bytes in.
    pub(crate) fn json(error: serde_json::Error, line: u64, column: usize) -> Self {
        if error.is_io() {
            return Self::Io(error.into());
        }
        let message = error.to_string();
        let problem = match message.rsplit_once(" at line ") {
            // A data error quotes the offending string, which may be a prompt.
            _ if error.is_data() => "a value is missing or of the wrong type",
            Some((problem, _)) => problem,
            None => &message,
        };
        Self::Syntax {
            line: line + error.line().saturating_sub(1) as u64,
            column: error.column() + if error.line() > 1 { 0 } else { column },
            problem: format!("not the expected JSON: {problem}"),
        }
    }
}
