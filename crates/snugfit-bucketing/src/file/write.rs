//! Writes buckets in the syntax of a bucket file.

use std::fmt;

use super::{BucketFileError, Entry, Header, MAX_RANGE_VALUES};
use crate::{BucketSet, Plan, Shape};

impl Plan {
    /// The text of a bucket file with exactly these buckets.
    ///
    /// ```
    /// use snugfit_bucketing::{BucketFile, Header, Limits, Settings};
    ///
    /// let limits = Limits::default();
    /// let plan = Settings::default().plan(&limits)?;
    /// let file: BucketFile = plan.to_bucket_file(&Header::new(limits))?.parse()?;
    /// assert_eq!((file.plan(), file.header().limits.build()?), (plan, limits));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a bucket would not be read back as it is, such as a prompt bucket with a query of 1.
    pub fn to_bucket_file(&self, header: &Header) -> Result<String, BucketFileError> {
        self.check_writable().map(|()| format!("{header}{self}"))
    }

    pub(crate) fn check_writable(&self) -> Result<(), BucketFileError> {
        let unwritable = self.iter().find(|&(phase, bucket)| {
            bucket.batch == 0 || bucket.query == 0 || Entry { line: 0, bucket }.phase() != phase
        });
        match unwritable {
            Some((phase, bucket)) => Err(BucketFileError::Unwritable { phase, bucket }),
            None => Ok(()),
        }
    }
}

/// The body of a bucket file: each phase under a comment that counts its buckets.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { prompt, decode } = self;
        write!(f, "# Prompt buckets (batch, query, context blocks): {}\n{prompt}", prompt.len())?;
        write!(f, "# Decode buckets (batch, 1, blocks): {}\n{decode}", decode.len())
    }
}

/// Lines of a bucket file, one or a few for each row.
impl fmt::Display for BucketSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for row in self.rows().flat_map(|row| row.chunks(MAX_RANGE_VALUES as usize)) {
            let (start, length) = longest_progression(row);
            let (before, rest) = row.split_at(start);
            let (progression, after) = rest.split_at(length);
            let last = progression[length - 1];
            match last.blocks.checked_add(1) {
                Some(stop) if length >= SHORTEST_RANGE => {
                    let first = progression[0].blocks;
                    let step = progression[1].blocks - first;
                    write_list(f, before)?;
                    writeln!(
                        f,
                        "({}, {}, range({first}, {stop}, {step}))",
                        last.batch, last.query
                    )?;
                    write_list(f, after)?;
                }
                _ => write_list(f, row)?,
            }
        }
        Ok(())
    }
}

/// Fewer values are easier to read as a list.
const SHORTEST_RANGE: usize = 16;

/// The start and length of the longest run of evenly spaced blocks.
fn longest_progression(row: &[Shape]) -> (usize, usize) {
    let step = |index: usize| row[index].blocks - row[index - 1].blocks;
    let (mut longest, mut start) = ((0, 1), 0);
    for index in 1..row.len() {
        if step(index) != step(start + 1) {
            start = index - 1;
        }
        if index + 1 - start > longest.1 {
            longest = (start, index + 1 - start);
        }
    }
    longest
}

fn write_list(f: &mut fmt::Formatter<'_>, row: &[Shape]) -> fmt::Result {
    match row {
        [] => Ok(()),
        [only] => writeln!(f, "{only}"),
        [first, rest @ ..] => {
            write!(f, "({}, {}, [{}", first.batch, first.query, first.blocks)?;
            rest.iter().try_for_each(|bucket| write!(f, ", {}", bucket.blocks))?;
            writeln!(f, "])")
        }
    }
}
