//! Hours of the week.

use std::str::FromStr;

use serde::{Serialize, Serializer};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use super::read::{Scalar, Token};
use super::{Text, Time};

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const MINUTES_A_DAY: i64 = 24 * 60;
/// The Unix epoch was on a Thursday.
const FIRST_DAY: i64 = 3;

/// Hours in UTC, on every day or on a range of days. Hours that pass midnight belong to the day on which they begin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hours {
    text: Text,
    first_day: i64,
    days: i64,
    first_minute: i64,
    minutes: i64,
}

impl Hours {
    pub fn contain(&self, time: Time) -> bool {
        let since_start = time.unix_millis().div_euclid(60_000) - self.first_minute;
        let day = since_start.div_euclid(MINUTES_A_DAY) + FIRST_DAY;
        (day - self.first_day).rem_euclid(7) < self.days && since_start.rem_euclid(MINUTES_A_DAY) < self.minutes
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn parse(text: &str) -> Option<Self> {
        let (days, times) = text.trim().rsplit_once(' ').unwrap_or(("mon-sun", text.trim()));
        let (first_day, last_day) = days.trim().split_once('-').unwrap_or((days.trim(), days.trim()));
        let first_day = day(first_day)?;
        let (from, to) = times.split_once('-')?;
        let first_minute = minute(from)?;
        let length = minute(to)? - first_minute;
        (length != 0 && first_minute < MINUTES_A_DAY).then_some(Self {
            text: text.into(),
            first_day,
            days: (day(last_day)? - first_day).rem_euclid(7) + 1,
            first_minute,
            minutes: if length > 0 { length } else { length + MINUTES_A_DAY },
        })
    }
}

fn day(name: &str) -> Option<i64> {
    DAYS.iter().position(|day| day.eq_ignore_ascii_case(name)).map(|day| day as i64)
}

fn minute(time: &str) -> Option<i64> {
    let (hour, minute) = time.split_once(':').unwrap_or((time, "0"));
    let minute = minute.parse::<u8>().ok().filter(|minute| *minute < 60)?;
    Some(60 * i64::from(hour.parse::<u8>().ok()?) + i64::from(minute)).filter(|total| *total <= MINUTES_A_DAY)
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| format!("{text:.60} is not {}", Self::EXPECTED))
    }
}

impl Serialize for Hours {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl PartialSchema for Hours {
    fn schema() -> RefOr<Schema> {
        let (day, time) = (DAYS.join("|"), "([01]?[0-9]|2[0-3])(:[0-5][0-9])?");
        let pattern = format!("^(({day})(-({day}))? )?{time}-({time}|24(:00)?)$");
        let about = format!("{}. The two times must differ.", Self::EXPECTED);
        ObjectBuilder::new().schema_type(Type::String).pattern(Some(pattern)).description(Some(about)).into()
    }
}

impl ToSchema for Hours {}

impl Scalar for Hours {
    const EXPECTED: &str = "hours in UTC such as 22-6, sat 0-24 or mon-fri 08:30-18";

    fn from_token(token: Token) -> Result<Self, String> {
        token.text().parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_may_pass_midnight_and_days_the_weekend() {
        // The fifth is a Monday.
        let holds = |hours: &str, time: &str| {
            hours.parse::<Hours>().unwrap().contain(format!("2026-01-{time}:00Z").parse().unwrap())
        };
        assert!(holds("mon-fri 08:30-18", "05T08:30") && holds("Mon-Fri 08:30-18", "09T17:59"));
        assert!(!holds("mon-fri 08:30-18", "05T18:00") && !holds("mon-fri 08:30-18", "10T12:00"));
        assert!(holds("fri 22-6", "10T05:59") && !holds("fri 22-6", "09T05:59") && holds("22-6", "09T05:59"));
        assert!(holds("sat-mon 0-24", "05T23:59") && !holds("sat-mon 0-24", "06T00:00"));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "8", "8-8", "8-25", "8:60-9", "24-3", "monday 8-9", "mon-fri", "mon- 8-9"] {
            assert!(text.parse::<Hours>().is_err(), "{text}");
        }
    }
}
