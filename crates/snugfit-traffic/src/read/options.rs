//! What a caller can say about an input that its content leaves open.

use std::num::NonZeroU32;

/// How to read tables and JSON records. The default suits every known layout.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ReadOptions {
    /// The column of arrival times. In JSON, `a.b` is the key `b` inside `a`.
    pub time_column: Option<String>,
    /// The column of prompt lengths.
    pub prompt_column: Option<String>,
    /// The column of output lengths.
    pub output_column: Option<String>,
    /// The column of prefix hashes.
    pub hashes_column: Option<String>,
    /// The prompt tokens that each prefix hash stands for, if not the layout's own number.
    pub tokens_per_hash: Option<NonZeroU32>,
    /// The unit of times that are numbers, if not the layout's own.
    pub time_unit: Option<TimeUnit>,
    /// The order of day and month in dates such as `03/04/2026`.
    pub date_order: Option<DateOrder>,
    /// The meaning of `1.024` and `1,024`.
    pub decimal_mark: Option<DecimalMark>,
    /// Reads no times, and keeps the requests in the order of their rows.
    pub ignore_times: bool,
    /// Reads no output lengths, as for embeddings.
    pub prompts_only: bool,
    /// Counts records that cannot be read, instead of stopping at the first.
    pub skip_bad_rows: bool,
}

/// The unit of a time that is written as a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeUnit {
    /// As in a spreadsheet's serial dates.
    Days,
    /// Seconds.
    Seconds,
    /// Thousandths of a second.
    Milliseconds,
    /// Millionths of a second.
    Microseconds,
    /// Billionths of a second.
    Nanoseconds,
}

impl TimeUnit {
    /// The unit with this lower-case name or symbol, such as `ms` or `seconds`.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "days" => Self::Days,
            "s" | "sec" | "secs" | "seconds" => Self::Seconds,
            "ms" | "millis" | "milliseconds" => Self::Milliseconds,
            "us" | "µs" | "micros" | "microseconds" => Self::Microseconds,
            "ns" | "nanos" | "nanoseconds" => Self::Nanoseconds,
            _ => return None,
        })
    }

    pub(crate) const fn micros(self) -> f64 {
        match self {
            Self::Days => 86_400e6,
            Self::Seconds => 1e6,
            Self::Milliseconds => 1e3,
            Self::Microseconds => 1.0,
            Self::Nanoseconds => 1e-3,
        }
    }
}

/// Which comes first in a date that ends with its year.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    /// `31/01/2026`.
    DayFirst,
    /// `01/31/2026`.
    MonthFirst,
}

/// The character that starts a number's fraction. The other one groups thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,024.5`.
    Point,
    /// `1.024,5`.
    Comma,
}
