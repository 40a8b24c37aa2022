//! Reads a value once, however many objects repeat its text.

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::value::RawValue;

use super::reader::{Reader, without_position};

/// A value that is cheap to clone, and that the pods of one template have in common.
pub trait Repeated: Clone + Send + Sync + 'static {
    fn read_anew<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error>;

    /// An error inside the value is not exact in its place or its kind. Read again without sharing for that.
    fn read_or_share<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        let Some(recent) = &reader.recent else { return Self::read_anew(deserializer, reader) };
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let slot = recent.slot_of(json);
        if let Some((value, charged)) = recent.get::<Self>(slot, json) {
            let value = value.clone();
            return reader.charge_bytes(charged).map(|()| value);
        }
        let charged_before = reader.charged();
        let notes_before = reader.near_misses.len();
        let value = Self::read_anew(&mut serde_json::Deserializer::from_str(json), reader)
            .map_err(|error| D::Error::custom(without_position(&error)))?;
        let charged = reader.charged() - charged_before;
        // Each object that has a near miss is to be named for it.
        if let Some(recent) = reader.recent.as_mut().filter(|_| reader.near_misses.len() == notes_before) {
            recent.insert(slot, json, &value, charged);
        }
        Ok(value)
    }
}
