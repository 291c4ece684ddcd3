//! Parses one line as the few kinds of Python literal that a bucket file uses.

use super::{MAX_NESTING, MAX_RANGE_VALUES, Quirk, SyntaxError};
use crate::Shape;

/// An error with its byte offset.
pub(super) type Fault = (usize, SyntaxError);

pub(super) struct Literal {
    pub(super) offset: usize,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Number(i64),
    /// `count` values, none further from zero than `u32::MAX`.
    Range {
        start: i64,
        step: i64,
        count: u64,
    },
    List(Vec<Literal>),
    Tuple(Vec<Literal>),
}

/// Parses a trimmed line, and notes its first quirk unless there is one already.
pub(super) fn parse(line: &str, quirk: &mut Option<Quirk>) -> Result<Literal, Fault> {
    let mut parser = Parser { line, offset: 0, depth: 0, quirk };
    let (items, has_comma) = parser.items(None)?;
    Ok(group(0, items, has_comma))
}

/// Takes a faultless `(1, 128, 0)` and its line end from the start of `text`.
///
/// Long files are made of such lines, and they need no tree. Any other is left to [`parse`].
#[inline]
pub(super) fn plain_line(text: &str) -> Option<(Shape, &str)> {
    let mut rest = text.as_bytes();
    let mut number_after = |mark: u8| {
        rest = rest.strip_prefix(&[mark])?;
        rest = rest.strip_prefix(b" ").unwrap_or(rest);
        let &[first @ b'0'..=b'9', ref others @ ..] = rest else { return None };
        rest = others;
        let mut number = u32::from(first - b'0');
        while let (&[digit @ b'0'..=b'9', ref others @ ..], 1..100_000_000) = (rest, number) {
            (number, rest) = (number * 10 + u32::from(digit - b'0'), others);
        }
        Some(number)
    };
    let bucket = Shape::new(number_after(b'(')?, number_after(b',')?, number_after(b',')?);
    let rest = rest.strip_prefix(b")\n").or_else(|| rest.strip_prefix(b")\r\n"))?;
    (bucket.batch > 0 && bucket.query > 0).then(|| (bucket, &text[text.len() - rest.len()..]))
}

/// Round brackets make a tuple only with a comma.
fn group(offset: usize, mut items: Vec<Literal>, has_comma: bool) -> Literal {
    let only = if has_comma { None } else { items.pop() };
    only.unwrap_or(Literal { offset, kind: Kind::Tuple(items) })
}

struct Parser<'a> {
    line: &'a str,
    offset: usize,
    depth: usize,
    quirk: &'a mut Option<Quirk>,
}

impl<'a> Parser<'a> {
    /// Literals between commas, up to `close` or the end, and whether there was a comma.
    fn items(&mut self, close: Option<char>) -> Result<(Vec<Literal>, bool), Fault> {
        let (mut items, mut has_comma) = (Vec::new(), false);
        while self.peek() != close {
            items.push(self.literal()?);
            if self.peek() == Some(',') {
                self.offset += 1;
                has_comma = true;
            } else if self.peek() != close {
                return Err(self.unexpected(match close {
                    Some(')') => "a comma or )",
                    Some(_) => "a comma or ]",
                    None => "a comma or the end of the line",
                }));
            }
        }
        Ok((items, has_comma))
    }

    /// [`items`](Self::items), standing at their opening bracket.
    fn bracketed(&mut self, close: char) -> Result<(Vec<Literal>, bool), Fault> {
        if self.depth == MAX_NESTING {
            return Err((self.offset, SyntaxError::TooDeep));
        }
        (self.offset, self.depth) = (self.offset + 1, self.depth + 1);
        let items = self.items(Some(close))?;
        (self.offset, self.depth) = (self.offset + 1, self.depth - 1);
        Ok(items)
    }

    fn literal(&mut self) -> Result<Literal, Fault> {
        let (next, offset) = (self.peek(), self.offset);
        let kind = match next {
            Some('(') => {
                let (items, has_comma) = self.bracketed(')')?;
                return Ok(group(offset, items, has_comma));
            }
            Some('[') => Kind::List(self.bracketed(']')?.0),
            Some('0'..='9' | '+' | '-') => Kind::Number(self.number()?),
            _ => self.call()?,
        };
        Ok(Literal { offset, kind })
    }

