//! A saved Prometheus page, in the classic text format or OpenMetrics.

mod snugfit;
mod vllm;

use std::collections::BTreeMap;

use super::source::Source;
use super::{Input, row};
use crate::lines::Lines;
use crate::scanner::Scanner;
use crate::{ReadError, ReadOptions, Skipped};

/// The most bytes of names and labels that are kept.
const MAX_SERIES_BYTES: usize = 64 << 20;

/// Whether some line is a sample of either engine, or declares a metric.
pub(super) fn is_page(head: &[u8]) -> bool {
    let is_sign = |line: &[u8]| {
        line.starts_with(b"# TYPE ") || is_wanted(line) && Sample::parse(line).is_ok()
    };
    // Every table and log passes through here, and a search is far quicker than splitting lines.
    ["# TYPE ", "vllm:", "snugfit_"].iter().any(|word| Scanner(head).after(word).is_some())
        && head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start).any(is_sign)
}

fn is_wanted(line: &[u8]) -> bool {
    vllm::METRICS.iter().chain(snugfit::METRICS).any(|name| line.starts_with(name.as_bytes()))
}

pub(super) fn read(source: &mut Source<'_>, options: &ReadOptions) -> Result<Input, ReadError> {
    let (mut page, mut lines, mut skipped) =
        (Page::default(), Lines::default(), Skipped::default());
    let mut read = |piece: &[u8]| {
        let mut outcome = Ok(());
        lines.push(piece, |number, line| {
            if outcome.is_ok() {
                outcome =
                    page.add(number, line).or_else(|e| row::skip_or_fail(e, options, &mut skipped));
            }
        })?;
        outcome
    };
    source.for_each_piece(0, &mut read)?;
    read(b"\n")?;
    if snugfit::METRICS.iter().any(|name| page.series(name).next().is_some()) {
        snugfit::read(&page, skipped)
    } else {
        vllm::read(&page, options, skipped)
    }
}

/// The value of each series of interest, by name and labels. Of several scrapes the last counts.
#[derive(Debug, Default)]
struct Page {
    metrics: BTreeMap<Vec<u8>, BTreeMap<Vec<u8>, f64>>,
    bytes: usize,
}

impl Page {
    fn add(&mut self, line: u64, text: &[u8]) -> Result<(), ReadError> {
        if !is_wanted(text.trim_ascii_start()) {
            return Ok(());
        }
        let Sample { name, labels, value } = Sample::parse(text).map_err(|unread| {
            let problem = "expected a metric sample with a value of 0 or more".to_owned();
            ReadError::Syntax { line, column: text.len() - unread + 1, problem }
        })?;
        let series = self.metrics.entry(name.to_vec()).or_default();
        if series.insert(labels.to_vec(), value).is_none() {
            self.bytes += text.len() + size_of::<Sample<'_>>();
        }
        if self.bytes > MAX_SERIES_BYTES {
            return Err(ReadError::TooMany { what: "bytes of series", limit: MAX_SERIES_BYTES });
        }
        Ok(())
    }

    /// The labels and value of each series of a metric.
    fn series<'a>(&'a self, name: &str) -> impl Iterator<Item = (Labels<'a>, f64)> + use<'a> {
        let series = self.metrics.get(name.as_bytes()).into_iter().flatten();
        series.map(|(labels, &value)| (Labels(Scanner(labels)), value))
    }

    /// The value of the series of `name` that has exactly these labels.
    fn value(&self, name: &str, labels: Labels<'_>) -> Option<f64> {
        self.metrics.get(name.as_bytes())?.get(labels.0.0).copied()
    }

    fn sum(&self, name: &str) -> f64 {
        self.series(name).map(|(_, value)| value).sum()
    }
}

struct Sample<'a> {
    name: &'a [u8],
    labels: &'a [u8],
    value: f64,
}

impl<'a> Sample<'a> {
    /// Fails with the number of bytes that were left to read.
    fn parse(line: &'a [u8]) -> Result<Self, usize> {
        let mut text = Scanner(line);
        let name = text.run(|byte| byte.is_ascii_alphanumeric() || b"_:".contains(&byte));
        let mut labels = &[][..];
        if text.eat("{") {
            let mut rest = Labels(text);
            rest.by_ref().for_each(drop);
            labels = &text.0[..text.0.len() - rest.0.0.len()];
            text = rest.0;
            text.expect("}").ok_or(text.0.len())?;
        }
        let unread = text.0.trim_ascii_start().len();
        let value = text.token().filter(|value: &f64| value.is_finite() && *value >= 0.0);
        Ok(Self { name, labels, value: value.ok_or(unread)? })
    }
}

/// Pairs of `name="value"`. Values keep their escapes, since none that is used has any.
#[derive(Debug, Clone, Copy)]
struct Labels<'a>(Scanner<'a>);

impl<'a> Labels<'a> {
    fn get(mut self, name: &str) -> Option<Scanner<'a>> {
        self.find(|(key, _)| *key == name.as_bytes()).map(|(_, value)| Scanner(value))
    }
}

impl<'a> Iterator for Labels<'a> {
    type Item = (&'a [u8], &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let mut text = self.0;
        let name = text.word();
        text.expect("=").and_then(|()| text.expect("\""))?;
        let mut escaped = false;
        let end = text.0.iter().position(|&byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        })?;
        self.0 = Scanner(&text.0[end + 1..]);
        self.0.eat(",");
        Some((name, &text.0[..end]))
    }
}
