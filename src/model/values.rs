//! The values of a selector's requirement.

use std::ops::Deref;

use serde::{Deserializer, Serialize};

use super::read::{Read, Reader, read_items};
use super::{List, Text};

/// Texts whose order means nothing. They are sorted, so that one is quickly found among thousands.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Values(List<Text>);

impl Values {
    #[inline]
    pub fn contains(&self, value: &Text) -> bool {
        match &self.0[..] {
            [only] => only == value,
            all => all.binary_search(value).is_ok(),
        }
    }
}

impl Deref for Values {
    type Target = [Text];

    fn deref(&self) -> &[Text] {
        &self.0
    }
}

impl FromIterator<Text> for Values {
    fn from_iter<I: IntoIterator<Item = Text>>(values: I) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_unstable();
        Self(values.into())
    }
}

impl Read for Values {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        read_items(deserializer, reader).map(Self::from_iter)
    }
}
