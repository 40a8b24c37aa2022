//! Asks the API server which of the needed rights are missing.

use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{Api, Client};
use serde_json::json;

const WATCH: &[&str] = &["list", "watch"];

/// A right in a Kubernetes cluster, as RBAC grants it.
#[derive(Clone, Debug, Default)]
pub struct Right {
    pub group: String,
    pub resource: String,
    pub verbs: &'static [&'static str],
    /// Empty for all namespaces.
    pub namespace: String,
    /// Empty for all objects.
    pub name: String,
}

impl Right {
    pub fn new(group: &str, resource: &str, verbs: &'static [&'static str]) -> Self {
        Self { group: group.into(), resource: resource.into(), verbs, ..Self::default() }
    }

    pub fn within(self, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..self }
    }
}

/// Without the verbs.
impl fmt::Display for Right {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.resource)?;
        let parts = [(".", &self.group), (" named ", &self.name), (" in namespace ", &self.namespace)];
        parts.iter().filter(|(_, part)| !part.is_empty()).try_for_each(|(lead, part)| write!(formatter, "{lead}{part}"))
    }
}

/// The actuator's own. `config_maps` are read, and those marked are also written.
pub fn needed(
    namespace: &str,
    config_maps: &[(&str, bool)],
    lease: Option<&str>,
    sees_foreign_leases: bool,
) -> Vec<Right> {
    let mut rights = vec![
        Right::new("", "pods", WATCH),
        Right::new("", "nodes", &["list", "watch", "get", "update"]),
        Right::new("", "namespaces", WATCH),
        Right::new("", "persistentvolumeclaims", WATCH),
        Right::new("", "persistentvolumes", WATCH),
        Right::new("apps", "daemonsets", WATCH),
        Right::new("storage.k8s.io", "storageclasses", WATCH),
        Right::new("storage.k8s.io", "csinodes", WATCH),
        Right::new("policy", "poddisruptionbudgets", WATCH),
        Right::new("", "pods/eviction", &["create"]),
        Right::new("", "events", &["create"]),
        Right::new("", "configmaps", &["create"]).within(namespace, ""),
    ];
    for (name, is_written) in config_maps {
        rights.push(
            Right::new("", "configmaps", if *is_written { &["get", "update"] } else { &["get"] })
                .within(namespace, name),
        );
    }
    if let Some(lease) = lease {
        rights.push(Right::new("coordination.k8s.io", "leases", &["create"]).within(namespace, ""));
        rights.push(Right::new("coordination.k8s.io", "leases", &["get", "update"]).within(namespace, lease));
        rights.extend(
            sees_foreign_leases.then(|| Right::new("coordination.k8s.io", "leases", &["list"]).within("", lease)),
        );
    }
    rights
}

pub fn to_steer() -> Right {
    Right::new("", "pods/status", &["patch"])
}

pub fn to_set_deletion_costs() -> Right {
    Right::new("", "pods", &["patch"])
}

/// Each missing right, in words. An access review changes nothing.
pub async fn missing(client: &Client, rights: &[Right]) -> Result<Vec<String>> {
    let reviews = Api::<SelfSubjectAccessReview>::all(client.clone());
    let mut missing = Vec::new();
    let asked: Vec<_> = rights.iter().flat_map(|right| right.verbs.iter().map(move |verb| (right, *verb))).collect();
    for (right, verb) in asked {
        let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
        let review = serde_json::from_value(json!({"spec": {"resourceAttributes": {
            "group": right.group, "resource": resource, "subresource": subresource, "verb": verb,
            "namespace": right.namespace, "name": right.name,
        }}}))?;
        let answer =
            reviews.create(&Default::default(), &review).await.context("cannot ask the API server about rights")?;
        if !answer.status.is_some_and(|status| status.allowed) {
            missing.push(format!("{verb} {right}"));
        }
    }
    Ok(missing)
}
