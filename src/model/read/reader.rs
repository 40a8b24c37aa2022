//! The state of one read.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess};

use super::recent::RecentValues;
use crate::cancel;
use crate::model::api::limits;

/// Why a text is not a snapshot.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ReadError {
    /// The text is not JSON at all, as opposed to JSON with the wrong content.
    pub unreadable: bool,
    /// The JSON pointer of the field.
    pub pointer: String,
    pub message: String,
    pub line: usize,
    pub column: usize,
}

/// A field or value of a Kubernetes object that was skipped, though it looks meant for the planner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NearMiss {
    /// Such as `Pod shop/web`; empty until the whole object has been read.
    pub object: String,
    pub pointer: String,
    pub problem: String,
}

/// A shorter text holds only a few objects, which gain nothing from sharing their values.
const SHORTEST_SHARING_TEXT: usize = 64 << 10;

pub fn from_json<T: Read>(json: &str) -> Result<(T, Vec<NearMiss>), ReadError> {
    let recent = (json.len() >= SHORTEST_SHARING_TEXT).then(RecentValues::new);
    read_json(json, Reader { recent, ..Reader::default() })
}

/// Reads a value that makes no sense, such as a negative quantity, as empty.
pub fn from_json_lossy<T: Read>(json: &str) -> Result<T, ReadError> {
    read_json(json, Reader { is_lossy: true, ..Reader::default() }).map(|(value, _)| value)
}

fn read_json<T: Read>(json: &str, mut reader: Reader) -> Result<(T, Vec<NearMiss>), ReadError> {
    reader.text_length = json.len();
    let mut deserializer = serde_json::Deserializer::from_str(json);
    match T::read(&mut deserializer, &mut reader).and_then(|value| deserializer.end().map(|()| value)) {
        Ok(value) => Ok((value, reader.near_misses)),
        Err(error) => {
            let message = without_position(&error);
            let too_deep = message == "recursion limit exceeded";
            let message = if too_deep { "nested more than 127 levels deep".into() } else { message };
            Err(ReadError {
                unreadable: !error.is_data() && !too_deep,
                pointer: reader.error_pointer,
                message,
                line: error.line(),
                column: error.column(),
            })
        }
    }
}

pub(super) fn without_position(error: &serde_json::Error) -> String {
    error.to_string().replace(&format!(" at line {} column {}", error.line(), error.column()), "")
}

pub fn deserialize<'de, T: Read, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::read(deserializer, &mut Reader::default())
}

/// A type of the model that can be read from JSON.
pub trait Read: Sized + Default {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error>;
}

#[derive(Default)]
pub struct Reader {
    pub(super) is_lossy: bool,
    error_pointer: String,
    pub near_misses: Vec<NearMiss>,
    /// Only for a read of JSON text.
    pub(super) recent: Option<RecentValues>,
    text_length: usize,
    /// The bytes that all values so far would take if none were shared.
    charged: usize,
}

/// For an allocation's header, or a short text that the value points to.
const OVERHEAD_BYTES: usize = 24;
const MOST_NEAR_MISSES: usize = 10_000;

impl Reader {
    /// Runs `read` one level down. Pointers are built on the way back up, so a clean read pays nothing for them.
    #[inline]
    pub fn within<T, E>(
        &mut self,
        segment: impl fmt::Display,
        read: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let before = self.near_misses.len();
        let result = read(self);
        if result.is_err() || self.near_misses.len() > before {
            self.prefix(&segment, before, result.is_err());
        }
        result
    }

    #[cold]
    fn prefix(&mut self, segment: &dyn fmt::Display, first_miss: usize, failed: bool) {
        let segment = format!("/{}", segment.to_string().replace('~', "~0").replace('/', "~1"));
        if failed {
            self.error_pointer.insert_str(0, &segment);
        }
        for miss in self.near_misses[first_miss..].iter_mut().filter(|miss| miss.object.is_empty()) {
            miss.pointer.insert_str(0, &segment);
        }
    }

    /// Accounts for the memory of one more `T`. A few bytes of JSON, such as `{},`, can stand for a large one.
    #[inline]
    pub fn charge<T, E: de::Error>(&mut self) -> Result<(), E> {
        self.charge_bytes(size_of::<T>() + OVERHEAD_BYTES)
    }

    pub fn charged(&self) -> usize {
        self.charged
    }

    #[inline]
    pub fn charge_bytes<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        cancel::check();
        self.charged = self.charged.saturating_add(bytes);
        if self.charged > limits::memory(self.text_length) { Err(too_large(self.text_length)) } else { Ok(()) }
    }

    pub fn note(&mut self, problem: String) {
        if self.near_misses.len() < MOST_NEAR_MISSES {
            self.near_misses.push(NearMiss { object: String::new(), pointer: String::new(), problem });
        }
    }

    #[inline]
    pub fn value<'de, T: Read, A: MapAccess<'de>>(&mut self, map: &mut A, key: &str) -> Result<T, A::Error> {
        self.within(key, |reader| map.next_value_seed(Seed::new(reader)))
    }
}

#[cold]
fn too_large<E: de::Error>(text_length: usize) -> E {
    let mebibytes = limits::memory(text_length) >> 20;
    E::custom(format!("the objects up to here would take more than the limit of {mebibytes} MiB of memory"))
}

pub struct Seed<'r, T>(pub &'r mut Reader, PhantomData<T>);

impl<'r, T> Seed<'r, T> {
    pub fn new(reader: &'r mut Reader) -> Self {
        Self(reader, PhantomData)
    }
}

impl<'de, T: Read> DeserializeSeed<'de> for Seed<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        T::read(deserializer, self.0)
    }
}

#[derive(serde::Deserialize)]
#[serde(transparent)]
pub struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);
