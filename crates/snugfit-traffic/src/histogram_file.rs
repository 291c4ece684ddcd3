//! The stored forms of a shape histogram: CSV, and JSON with a version.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use snugfit_bucketing::{Histogram, Phase, Shape};

use crate::{MAX_ENTRIES, ReadError, Sizes, Skipped, Traffic};

pub(crate) const VERSION: u64 = 1;

/// What a row's `phase` says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Prompt,
    Decode,
    /// Steps of which only the number of tokens is known.
    Tokens,
}

impl Kind {
    const fn as_str(self) -> &'static str {
        match self {
            Self::Prompt => "prompt",
            Self::Decode => "decode",
            Self::Tokens => "tokens",
        }
    }

    pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
        let names = [Self::Prompt, Self::Decode, Self::Tokens].map(|kind| (kind.as_str(), kind));
        let mut names = names.into_iter().chain([("prefill", Self::Prompt)]);
        names.find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())).map(|(_, kind)| kind)
    }

    pub(crate) const fn phase(self) -> Option<Phase> {
        match self {
            Self::Prompt => Some(Phase::Prompt),
            Self::Decode => Some(Phase::Decode),
            Self::Tokens => None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) phase: Kind,
    pub(crate) batch: u32,
    pub(crate) query: u32,
    pub(crate) blocks: u32,
    pub(crate) count: u64,
}

#[derive(Serialize)]
struct File<'a> {
    version: u64,
    requests: u64,
    steps: u64,
    padded_only: bool,
    skipped: &'a Skipped,
    shapes: Vec<Entry>,
}

/// A histogram as CSV with the columns `phase,batch,query,blocks,count`, in ascending order.
pub fn histogram_csv(histogram: &Histogram) -> String {
    csv(entries(histogram, &Sizes::default()))
}

impl Traffic {
    /// Every step as [`histogram_csv`] writes it. Steps whose shapes are unknown follow as rows
    /// `tokens,1,N,0,count`.
    pub fn to_csv(&self) -> String {
        csv(entries(&self.histogram(), &self.shapeless))
    }

    /// The rows of [`to_csv`](Self::to_csv) under `shapes`, beside a format version and the totals.
    /// [`read`](crate::read) reads its JSON back.
    pub fn to_stored(&self) -> impl Serialize {
        File {
            version: VERSION,
            requests: self.requests,
            steps: self.steps(),
            padded_only: self.padded_only,
            skipped: &self.skipped,
            shapes: entries(&self.histogram(), &self.shapeless).collect(),
        }
    }
}

fn entries(histogram: &Histogram, shapeless: &Sizes) -> impl Iterator<Item = Entry> + use<> {
    let shaped = histogram.iter().map(|(phase, Shape { batch, query, blocks }, count)| {
        let phase = if phase == Phase::Prompt { Kind::Prompt } else { Kind::Decode };
        Entry { phase, batch, query, blocks, count }
    });
    let tokens = |(query, count)| Entry { phase: Kind::Tokens, batch: 1, query, blocks: 0, count };
    shaped.chain(shapeless.iter().map(tokens))
}

fn csv(entries: impl Iterator<Item = Entry>) -> String {
    let mut text = String::from("phase,batch,query,blocks,count\n");
    for Entry { phase, batch, query, blocks, count } in entries {
        // Writing to a string cannot fail.
        let _ = writeln!(text, "{},{batch},{query},{blocks},{count}", phase.as_str());
    }
    text
}

/// Adds one stored row to `traffic`.
pub(crate) fn add(
    traffic: &mut Traffic,
    kind: Kind,
    shape: Shape,
    count: u64,
) -> Result<(), ReadError> {
    match kind.phase() {
        Some(phase) => traffic.unordered.histogram.add(phase, shape, count),
        None => {
            let tokens = shape.batch.saturating_mul(shape.query);
            traffic.shapeless.add(tokens, count);
            traffic.unordered.step_tokens.add(tokens, count);
        }
    }
    if traffic.unordered.entries() > MAX_ENTRIES {
        return Err(ReadError::too_many("distinct shapes"));
    }
    Ok(())
}
