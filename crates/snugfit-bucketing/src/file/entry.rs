//! Expands a parsed line into buckets.

use super::{
    BucketFile, Entry, Quirk, SyntaxError,
    literal::{Fault, Kind, Literal},
};
use crate::Shape;

impl BucketFile {
    /// Adds the buckets of one line, and notes its first quirk unless there is one already.
    pub(super) fn add(
        &mut self,
        line: u32,
        literal: &Literal,
        quirk: &mut Option<Quirk>,
    ) -> Result<(), Fault> {
        let (items, is_list) = match &literal.kind {
            Kind::Tuple(items) => (items, false),
            Kind::List(items) => (items, true),
            _ => return Err((literal.offset, SyntaxError::FieldCount(1))),
        };
        let is_tuple = |item: &Literal| matches!(item.kind, Kind::Tuple(_));
        // Three tuples in a tuple could as well be the three fields of one entry.
        let are_entries =
            !items.is_empty() && items.iter().all(is_tuple) && (is_list || items.len() != 3);
        if are_entries {
            let has_company = is_list || items.len() > 1;
            quirk.get_or_insert(if has_company {
                Quirk::SeveralEntries
            } else {
                Quirk::TrailingComma
            });
            return items.iter().try_for_each(|entry| self.add(line, entry, quirk));
        }
        let [batch, query, blocks] = items.as_slice() else {
            return Err((literal.offset, SyntaxError::FieldCount(items.len())));
        };
        if is_list {
            quirk.get_or_insert(Quirk::SquareBrackets);
        }

        let count = batch
            .count("batch", 1, quirk)?
            .saturating_mul(query.count("query", 1, quirk)?)
            .saturating_mul(blocks.count("block count", 0, quirk)?);
        if count.max(1) > self.room() as u64 {
            return Err((literal.offset, SyntaxError::TooManyBuckets));
        }
        if count == 0 {
            self.empty_lines.push(line);
            return Ok(());
        }
        let [batches, queries, blocks] = [batch, query, blocks].map(Literal::values);
        for &batch in &batches {
            for &query in &queries {
                let row = blocks.iter().map(|&blocks| Shape::new(batch, query, blocks));
                self.entries.extend(row.map(|bucket| Entry { line, bucket }));
            }
        }
        Ok(())
    }
}

impl Literal {
    /// Checks a field and counts its values, without expanding it.
    fn count(
        &self,
        field: &'static str,
        least: i64,
        quirk: &mut Option<Quirk>,
    ) -> Result<u64, Fault> {
        let (smallest, count) = match &self.kind {
            &Kind::Number(value) => (value, 1),
            Kind::Range { count: 0, .. } => return Ok(0),
            &Kind::Range { start, step, count } => {
                (start.min(start + step * (count.cast_signed() - 1)), count)
            }
            Kind::List(items) => {
                if items.iter().any(|item| !matches!(item.kind, Kind::Number(_))) {
                    quirk.get_or_insert(Quirk::NestedList);
                }
                return items.iter().map(|item| item.count(field, least, quirk)).sum();
            }
            Kind::Tuple(_) => return Err((self.offset, SyntaxError::RoundBrackets)),
        };
        if smallest < least {
            return Err((self.offset, SyntaxError::TooSmall { field, value: smallest, least }));
        }
        Ok(count)
    }

    /// Visits the values of a field that [`count`](Self::count) has accepted.
    fn for_each(&self, visit: &mut impl FnMut(u32)) {
        match &self.kind {
            &Kind::Number(value) => visit(value as u32),
            &Kind::Range { start, step, count } => {
                (0..count.cast_signed()).for_each(|index| visit((start + step * index) as u32));
            }
            Kind::List(items) | Kind::Tuple(items) => {
                items.iter().for_each(|item| item.for_each(visit));
            }
        }
    }

    fn values(&self) -> Vec<u32> {
        let mut values = Vec::new();
        self.for_each(&mut |value| values.push(value));
        values
    }
}
