//! Delimited text: finds the header and the separator, then reads the rows.

use std::io::Read;

use csv::ByteRecord;

use super::columns::{Names, plain};
use super::row::{self, BadCell, Cells, Layout, Spelling};
use super::source::{BUFFER_BYTES, Source};
use crate::{DecimalMark, MAX_RECORD_BYTES, ReadError, ReadOptions, Skip, Skipped};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header is looked for.
const HEADER_LINES: usize = 100;

#[derive(Debug)]
pub(super) struct Header {
    pub(super) names: Names,
    separator: u8,
    /// From 1.
    line: u64,
    /// The lines with text above it.
    titles: u64,
    /// Where the next line starts.
    end: usize,
}

impl Header {
    /// The first of the lines whose names `score` highest, if above zero.
    pub(super) fn find(head: &[u8], score: impl Fn(&Names) -> usize) -> Option<Self> {
        let mut best = None;
        let (mut best_score, mut end, mut titles) = (0, 0, 0);
        for (text, line) in head.split_inclusive(|&byte| byte == b'\n').take(HEADER_LINES).zip(1..)
        {
            end += text.len();
            if text.trim_ascii().is_empty() {
                continue;
            }
            let present = SEPARATORS.into_iter().filter(|separator| text.contains(separator));
            for separator in present.chain(*b",").take(SEPARATORS.len()) {
                let names = names(text, separator);
                let score = score(&names);
                if score > best_score {
                    (best_score, best) =
                        (score, Some(Self { names, separator, line, titles, end }));
                }
            }
            // Every layout is settled by two of its columns.
            if best_score >= 2 {
                break;
            }
            titles += 1;
        }
        best
    }

    /// Gives each row below the header to `layout`.
    pub(super) fn read_rows(
        &self,
        source: &mut Source<'_>,
        layout: &mut impl Layout,
        options: &ReadOptions,
    ) -> Result<Skipped, ReadError> {
        let mut skipped = Skipped::default();
        skipped.add(Skip::NotData, self.titles);
        let mark = (self.separator == b',').then_some(DecimalMark::Point);
        let mut spelling = Spelling::new(options, mark);
        let (head, text) = source.starting_at(self.end);
        let mut unexamined = Some(head);
        // One more line feed makes every row end with one, which line numbers rely on. A row
        // reaches the second only from inside a quote.
        let mut rows = reader(text.chain(&b"\n"[..]).chain(&b"\n"[..]).take(0), self.separator);
        let mut cells = ByteRecord::new();
        let mut any_kept = false;
        loop {
            let first_unread = self.line + rows.position().line();
            rows.get_mut().set_limit((MAX_RECORD_BYTES + BUFFER_BYTES) as u64);
            let more = rows.read_byte_record(&mut cells).map_err(std::io::Error::from)?;
            if rows.get_ref().limit() == 0 {
                return Err(ReadError::RecordTooLong { line: first_unread });
            }
            if !more {
                return Ok(skipped);
            }
            let line = || {
                let inside = memchr::memchr_iter(b'\n', cells.as_slice()).count() as u64;
                (self.line + rows.position().line() - 1).saturating_sub(inside).max(first_unread)
            };
            let (_, second_line_feed) = rows.get_ref().get_ref().get_ref();
            if second_line_feed.is_empty() {
                let problem = "a quote is never closed".to_owned();
                return Err(ReadError::Syntax { line: line(), column: cells.len(), problem });
            }

            let mut parsed = layout.parse(&mut spelling.row(&cells));
            if parsed.as_ref().is_err_and(|bad| bad.fault.is_ambiguity())
                && let Some(head) = unexamined.take()
            {
                self.learn(head, layout, &mut spelling);
                parsed = layout.parse(&mut spelling.row(&cells));
            }
            let error = match (parsed, self.surplus(&cells)) {
                (Ok(item), None) => {
                    layout.keep(item, &mut skipped)?;
                    any_kept = true;
                    continue;
                }
                (Err(bad), _) if let Some(reason) = self.excuse(&cells, bad, any_kept) => {
                    skipped.add(reason, 1);
                    continue;
                }
                (_, Some(found)) => {
                    ReadError::ExtraValues { line: line(), found, expected: self.names.len() }
                }
                (Err(bad), None) => bad.locate(line(), &self.names, &cells),
            };
            row::skip_or_fail(error, options, &mut skipped)?;
        }
    }

    /// Looks through the head for a number or date that shows how the others are meant.
    fn learn(&self, head: &[u8], layout: &impl Layout, spelling: &mut Spelling) {
        let whole_rows = &head[..memchr::memrchr(b'\n', head).unwrap_or(0)];
        for cells in reader(whole_rows, self.separator).byte_records().flatten() {
            // A bad row is reported when its turn comes.
            let _ = layout.parse(&mut spelling.row(&cells));
        }
    }

    /// The position of the last value, if it lies beyond the header.
    #[inline]
    fn surplus(&self, cells: &ByteRecord) -> Option<usize> {
        let mut beyond = self.names.len()..cells.len();
        beyond.rfind(|&index| !row::clean(&cells[index]).is_empty()).map(|index| index + 1)
    }

    /// Why a row that cannot be read was never meant as data, if so.
    fn excuse(&self, cells: &ByteRecord, bad: BadCell, any_kept: bool) -> Option<Skip> {
        let Some(first) = cells.iter().map(row::clean).find(|cell| !cell.is_empty()) else {
            return Some(Skip::EmptyRow);
        };
        let word = |cell| plain(&String::from_utf8_lossy(cell));
        let repeats_header =
            word(cells.get(bad.index).unwrap_or_default()) == plain(self.names.written(bad.index));
        let is_total = ["total", "totals", "sum", "grandtotal"].contains(&&*word(first));
        let is_units = !any_kept && !cells.as_slice().iter().any(u8::is_ascii_digit);
        (row::is_remark(first) || repeats_header || is_total || is_units).then_some(Skip::NotData)
    }
}

impl Cells for ByteRecord {
    #[inline]
    fn get(&self, index: usize) -> Option<&[u8]> {
        self.get(index)
    }
}

fn reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES);
    builder.from_reader(text)
}

fn names(line: &[u8], separator: u8) -> Names {
    // Setting up a reader costs more than reading a line, and a log has a hundred to try.
    let cells: ByteRecord = if line.contains(&b'"') {
        reader(line, separator).into_byte_records().flatten().next().unwrap_or_default()
    } else {
        line.split(|&byte| byte == separator).collect()
    };
    Names::new(cells.iter().map(|cell| String::from_utf8_lossy(row::clean(cell)).into()).collect())
}
