//! Which of the resource group's scale sets are ours, and their bounds.

use anyhow::{Context, Result, ensure};

use super::api::ScaleSet;
use crate::cloud::bounds::{Bounds, parse_bounds, parse_named};
use crate::model::Text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovery {
    /// A set must have all of these.
    tags: Vec<(String, String)>,
    /// For a set without the tags `min` and `max`.
    min: Option<u32>,
    max: Option<u32>,
    named: Vec<(String, Bounds)>,
}

impl Discovery {
    /// From Cluster Autoscaler's `--node-group-auto-discovery` and `--nodes`.
    pub fn parse(auto: &[String], nodes: &[String]) -> Result<Self> {
        let mut discovery = Self::default();
        for flag in auto {
            let bad = || format!("--node-group-auto-discovery={flag}: expected label:KEY=VALUE,KEY=VALUE");
            for tag in flag.strip_prefix("label:").with_context(bad)?.split(',') {
                match tag
                    .split_once('=')
                    .filter(|(key, value)| !key.is_empty() && !value.is_empty())
                    .with_context(bad)?
                {
                    ("min", size) => discovery.min = discovery.min.max(Some(size.parse().with_context(bad)?)),
                    ("max", size) => {
                        discovery.max = discovery.max.into_iter().chain([size.parse().with_context(bad)?]).min()
                    }
                    (key, value) => discovery.tags.push((key.trim().into(), value.into())),
                }
            }
        }
        ensure!(
            auto.is_empty() || !discovery.tags.is_empty(),
            "--node-group-auto-discovery names no tag but min and max"
        );
        for flag in nodes {
            let (name, bounds) = parse_named(flag, "SCALE_SET")?;
            discovery.named.push((name.into(), bounds));
        }
        Ok(discovery)
    }

    fn named_bounds(&self, set: &ScaleSet) -> Option<Bounds> {
        self.named.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(&set.name)).map(|(_, bounds)| *bounds)
    }

    fn has_tags(&self, set: &ScaleSet) -> bool {
        !self.tags.is_empty() && self.tags.iter().all(|(key, value)| set.tag(key) == Some(value))
    }

    pub(super) fn includes(&self, set: &ScaleSet) -> bool {
        self.named_bounds(set).is_some() || self.has_tags(set)
    }

    /// Azure itself knows no bounds.
    pub(super) fn bounds(&self, set: &ScaleSet) -> Option<Bounds> {
        let bound = |tag, by_flag: Option<u32>| set.tag(tag).map(String::from).or(by_flag.map(|it| it.to_string()));
        let tagged = || parse_bounds(&bound("min", self.min)?, &bound("max", self.max)?);
        self.named_bounds(set).or_else(tagged)
    }

    /// The cluster that the set is tagged for, unless the flags name that or the set.
    pub(super) fn unnamed_cluster(&self, set: &ScaleSet) -> Text {
        let is_named =
            |cluster: &&str| self.named_bounds(set).is_some() || self.tags.iter().any(|(_, it)| it == cluster);
        set.tag("cluster-autoscaler-name").filter(|cluster| !is_named(cluster)).unwrap_or_default().into()
    }

    /// The flags that match none of these sets.
    pub(super) fn missing(&self, found: &[ScaleSet]) -> Vec<Text> {
        let absent = self.named.iter().filter(|(name, _)| !found.iter().any(|set| set.name.eq_ignore_ascii_case(name)));
        let mut missing: Vec<Text> =
            absent.map(|(name, (min, max))| format!("--nodes={min}:{max}:{name}").into()).collect();
        if !self.tags.is_empty() && !found.iter().any(|set| self.has_tags(set)) {
            let tags: Vec<_> = self.tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
            missing.push(format!("--node-group-auto-discovery=label:{}", tags.join(",")).into());
        }
        missing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_that_would_match_everything_is_refused() {
        for flag in ["", "label:", "label:a", "label:a=", "label:min=0,max=3", "asg:tag=a=b"] {
            assert!(Discovery::parse(&[flag.into()], &[]).is_err(), "{flag}");
        }
        assert!(!Discovery::default().includes(&ScaleSet::default()));
    }

    #[test]
    fn bounds_come_from_the_name_or_the_tags_or_the_filter() {
        let discovery =
            Discovery::parse(&["label:a=b,min=1,max=5".into(), "label:min=0,max=7".into()], &["2:3:Named".into()])
                .unwrap();
        let bounds = |name: &str, tags: &[(&str, &str)]| {
            let tags = tags.iter().map(|(key, value)| ((*key).into(), Some((*value).into()))).collect();
            discovery.bounds(&ScaleSet { name: name.into(), tags, ..ScaleSet::default() })
        };
        assert_eq!(bounds("named", &[("min", "0"), ("max", "9")]), Some((2, 3)));
        assert_eq!(bounds("other", &[("Min", "0"), ("max", "9")]), Some((0, 9)));
        assert_eq!(bounds("other", &[]), Some((1, 5)));
        assert_eq!(bounds("other", &[("max", "many")]), None);
    }
}
