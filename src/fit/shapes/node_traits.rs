//! What the filters see of a node.

use crate::fit::Amounts;
use crate::model::k8s::Taint;
use crate::model::{Counts, Labels, Text};

/// The name of a node that does not exist yet, and the value of its hostname label. No real name is like it.
pub const NEW_NODE: &str = "(new node)";

/// All that does not change about a node when pods come and go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTraits {
    pub name: Text,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    pub volume_limits: Counts,
}
