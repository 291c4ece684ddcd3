//! Splits text that arrives in pieces into lines, at both CR and LF.

use std::mem;

use crate::{MAX_RECORD_BYTES, ReadError};

#[derive(Debug, Default)]
pub(crate) struct Lines {
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
    /// The line in hand is too long, and is being dropped.
    dropping: bool,
    /// The line feeds so far.
    passed: u64,
}

impl Lines {
    /// Shows each line that `piece` completes to `visit`, with its number. Empty ones are left out.
    ///
    /// A line that is too long is an error, but the lines after it are still shown.
    pub(crate) fn push(
        &mut self,
        mut piece: &[u8],
        mut visit: impl FnMut(u64, &[u8]),
    ) -> Result<(), ReadError> {
        let mut outcome = Ok(());
        while !piece.is_empty() {
            let end = memchr::memchr2(b'\n', b'\r', piece);
            let (text, rest) = piece.split_at(end.unwrap_or(piece.len()));
            if !self.dropping && self.partial.len() + text.len() > MAX_RECORD_BYTES {
                outcome = outcome.and(Err(ReadError::RecordTooLong { line: self.passed + 1 }));
                (self.dropping, self.partial) = (true, Vec::new());
            }
            if !self.dropping {
                match end {
                    Some(_) if self.partial.is_empty() => self.show(text, &mut visit),
                    _ => self.partial.extend_from_slice(text),
                }
            }
            let Some((&ending, rest)) = rest.split_first() else { break };
            self.finish(&mut visit);
            self.passed += u64::from(ending == b'\n');
            piece = rest;
        }
        outcome
    }

    /// Ends the line in hand.
    #[inline]
    pub(crate) fn finish(&mut self, mut visit: impl FnMut(u64, &[u8])) {
        self.dropping = false;
        if !self.partial.is_empty() {
            let line = mem::take(&mut self.partial);
            self.show(&line, &mut visit);
        }
    }

    #[inline]
    fn show(&self, line: &[u8], visit: &mut impl FnMut(u64, &[u8])) {
        if !line.trim_ascii_start().is_empty() {
            visit(self.passed + 1, line);
        }
    }
}
