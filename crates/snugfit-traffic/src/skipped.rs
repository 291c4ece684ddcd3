//! The count of everything that was read but not used, by reason.

use std::collections::BTreeMap;

/// Why a row, line, request or step was left out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Skip {
    /// A request whose prompt and output together exceed the model length.
    TooLong,
    /// A request that needs more blocks than the cache has.
    LargerThanCache,
    /// A request with no prompt tokens.
    EmptyPrompt,
    /// A request that its source marks as failed.
    Failed,
    /// A row or record that could not be read.
    Malformed,
    /// A last record that the end of the input cuts short.
    CutOff,
    /// A row with no values.
    EmptyRow,
    /// A title, comment, total, row of units or repeated header.
    NotData,
    /// A step of the server's warm-up.
    WarmUp,
    /// A message that a second rank of the same replica repeats.
    OtherRank,
    /// A step in a CUDA-graph table that an iteration line tells of as well.
    Repeated,
    /// A step that a metrics page counts under no bucket.
    Unlisted,
    /// A message of vllm-gaudi's unified attention, whose shapes have other axes.
    Unified,
    /// A log line that says nothing about shapes.
    Unrelated,
}

impl Skip {
    /// The name used as a key in JSON.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::TooLong => "too_long",
            Self::LargerThanCache => "larger_than_cache",
            Self::EmptyPrompt => "empty_prompt",
            Self::Failed => "failed",
            Self::Malformed => "malformed",
            Self::CutOff => "cut_off",
            Self::EmptyRow => "empty_row",
            Self::NotData => "not_data",
            Self::WarmUp => "warm_up",
            Self::OtherRank => "other_rank",
            Self::Repeated => "repeated",
            Self::Unlisted => "unlisted",
            Self::Unified => "unified",
            Self::Unrelated => "unrelated",
        }
    }

    /// What was left out, as a plural noun phrase.
    pub const fn description(self) -> &'static str {
        match self {
            Self::TooLong => "requests longer than the model length",
            Self::LargerThanCache => "requests larger than the whole cache",
            Self::EmptyPrompt => "requests with an empty prompt",
            Self::Failed => "failed requests",
            Self::Malformed => "malformed records",
            Self::CutOff => "records cut off by the end of the input",
            Self::EmptyRow => "empty rows",
            Self::NotData => "titles, comments, totals and repeated headers",
            Self::WarmUp => "warm-up steps",
            Self::OtherRank => "messages repeated by other ranks",
            Self::Repeated => "steps that other lines tell of as well",
            Self::Unlisted => "steps in no listed bucket",
            Self::Unified => "messages of unified attention, which is not supported",
            Self::Unrelated => "lines that say nothing about shapes",
        }
    }
}

/// How many things were left out for each reason. It serialises as a map from [`Skip::as_str`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Skipped {
    counts: BTreeMap<Skip, u64>,
    first_malformed: Option<(u64, usize)>,
}

impl Skipped {
    /// How many were left out for this reason.
    pub fn count(&self, reason: Skip) -> u64 {
        self.counts.get(&reason).copied().unwrap_or(0)
    }

    /// Each reason that occurred, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (Skip, u64)> {
        self.counts.iter().map(|(&reason, &count)| (reason, count))
    }

    /// The line and column, from 1, of the first [`Skip::Malformed`] record.
    pub fn first_malformed(&self) -> Option<(u64, usize)> {
        self.first_malformed
    }

    /// Adds every count of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.first_malformed = self.first_malformed.or(other.first_malformed);
        other.iter().for_each(|(reason, count)| self.add(reason, count));
    }

    pub(crate) fn add_malformed(&mut self, line: u64, column: usize) {
        self.first_malformed.get_or_insert((line, column));
        self.add(Skip::Malformed, 1);
    }

    #[inline]
    pub(crate) fn add(&mut self, reason: Skip, count: u64) {
        if count > 0 {
            let total = self.counts.entry(reason).or_default();
            *total = total.saturating_add(count);
        }
    }
}

impl serde::Serialize for Skipped {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(reason, count)| (reason.as_str(), count)))
    }
}
