//! Splits text that arrives in pieces into JSON objects: JSON Lines, or an array that may never end.

use serde::Deserialize;

use crate::{MAX_RECORD_BYTES, ReadError};

/// An unfinished object up to this size is parsed again with every piece. A larger one waits
/// until it has doubled, which keeps the work linear.
const EAGER_BYTES: usize = 64 << 10;

/// The next thing in the text.
#[derive(Debug)]
pub(crate) enum Item<'a, T> {
    Object(T),
    /// Text outside any object.
    Stray(&'a [u8]),
    Malformed(serde_json::Error),
    /// An object beyond [`MAX_RECORD_BYTES`], which has been dropped.
    TooLong,
    /// An object that the end of the text cuts short.
    CutOff,
}

#[derive(Debug)]
pub(crate) struct Objects {
    buffer: Vec<u8>,
    /// Where the latest item starts, and where the next is looked for.
    start: usize,
    next: usize,
    /// The unread bytes needed before parsing is tried again.
    wanted: usize,
    /// The byte at which reading resumes after a fault, and whether it is being looked for.
    resume_at: u8,
    lost: bool,
    /// The line and column, from 1 and 0, of the buffer's byte at `counted`.
    counted: usize,
    line: u64,
    column: usize,
}

impl Objects {
    pub(crate) fn new(resume_at: u8) -> Self {
        let buffer = Vec::new();
        Self {
            buffer,
            start: 0,
            next: 0,
            wanted: 0,
            resume_at,
            lost: false,
            counted: 0,
            line: 1,
            column: 0,
        }
    }

    pub(crate) fn push(&mut self, piece: &[u8]) {
        self.start = self.next;
        self.position();
        self.buffer.drain(..self.next);
        (self.start, self.next, self.counted) = (0, 0, 0);
        self.buffer.extend_from_slice(piece);
    }

    /// The next item, or `None` if more text is needed. `ended` says that there will be none.
    pub(crate) fn next<'a, T: Deserialize<'a>>(&'a mut self, ended: bool) -> Option<Item<'a, T>> {
        if self.lost {
            let found = memchr::memchr(self.resume_at, &self.buffer[self.next..]);
            self.next = found.map_or(self.buffer.len(), |at| self.next + at);
            self.lost = found.is_none();
        }
        let is_between = |byte: &&u8| byte.is_ascii_whitespace() || b",[]".contains(byte);
        self.next += self.buffer[self.next..].iter().take_while(is_between).count();
        self.start = self.next;
        let text = &self.buffer[self.start..];
        if text.is_empty() || !ended && text.len() < self.wanted {
            return None;
        }
        self.wanted = 0;
        if text[0] != b'{' {
            // Three bytes are enough to tell a comment or a code fence.
            self.lost = ended || text.len() >= 3;
            return self.lost.then_some(Item::Stray(text));
        }

        let mut values = serde_json::Deserializer::from_slice(text).into_iter();
        let (item, length) = match values.next()? {
            Ok(object) => (Item::Object(object), values.byte_offset()),
            Err(error) if !is_unfinished(text, &error, ended) => {
                // A record that was cut short is only found out on the line of the next one.
                let length = line_start(text, &error);
                self.lost = length == 0;
                let faulty = error.column().saturating_sub(1).clamp(1, text.len());
                (Item::Malformed(error), if self.lost { faulty } else { length })
            }
            Err(_) if text.len() > MAX_RECORD_BYTES => {
                self.lost = true;
                (Item::TooLong, text.len())
            }
            Err(_) if ended => (Item::CutOff, text.len()),
            Err(_) => {
                if text.len() > EAGER_BYTES {
                    self.wanted = (2 * text.len()).min(MAX_RECORD_BYTES + 1);
                }
                return None;
            }
        };
        self.next += length;
        Some(item)
    }

    /// The line and column, from 1 and 0, at which the latest item starts.
    pub(crate) fn position(&mut self) -> (u64, usize) {
        let passed = &self.buffer[self.counted..self.start];
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.column = match memchr::memrchr(b'\n', passed) {
            Some(at) => passed.len() - at - 1,
            None => self.column.saturating_add(passed.len()),
        };
        self.counted = self.start;
        (self.line, self.column)
    }

    /// The error for the latest item, which was [`Item::TooLong`].
    pub(crate) fn too_long(&mut self) -> ReadError {
        ReadError::RecordTooLong { line: self.position().0 }
    }
}

/// Whether more text could mend `error` or, if more is to come, move it.
fn is_unfinished(text: &[u8], error: &serde_json::Error, ended: bool) -> bool {
    // In a field that it skips, serde_json calls a number that stops after `1.` invalid.
    let in_number = error.is_syntax() && text.last().is_some_and(|byte| b".eE+-".contains(byte));
    // It also places a wrong field's error after all the white space that follows.
    let may_change = in_number || !ended;
    error.is_eof() || may_change && line_start(text, error) + error.column() >= text.len()
}

/// Where the line that holds `error` starts.
fn line_start(text: &[u8], error: &serde_json::Error) -> usize {
    text.split_inclusive(|&byte| byte == b'\n').take(error.line() - 1).map(<[u8]>::len).sum()
}
