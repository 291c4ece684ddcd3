//! Picks words and numbers out of a line that need not be valid UTF-8.

use std::str::FromStr;

use memchr::memmem;

/// The unread part of a line. A method that finds nothing consumes nothing but spaces.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scanner<'a>(pub(crate) &'a [u8]);

impl<'a> Scanner<'a> {
    /// The text after the first `label`.
    pub(crate) fn after(self, label: &str) -> Option<Self> {
        memmem::find(self.0, label.as_bytes()).map(|at| Self(&self.0[at + label.len()..]))
    }

    /// Consumes `expected`, after any spaces.
    #[inline]
    pub(crate) fn expect(&mut self, expected: &str) -> Option<()> {
        self.0 = self.0.trim_ascii_start();
        self.0 = self.0.strip_prefix(expected.as_bytes())?;
        Some(())
    }

    /// Consumes `expected` if it comes next, and says whether it did.
    #[inline]
    pub(crate) fn eat(&mut self, expected: &str) -> bool {
        self.expect(expected).is_some()
    }

    /// Consumes the longest run of bytes that are `wanted`, after any spaces.
    #[inline]
    pub(crate) fn run(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let text = self.0.trim_ascii_start();
        let run;
        (run, self.0) = text.split_at(text.iter().take_while(|&&byte| wanted(byte)).count());
        run
    }

    /// Consumes letters, digits and underscores.
    #[inline]
    pub(crate) fn word(&mut self) -> &'a [u8] {
        self.run(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    /// Consumes digits, and returns their value if it fits.
    #[inline]
    pub(crate) fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        digits(self.run(|byte| byte.is_ascii_digit()))?.try_into().ok()
    }

    /// Consumes and parses everything up to the next space.
    pub(crate) fn token<T: FromStr>(&mut self) -> Option<T> {
        str::from_utf8(self.run(|byte| !byte.is_ascii_whitespace())).ok()?.parse().ok()
    }
}

/// The value of one or more digits and nothing else.
#[inline]
pub(crate) fn digits(text: &[u8]) -> Option<u64> {
    let (first, rest) = text.split_first()?;
    let digit = |byte: &u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
    rest.iter().try_fold(digit(first)?, |sum, byte| sum.checked_mul(10)?.checked_add(digit(byte)?))
}
