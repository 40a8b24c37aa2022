//! Values that are written as one JSON string, number or boolean.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserializer, Visitor};

use super::reader::{Read, Reader};
use crate::model::Text;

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
