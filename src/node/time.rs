//! Instants, kept to the nanosecond.

use std::{fmt, str::FromStr};

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::Offset,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{invalid::Invalid, text::shortened};

/// An instant, in nanoseconds since 1970-01-01 UTC. The range covers the years 1678 to 2261.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// Reads a decimal count of Unix seconds digit by digit, since a float would blur the nanoseconds.
    pub(crate) fn from_seconds(number: &str) -> Result<Self, Invalid> {
        let plain = match number.contains(['e', 'E']) {
            true => &number.parse::<f64>().map_err(|_| unreadable(number))?.to_string(),
            false => number,
        };
        let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
        format!("{whole}{fraction:0<9.9}").parse().map(Self).map_err(|_| {
            let problem = "is not Unix seconds between the years 1678 and 2261";
            let shown = shortened(number);
            Invalid::field("time", format!("{shown} {problem}; if it is milliseconds, divide it by 1000"))
        })
    }
}

impl Time {
    /// Returns the number of the hour, counted from 1970, in which this time lies.
    #[cfg(feature = "cold")]
    pub(crate) fn hour(self) -> i64 {
        self.0.div_euclid(3_600_000_000_000)
    }

    /// Returns the first instant of the hour with this number, or the earliest time there is if that is later.
    #[cfg(feature = "history")]
    pub(crate) fn start_of_hour(hour: i64) -> Self {
        Self(hour.saturating_mul(3_600_000_000_000))
    }

    /// Returns how many seconds after `other` this time is, which is negative if it is before.
    #[cfg(feature = "report")]
    pub(crate) fn seconds_after(self, other: Self) -> f64 {
        (i128::from(self.0) - i128::from(other.0)) as f64 / 1e9
    }

    /// Returns how long after `earlier` this time is, or zero if it is not after it.
    pub(crate) fn since(self, earlier: Self) -> std::time::Duration {
        std::time::Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

impl FromStr for Time {
    type Err = Invalid;

    /// Parses RFC 3339 text, taken as UTC if it has no zone, or Unix seconds. It fails if the text is neither, or if
    /// the time is outside the years 1678 to 2261.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        // Eight digits are a date without its dashes.
        if text.bytes().take_while(u8::is_ascii_digit).count() > 8 && text.parse::<f64>().is_ok() {
            return Self::from_seconds(text);
        }
        let instant = text.parse::<Timestamp>().or_else(|_| {
            // A zone's name with no offset would be dropped silently.
            let local = text.parse::<DateTime>().ok().filter(|_| !text.contains('['));
            local.and_then(|local| Offset::UTC.to_timestamp(local).ok()).ok_or_else(|| unreadable(text))
        })?;
        i64::try_from(instant.as_nanosecond())
            .map(Self)
            .map_err(|_| Invalid::field("time", format!("{text:?} is outside the years 1678 to 2261")))
    }
}

/// The time that a user means by a text: a whole day or month in UTC, or else a single instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeSpan {
    /// The first instant.
    pub first: Time,
    /// The last instant, which is part of the span.
    pub last: Time,
}

impl FromStr for TimeSpan {
    type Err = Invalid;

    /// Parses a month such as `2026-03`, a date, or anything else that a [`Time`] is parsed from.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let month = format!("{text}-01").parse::<Date>().ok().filter(|_| text.len() == "2026-03".len());
        let day = text.parse::<Date>().ok().filter(|_| text.len() <= "2026-03-31".len());
        let (first, last) = match (month, day) {
            (Some(month), _) => (month.to_string(), format!("{}T23:59:59.999999999", month.last_of_month())),
            (_, Some(day)) => (day.to_string(), format!("{day}T23:59:59.999999999")),
            _ => (text.into(), text.into()),
        };
        let parse = |end: String| match end.parse() {
            Err(cause) if cause == unreadable(text) => {
                let expected = "a month, a date, RFC 3339 such as 2026-03-31T09:30:00Z, or Unix seconds";
                Err(Invalid::Shape(format!("{:?} is not {expected}", shortened(text))))
            }
            parsed => parsed,
        };
        Ok(Self { first: parse(first)?, last: parse(last)? })
    }
}

fn unreadable(text: &str) -> Invalid {
    let expected = "is neither RFC 3339, such as 2026-01-01T09:30:00Z, nor Unix seconds";
    Invalid::field("time", format!("{:?} {expected}", shortened(text)))
}

impl fmt::Display for Time {
    /// Writes the time as RFC 3339 in UTC. A precision sets the number of fractional digits, as in `{:.0}`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Timestamp::from_nanosecond(self.0.into()).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_instant_is_the_same_time() {
        for text in [
            "2023-10-27T08:30:00.25Z",
            "2023-10-27t08:30:00.250z",
            "2023-10-27 10:30:00.25+02:00",
            "2023-10-27T10:30:00.25+0200",
            "2023-10-27 08:30:00,25",
            " 1698395400.25 ",
        ] {
            assert_eq!(text.parse(), Ok(Time(1_698_395_400_250_000_000)), "{text}");
        }
    }

    #[test]
    fn a_date_is_a_whole_day_and_a_month_all_its_days() {
        for (text, first, last) in [
            ("2024-02", "2024-02-01T00:00:00Z", "2024-02-29T23:59:59.999999999Z"),
            (" 2026-03-31", "2026-03-31T00:00:00Z", "2026-03-31T23:59:59.999999999Z"),
            ("20260331", "2026-03-31T00:00:00Z", "2026-03-31T23:59:59.999999999Z"),
            ("2026-03-31 00:00", "2026-03-31T00:00:00Z", "2026-03-31T00:00:00Z"),
            ("1698395400", "2023-10-27T08:30:00Z", "2023-10-27T08:30:00Z"),
        ] {
            let span = text.parse::<TimeSpan>().unwrap();
            assert_eq!([span.first, span.last].map(|time| time.to_string()), [first, last]);
        }
    }

    #[test]
    fn seconds_keep_every_nanosecond() {
        assert_eq!(Time::from_seconds("1698395400.123456789"), Ok(Time(1_698_395_400_123_456_789)));
        assert_eq!(Time::from_seconds("-0.5"), Ok(Time(-500_000_000)));
        assert_eq!(Time::from_seconds("1.6983954e9"), Ok(Time(1_698_395_400_000_000_000)));
    }

    #[test]
    fn doubtful_times_are_refused() {
        for text in ["01/02/2024", "2024-01-01T00:00[Europe/Oslo]", "0001-01-01T00:00:00Z", "", "NaN"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
        assert!(Time::from_seconds("1698395400250").unwrap_err().to_string().contains("milliseconds"));
        assert!(Time::from_seconds("NaN").is_err());
    }

    #[test]
    fn the_extremes_print_and_read_back() {
        for time in [Time(i64::MIN), Time(-1), Time(0), Time(i64::MAX)] {
            assert_eq!(time.to_string().parse(), Ok(time));
        }
    }
}
