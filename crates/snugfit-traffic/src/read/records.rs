//! JSON objects as the rows of a table, with the first one's keys as its header.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::columns::{Names, plain};
use super::row::{self, Cells, Layout, Spelling};
use super::source::Source;
use crate::objects::{Item, Objects};
use crate::{DecimalMark, ReadError, ReadOptions, Skip, Skipped};

/// The most keys in one record.
const MAX_KEYS: usize = 10_000;

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object whose values are not parsed yet.
struct Record<'a>(Vec<(Key<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Record<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Record(Vec::with_capacity(8)))
    }
}

impl<'de> Visitor<'de> for Record<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with at most {MAX_KEYS} keys")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            if self.0.len() == MAX_KEYS {
                return Err(serde::de::Error::invalid_length(MAX_KEYS + 1, &self));
            }
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl<'a> Record<'a> {
    /// The value of `name`, which may be a dotted path into nested objects.
    fn value(&self, name: &str) -> Option<&'a RawValue> {
        let find = |matches: &dyn Fn(&str) -> bool| {
            self.0.iter().find(|(Key(key), _)| matches(key)).map(|&(_, value)| value)
        };
        let nested = || {
            let (outer, inner) = name.split_once('.')?;
            serde_json::from_str::<Record<'a>>(self.value(outer)?.get()).ok()?.value(inner)
        };
        let similar = || {
            let name = plain(name);
            find(&|key| plain(key) == name)
        };
        find(&|key| key == name).or_else(nested).or_else(similar)
    }

    /// Its keys, and those of the dotted `paths` that lead to a value.
    fn names(&self, paths: &[Option<&str>]) -> Names {
        let mut names: Vec<_> = self.0.iter().map(|(Key(key), _)| key.to_string()).collect();
        for &path in paths.iter().flatten().filter(|path| path.contains('.')) {
            if self.value(path).is_some() && !names.iter().any(|name| name == path) {
                names.push(path.to_owned());
            }
        }
        Names::new(names)
    }
}

struct NamedRecord<'a> {
    record: Record<'a>,
    names: &'a Names,
}

impl Cells for NamedRecord<'_> {
    fn get(&self, index: usize) -> Option<&[u8]> {
        Some(self.record.value(self.names.written(index))?.get().as_bytes())
    }
}

/// The names in the first sound object of `source`, if there is one near its start.
pub(super) fn first_names(
    source: &mut Source<'_>,
    options: &ReadOptions,
) -> Result<Option<Names>, ReadError> {
    let ReadOptions { time_column, prompt_column, output_column, hashes_column, .. } = options;
    let paths = [time_column, prompt_column, output_column, hashes_column].map(Option::as_deref);
    loop {
        let mut objects = Objects::new(b'\n');
        objects.push(&source.head);
        let mut cut_off = false;
        while let Some(item) = objects.next::<Record<'_>>(true) {
            match item {
                Item::Object(record) => return Ok(Some(record.names(&paths))),
                item => cut_off = matches!(item, Item::CutOff),
            }
        }
        if !(cut_off && source.extend_head()?) {
            return Ok(None);
        }
    }
}

/// Gives each object of `source` to `layout`.
pub(super) fn read_rows(
    source: &mut Source<'_>,
    names: &Names,
    layout: &mut impl Layout,
    options: &ReadOptions,
) -> Result<Skipped, ReadError> {
    let mut skipped = Skipped::default();
    let mut spelling = Spelling::new(options, Some(DecimalMark::Point));
    let mut objects = Objects::new(b'\n');
    let mut read = |piece: &[u8], ended| {
        objects.push(piece);
        while let Some(item) = objects.next(ended) {
            let error = match item {
                Item::Object(record) => {
                    let cells = NamedRecord { record, names };
                    match layout.parse(&mut spelling.row(&cells)) {
                        Ok(item) => {
                            layout.keep(item, &mut skipped)?;
                            continue;
                        }
                        Err(bad) => {
                            let mut error = bad.locate(0, names, &cells);
                            if let ReadError::BadValue { line, .. } = &mut error {
                                *line = objects.position().0;
                            }
                            error
                        }
                    }
                }
                Item::Stray(text) if row::is_remark(text) => {
                    skipped.add(Skip::NotData, 1);
                    continue;
                }
                Item::CutOff => {
                    skipped.add(Skip::CutOff, 1);
                    continue;
                }
                Item::Stray(_) => {
                    let (line, column) = objects.position();
                    let problem = "expected a JSON object".to_owned();
                    ReadError::Syntax { line, column: column + 1, problem }
                }
                Item::Malformed(error) => {
                    let (line, column) = objects.position();
                    ReadError::json(error, line, column)
                }
                Item::TooLong => objects.too_long(),
            };
            row::skip_or_fail(error, options, &mut skipped)?;
        }
        Ok(())
    };
    source.for_each_piece(0, |piece| read(piece, false))?;
    read(&[], true)?;
    Ok(skipped)
}
