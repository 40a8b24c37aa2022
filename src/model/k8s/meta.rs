//! What all Kubernetes objects share.

use super::Annotations;
use crate::model::{Labels, List, Text, Time};

kubernetes! {
    struct Metadata misplaced ["nodeSelector", "spec"] {
        name "name": Text,
        /// `default` when absent.
        namespace "namespace": Text,
        uid "uid": Text,
        /// Of pending pods with a spread, it tells the order in which the scheduler will try them.
        version "resourceVersion": Text,
        /// A pod's is above 1 once its spec has changed, as by a resize in place.
        generation "generation": i64,
        labels "labels": Labels,
        annotations "annotations": Annotations,
        #[schema(value_type = Vec<Owner>)]
        owners "ownerReferences": List<Owner>,
        /// When absent, the object is old.
        created "creationTimestamp": Option<Time>,
        deleted "deletionTimestamp": Option<Time>,
    }

    struct Owner {
        kind "kind": Text,
        name "name": Text,
        controller "controller": bool,
    }

    struct Condition {
        kind "type": Text,
        status "status": Text,
        reason "reason": Text,
        message "message": Text,
        since "lastTransitionTime": Option<Time>,
    }

    /// An object of which only the presence matters.
    struct Present {}

    struct Namespace {
        kind "kind": Text,
        metadata "metadata": Metadata,
    }
}

top_level!(Namespace, Namespaces, kind: "Namespace", namespaced: false);

impl Metadata {
    pub fn namespace(&self) -> &str {
        if self.namespace.is_empty() { "default" } else { &self.namespace }
    }

    pub fn created(&self) -> Time {
        self.created.unwrap_or(Time::LONG_AGO)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller)
    }
}

impl Condition {
    /// YAML reads a bare `True` as a boolean, which arrives in lower case.
    pub fn holds(&self) -> bool {
        self.status.eq_ignore_ascii_case("true")
    }
}
