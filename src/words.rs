//! Counts, lists and durations as they appear in messages.

use std::fmt;

/// `1 pod`, `2 pods`.
pub fn counted(count: impl TryInto<u64> + Copy + fmt::Display, noun: &str) -> String {
    let plural = if count.try_into().is_ok_and(|count| count == 1) { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// `a, b, c and 4 more`.
pub fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    listed_as(items, |item| item)
}

/// As [`listed`], with `name` called only for the items that are named.
pub fn listed_as<T, Name: fmt::Display>(items: impl IntoIterator<Item = T>, mut name: impl FnMut(T) -> Name) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(3).map(|item| name(item).to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// `45 s`, `12 min` or `3 h`, for a message.
pub fn rough_duration(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{} s", seconds.max(0)),
        120..7200 => format!("{} min", seconds / 60),
        _ => format!("{} h", seconds / 3600),
    }
}
