//! The results that `vllm bench serve` saves: parallel arrays with an entry for each request.

use std::mem;
use std::num::NonZeroU32;
use std::time::Duration;

use super::document::{Members, Refusal};
use super::numbers::Numbers;
use super::row::clean;
use super::{Format, Input};
use crate::workload::exponential;
use crate::{
    DecimalMark, Fault, MAX_ENTRIES, ReadError, ReadOptions, Request, Skip, Skipped, Trace,
    TraceBuilder,
};

/// The most results in one file.
const MAX_RESULTS: usize = 10_000;

pub(super) fn has_keys(keys: &[String]) -> bool {
    keys.iter().any(|key| ["input_lens", "num_prompts", "total_input_tokens"].contains(&&**key))
}

#[derive(Debug, Default)]
struct Run {
    prompts: Vec<u32>,
    outputs: Vec<u32>,
    starts: Vec<f64>,
    failures: Vec<bool>,
    /// Requests a second, unless all were sent at once.
    rate: Option<f64>,
    concurrency: Option<NonZeroU32>,
}

#[derive(Debug)]
pub(super) struct Benchmarks<'a> {
    options: &'a ReadOptions,
    run: Run,
    requests: usize,
    traces: Vec<Trace>,
    skipped: Skipped,
}

impl<'a> Benchmarks<'a> {
    pub(super) fn new(options: &'a ReadOptions) -> Self {
        let (run, skipped) = Default::default();
        Self { options, run, requests: 0, traces: Vec::new(), skipped }
    }

    pub(super) fn finish(self) -> Input {
        Input::of_traces(Format::Benchmark, self.traces, self.skipped)
    }
}

impl Members for Benchmarks<'_> {
    const ARRAYS: &'static [&'static str] = &["input_lens", "output_lens", "errors", "start_times"];

    fn value(&mut self, key: &str, json: &str) -> Result<(), Refusal> {
        let text = clean(json.as_bytes());
        let numbers = || Numbers { mark: Some(DecimalMark::Point) };
        let size = || numbers().count(text, 0, u32::MAX.into()).map(|size| size as u32);
        let room = MAX_ENTRIES - self.requests;
        let run = &mut self.run;
        match key {
            "input_lens" => push(&mut run.prompts, size()?, room)?,
            "output_lens" => push(&mut run.outputs, size()?, room)?,
            "errors" => push(&mut run.failures, !text.is_empty() && json != "null", room)?,
            "start_times" => {
                push(&mut run.starts, numbers().real(text)?.ok_or(Fault::NotNumber)?, room)?;
            }
            "request_rate" => run.rate = numbers().real(text)?.filter(|&rate| rate > 0.0),
            "max_concurrency" => run.concurrency = NonZeroU32::new(size()?),
            _ => {}
        }
        Ok(())
    }

    fn end_object(&mut self) -> Result<(), ReadError> {
        let Run { prompts, outputs, starts, failures, rate, concurrency } =
            mem::take(&mut self.run);
        if prompts.is_empty() {
            return Err(ReadError::NotDetailed);
        }
        if self.traces.len() == MAX_RESULTS {
            return Err(ReadError::TooMany { what: "benchmark results", limit: MAX_RESULTS });
        }
        let expected = prompts.len();
        let lengths = [
            ("output_lens", outputs.len()),
            ("start_times", starts.len()),
            ("errors", failures.len()),
        ];
        if let Some((name, found)) = lengths.into_iter().find(|&(_, n)| n != 0 && n != expected) {
            return Err(ReadError::UnevenArrays { name, found, expected });
        }

        let timed = !self.options.ignore_times && (!starts.is_empty() || rate.is_some());
        let mut trace = TraceBuilder::new(timed).concurrency(concurrency);
        // Older versions save no start times. Their client sent at random, at the stated rate.
        let (mut random, mut now) = (fastrand::Rng::with_seed(0), 0.0);
        for (index, prompt) in prompts.into_iter().enumerate() {
            now += rate.map_or(0.0, |rate| exponential(&mut random) / rate);
            let output = outputs.get(index).copied();
            if output == Some(0) || failures.get(index) == Some(&true) {
                self.skipped.add(Skip::Failed, 1);
                continue;
            }
            let start = Duration::try_from_secs_f64(starts.get(index).copied().unwrap_or(now));
            let output = output.filter(|_| !self.options.prompts_only).unwrap_or(0);
            trace.push(Request::new(start.unwrap_or(Duration::MAX), prompt, output))?;
        }
        self.requests += expected;
        self.traces.push(trace.build()?);
        Ok(())
    }
}

fn push<T>(values: &mut Vec<T>, value: T, room: usize) -> Result<(), ReadError> {
    if values.len() == room {
        return Err(ReadError::too_many("benchmark requests"));
    }
    values.push(value);
    Ok(())
}
