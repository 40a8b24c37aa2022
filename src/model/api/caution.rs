//! What a caller knows beyond the cluster's objects, and that holds a removal back.

use crate::model::Text;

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
