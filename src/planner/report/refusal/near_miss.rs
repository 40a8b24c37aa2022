//! What a pod asks for that differs from what a group has by only a slip of the hand.

use crate::fit::PodTraits;
use crate::model::k8s::well_known::{CPU, MEMORY, PODS, STORAGE, ZONE};
use crate::model::k8s::{Operator, Requirement, Taint, Toleration};
use crate::model::{Labels, Text};
use crate::spelling::{nearest, nearest_key};

pub fn wants_a_label(requirement: &Requirement) -> bool {
    matches!(requirement.operator, Operator::In | Operator::Exists | Operator::Gt | Operator::Lt)
}

/// The node's key that the requirement may have meant.
pub fn label_key<'l>(requirement: &Requirement, labels: &'l Labels) -> Option<&'l str> {
    let is_missing = wants_a_label(requirement) && !labels.contains(&requirement.key);
    is_missing.then(|| nearest_key(&requirement.key, labels.keys()))?
}

/// The requirement's value that may be a misspelling of the node's. Zones and numbered names differ by a letter on purpose.
pub fn label_value<'r>(requirement: &'r Requirement, labels: &Labels) -> Option<&'r str> {
    let value = labels.get(&requirement.key).filter(|value| labels.get(ZONE) != Some(*value))?;
    let is_typo = |near: &&str| !near.bytes().any(|byte| byte.is_ascii_digit()) || near.eq_ignore_ascii_case(value);
    nearest(value, requirement.values.iter().map(Text::as_str)).filter(is_typo)
}

/// The node's resource that `name` may have meant. Two vendors' devices are different things, whatever they are called.
pub fn resource<'n>(name: &str, present: impl Iterator<Item = &'n str> + Clone) -> Option<&'n str> {
    let others = present.filter(|other| ![CPU, MEMORY, PODS, STORAGE].contains(other));
    let lacks_a_vendor = |other: &&str| !(other.contains('/') && name.contains('/'));
    nearest(name, others.clone()).or_else(|| nearest_key(name, others.filter(lacks_a_vendor)))
}

/// The pod's toleration that may have been meant for the taint.
pub fn toleration<'p>(pod: &'p PodTraits, taint: &Taint) -> Option<&'p Toleration> {
    let with_key = |key: &str| pod.tolerations.iter().find(|toleration| toleration.key == key);
    with_key(&taint.key)
        .or_else(|| with_key(nearest_key(&taint.key, pod.tolerations.iter().map(|it| it.key.as_str()))?))
}
