//! Finds columns by name, whatever their letter case, spacing and punctuation.

use crate::{Column, ReadError, TimeUnit};

/// The names of a table's columns or of a JSON record's keys.
#[derive(Debug)]
pub(super) struct Names {
    written: Vec<String>,
    plain: Vec<String>,
}

impl Names {
    pub(super) fn new(written: Vec<String>) -> Self {
        Self { plain: written.iter().map(|name| plain(name)).collect(), written }
    }

    pub(super) fn len(&self) -> usize {
        self.written.len()
    }

    pub(super) fn written(&self, index: usize) -> &str {
        &self.written[index]
    }

    /// Whether some name reduces to `name`.
    pub(super) fn has(&self, name: &str) -> bool {
        self.plain.iter().any(|plain| plain == name)
    }

    /// The column that the caller has `named`, or else the one with a usual name, if any.
    pub(super) fn find(
        &self,
        column: Column,
        named: Option<&str>,
    ) -> Result<Option<usize>, ReadError> {
        let exact = |index: &usize| Some(self.written(*index)) == named;
        let wanted = named.map(plain);
        let similar = |index: &usize| match &wanted {
            Some(wanted) => self.plain[*index] == *wanted,
            None => self.is_usual(column, *index),
        };
        let mut found: Vec<_> = (0..self.len()).filter(exact).take(2).collect();
        if found.is_empty() {
            found.extend((0..self.len()).filter(similar).take(2));
        }
        match (&found[..], named) {
            ([], Some(name)) => Err(ReadError::MissingColumn { column, name: Some(name.into()) }),
            (&[first, second], _) => Err(ReadError::AmbiguousColumn {
                column,
                first: self.written(first).into(),
                second: self.written(second).into(),
            }),
            (found, _) => Ok(found.first().copied()),
        }
    }

    pub(super) fn require(&self, column: Column, named: Option<&str>) -> Result<usize, ReadError> {
        self.find(column, named)?.ok_or(ReadError::MissingColumn { column, name: None })
    }

    /// Whether one or more columns could be this one.
    pub(super) fn offers(&self, column: Column, named: Option<&str>) -> bool {
        !matches!(self.find(column, named), Ok(None) | Err(ReadError::MissingColumn { .. }))
    }

    /// The unit that ends a name such as `timestamp_ms` or `Time (s)`, and the name without it.
    pub(super) fn unit(&self, index: usize) -> Option<(TimeUnit, &str)> {
        let is_gap = |c: char| !c.is_alphanumeric();
        let (name, unit) = self.written(index).trim_end_matches(is_gap).rsplit_once(is_gap)?;
        Some((TimeUnit::from_name(&unit.to_lowercase())?, name))
    }

    fn is_usual(&self, column: Column, index: usize) -> bool {
        let usual = |name: &str| usual_names(column).contains(&name);
        let without_unit = || self.unit(index).is_some_and(|(_, name)| usual(&plain(name)));
        usual(&self.plain[index]) || column == Column::Time && without_unit()
    }
}

/// The letters and digits of a name, in lower case.
pub(super) fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn usual_names(column: Column) -> &'static [&'static str] {
    match column {
        Column::Time => &["timestamp", "arrivedat", "arrivaltime", "arrival", "time"],
        Column::Prompt => &[
            "contexttokens",
            "inputlength",
            "requesttokens",
            "numprefilltokens",
            "prompttokens",
            "inputtokens",
            "promptlen",
            "inputlen",
        ],
        Column::Output => &[
            "generatedtokens",
            "outputlength",
            "responsetokens",
            "numdecodetokens",
            "completiontokens",
            "outputtokens",
            "outputlen",
        ],
        Column::Hashes => &["hashids"],
        Column::Phase => &["phase"],
        Column::Batch => &["batch"],
        Column::Query => &["query"],
        Column::Blocks => &["blocks"],
        Column::Count => &["count"],
        Column::Seconds => &["seconds"],
    }
}
