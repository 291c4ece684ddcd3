//! Short ways to read text and to look at the result.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use snugfit_traffic::bucketing::{Histogram, Phase, Shape};
use snugfit_traffic::{Event, EventParser, Input, ReadOptions, Skip, Trace};

/// Arrival in milliseconds, prompt tokens and output tokens.
pub(crate) type Row = (u128, u32, u32);

pub(crate) fn read(text: impl AsRef<[u8]>) -> Input {
    read_with(text, |_| {})
}

pub(crate) fn read_with(text: impl AsRef<[u8]>, set: impl FnOnce(&mut ReadOptions)) -> Input {
    snugfit_traffic::read(text.as_ref(), &options(set)).unwrap()
}

pub(crate) fn refusal(text: impl AsRef<[u8]>) -> String {
    refusal_with(text, |_| {})
}

pub(crate) fn refusal_with(text: impl AsRef<[u8]>, set: impl FnOnce(&mut ReadOptions)) -> String {
    snugfit_traffic::read(text.as_ref(), &options(set)).unwrap_err().to_string()
}

fn options(set: impl FnOnce(&mut ReadOptions)) -> ReadOptions {
    let mut options = ReadOptions::default();
    set(&mut options);
    options
}

pub(crate) fn rows(trace: &Trace) -> Vec<Row> {
    let requests = trace.requests().map(Result::unwrap);
    requests.map(|r| (r.arrival.as_millis(), r.prompt_tokens, r.output_tokens)).collect()
}

pub(crate) fn skipped(input: &Input) -> Vec<(Skip, u64)> {
    input.traffic.skipped.iter().collect()
}

/// Entries such as `prompt (1, 128, 0) x2`.
pub(crate) fn listed(histogram: &Histogram) -> Vec<String> {
    histogram.iter().map(|(phase, shape, count)| format!("{phase} {shape} x{count}")).collect()
}

/// The events of `text` when it comes in pieces of `size` bytes.
pub(crate) fn events(text: impl AsRef<[u8]>, size: usize) -> Vec<Event> {
    let (mut parser, mut events) = (EventParser::new(), Vec::new());
    for piece in text.as_ref().chunks(size) {
        parser.push(piece, |event| events.push(event)).unwrap();
    }
    parser.finish(|event| events.push(event));
    events
}

pub(crate) fn padded_step(phase: Phase, bucket: [u32; 3]) -> Event {
    Event::Step { phase, bucket: Shape::from(bucket), real: None, padded_context: false }
}

pub(crate) fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}
