//! What people can change without a restart: the pause switch, and the priority expander's ConfigMap.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use regex::Regex;

use crate::actuator::Flags;
use crate::kubernetes::Kubernetes;
use crate::model::go::parse_go_bool;

pub const SETTINGS: &str = "scaleplan";
pub const PRIORITIES: &str = "cluster-autoscaler-priority-expander";

#[derive(Default)]
pub struct Controls {
    pub paused: bool,
    /// Highest first.
    priorities: Vec<(i64, Regex)>,
    /// Why the priorities are not in force.
    pub problem: Option<String>,
}

impl Controls {
    pub async fn read(cluster: &dyn Kubernetes, flags: &Flags) -> Result<Self> {
        let settings = cluster.config_map(SETTINGS).await.context("cannot read the pause switch")?.unwrap_or_default();
        // Someone who mistypes the value still meant to pause.
        let paused = settings.data.get("paused").is_some_and(|value| parse_go_bool(value.trim()) != Ok(false));
        let mut controls = Self { paused, ..Self::default() };
        if flags.uses_priorities() {
            let found = cluster.config_map(PRIORITIES).await.context("cannot read the priorities")?.unwrap_or_default();
            match found
                .data
                .get("priorities")
                .context("it is missing, or has no key `priorities`")
                .and_then(|it| parse(it))
            {
                Ok(priorities) => controls.priorities = priorities,
                Err(error) => controls.problem = Some(format!("ConfigMap {PRIORITIES} is not used: {error:#}")),
            }
        }
        Ok(controls)
    }

    /// The ConfigMap comes before a group's own tag. A group that neither ranks comes last.
    pub fn priority(&self, group: &str, own: i64) -> i64 {
        match self.priorities.iter().find(|(_, pattern)| pattern.is_match(group)) {
            Some((priority, _)) => *priority,
            None if own != 0 => own,
            None => self.priorities.last().map_or(0, |(lowest, _)| lowest.saturating_sub(1)),
        }
    }
}

fn parse(text: &str) -> Result<Vec<(i64, Regex)>> {
    let levels: BTreeMap<String, Vec<String>> =
        serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })?;
    let mut priorities = Vec::new();
    for (level, patterns) in levels {
        let level: i64 = level.parse().with_context(|| format!("{level:?} is not a whole number"))?;
        for pattern in patterns {
            priorities.push((level, Regex::new(&pattern)?));
        }
    }
    priorities.sort_by_key(|(level, _)| std::cmp::Reverse(*level));
    Ok(priorities)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_unanchored_match_wins() {
        let controls =
            Controls { priorities: parse("10:\n  - eks-.*\n'50':\n  - spot\n").unwrap(), ..Controls::default() };
        assert_eq!(["eks-spot-a", "eks-b", "other"].map(|group| controls.priority(group, 0)), [50, 10, 9]);
        assert!(parse("10: ['(']").is_err());
    }
}
