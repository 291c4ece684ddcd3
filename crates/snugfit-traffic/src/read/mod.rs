//! Recognises an input by its content and reads it.

mod benchmark;
mod columns;
mod dates;
mod document;
mod events;
mod input;
mod numbers;
mod options;
mod page;
mod records;
mod requests;
mod row;
mod shapes;
mod source;
mod stored;
mod table;

use std::io::Read;

use snugfit_bucketing::{Phase, Shape};

use self::benchmark::Benchmarks;
use self::columns::Names;
pub use self::input::{Format, Input};
pub use self::options::{DateOrder, DecimalMark, ReadOptions, TimeUnit};
use self::requests::Requests;
use self::row::Layout;
use self::shapes::{Shapes, Timings};
use self::source::Source;
use self::stored::Stored;
use self::table::Header;
use crate::{Column, EventParser, ReadError, Skipped};

/// Reads an input in any [`Format`], gzipped or not, in one pass.
///
/// # Errors
///
/// If the format is unknown, a record is bad or ambiguous, or a limit is exceeded.
pub fn read(input: impl Read, options: &ReadOptions) -> Result<Input, ReadError> {
    let mut source = Source::open(input)?;
    let score = |names: &Names| Requests::score(names, options).max(shapes::score(names));
    let table = if let Some(start) = json_start(&source.head) {
        let first_object = memchr::memchr(b'{', &source.head[start..]).unwrap_or(0);
        let keys = document::leading_keys(&source.head[start + first_object..]);
        if let Some(offset) = events::profile_start(&source.head, start, &keys) {
            return events::read(&mut source, offset, EventParser::profile());
        } else if benchmark::has_keys(&keys) {
            let mut benchmarks = Benchmarks::new(options);
            return document::read(&mut source, start, &mut benchmarks)
                .map(|()| benchmarks.finish());
        } else if stored::has_keys(&keys) {
            let mut stored = Stored::default();
            return document::read(&mut source, start, &mut stored).map(|()| stored.finish());
        }
        records::first_names(&mut source, options)?
            .filter(|names| score(names) > 0)
            .map(Table::Json)
    } else if page::is_page(&source.head) {
        return page::read(&mut source, options);
    } else {
        Header::find(&source.head, score).map(Table::Delimited)
    };
    match table {
        Some(table) if Requests::score(table.names(), options) > 0 => {
            let mut requests = Requests::new(table.names(), options)?;
            let skipped = table.read_rows(&mut source, &mut requests, options)?;
            requests.finish(skipped)
        }
        Some(table) => {
            let mut shapes = Shapes::new(table.names())?;
            let skipped = table.read_rows(&mut source, &mut shapes, options)?;
            Ok(shapes.finish(skipped))
        }
        None => events::read(&mut source, 0, EventParser::log()),
    }
}

/// Reads a table of measured times with the columns `phase,batch,query,blocks,seconds`, as
/// tolerantly as [`read`] does. Without `blocks` they are 0, and without `phase` as well every row
/// is a prompt.
///
/// # Errors
///
/// If a column is missing, or a row is bad or ambiguous.
pub fn read_timings(input: impl Read) -> Result<Vec<(Phase, Shape, f64)>, ReadError> {
    let mut source = Source::open(input)?;
    let score =
        |names: &Names| shapes::score(names) + usize::from(names.offers(Column::Seconds, None));
    let header = Header::find(&source.head, score)
        .ok_or(ReadError::MissingColumn { column: Column::Seconds, name: None })?;
    let mut timings = Timings::new(&header.names)?;
    header.read_rows(&mut source, &mut timings, &ReadOptions::default())?;
    Ok(timings.rows)
}

/// Rows with named columns, in either syntax.
enum Table {
    Delimited(Header),
    Json(Names),
}

impl Table {
    fn names(&self) -> &Names {
        match self {
            Self::Delimited(header) => &header.names,
            Self::Json(names) => names,
        }
    }

    fn read_rows(
        &self,
        source: &mut Source<'_>,
        layout: &mut impl Layout,
        options: &ReadOptions,
    ) -> Result<Skipped, ReadError> {
        match self {
            Self::Delimited(header) => header.read_rows(source, layout, options),
            Self::Json(names) => records::read_rows(source, names, layout, options),
        }
    }
}

/// Where the first thing after any comments starts, if it is an object or an array of objects.
fn json_start(head: &[u8]) -> Option<usize> {
    let lines = head.split_inclusive(|&byte| byte == b'\n');
    let remarks = lines.take_while(|line| row::is_remark(line) || line.trim_ascii().is_empty());
    let start = remarks.map(<[u8]>::len).sum();
    let mut visible = head[start..].iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!((visible.next(), visible.next()), (Some(b'{'), _) | (Some(b'['), Some(b'{') | None))
        .then_some(start)
}
