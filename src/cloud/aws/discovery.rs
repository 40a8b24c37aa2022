//! Which Auto Scaling groups are ours.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter};

use super::{error, tags};
use crate::cloud::bounds::parse_named;
use crate::cloud::error::CallError;
use crate::model::Text;

const NAMES_PER_CALL: usize = 50;
const MOST_FILTERS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovery {
    /// A group must have all of these keys, and the values where there are any.
    tags: BTreeMap<String, String>,
    /// Groups named one by one, with their smallest and largest sizes.
    named: BTreeMap<String, (i64, i64)>,
}

impl Discovery {
    /// From Cluster Autoscaler's `--node-group-auto-discovery` and `--nodes`.
    pub fn parse(auto: &[String], nodes: &[String]) -> Result<Self> {
        let mut discovery = Self::default();
        for spec in auto {
            let bad = || format!("--node-group-auto-discovery={spec}: expected asg:tag=KEY,KEY=VALUE");
            for tag in spec.strip_prefix("asg:tag=").with_context(bad)?.split(',') {
                let (key, value) = tag.split_once('=').unwrap_or((tag, ""));
                if key.trim().is_empty() {
                    bail!(bad());
                }
                discovery.tags.insert(key.trim().into(), value.into());
            }
        }
        for spec in nodes {
            let (name, bounds) = parse_named(spec, "NAME")?;
            discovery.named.insert(name.into(), bounds);
        }
        Ok(discovery)
    }

    pub(super) fn bounds(&self, name: &str) -> Option<(i64, i64)> {
        self.named.get(name).copied()
    }

    fn includes(&self, asg: &AutoScalingGroup) -> bool {
        self.named.contains_key(asg.auto_scaling_group_name().unwrap_or_default()) || self.has_tags(asg)
    }

    /// Whether the flags name the group or its cluster, rather than a tag that other clusters' groups have too.
    pub(super) fn names(&self, group: &str, cluster: &str) -> bool {
        let is_named = |(key, value): (&String, &String)| key.rsplit('/').next() == Some(cluster) || value == cluster;
        self.named.contains_key(group) || self.tags.iter().any(is_named)
    }

    fn has_tags(&self, asg: &AutoScalingGroup) -> bool {
        let has = |(key, wanted): (&String, &String)| {
            tags::get(asg, key).is_some_and(|value| wanted.is_empty() || value == wanted)
        };
        !self.tags.is_empty() && self.tags.iter().all(has)
    }

    /// The flags that match none of these groups.
    pub(super) fn missing(&self, found: &[AutoScalingGroup]) -> Vec<Text> {
        let is_absent = |name: &str| !found.iter().any(|asg| asg.auto_scaling_group_name() == Some(name));
        let absent = self.named.iter().filter(|(name, _)| is_absent(name));
        let mut missing: Vec<Text> =
            absent.map(|(name, (min, max))| format!("--nodes={min}:{max}:{name}").into()).collect();
        if !self.tags.is_empty() && !found.iter().any(|asg| self.has_tags(asg)) {
            let tag = |(key, value): (&String, &String)| {
                if value.is_empty() { key.clone() } else { format!("{key}={value}") }
            };
            let tags: Vec<_> = self.tags.iter().map(tag).collect();
            missing.push(format!("--node-group-auto-discovery=asg:tag={}", tags.join(",")).into());
        }
        missing
    }

    /// With neither names nor filters AWS lists every group of the region, so no such call is ever made.
    pub(super) async fn all(&self, client: &Client) -> Result<Vec<AutoScalingGroup>, CallError> {
        let mut found = Vec::new();
        if !self.tags.is_empty() {
            let filters = self.tags.iter().take(MOST_FILTERS).map(|(key, value)| match value.as_str() {
                "" => Filter::builder().name("tag-key").values(key).build(),
                _ => Filter::builder().name(format!("tag:{key}")).values(value).build(),
            });
            found.extend(list(client, None, Some(filters.collect())).await?);
        }
        for names in self.named.keys().cloned().collect::<Vec<_>>().chunks(NAMES_PER_CALL) {
            found.extend(list(client, Some(names.to_vec()), None).await?);
        }
        found.retain(|asg| self.includes(asg));
        found.sort_by(|a, b| a.auto_scaling_group_name.cmp(&b.auto_scaling_group_name));
        found.dedup_by(|a, b| a.auto_scaling_group_name == b.auto_scaling_group_name);
        Ok(found)
    }

    pub(super) async fn named(&self, client: &Client, name: &str) -> Result<Option<AutoScalingGroup>, CallError> {
        let found = list(client, Some(vec![name.into()]), None).await?;
        Ok(found.into_iter().find(|asg| asg.auto_scaling_group_name() == Some(name) && self.includes(asg)))
    }
}

async fn list(
    client: &Client,
    names: Option<Vec<String>>,
    filters: Option<Vec<Filter>>,
) -> Result<Vec<AutoScalingGroup>, CallError> {
    let request =
        client.describe_auto_scaling_groups().set_auto_scaling_group_names(names).set_filters(filters).max_records(100);
    let pages = request.into_paginator().items().send().try_collect().await;
    pages.map_err(|it| error::of_sdk("autoscaling:DescribeAutoScalingGroups", &it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_that_would_match_everything_is_refused() {
        for spec in ["", "asg:tag=", "asg:tag=a,", "asg:tag==v", "mig:tag=a"] {
            assert!(Discovery::parse(&[spec.into()], &[]).is_err(), "{spec}");
        }
        assert!(!Discovery::default().includes(&AutoScalingGroup::builder().auto_scaling_group_name("a").build()));
    }

    #[test]
    fn a_name_may_hold_colons() {
        assert_eq!(Discovery::parse(&[], &["1:5:a:b".into()]).unwrap().bounds("a:b"), Some((1, 5)));
        assert!(Discovery::parse(&[], &["5:1:a".into()]).is_err());
    }
}
