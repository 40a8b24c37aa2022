//! Declares a JSON object once, for reading, writing and the API description.

use serde::de::{Error, MapAccess};

use super::reader::Reader;
use super::skipped::Skipped;
use crate::spelling::nearest;

/// What to do about a field that an object does not declare.
pub enum Unknown {
    /// Kubernetes' objects: skip it. The listed names are real fields of a neighbouring level.
    Skip(&'static [&'static str]),
    /// Our own objects.
    Refuse,
}

impl Unknown {
    pub fn handle<'de, A: MapAccess<'de>>(
        self,
        key: &str,
        known: &[&'static str],
        map: &mut A,
        reader: &mut Reader,
    ) -> Result<(), A::Error> {
        let meant = nearest(key, known.iter().copied());
        reader.within(key, |reader| {
            match (self, meant) {
                (Self::Refuse, Some(meant)) => {
                    return Err(A::Error::custom(format!("unknown field {key:?}; did you mean {meant:?}?")));
                }
                (Self::Refuse, None) => {
                    return Err(A::Error::custom(format!(
                        "unknown field {key:?}; the fields are {}",
                        known.join(", ")
                    )));
                }
                (Self::Skip(_), Some(meant)) => reader.note(format!("is not read. Did you mean {meant:?}?")),
                (Self::Skip(misplaced), None) if misplaced.contains(&key) => {
                    reader.note("is not read at this level. Is its indentation right?".into());
                }
                (Self::Skip(_), None) => {}
            }
            map.next_value().map(|Skipped| ())
        })
    }
}

/// The fields that an object had in earlier releases. They are still read, but are no part of the API description.
pub trait Former {
    /// Returns false, and reads nothing, if the key is none of them.
    fn read<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A, reader: &mut Reader) -> Result<bool, A::Error>;
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

// Keys are `tt`: utoipa overlooks a rename that comes as a `literal` fragment.
macro_rules! object {
    (
        $unknown:expr, $(#[$meta:meta])* $name:ident
        { $($(#[$needed_meta:meta])* $needed:ident $needed_key:tt: $needed_type:ty,)* }
        { $($(#[$field_meta:meta])* $field:ident $key:tt: $type:ty,)* }
        { $($(#[$local_meta:meta])* $local:ident: $local_type:ty,)* }
        { $($former:ident: $former_type:ty)? }
    ) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, utoipa::ToSchema)]
        $(#[$meta])*
        pub struct $name {
            $($(#[$needed_meta])* #[serde(rename = $needed_key)] pub $needed: $needed_type,)*
            $(
                $(#[$field_meta])*
                #[serde(rename = $key, default, skip_serializing_if = "crate::model::read::is_default")]
                pub $field: $type,
            )*
            $($(#[$local_meta])* #[serde(skip)] #[doc(hidden)] pub $local: $local_type,)*
            $(#[serde(flatten)] #[schema(ignore)] #[doc(hidden)] pub $former: $former_type,)?
        }

        const _: () = {
            use serde::de::{Deserializer, MapAccess, Visitor};
            use $crate::model::read::{Key, Read, Reader, Seed, Unknown};

            impl Read for $name {
                fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
                    deserializer.deserialize_any(Seed::<Self>::new(reader))
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    $crate::model::read::deserialize(deserializer)
                }
            }

            impl<'de> Visitor<'de> for Seed<'_, $name> {
                type Value = $name;

                fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                    formatter.write_str(concat!("an object (", stringify!($name), ")"))
                }

                fn visit_unit<E: serde::de::Error>(self) -> Result<$name, E> {
                    let needed: &[&'static str] = &[$($needed_key),*];
                    needed.first().map_or_else(|| Ok($name::default()), |key| Err(E::missing_field(key)))
                }

                fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<$name, A::Error> {
                    #[allow(unused_mut)]
                    let mut object = $name::default();
                    $(let mut $needed: Option<$needed_type> = None;)*
                    while let Some(Key(key)) = map.next_key()? {
                        match &*key {
                            $($needed_key => $needed = self.0.value(&mut map, $needed_key)?,)*
                            $($key => object.$field = self.0.value(&mut map, $key)?,)*
                            $(other if $crate::model::read::Former::read(&mut object.$former, other, &mut map, self.0)? => {})?
                            other => $unknown.handle(other, &[$($needed_key,)* $($key,)*], &mut map, self.0)?,
                        }
                    }
                    $(object.$needed = self.0.within($needed_key, |_| {
                        $needed.ok_or_else(|| serde::de::Error::missing_field($needed_key))
                    })?;)*
                    Ok(object)
                }
            }
        };
    };
}

/// Parts of Kubernetes objects. Every field may be absent or null.
macro_rules! kubernetes {
    ($(
        $(#[$meta:meta])* struct $name:ident $(misplaced $misplaced:tt)? { $($fields:tt)* }
        $(local { $($local:tt)* })? $(former $former:ident;)?
    )*) => {$(
        object!(
            Unknown::Skip(kubernetes!(@list $($misplaced)?)),
            $(#[$meta])* #[derive(Eq, Hash)] $name {} { $($fields)* } { $($($local)*)? } { $(former: $former)? }
        );
    )*};
    (@list) => { &[] };
    (@list $names:tt) => { &$names };
}

/// Objects of scaleplan's own.
macro_rules! strict {
    ($(
        $(#[$meta:meta])* struct $name:ident
        $(required { $($needed:tt)* })? { $($fields:tt)* } $(local { $($local:tt)* })? $(former $former:ident;)?
    )*) => {$(
        object!(
            Unknown::Refuse,
            $(#[$meta])* #[serde(deny_unknown_fields)] $name { $($($needed)*)? } { $($fields)* } { $($($local)*)? }
            { $(former: $former)? }
        );
    )*};
}

/// Implementations of [`Former`].
macro_rules! former {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident $key:tt: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
        pub struct $name {$(
            $(#[$field_meta])*
            #[serde(rename = $key, skip_serializing_if = "crate::model::read::is_default")]
            pub(super) $field: $type,
        )*}

        impl $crate::model::read::Former for $name {
            fn read<'de, A: serde::de::MapAccess<'de>>(
                &mut self,
                key: &str,
                map: &mut A,
                reader: &mut $crate::model::read::Reader,
            ) -> Result<bool, A::Error> {
                match key {
                    $($key => self.$field = reader.value(map, $key)?,)*
                    _ => return Ok(false),
                }
                Ok(true)
            }
        }
    )*};
}

/// A Kubernetes string with a few known values. A later release may add more, so others are kept, with a warning.
macro_rules! keywords {
    ($($(#[$meta:meta])* enum $name:ident { $($variant:ident),* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            #[default]
            Unset,
            $($variant,)*
            Other(std::sync::Arc<String>),
        }

        impl $name {
            const KNOWN: &[&str] = &[$(stringify!($variant)),*];

            pub fn as_str(&self) -> &str {
                match self {
                    Self::Unset => "",
                    $(Self::$variant => stringify!($variant),)*
                    Self::Other(text) => text,
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    "" => Self::Unset,
                    $(stringify!($variant) => Self::$variant,)*
                    other => Self::Other(other.to_owned().into()),
                }
            }
        }

        impl $crate::model::read::Scalar for $name {
            const EXPECTED: &str = "a string";

            fn from_token(token: $crate::model::read::Token) -> Result<Self, String> {
                Ok(Self::from(&*token.text()))
            }

            fn oddity(&self) -> Option<String> {
                let Self::Other(text) = self else { return None };
                Some(format!("is {text:?}, which is none of {}.", Self::KNOWN.join(", ")))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let string = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
                string.examples(Self::KNOWN.iter().copied()).into()
            }
        }

        impl utoipa::ToSchema for $name {}
    )*};
}
