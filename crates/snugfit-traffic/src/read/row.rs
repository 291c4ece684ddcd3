//! The values of one CSV row or JSON record, read the same way from either.

use std::hash::BuildHasher;
use std::time::Duration;

use serde_json::value::RawValue;

use super::columns::{Names, plain};
use super::dates::Dates;
use super::numbers::Numbers;
use crate::{DecimalMark, Fault, ReadError, ReadOptions, Skipped, TimeUnit};

/// The text of each value of a row, by the position of its name.
pub(super) trait Cells {
    fn get(&self, index: usize) -> Option<&[u8]>;
}

/// Turns the rows of one kind of table into something.
pub(super) trait Layout {
    type Item;

    /// Has no effect but on what `row` learns about spelling, so a row can be parsed twice.
    fn parse(&self, row: &mut Row<'_, impl Cells>) -> Result<Self::Item, BadCell>;

    fn keep(&mut self, item: Self::Item, skipped: &mut Skipped) -> Result<(), ReadError>;
}

/// How one input writes its numbers and dates.
#[derive(Debug)]
pub(super) struct Spelling {
    numbers: Numbers,
    dates: Dates,
}

impl Spelling {
    /// `mark` is the decimal mark that the input's syntax implies, if any.
    pub(super) fn new(options: &ReadOptions, mark: Option<DecimalMark>) -> Self {
        let numbers = Numbers { mark: options.decimal_mark.or(mark) };
        Self { numbers, dates: Dates::new(options.date_order) }
    }

    pub(super) fn row<'a, C>(&'a mut self, cells: &'a C) -> Row<'a, C> {
        Row { cells, spelling: self }
    }
}

pub(super) struct Row<'a, C> {
    cells: &'a C,
    spelling: &'a mut Spelling,
}

impl<'a, C: Cells> Row<'a, C> {
    #[inline]
    pub(super) fn text(&self, index: usize) -> Result<&'a [u8], BadCell> {
        let text = self.cells.get(index).map(clean).filter(|text| !text.is_empty());
        text.ok_or(BadCell { index, fault: Fault::Missing })
    }

    #[inline]
    pub(super) fn count(&mut self, index: usize, min: u64, max: u64) -> Result<u64, BadCell> {
        let text = self.text(index)?;
        self.spelling.numbers.count(text, min, max).map_err(|fault| BadCell { index, fault })
    }

    #[inline]
    pub(super) fn size(&mut self, index: usize, min: u64) -> Result<u32, BadCell> {
        Ok(self.count(index, min, u32::MAX.into())? as u32)
    }

    pub(super) fn real(&mut self, index: usize) -> Result<f64, BadCell> {
        let value = self.spelling.numbers.real(self.text(index)?);
        value
            .and_then(|value| value.ok_or(Fault::NotNumber))
            .map_err(|fault| BadCell { index, fault })
    }

    #[inline]
    pub(super) fn time(
        &mut self,
        index: usize,
        unit: Option<TimeUnit>,
    ) -> Result<Duration, BadCell> {
        let text = self.text(index)?;
        let Spelling { numbers, dates } = self.spelling;
        let micros = dates.read(text).unwrap_or_else(|| {
            let value = numbers.real(text)?.ok_or(Fault::NotTime)?;
            Ok((value * unit.ok_or(Fault::UnknownTimeUnit)?.micros()).round() as u64)
        });
        micros.map(Duration::from_micros).map_err(|fault| BadCell { index, fault })
    }

    /// A JSON list of numbers or strings. A request without one shares nothing.
    pub(super) fn hashes(&mut self, index: usize) -> Result<Vec<u64>, BadCell> {
        let Ok(text) = self.text(index) else { return Ok(Vec::new()) };
        if let Ok(numbers) = serde_json::from_slice::<Option<Vec<u64>>>(text) {
            return Ok(numbers.unwrap_or_default());
        }
        let values: Vec<&RawValue> =
            serde_json::from_slice(text).map_err(|_| BadCell { index, fault: Fault::NotList })?;
        let mut numbers = Numbers { mark: Some(DecimalMark::Point) };
        let hash = |value: &RawValue| {
            let text = clean(value.get().as_bytes());
            let hashed = |_| foldhash::quality::FixedState::default().hash_one(text);
            numbers.count(text, 0, u64::MAX).unwrap_or_else(hashed)
        };
        Ok(values.into_iter().map(hash).collect())
    }
}

/// A value without the spaces and quotes around it.
#[inline]
pub(super) fn clean(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        bare => bare,
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct BadCell {
    pub(super) index: usize,
    pub(super) fault: Fault,
}

impl BadCell {
    pub(super) fn locate(self, line: u64, names: &Names, cells: &impl Cells) -> ReadError {
        let text = String::from_utf8_lossy(clean(cells.get(self.index).unwrap_or_default()));
        // A column that was named by mistake may hold prompts, which must not be shown.
        let letters = text.chars().filter(|c| c.is_alphabetic()).count();
        let is_numeric =
            letters == 0 || letters <= 3 && text.contains(|c: char| c.is_ascii_digit());
        let is_gap = ["nan", "na", "null", "none", "inf", "infinity"].contains(&&*plain(&text));
        let value = match text.len() {
            0 => "the value".to_owned(),
            ..=40 if is_numeric || is_gap => format!("{text:?}"),
            length => format!("a text of {length} bytes"),
        };
        let name = names.written(self.index).to_owned();
        ReadError::BadValue { line, position: self.index + 1, name, value, fault: self.fault }
    }
}

/// Counts a bad record if the options allow that, and fails otherwise.
pub(super) fn skip_or_fail(
    error: ReadError,
    options: &ReadOptions,
    skipped: &mut Skipped,
) -> Result<(), ReadError> {
    let (line, column) = error.bad_record().filter(|_| options.skip_bad_rows).ok_or(error)?;
    skipped.add_malformed(line, column);
    Ok(())
}

/// Whether a line is a comment or a Markdown code fence.
pub(super) fn is_remark(line: &[u8]) -> bool {
    ["#", "//", "```"].iter().any(|start| line.trim_ascii_start().starts_with(start.as_bytes()))
}
