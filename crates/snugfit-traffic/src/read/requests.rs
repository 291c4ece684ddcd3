//! Tables and JSON records with one request in each row: the public traces, and users' own.

use std::num::NonZeroU32;

use super::columns::Names;
use super::row::{BadCell, Cells, Layout, Row};
use super::{Format, Input};
use crate::{Column, ReadError, ReadOptions, Request, Skip, Skipped, TimeUnit, TraceBuilder};

#[derive(Debug)]
pub(super) struct Requests {
    format: Format,
    time: Option<usize>,
    unit: Option<TimeUnit>,
    prompt: usize,
    output: Option<usize>,
    hashes: Option<usize>,
    trace: TraceBuilder,
}

impl Requests {
    /// How many of the two lengths these names have a column for.
    pub(super) fn score(names: &Names, options: &ReadOptions) -> usize {
        let offers = |column, named: &Option<String>| {
            usize::from(names.offers(column, named.as_deref()) || names.offers(column, None))
        };
        offers(Column::Prompt, &options.prompt_column)
            + offers(Column::Output, &options.output_column)
    }

    pub(super) fn new(names: &Names, options: &ReadOptions) -> Result<Self, ReadError> {
        let prompt = names.require(Column::Prompt, options.prompt_column.as_deref())?;
        let output = (!options.prompts_only)
            .then(|| names.require(Column::Output, options.output_column.as_deref()))
            .transpose()?;
        let time = (!options.ignore_times)
            .then(|| names.find(Column::Time, options.time_column.as_deref()))
            .transpose()?
            .flatten();
        let hashes = names.find(Column::Hashes, options.hashes_column.as_deref())?;

        // Qwen-Bailian has all of Mooncake's keys, in other units.
        let (format, usual_unit, per_hash) = match () {
            () if names.has("inputlength") && names.has("chatid") => {
                (Format::QwenBailian, Some(TimeUnit::Seconds), NonZeroU32::new(16))
            }
            () if names.has("inputlength") && names.has("hashids") => {
                (Format::Mooncake, Some(TimeUnit::Milliseconds), None)
            }
            () if names.has("contexttokens") => (Format::Azure, None, None),
            () if names.has("requesttokens") && names.has("responsetokens") => {
                (Format::BurstGpt, Some(TimeUnit::Seconds), None)
            }
            () if names.has("numprefilltokens") => (Format::Vidur, Some(TimeUnit::Seconds), None),
            () => (Format::Requests, None, None),
        };
        let named_unit = time.and_then(|time| names.unit(time)).map(|(unit, _)| unit);
        let unit = options.time_unit.or(named_unit).or(usual_unit);
        let mut trace = TraceBuilder::new(time.is_some());
        if let Some(tokens) = options.tokens_per_hash.or(per_hash) {
            trace = trace.tokens_per_hash(tokens);
        }
        Ok(Self { format, time, unit, prompt, output, hashes, trace })
    }

    pub(super) fn finish(self, skipped: Skipped) -> Result<Input, ReadError> {
        Ok(Input::of_traces(self.format, vec![self.trace.build()?], skipped))
    }
}

impl Layout for Requests {
    type Item = Request;

    #[inline]
    fn parse(&self, row: &mut Row<'_, impl Cells>) -> Result<Request, BadCell> {
        // Lengths come first: being whole, they say the most about the decimal mark.
        let prompt_tokens = row.size(self.prompt, 0)?;
        let output_tokens = self.output.map_or(Ok(0), |index| row.size(index, 0))?;
        let arrival = self.time.map(|index| row.time(index, self.unit)).transpose()?;
        let prefix_hashes = self.hashes.map(|index| row.hashes(index)).transpose()?;
        Ok(Request {
            arrival: arrival.unwrap_or_default(),
            prompt_tokens,
            output_tokens,
            prefix_hashes: prefix_hashes.unwrap_or_default(),
        })
    }

    #[inline]
    fn keep(&mut self, request: Request, skipped: &mut Skipped) -> Result<(), ReadError> {
        if self.format == Format::BurstGpt && self.output.is_some() && request.output_tokens == 0 {
            skipped.add(Skip::Failed, 1);
            return Ok(());
        }
        Ok(self.trace.push(request)?)
    }
}
