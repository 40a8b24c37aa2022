//! An object's annotations.

use std::ops::Deref;

use serde::{Deserializer, Serialize};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::well_known::is_read_annotation;
use crate::model::Labels;
use crate::model::read::{Read, Reader};

/// The few annotations that the planner reads. All others are dropped on reading.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Annotations(pub Labels);

impl Deref for Annotations {
    type Target = Labels;

    fn deref(&self) -> &Labels {
        &self.0
    }
}

impl Annotations {
    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found == value)
    }
}

impl Read for Annotations {
    fn read<'de, D: Deserializer<'de>>(deserializer: D, reader: &mut Reader) -> Result<Self, D::Error> {
        Labels::read_some(deserializer, reader, is_read_annotation).map(Self)
    }
}

impl PartialSchema for Annotations {
    fn schema() -> RefOr<Schema> {
        let object = ObjectBuilder::new().additional_properties(Some(String::schema()));
        object.description(Some("Annotations. Only a few are read.")).into()
    }
}

impl ToSchema for Annotations {}
