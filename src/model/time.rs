//! Instants.

use std::fmt;
use std::str::FromStr;

use jiff::fmt::temporal::Pieces;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::read::{Scalar, Token};

/// An instant in RFC 3339 form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = DateTime, example = "2026-01-05T10:00:00Z")]
pub struct Time(i64);

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;

impl Time {
    /// Before anything with a timestamp: when an object without one was made.
    pub const LONG_AGO: Self = Self(i64::MIN);

    pub const UNIX_EPOCH: Self = Self(0);

    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    pub const fn from_unix_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub fn unix_millis(self) -> i64 {
        self.0
    }

    pub fn plus(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds.saturating_mul(1000)))
    }

    pub fn seconds_since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0) / 1000
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // jiff's range ends on 9999-12-30, a day before the date that people write for "never".
        let is_beyond_range = || Pieces::parse(text).is_ok_and(|it| it.date().year() == 9999 && it.offset().is_some());
        match text.parse::<jiff::Timestamp>() {
            Ok(instant) => Ok(Self(instant.as_millisecond())),
            Err(_) if is_beyond_range() => Ok(Self(jiff::Timestamp::MAX.as_second() * 1000)),
            Err(_) => Err(format!("{text:.60} is not a time with an offset; write it like 2026-01-05T10:00:00Z")),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let nearest = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(nearest).fmt(formatter)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::read::deserialize(deserializer)
    }
}

impl Scalar for Time {
    const EXPECTED: &str = "a time such as 2026-01-05T10:00:00Z";

    fn from_token(token: Token) -> Result<Self, String> {
        token.text().parse()
    }
}
