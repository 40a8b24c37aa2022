//! The part of a selector that an index can use.

use crate::model::k8s::{LabelSelector, Operator, Requirement};
use crate::model::{Labels, Text};

/// A label without which a selector does not match.
#[derive(Clone, Copy)]
pub struct NeededLabel<'a> {
    pub key: &'a Text,
    /// `None` if any value might do.
    pub values: Option<&'a [Text]>,
}

impl<'a> NeededLabel<'a> {
    pub fn of_pairs(pairs: &'a Labels) -> impl Iterator<Item = Self> + Clone {
        pairs.iter().map(|(key, value)| Self { key, values: Some(std::slice::from_ref(value)) })
    }

    pub fn of_requirements(requirements: &'a [Requirement]) -> impl Iterator<Item = Self> + Clone {
        requirements.iter().filter_map(|Requirement { key, operator, values }| match operator {
            Operator::In => Some(Self { key, values: Some(values) }),
            Operator::Exists | Operator::Gt | Operator::Lt => Some(Self { key, values: None }),
            _ => None,
        })
    }

    pub fn of_selector(selector: &'a LabelSelector) -> impl Iterator<Item = Self> + Clone {
        Self::of_pairs(&selector.labels).chain(Self::of_requirements(&selector.expressions))
    }
}
