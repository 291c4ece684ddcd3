//! Dates with times of day, in ISO 8601 and the other common spellings.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::scanner::digits;
use crate::{DateOrder, Fault};

/// Spellings of a day, with the order that each assumes where there is a choice.
const DAYS: [(&str, Option<DateOrder>); 19] = {
    use DateOrder::{DayFirst, MonthFirst};
    [
        ("%Y-%m-%d", None),
        ("%Y/%m/%d", None),
        ("%Y.%m.%d", None),
        ("%d.%m.%Y", None),
        ("%d %b %Y", None),
        ("%d %B %Y", None),
        ("%d-%b-%Y", None),
        ("%d/%b/%Y", None),
        ("%b %d, %Y", None),
        ("%B %d, %Y", None),
        ("%b %d %Y", None),
        ("%a, %d %b %Y", None),
        ("%d.%m.%y", None),
        ("%d/%m/%Y", Some(DayFirst)),
        ("%d-%m-%Y", Some(DayFirst)),
        ("%d/%m/%y", Some(DayFirst)),
        ("%m/%d/%Y", Some(MonthFirst)),
        ("%m-%d-%Y", Some(MonthFirst)),
        ("%m/%d/%y", Some(MonthFirst)),
    ]
};
/// Longest first, since a shorter one would match the start of a longer.
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const BEFORE_SECONDS: usize = "2026-03-24 09:00:".len();

/// Reads the dates of one input, which all put day and month in the same order.
#[derive(Debug)]
pub(super) struct Dates {
    /// Given, or learnt from the first date that makes sense only one way.
    order: Option<DateOrder>,
    /// The spelling of the date before, which is tried first.
    usual: Option<&'static str>,
    /// That of the ISO date before.
    minute: Option<Minute>,
}

impl Dates {
    pub(super) fn new(order: Option<DateOrder>) -> Self {
        Self { order, usual: None, minute: None }
    }

    /// Microseconds since 1970, or `None` if `text` does not look like a date with a time of day.
    /// One with no offset is taken as UTC.
    #[inline]
    pub(super) fn read(&mut self, text: &[u8]) -> Option<Result<u64, Fault>> {
        if let Some(found) = self.minute.as_ref().and_then(|minute| minute.read(text)) {
            return Some(Ok(found));
        }
        let is_date = text.contains(&b':') || text.get(8) == Some(&b'T');
        is_date.then(|| self.iso(text).map_or_else(|| self.spelled(text), Ok))
    }

    fn iso(&mut self, text: &[u8]) -> Option<u64> {
        let pieces = Pieces::parse(text).ok()?;
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
        let found = micros(pieces.date().to_datetime(pieces.time()?), offset)?;
        self.minute = Minute::of(text, found);
        Some(found)
    }

    fn spelled(&mut self, text: &[u8]) -> Result<u64, Fault> {
        if let Some(found) = self.usual.and_then(|day| parse(text, day)) {
            return Ok(found);
        }
        let allowed = |order: Option<_>| order.zip(self.order).is_none_or(|(a, b)| a == b);
        let mut readings = (DAYS.into_iter().filter(|&(_, order)| allowed(order)))
            .filter_map(|(day, order)| Some((parse(text, day)?, day, order)));
        let (found, day, order) = readings.next().ok_or(Fault::NotTime)?;
        match order.and_then(|_| readings.next()) {
            None => (self.order, self.usual) = (order.or(self.order), Some(day)),
            Some((other, ..)) if other != found => return Err(Fault::UnknownDateOrder),
            Some(_) => {}
        }
        Ok(found)
    }
}

/// An ISO date without its seconds. In a busy trace thousands of rows in a row differ only in
/// those, and parsing each in full would take a third of the reading time.
#[derive(Debug)]
struct Minute {
    before: [u8; BEFORE_SECONDS],
    zone: Vec<u8>,
    start: u64,
}

