//! A right in a Kubernetes cluster, as RBAC grants it.

use std::fmt;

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
