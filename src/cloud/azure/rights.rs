//! Finds missing rights without writing, from the list that Azure gives of the caller's own.

use std::time::Duration;

use regex::RegexBuilder;

use super::api::{self, Permission};
use super::describe::Describer;
use crate::cloud::Rights;

const NEEDED: [&str; 5] = [api::READ, api::MEMBERS, api::STATUS, api::RESIZE, api::DELETE];

pub async fn check(describer: &Describer) -> Rights {
    let mut rights = Rights::default();
    match describer.api.permissions().await {
        Ok(permissions) => {
            let missing = NEEDED.into_iter().filter(|action| !allow(&permissions, action));
            rights.missing.extend(missing.map(|action| format!("{action} on the resource group")));
            if !allow(&permissions, api::AUTOSCALE) {
                rights.unknown.push(format!("whether Azure's autoscale drives a set, which needs {}", api::AUTOSCALE));
            }
            rights.unknown.push("deny assignments, such as AKS's lockdown of its node resource group".into());
        }
        Err(error) => rights.unknown.push(format!("the rights on the resource group: {}", error.warning())),
    }
    let sets = describer.api.scale_sets().await.unwrap_or_default();
    if sets.iter().any(|set| describer.discovery.includes(set) && set.pool_name().is_some())
        && let Err(miss) = describer.pools(Duration::ZERO).await
        && miss.error.is_denial()
    {
        rights.missing.push(miss.error.action.into());
    }
    rights
}

fn allow(permissions: &[Permission], action: &str) -> bool {
    let covers = |pattern: &String| {
        let expression = format!("^{}$", regex::escape(pattern).replace("\\*", ".*"));
        RegexBuilder::new(&expression).case_insensitive(true).build().is_ok_and(|it| it.is_match(action))
    };
    permissions.iter().any(|it| it.actions.iter().any(covers) && !it.not_actions.iter().any(covers))
}
