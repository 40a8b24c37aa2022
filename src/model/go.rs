//! Values in Go's syntax, which Cluster Autoscaler's flags, tags and annotations use.

use std::time::Duration;

/// Such as `1h30m` or `0.5s`.
pub fn parse_go_duration(text: &str) -> Result<Duration, String> {
    let bad = || format!("{text:?} is not a duration; write it like 10s, 5m or 1h30m");
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanoseconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(bad)?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return Err(bad()),
        };
        nanoseconds += scale * number.parse::<f64>().map_err(|_| bad())?;
        if nanoseconds > i64::MAX as f64 {
            return Err(bad());
        }
        if tail.is_empty() {
            return Ok(Duration::from_nanos(nanoseconds.round() as u64));
        }
        rest = tail;
    }
}

pub fn parse_go_bool(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations() {
        for (text, millis) in [("0", 0), ("10m0s", 600_000), ("1h30m", 5_400_000), ("1.5s", 1500), ("250ms", 250)] {
            assert_eq!(parse_go_duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "10", "s", "-1s", "1d", "1 m", "1m5", "9999999999h"] {
            assert!(parse_go_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn any_text_is_a_duration_within_gos_range_or_is_named_in_the_error() {
        let pieces: Vec<_> = "0|1|30|9223372036854775807|.|-|+|e|h|m|s|ns|µs| |é".split('|').collect();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..15_000 {
            let text: String = (0..rng.usize(1..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            match parse_go_duration(&text) {
                Ok(duration) => assert!(duration.as_nanos() <= 1 << 63, "{text}"),
                Err(error) => assert!(error.contains(&text), "{text}"),
            }
        }
    }
}