    fn number(&mut self) -> Result<i64, Fault> {
        let offset = self.offset;
        let sign = self.line.as_bytes()[offset];
        self.offset += usize::from(!sign.is_ascii_digit());
        let word = self.word();
        let magnitude = match word.parse::<u32>() {
            Ok(value) if value == 0 || !word.starts_with('0') => Some(value),
            _ => self.unusual_number(word),
        };
        let magnitude = i64::from(magnitude.ok_or((offset, SyntaxError::BadNumber))?);
        Ok(if sign == b'-' { -magnitude } else { magnitude })
    }

    /// Other bases, `1_024`, `1024.0` and `08`.
    #[cold]
    fn unusual_number(&mut self, word: &str) -> Option<u32> {
        let (whole, fraction) = word.split_once('.').unwrap_or((word, ""));
        let (radix, digits) = match whole.split_at_checked(2).filter(|_| whole == word) {
            Some(("0x" | "0X", digits)) => (16, digits),
            Some(("0o" | "0O", digits)) => (8, digits),
            Some(("0b" | "0B", digits)) => (2, digits),
            _ => (10, whole),
        };
        if digits.split('_').any(str::is_empty) || fraction.bytes().any(|digit| digit != b'0') {
            return None;
        }
        let value = u32::from_str_radix(&digits.replace('_', ""), radix).ok()?;
        if digits == word && word.starts_with('0') && value != 0 {
            self.quirk.get_or_insert(Quirk::LeadingZero);
        }
        Some(value)
    }

    /// `range(…)`, or `list(…)` around one.
    fn call(&mut self) -> Result<Kind, Fault> {
        let (offset, quirk_before) = (self.offset, *self.quirk);
        let no_field = self.unexpected("a number, a list or a range");
        let name = self.word();
        let is_list = name == "list";
        if !(is_list || name.eq_ignore_ascii_case("range")) {
            return Err(no_field);
        }
        if self.peek() != Some('(') {
            return Err(self.unexpected("("));
        }
        let (arguments, _) = self.bracketed(')')?;
        *self.quirk = quirk_before;
        if !is_plain_range(&self.line[offset..self.offset]) {
            self.quirk.get_or_insert(Quirk::LooseRange);
        }

        let bad_range = (offset, SyntaxError::BadRange);
        let number = |argument: &Literal| match argument.kind {
            Kind::Number(value) => Ok(value),
            _ => Err(bad_range),
        };
        let (start, stop, step) = match (is_list, arguments.as_slice()) {
            (true, [Literal { kind: Kind::Range { start, step, count }, .. }]) => {
                return Ok(Kind::Range { start: *start, step: *step, count: *count });
            }
            (false, [stop]) => (0, number(stop)?, 1),
            (false, [start, stop]) => (number(start)?, number(stop)?, 1),
            (false, [start, stop, step]) => (number(start)?, number(stop)?, number(step)?),
            _ => return Err(bad_range),
        };
        if step == 0 {
            return Err(bad_range);
        }
        let distance = u64::try_from((stop - start) * step.signum()).unwrap_or(0);
        match distance.div_ceil(step.unsigned_abs()) {
            count @ ..=MAX_RANGE_VALUES => Ok(Kind::Range { start, step, count }),
            count => Err((offset, SyntaxError::LongRange(count))),
        }
    }

    fn word(&mut self) -> &'a str {
        let rest = &self.line[self.offset..];
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.');
        let length = rest.bytes().take_while(is_part).count();
        self.offset += length;
        &rest[..length]
    }

    /// The next character after any white space, or `None` at the end or a comment.
    #[inline]
    fn peek(&mut self) -> Option<char> {
        loop {
            match self.line[self.offset..].chars().next()? {
                '#' => return None,
                ' ' | '\t' | '\x0c' => self.offset += 1,
                space if space.is_whitespace() => {
                    self.quirk.get_or_insert(Quirk::OddSpace);
                    self.offset += space.len_utf8();
                }
                other => return Some(other),
            }
        }
    }

    fn unexpected(&mut self, expected: &'static str) -> Fault {
        let found = self.peek();
        (self.offset, SyntaxError::Unexpected { expected, found })
    }
}

/// Whether vllm-gaudi's pattern, which expands ranges before Python sees the line, matches.
fn is_plain_range(call: &str) -> bool {
    let is_decimal = |argument: &str| {
        let argument = argument.trim();
        let digits = argument.strip_prefix('-').unwrap_or(argument);
        !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit())
    };
    let arguments = call.strip_prefix("range(").and_then(|rest| rest.strip_suffix(')'));
    arguments.is_some_and(|list| list.contains(',') && list.split(',').all(is_decimal))
}
