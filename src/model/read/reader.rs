//! The state of one read, and the reading of options and arrays.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use smallvec::SmallVec;
use thin_vec::ThinVec;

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

pub fn from_json<T: Read>(json: &str) -> Result<(T, Vec<NearMiss>), ReadError> {
    read_json(json, Reader::default())
}

/// Reads a value that makes no sense, such as a negative quantity, as empty.
pub fn from_json_lossy<T: Read>(json: &str) -> Result<T, ReadError> {
    read_json(json, Reader { is_lossy: true, ..Reader::default() }).map(|(value, _)| value)
}

fn read_json<T: Read>(json: &str, mut reader: Reader) -> Result<(T, Vec<NearMiss>), ReadError> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    match T::read(&mut deserializer, &mut reader).and_then(|value| deserializer.end().map(|()| value)) {
        Ok(value) => Ok((value, reader.near_misses)),
        Err(error) => {
            let line = error.line();
            let column = error.column();
            let message = error.to_string().replace(&format!(" at line {line} column {column}"), "");
            let too_deep = message == "recursion limit exceeded";
            let message = if too_deep { "nested more than 127 levels deep".into() } else { message };
            Err(ReadError {
                unreadable: !error.is_data() && !too_deep,
                pointer: reader.error_pointer,
                message,
                line,
                column,
            })
        }
    }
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
}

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

/// Skips a value. Unlike `IgnoredAny`, it stays subject to the limit on nesting.
pub struct Skipped;

impl<'de> de::Deserialize<'de> for Skipped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Skipped)
    }
}

macro_rules! skip {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Skipped {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("anything")
    }

    skip!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        while entries.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}

impl<T: Read> Read for Option<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        deserializer.deserialize_option(Seed::<Self>::new(reader))
    }
}

impl<'de, T: Read> Visitor<'de> for Seed<'_, Option<T>> {
    type Value = Option<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value or null")
    }

    fn visit_none<E>(self) -> Result<Option<T>, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<T>, D::Error> {
        T::read(deserializer, self.0).map(Some)
    }
}

impl<T: Read> Read for Arc<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        T::read(deserializer, reader).map(Arc::new)
    }
}

impl<T: Read> Read for Vec<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Seed::<Self>::new(reader))
    }
}

impl<T: Read> Read for ThinVec<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        let items = Vec::read(deserializer, reader)?;
        let mut thin = Self::with_capacity(items.len());
        thin.extend(items);
        Ok(thin)
    }
}

impl<'de, T: Read> Visitor<'de> for Seed<'_, Vec<T>> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_unit<E>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        // Most arrays have one or two entries, for which a growing `Vec` would reserve four.
        let mut found = SmallVec::<[T; 2]>::new();
        while let Some(item) = self.0.within(found.len(), |reader| items.next_element_seed(Seed::new(reader)))? {
            if found.len() == limits::ARRAY_LENGTH {
                return Err(de::Error::custom(format!("more than {} entries", limits::ARRAY_LENGTH)));
            }
            found.push(item);
        }
        Ok(if found.spilled() { found.into_boxed_slice().into() } else { exact(found.into_iter()) })
    }
}

pub fn exact<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::with_capacity(items.len());
    all.extend(items);
    all
}
