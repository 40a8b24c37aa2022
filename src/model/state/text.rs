//! The text that callers store: the format's number, a dot, and gzipped JSON in base64. gzip's checksum finds any damage.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::api::limits;

const FORMAT: &str = "1";

pub fn encode(state: &impl Serialize) -> std::io::Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&serde_json::to_vec(state)?)?;
    Ok(format!("{FORMAT}.{}", URL_SAFE_NO_PAD.encode(gzip.finish()?)))
}

/// An error continues a sentence about the state.
pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let (format, payload) = text.trim().split_once('.').ok_or("is not a text that a plan gave")?;
    if format != FORMAT {
        return Err(format!(
            "has the format {:?}, and this release reads only format {FORMAT}",
            format!("{format:.10}")
        ));
    }
    let damaged = |cause: &dyn std::fmt::Display| format!("is damaged ({:.200})", cause.to_string());
    let gzip = URL_SAFE_NO_PAD.decode(payload).map_err(|error| damaged(&error))?;
    let mut json = Vec::new();
    let mut bounded = GzDecoder::new(&*gzip).take(limits::STATE_BYTES as u64 + 1);
    if bounded.read_to_end(&mut json).map_err(|error| damaged(&error))? > limits::STATE_BYTES {
        return Err(format!("holds more than the limit of {} MiB", limits::STATE_BYTES >> 20));
    }
    // An empty object takes two bytes here, and hundreds in memory.
    if json.iter().filter(|byte| **byte == b'{').count() > limits::STATE_OBJECTS {
        return Err(format!("holds more than the limit of {} objects", limits::STATE_OBJECTS));
    }
    serde_json::from_slice(&json).map_err(|error| damaged(&error))
}
