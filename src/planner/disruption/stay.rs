//! Why a node is not removed.

use crate::groups::ResolvedGroup;
use crate::model::api::{Kept, KeptCode};
use crate::model::k8s::{Object, Pod};

#[derive(Clone)]
pub struct Stay {
    code: KeptCode,
    message: String,
}

impl Stay {
    pub fn new(code: KeptCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// An error if the condition holds.
    pub fn when(condition: bool, code: KeptCode, message: &str) -> Result<(), Self> {
        if condition { Err(Self::new(code, message)) } else { Ok(()) }
    }

    pub fn against_preference(pod: &Pod) -> Self {
        let message = format!("moving pod {} would go against a preferred affinity or spread", pod.key());
        Self::new(KeptCode::AgainstPreference, message)
    }

    pub fn code(&self) -> KeptCode {
        self.code
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn of_member(self, member: &str, group: &ResolvedGroup) -> Kept {
        Kept { node: member.into(), node_group: group.name().clone(), code: self.code, message: self.message }
    }
}
