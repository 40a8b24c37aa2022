//! Strings that are cheap to clone, and stored once however many objects repeat them.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;

use arcstr::ArcStr;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

/// A string. A bare whole number or boolean is read as its text.
#[derive(Clone, Default, Eq, ToSchema)]
#[schema(value_type = String)]
pub struct Text(Option<ArcStr>);

const RECENT_SLOTS: usize = 1 << 14;
const LONGEST_SHARED: usize = 128;

thread_local! {
    // A fixed table in which a collision evicts: it shares what repeats, and never needs clearing.
    static RECENT: RefCell<Vec<Slot>> = RefCell::new(vec![Slot::default(); RECENT_SLOTS]);
}

/// A text is kept only once it comes again. Most names never do, and each would evict something that does.
#[derive(Clone, Default)]
struct Slot {
    kept: Text,
    kept_hash: u32,
    last_hash: u32,
}

impl Text {
    pub fn new(text: &str) -> Self {
        if text.is_empty() {
            return Self(None);
        }
        if text.len() > LONGEST_SHARED {
            return Self(Some(text.into()));
        }
        let hash = foldhash::fast::FixedState::default().hash_one(text);
        RECENT.with_borrow_mut(|recent| {
            let slot = &mut recent[(hash >> 32) as usize % RECENT_SLOTS];
            let hash = hash as u32;
            if slot.kept_hash == hash && slot.kept == text {
                return slot.kept.clone();
            }
            let new = Self(Some(text.into()));
            if std::mem::replace(&mut slot.last_hash, hash) == hash {
                slot.kept = new.clone();
                slot.kept_hash = hash;
            }
            new
        })
    }

    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
