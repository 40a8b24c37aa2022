//! Reads JSON straight into the model, keeping the place of an error and any misspelt field.
//!
//! This does what `serde::Deserialize` would, with three differences that users need: `null` is the same as absent,
//! a number may be quoted or bare, and an unknown field is compared with the known ones before it is skipped.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use smallvec::SmallVec;

use super::{Text, limits};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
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
            let (line, column) = (error.line(), error.column());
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

pub(super) fn deserialize<'de, T: Read, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::read(deserializer, &mut Reader::default())
}

/// A type of the model that can be read from JSON.
pub trait Read: Sized + Default {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error>;
}

#[derive(Default)]
pub struct Reader {
    is_lossy: bool,
    error_pointer: String,
    pub(super) near_misses: Vec<NearMiss>,
}

const MOST_NEAR_MISSES: usize = 10_000;

impl Reader {
    /// Runs `read` one level down. Pointers are built on the way back up, so a clean read pays nothing for them.
    #[inline]
    pub(super) fn within<T, E>(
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

    pub(super) fn note(&mut self, problem: String) {
        if self.near_misses.len() < MOST_NEAR_MISSES {
            self.near_misses.push(NearMiss { object: String::new(), pointer: String::new(), problem });
        }
    }

    #[inline]
    pub(super) fn value<'de, T: Read, A: MapAccess<'de>>(&mut self, map: &mut A, key: &str) -> Result<T, A::Error> {
        self.within(key, |reader| map.next_value_seed(Seed::new(reader)))
    }
}

pub(super) struct Seed<'r, T>(pub &'r mut Reader, PhantomData<T>);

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
pub(super) struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Skips a value. Unlike `IgnoredAny`, it stays subject to the limit on nesting.
pub(super) struct Skipped;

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

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(&'a str),
}

impl<'a> Token<'a> {
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Bool(flag) => flag.to_string().into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Float(number) => number.to_string().into(),
            Self::Text(text) => text.into(),
        }
    }
}

/// A type that is written as one JSON string, number or boolean.
pub trait Scalar: Default {
    const EXPECTED: &str;

    fn from_token(token: Token) -> Result<Self, String>;

    /// What is suspect about a value that was read all the same.
    fn oddity(&self) -> Option<String> {
        None
    }
}

struct ScalarVisitor<T> {
    is_lossy: bool,
    scalar: PhantomData<T>,
}

macro_rules! tokens {
    ($($method:ident($value:ty) => $variant:ident),*) => {
        $(fn $method<E: de::Error>(self, value: $value) -> Result<T, E> {
            match T::from_token(Token::$variant(value.into())) {
                Err(_) if self.is_lossy => Ok(T::default()),
                result => result.map_err(E::custom),
            }
        })*
    };
}

impl<T: Scalar> Visitor<'_> for ScalarVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(T::EXPECTED)
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::default())
    }

    tokens!(visit_bool(bool) => Bool, visit_i64(i64) => Integer, visit_u64(u64) => Integer);
    tokens!(visit_f64(f64) => Float, visit_str(&str) => Text);
}

impl<T: Scalar> Read for T {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        let value: T =
            deserializer.deserialize_any(ScalarVisitor { is_lossy: reader.is_lossy, scalar: PhantomData })?;
        if let Some(problem) = value.oddity() {
            reader.note(problem);
        }
        Ok(value)
    }
}

impl Scalar for Text {
    const EXPECTED: &str = "a string";

    fn from_token(token: Token) -> Result<Self, String> {
        match token {
            Token::Float(number) => {
                Err(format!("the bare number {number:?} is ambiguous as text (1.10 reads as 1.1); put it in quotes"))
            }
            Token::Text(text) => Ok(Text::new(text)),
            _ => Ok(Text::new(&token.text())),
        }
    }
}

impl Scalar for bool {
    const EXPECTED: &str = "true or false";

    fn from_token(token: Token) -> Result<Self, String> {
        match &*token.text().to_lowercase() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            other => Err(format!("{other:.60} is neither true nor false")),
        }
    }
}

impl Scalar for f64 {
    const EXPECTED: &str = "a number";

    fn from_token(token: Token) -> Result<Self, String> {
        let text = token.text();
        let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| format!("{text:.60} is not a number; write it like 0.25"))
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Scalar for $integer {
            const EXPECTED: &str = "a whole number";

            fn from_token(token: Token) -> Result<Self, String> {
                let number = match token {
                    Token::Integer(number) => number.try_into().ok(),
                    _ => token.text().trim().parse().ok(),
                };
                let (least, most) = (Self::MIN, Self::MAX);
                number.ok_or_else(|| format!("{:.60} is not a whole number from {least} to {most}", token.text()))
            }
        }
    )*};
}

integers!(i32, i64, u32);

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

pub(super) fn exact<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::with_capacity(items.len());
    all.extend(items);
    all
}
