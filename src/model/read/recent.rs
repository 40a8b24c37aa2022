//! The values that one read has met lately, by their JSON text.

use std::any::Any;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;

const SLOTS: usize = 1 << 12;
/// A longer text is seldom repeated, and the copies would add up.
const LONGEST_TEXT: usize = 4 << 10;

/// A fixed table in which a collision evicts.
pub(super) struct RecentValues {
    slots: Vec<Option<Entry>>,
    hasher: RandomState,
}

struct Entry {
    json: Box<str>,
    value: Box<dyn Any + Send>,
    charged: usize,
}

impl RecentValues {
    pub fn new() -> Self {
        Self { slots: std::iter::repeat_with(|| None).take(SLOTS).collect(), hasher: RandomState::default() }
    }

    pub fn slot_of(&self, json: &str) -> usize {
        self.hasher.hash_one(json) as usize % SLOTS
    }

    /// The value, and the bytes that reading it was charged.
    pub fn get<T: 'static>(&self, slot: usize, json: &str) -> Option<(&T, usize)> {
        let entry = self.slots[slot].as_ref().filter(|entry| *entry.json == *json)?;
        Some((entry.value.downcast_ref()?, entry.charged))
    }

    pub fn insert<T: Clone + Send + Sync + 'static>(&mut self, slot: usize, json: &str, value: &T, charged: usize) {
        if json.len() <= LONGEST_TEXT {
            self.slots[slot] = Some(Entry { json: json.into(), value: Box::new(value.clone()), charged });
        }
    }
}
