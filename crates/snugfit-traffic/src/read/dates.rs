//! Dates with times of day, in ISO 8601 and the other common spellings.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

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

/// Reads the dates of one input, which all put day and month in the same order.
#[derive(Debug)]
pub(super) struct Dates {
    /// Given, or learnt from the first date that makes sense only one way.
    order: Option<DateOrder>,
    /// The spelling of the date before, which is tried first.
    usual: Option<&'static str>,
}

impl Dates {
    pub(super) fn new(order: Option<DateOrder>) -> Self {
        Self { order, usual: None }
    }

    /// Microseconds since 1970 of an ISO 8601 date and time. One with no offset is taken as UTC.
    #[inline]
    pub(super) fn iso(text: &[u8]) -> Option<u64> {
        let pieces = Pieces::parse(text).ok()?;
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
        micros(pieces.date().to_datetime(pieces.time()?), offset)
    }

    /// The same for any other spelling.
    pub(super) fn spelled(&mut self, text: &[u8]) -> Result<u64, Fault> {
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
    let whole = u64::try_from(instant.as_second()).ok()?;
    Some(whole * 1_000_000 + (u64::try_from(instant.subsec_nanosecond()).ok()? + 500) / 1000)
}
