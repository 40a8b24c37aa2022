//! What a caller knows beyond the cluster's objects, and that holds a purchase or a removal back.

use crate::model::{Text, Time};

strict! {
    /// An object that the caller could not read in full. As much of it as could be read should still be sent.
    struct UnreadableObject required {
        kind "kind": Text,
    } {
        /// When absent, no object of the kind could be read.
        name "name": Text,
        namespace "namespace": Text,
        /// The JSON pointer of the field that could not be read.
        field "field": Text,
    }

    /// A node that came for pending pods and could not take them. Its group is not grown for those pods again.
    struct BoughtInVain required {
        node_group "nodeGroup": Text,
        node "node": Text,
    } {
        /// When the group's newest node had joined. A later one is new evidence, and ends the record.
        last_joined_at "lastJoinedAt": Time,
        /// What was wrong with the node.
        problem "problem": Text,
        /// Opaque. Each stands for a pod, the group's declaration and the daemon sets, and ends when one of them changes.
        fingerprints "fingerprints": Vec<Text>,
    }
}

impl UnreadableObject {
    pub(crate) fn describe(&self) -> String {
        let Self { kind, namespace, name, .. } = self;
        if name.is_empty() {
            return format!("{kind} as a kind");
        }
        let slash = if namespace.is_empty() { "" } else { "/" };
        format!("{kind} {namespace}{slash}{name}")
    }
}
