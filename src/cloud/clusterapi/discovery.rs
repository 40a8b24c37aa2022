//! Which objects of the management cluster are ours.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::objects::Object;
use crate::model::Text;

/// An object must match one of the filters, if there are any.
#[derive(Clone, Debug, Default)]
pub struct Discovery(Vec<BTreeMap<String, String>>);

impl Discovery {
    pub fn parse(specs: &[String]) -> Result<Self> {
        let filter = |spec: &String| {
            let pairs = spec.strip_prefix("clusterapi:").and_then(|rest| {
                let pairs = rest.split(',').filter(|pair| !pair.is_empty());
                pairs
                    .map(|pair| pair.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into())))
                    .collect()
            });
            pairs.with_context(|| {
                format!("--node-group-auto-discovery={spec}: expected clusterapi:namespace=N,clusterName=C,LABEL=VALUE")
            })
        };
        Ok(Self(specs.iter().map(filter).collect::<Result<_>>()?))
    }

    /// With one, rights in that namespace are enough.
    pub(super) fn only_namespace(&self) -> Option<String> {
        let first = self.0.first()?.get("namespace")?;
        self.0.iter().all(|filter| filter.get("namespace") == Some(first)).then(|| first.clone())
    }

    pub(super) fn includes(&self, object: &Object) -> bool {
        self.0.is_empty() || self.0.iter().any(|filter| matches(filter, object))
    }

    /// The flags that match none of these groups.
    pub(super) fn missing(&self, groups: &[&Object]) -> Vec<Text> {
        let unmatched = self.0.iter().filter(|filter| !groups.iter().any(|group| matches(filter, group)));
        let flags = unmatched.map(|filter| {
            let pairs: Vec<_> = filter.iter().map(|(key, value)| format!("{key}={value}")).collect();
            format!("--node-group-auto-discovery=clusterapi:{}", pairs.join(",")).into()
        });
        flags.collect()
    }
}

fn matches(filter: &BTreeMap<String, String>, object: &Object) -> bool {
    filter.iter().all(|(key, value)| match key.as_str() {
        "namespace" => object.metadata.namespace == *value,
        "clusterName" => object.spec.cluster_name == *value,
        _ => object.metadata.labels.get(key) == Some(value),
    })
}