impl Minute {
    /// `micros` is what `text` stands for.
    fn of(text: &[u8], micros: u64) -> Option<Self> {
        let (&before, rest) = text.split_first_chunk::<BEFORE_SECONDS>()?;
        let [_, _, _, _, b'-', .., b':', _, _, b':'] = before else { return None };
        let length = rest.iter().take_while(|byte| b"0123456789.,".contains(byte)).count();
        let (seconds, zone) = rest.split_at(length);
        Some(Self { before, zone: zone.to_vec(), start: micros.checked_sub(elapsed(seconds)?)? })
    }

    #[inline]
    fn read(&self, text: &[u8]) -> Option<u64> {
        let seconds = text.strip_prefix(&self.before)?.strip_suffix(&*self.zone)?;
        Some(self.start + elapsed(seconds)?)
    }
}

/// The microseconds in `07` or `07.25`.
#[inline]
fn elapsed(seconds: &[u8]) -> Option<u64> {
    let (whole, nanos) = match seconds.split_at_checked(2)? {
        (whole, []) => (whole, 0),
        (whole, [b'.', fraction @ ..]) if fraction.len() <= 9 => {
            (whole, digits(fraction)? * 10_u64.pow(9 - fraction.len() as u32))
        }
        _ => return None,
    };
    digits(whole).filter(|&whole| whole < 60).map(|whole| rounded(whole, nanos))
}

fn parse(text: &[u8], day: &str) -> Option<u64> {
    let (date, length) = BrokenDownTime::parse_prefix(day, text).ok()?;
    let date = date.to_date().ok()?;
    let rest = &text[length..];
    let separator = rest.iter().take_while(|byte| b" T,@:".contains(byte)).count();
    let rest = rest.get(separator..).filter(|_| separator > 0)?;
    let (time, zone) = CLOCKS.iter().find_map(|clock| time_of_day(rest, clock))?;
    let offset = match zone.trim_ascii() {
        b"" | b"Z" | b"UTC" | b"GMT" => Offset::UTC,
        zone => {
            ["%z", "%:::z"].iter().find_map(|form| strtime::parse(form, zone).ok())?.offset()?
        }
    };
    micros(date.to_datetime(time), offset)
}

fn time_of_day<'a>(text: &'a [u8], clock: &str) -> Option<(Time, &'a [u8])> {
    let (time, length) = BrokenDownTime::parse_prefix(clock, text).ok()?;
    Some((time.to_time().ok()?, &text[length..]))
}

#[inline]
fn micros(civil: DateTime, offset: Offset) -> Option<u64> {
    let instant = offset.to_timestamp(civil).ok()?;
    Some(rounded(
        instant.as_second().try_into().ok()?,
        instant.subsec_nanosecond().try_into().ok()?,
    ))
}

/// In microseconds.
#[inline]
fn rounded(seconds: u64, nanos: u64) -> u64 {
    seconds * 1_000_000 + (nanos + 500) / 1000
}

#[test]
fn a_date_is_read_the_same_whatever_came_before() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut dates = Dates::new(None);
    let (mut start, mut zone, mut sound) = ("", "", 0);
    for row in 0..20_000 {
        if row % 8 == 0 {
            let starts =
                ["2026-03-24 09:00:", "2026-03-24T23:59:", "1970-01-01 00:00:", "20260324T09:00:"];
            start = random.choice(starts).unwrap();
            zone =
                random.choice(["", "Z", "+00:00", "-05:30", "+01", ",5Z", " PM", "[UTC]"]).unwrap();
        }
        let fraction: String = (0..random.usize(..11)).map(|_| random.digit(10)).collect();
        let mark =
            if fraction.is_empty() { "" } else { random.choice([".", ".", ",", ""]).unwrap() };
        let text = format!("{start}{:02}{mark}{fraction}{zone}", random.u8(..64));
        let alone = Dates::new(None).read(text.as_bytes());
        assert_eq!(dates.read(text.as_bytes()), alone, "{text}");
        sound += u32::from(matches!(alone, Some(Ok(_))));
    }
    assert!(sound > 5000);
}
