//! Reads the one array that makes up most of a large text on two threads.
//!
//! Where an item begins is known only once those before it are read. So the second thread starts at a guess, and what it
//! has read counts only if the first arrives at exactly that place.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::reader::{Read, ReadError, Reader};
use crate::cancel;
use crate::model::api::limits;

const WHITE_SPACE: [char; 4] = [' ', '\n', '\r', '\t'];
/// For a shorter text a thread does not pay.
const SHORTEST: usize = 512 << 10;

/// The items of an array, and where its text is.
pub struct Array<T> {
    pub items: Vec<T>,
    pub text: Range<usize>,
}

/// Reads the array in the field `key` of the object `json`, or in that field's `items`. `None` if it is short or odd in
/// any way, and so is left to a plain read. The only error is that of the limit on memory.
pub fn read_in_halves<T: Read + Send>(
    json: &str,
    key: &str,
    reader: &mut Reader,
) -> Option<Result<Array<T>, ReadError>> {
    if json.len() < SHORTEST {
        return None;
    }
    let field = value_of(json, 0, key)?;
    let is_list = json[field..].starts_with('{');
    let start = if is_list { value_of(json, field, "items")? } else { field };
    let first = after(json, start, '[')?;
    let guess = guess_an_item(json, first)?;

    let mut run = Run { items: Vec::new(), next: Next::Item(first) };
    let mut second_reader = reader.helper();
    let cancellable = cancel::current();
    let result = std::thread::scope(|scope| {
        let second = std::thread::Builder::new().spawn_scoped(scope, || {
            let mut run = Run::<T> { items: Vec::new(), next: Next::Item(guess) };
            // The first thread meets the same error, and knows the item's index.
            let _ = cancellable.run(|| run.read_until(json, usize::MAX, &mut second_reader));
            (run, second_reader)
        });
        run.read_until(json, guess, reader)?;
        if let Some((second, second_reader)) = second.ok().and_then(|thread| thread.join().ok())
            && run.next == Next::Item(guess)
            && run.items.len() + second.items.len() <= limits::ARRAY_LENGTH
            && reader.take_over(second_reader)
        {
            run.items.extend(second.items);
            run.next = second.next;
        }
        run.read_until(json, usize::MAX, reader)
    });
    match (result, run.next) {
        (Err(mut error), _) if reader.is_past_limit() => {
            error.pointer.insert_str(0, &format!("/{key}{}/{}", if is_list { "/items" } else { "" }, run.items.len()));
            Some(Err(error))
        }
        (Ok(()), Next::End(end)) => Some(Ok(Array { items: run.items, text: start..end })),
        _ => None,
    }
}

/// Items that follow each other.
struct Run<T> {
    items: Vec<T>,
    next: Next,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    Item(usize),
    /// Just after the closing bracket.
    End(usize),
    /// Wrong punctuation, or too many items.
    Trouble,
}

impl<T: Read> Run<T> {
    /// Stops before the first item that begins at `limit` or later.
    fn read_until(&mut self, json: &str, limit: usize, reader: &mut Reader) -> Result<(), ReadError> {
        while let Next::Item(start) = self.next
            && start < limit
        {
            let (item, length) = reader.read_item(&json[start..])?;
            self.items.push(item);
            let another = after(json, start + length, ',').filter(|_| self.items.len() < limits::ARRAY_LENGTH);
            self.next = another
                .map(Next::Item)
                .or_else(|| after(json, start + length, ']').map(Next::End))
                .unwrap_or(Next::Trouble);
        }
        Ok(())
    }
}

/// If `mark` is next from `at` on, where the text goes on after it. White space is skipped on both sides.
fn after(json: &str, at: usize, mark: char) -> Option<usize> {
    let rest = json[at..].trim_start_matches(WHITE_SPACE).strip_prefix(mark)?;
    Some(json.len() - rest.trim_start_matches(WHITE_SPACE).len())
}

/// Where a field's value begins in the object at `at`.
fn value_of(json: &str, at: usize, key: &str) -> Option<usize> {
    let mut at = after(json, at, '{')?;
    loop {
        let mut keys = serde_json::Deserializer::from_str(&json[at..]).into_iter::<&str>();
        let found = keys.next()?.ok()?;
        at = after(json, at + keys.byte_offset(), ':')?;
        if found == key {
            return Some(at);
        }
        let mut values = serde_json::Deserializer::from_str(&json[at..]).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        at = after(json, at + values.byte_offset(), ',')?;
    }
}

/// A place halfway through the rest of the text that follows a comma, and looks like the first item.
fn guess_an_item(json: &str, first: usize) -> Option<usize> {
    // That is up to the end of its first key, with the indentation that tells it from the objects inside it.
    let rest = Some(&json[first..]).filter(|rest| rest.starts_with('{'))?;
    let opening = &rest[..=rest.find(':')?];
    let middle = json.floor_char_boundary(first.midpoint(json.len()));
    let mut places = json[middle..].match_indices(opening).map(|(offset, _)| middle + offset);
    places.find(|place| json[..*place].trim_end_matches(WHITE_SPACE).ends_with(','))
}
