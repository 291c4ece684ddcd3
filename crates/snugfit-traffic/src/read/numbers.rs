//! Numbers as people write them: `1024`, `1024.0`, `1.024E+03`, `1,024`, `1 024,5`.

use crate::scanner::digits;
use crate::{DecimalMark, Fault};

/// Spaces, apostrophes and underscores that group thousands whatever the decimal mark.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\'', '’', '_'];

/// Reads the numbers of one input, which all have the same decimal mark.
#[derive(Debug)]
pub(super) struct Numbers {
    /// Given, or learnt from the first number that makes sense only one way.
    pub(super) mark: Option<DecimalMark>,
}

impl Numbers {
    #[inline]
    pub(super) fn count(&mut self, text: &[u8], min: u64, max: u64) -> Result<u64, Fault> {
        // Beyond 2⁵³ a float cannot tell whole numbers apart.
        let exact = |value: f64| value.fract() == 0.0 && value < 9e15;
        let value = match digits(text) {
            Some(value) => Some(value),
            None => self.read(text, exact)?.map(|value| value as u64),
        };
        value.filter(|value| (min..=max).contains(value)).ok_or(Fault::NotCount { min, max })
    }

    /// A finite number of at least zero, or `None` if `text` is not one.
    pub(super) fn real(&mut self, text: &[u8]) -> Result<Option<f64>, Fault> {
        digits(text).map_or_else(|| self.read(text, |_| true), |value| Ok(Some(value as f64)))
    }

    #[inline(never)]
    fn read(&mut self, text: &[u8], fits: impl Fn(f64) -> bool) -> Result<Option<f64>, Fault> {
        let Ok(text) = str::from_utf8(text) else { return Ok(None) };
        let with = |mark| parse(text, mark).filter(|&v| v >= 0.0 && v.is_finite() && fits(v));
        if let Some(mark) = self.mark {
            return Ok(with(mark));
        }
        let (point, comma) = (with(DecimalMark::Point), with(DecimalMark::Comma));
        match (point, comma) {
            (Some(_), Some(_)) if point != comma => return Err(Fault::UnknownDecimalMark),
            (Some(_), None) => self.mark = Some(DecimalMark::Point),
            (None, Some(_)) => self.mark = Some(DecimalMark::Comma),
            _ => {}
        }
        Ok(point.or(comma))
    }
}

fn parse(text: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, grouper) = match mark {
        DecimalMark::Point => match text.parse() {
            Ok(value) => return Some(value),
            Err(_) => ('.', ','),
        },
        DecimalMark::Comma => (',', '.'),
    };
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let groups: Vec<_> = whole.split(|c| c == grouper || GROUPERS.contains(&c)).collect();
    let well_grouped = match &groups[..] {
        [first, rest @ ..] if !rest.is_empty() => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.iter().all(|group| group.len() == 3)
        }
        _ => true,
    };
    let point = if fraction.is_empty() { "" } else { "." };
    well_grouped.then(|| format!("{}{point}{fraction}", groups.concat()).parse().ok())?
}
