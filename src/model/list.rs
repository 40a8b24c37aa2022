//! Arrays that are cheap to clone, compare and hash, since most pods repeat those of a few templates.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;

use foldhash::quality::FixedState;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::{Array, SmallVec};
use triomphe::ThinArc;

use super::read::{Read, Reader, Repeated, read_items};

/// An array that does not change, and that clones share. It reads like a slice, and is made from a `Vec` or an iterator.
pub struct List<T>(Option<ThinArc<ItemsHash, T>>);

type ItemsHash = u64;

impl<T: Hash> List<T> {
    pub(super) fn new<A: Array<Item = T>>(items: SmallVec<A>) -> Self {
        let hash = FixedState::default().hash_one(items.as_slice());
        Self((!items.is_empty()).then(|| ThinArc::from_header_and_iter(hash, items.into_iter())))
    }

    /// Keeps only the items that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool)
    where
        T: Clone,
    {
        if !self.iter().all(&mut keep) {
            *self = self.iter().filter(|item| keep(item)).cloned().collect();
        }
    }
}

impl<T> List<T> {
    fn items_hash(&self) -> ItemsHash {
        self.0.as_ref().map_or(0, |shared| shared.header.header)
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Clone for List<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.0.as_ref().map_or(&[], |shared| &shared.slice)
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Hash> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Hash> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::new(items.into_iter().collect::<SmallVec<[T; 4]>>())
    }
}

impl<T: PartialEq> PartialEq for List<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq::<[T]>(&**self, &**other) || (self.items_hash() == other.items_hash() && **self == **other)
    }
}

impl<T: Eq> Eq for List<T> {}

impl<T: Ord> Ord for List<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (**self).cmp(other)
    }
}

impl<T: PartialOrd> PartialOrd for List<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        (**self).partial_cmp(other)
    }
}

impl<T> Hash for List<T> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.items_hash());
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(formatter)
    }
}

impl<T: Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de, T: Read + Hash + Send + Sync + 'static> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::read::deserialize(deserializer)
    }
}

impl<T: Read + Hash + Send + Sync + 'static> Repeated for List<T> {
    fn read_anew<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        read_items(deserializer, reader).map(Self::new)
    }
}

impl<T: Read + Hash + Send + Sync + 'static> Read for List<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        Self::read_or_share(deserializer, reader)
    }
}
