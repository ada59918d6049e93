//! How ORC stores time.
//!
//! A timestamp is a count of seconds since 2015 began in the writer's time zone, and a count of
//! nanoseconds. The low three bits of the latter, unless zero, are one less than the number of
//! trailing decimal zeros that were dropped.
//!
//! Java's writer rounded milliseconds towards zero to get seconds, and that became the format:
//! before 1970, a value with a fraction of a millisecond or more is stored one second late. In the
//! last second of 1969 this yields second 0, which no reader can tell from the first of 1970.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{OffsetComponents, Tz};

use crate::error::{Error, Result, corrupt, invalid, unsupported};

pub(crate) const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub(crate) const NANOS_PER_MILLI: i64 = 1_000_000;
pub(crate) const SECONDS_PER_DAY: i64 = 86_400;
/// 15 October 1582.
pub(crate) const FIRST_GREGORIAN_DAY: i64 = -141_427;

const START_OF_1900: i64 = -2_208_988_800;
const START_OF_2015: i64 = 1_420_070_400;
/// `chrono_tz` lists no changes of offset after this year.
const LAST_LISTED_YEAR: i32 = 2099;
/// Beyond any timestamp that Arrow holds, and far from overflow.
const MAX_SECONDS: u64 = 1 << 53;

/// The stored seconds and nanoseconds of a time in UTC.
pub(crate) fn encode(seconds: i64, nanos: i64) -> Result<(i64, i64)> {
    let is_late = seconds < 0 && nanos >= NANOS_PER_MILLI;
    if is_late && seconds == -1 {
        return Err(invalid(format!(
            "1969-12-31 23:59:59.{nanos:09} would read back a second later, \
             like every time from 1969-12-31 23:59:59.001 until 1970"
        )));
    }
    let mut packed = nanos << 3;
    if nanos != 0 && nanos % 100 == 0 {
        let (mut digits, mut code) = (nanos / 100, 1);
        while digits % 10 == 0 && code < 7 {
            (digits, code) = (digits / 10, code + 1);
        }
        packed = digits << 3 | code;
    }
    Ok((seconds + i64::from(is_late) - START_OF_2015, packed))
}

/// A writer's time zone, by the name that Java gives it.
#[derive(Clone, Copy, Debug)]
pub struct Zone(Rules);

#[derive(Clone, Copy, Debug)]
enum Rules {
    Fixed(i64),
    Listed { zone: Tz, is_old_java: bool },
}

impl Zone {
    /// `is_old_java` says that the writer used `java.util.TimeZone`, which knows no history before
    /// 1900 and uses today's standard time for it.
    pub fn named(name: &str, is_old_java: bool) -> Result<Self> {
        let listed = || Some(Rules::Listed { zone: name.parse().ok()?, is_old_java });
        let rules = fixed_offset(name).map(Rules::Fixed).or_else(listed);
        rules.map(Self).ok_or_else(|| unknown_zone(name))
    }

    /// The seconds by which its clocks were ahead of UTC, at a time in seconds since 1970. `None`
    /// if that is hundreds of thousands of years off.
    pub fn offset_at(&self, instant: i64) -> Option<i64> {
        match self.0 {
            Rules::Fixed(offset) => Some(offset),
            Rules::Listed { zone, is_old_java: true } if instant < START_OF_1900 => {
                let latest = NaiveDate::from_yo_opt(LAST_LISTED_YEAR, 1)?;
                Some(zone.offset_from_utc_date(&latest).base_utc_offset().num_seconds())
            }
            Rules::Listed { zone, .. } => {
                let time = in_listed_year(DateTime::from_timestamp(instant, 0)?.naive_utc())?;
                Some(zone.offset_from_utc_datetime(&time).fix().local_minus_utc().into())
            }
        }
    }
}

fn unknown_zone(name: &str) -> Error {
    unsupported(format!("writer time zone {name:?}"))
}

/// What the writer's clock showed for the timestamps that it stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    zone: Zone,
    offset_in_2015: i64,
}

impl Clock {
    pub(crate) const UTC: Self = Self { zone: Zone(Rules::Fixed(0)), offset_in_2015: 0 };

    pub(crate) fn in_zone(name: &str, is_java: bool) -> Result<Self> {
        let zone = Zone::named(name, is_java)?;
        let offset_in_2015 = match zone.0 {
            Rules::Fixed(offset) => offset,
            Rules::Listed { zone, .. } => {
                let start = zone.with_ymd_and_hms(2015, 1, 1, 0, 0, 0).earliest();
                START_OF_2015 - start.ok_or_else(|| unknown_zone(name))?.timestamp()
            }
        };
        Ok(Self { zone, offset_in_2015 })
    }

    /// Seconds since the clock showed 1970, and nanoseconds.
    pub(crate) fn decode(&self, seconds: i64, packed: i64) -> Result<(i64, i64)> {
        const DROPPED: [i64; 8] =
            [1, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
        // Some writers give times before 1970 a negative fraction.
        let nanos = (packed >> 3).saturating_mul(DROPPED[(packed & 7) as usize]);
        if nanos.unsigned_abs() >= NANOS_PER_SECOND as u64 || seconds.unsigned_abs() > MAX_SECONDS {
            return Err(corrupt("a timestamp is out of range"));
        }
        let mut instant = seconds + START_OF_2015 - self.offset_in_2015;
        instant -= i64::from(instant < 0 && nanos >= NANOS_PER_MILLI);
        let offset = self.zone.offset_at(instant);
        Ok((instant + offset.ok_or_else(|| corrupt("a timestamp is out of range"))?, nanos))
    }
}

/// Summer time goes on after the listed years, on the same days as in a year with the same
/// calendar.
fn in_listed_year(time: NaiveDateTime) -> Option<NaiveDateTime> {
    if time.year() <= LAST_LISTED_YEAR {
        return Some(time);
    }
    let mut candidates = (1970..=LAST_LISTED_YEAR).rev().filter_map(|year| time.with_year(year));
    candidates.find(|candidate| candidate.weekday() == time.weekday())
}

/// The offset of UTC under its usual names, or of a name like Java's `GMT+05:30` or `-05:00`.
fn fixed_offset(name: &str) -> Option<i64> {
    if matches!(name, "" | "Z" | "UTC" | "GMT" | "Etc/UTC") {
        return Some(0);
    }
    let (sign, time) = name.strip_prefix("GMT").unwrap_or(name).split_at_checked(1)?;
    let (hours, minutes) = time.split_once(':')?;
    let minutes =
        i64::from(hours.parse::<u8>().ok()?) * 60 + i64::from(minutes.parse::<u8>().ok()?);
    match sign {
        "+" => Some(minutes * 60),
        "-" => Some(minutes * -60),
        _ => None,
    }
}

/// The proleptic Gregorian day with the year, month and day that `day` has in the hybrid calendar,
/// which is Julian until October 1582.
pub fn rebase_hybrid_day(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Counting years from 1 March puts the leap day, where the calendars part, last.
    const JULIAN_MARCH_OF_YEAR_0: i64 = -719_470;
    let year = (4 * (day - JULIAN_MARCH_OF_YEAR_0) + 3).div_euclid(1461);
    day + 2 - year.div_euclid(100) + year.div_euclid(400)
}
