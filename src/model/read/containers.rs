//! Reads options, arrays and values behind a pointer.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use smallvec::SmallVec;

use super::reader::{Read, Reader, Seed};
use crate::model::api::limits;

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
        reader.charge::<T, _>()?;
        T::read(deserializer, reader).map(Arc::new)
    }
}

impl<T: Read> Read for Vec<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        read_items(deserializer, reader).map(|items| items.into_boxed_slice().into())
    }
}

/// Most arrays have one or two entries, for which a growing `Vec` would reserve four.
pub type Items<T> = SmallVec<[T; 2]>;

pub fn read_items<'de, T: Read, D: Deserializer<'de>>(
    deserializer: D,
    reader: &mut Reader,
) -> Result<Items<T>, D::Error> {
    deserializer.deserialize_any(Seed::<Items<T>>::new(reader))
}

impl<'de, T: Read> Visitor<'de> for Seed<'_, Items<T>> {
    type Value = Items<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_unit<E>(self) -> Result<Items<T>, E> {
        Ok(Items::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Items<T>, A::Error> {
        let mut found = Items::new();
        while let Some(item) = self.0.within(found.len(), |reader| items.next_element_seed(Seed::new(reader)))? {
            if found.len() == limits::ARRAY_LENGTH {
                return Err(de::Error::custom(format!("more than {} entries", limits::ARRAY_LENGTH)));
            }
            self.0.charge::<T, _>()?;
            found.push(item);
        }
        Ok(found)
    }
}
