//! Lengths of time in a log's settings, such as how long ago an epoch must have been sealed.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, SettingError},
    node::Time,
};

/// A length of time in whole seconds, written like `90s`, `12h`, `30d` or `2 weeks`. A day is 24 hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Age(u64);

impl Age {
    /// An age of zero seconds.
    pub const ZERO: Self = Self(0);

    /// Returns whether at least this much time lies between `since` and `now`. An age of zero has always passed, even
    /// if the clock has gone back.
    pub(crate) fn has_passed(self, since: Time, now: Time) -> bool {
        now.since(since).as_secs() >= self.0
    }

    /// Returns `now` minus this age, saturating at the earliest time that can be represented.
    pub fn before(self, now: Time) -> Time {
        Time(now.0.saturating_sub_unsigned(self.0.saturating_mul(1_000_000_000)))
    }

    /// Parses an age such as `30d`, for a setting that decides how long data is kept. It fails if the text is not an
    /// age, or is a number with a bare `m`, which a reader may take for months.
    pub fn parse_unambiguous(text: &str) -> Result<Self, Error> {
        match text.trim().strip_suffix(['m', 'M']).filter(|number| number.trim().parse::<f64>().is_ok()) {
            Some(number) => Err(SettingError::AmbiguousAge(number.trim().into()).into()),
            None => text.parse(),
        }
    }
}

impl From<Age> for Duration {
    fn from(age: Age) -> Self {
        Self::from_secs(age.0)
    }
}

impl From<Duration> for Age {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs())
    }
}

impl FromStr for Age {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = if text.trim() == "0" { "0s" } else { text.trim() };
        let duration =
            text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        duration
            .and_then(Duration::try_from)
            .map(Self::from)
            .map_err(|_| Error::from(SettingError::InvalidAge))
    }
}

impl fmt::Display for Age {
    /// Writes the age in the largest unit that divides it exactly. With `{:#}`, minutes are written `min`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(86_400, "d"), (3600, "h"), (60, if f.alternate() { "min" } else { "m" })];
        let whole = units.into_iter().find(|&(seconds, _)| self.0 > 0 && self.0.is_multiple_of(seconds));
        let (seconds, unit) = whole.unwrap_or((1, "s"));
        write!(f, "{}{unit}", self.0 / seconds)
    }
}

impl From<Age> for String {
    fn from(age: Age) -> Self {
        age.to_string()
    }
}

impl TryFrom<String> for Age {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// An interval that can be turned off. It is written as an [`Age`], or as `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct AgeOrOff(pub Option<Age>);

impl AgeOrOff {
    pub const ONE_SECOND: Self = Self(Some(Age(1)));

    /// Parses `off`, or an age such as `30d`. It fails for other text, and for a number with a bare `m`, which a reader
    /// may take for months.
    #[cfg(feature = "cli")]
    pub fn parse_unambiguous(text: &str) -> Result<Self, Error> {
        Ok(Self(if text.eq_ignore_ascii_case("off") { None } else { Some(Age::parse_unambiguous(text)?) }))
    }
}

impl FromStr for AgeOrOff {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(Self(if text.eq_ignore_ascii_case("off") { None } else { Some(text.parse()?) }))
    }
}

impl fmt::Display for AgeOrOff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(age) => age.fmt(f),
            None => f.write_str("off"),
        }
    }
}

impl From<AgeOrOff> for String {
    fn from(interval: AgeOrOff) -> Self {
        interval.to_string()
    }
}

impl TryFrom<String> for AgeOrOff {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
