//! Finds the groups whose machines an instance refresh is replacing.

use std::time::Duration;

use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::types::{InstanceRefresh, InstanceRefreshStatus as Status};

use super::error;
use crate::cloud::cache::Cache;
use crate::cloud::error::CallError;
use crate::model::api::{NodeGroup, Options};

const REFRESHES: &str = "autoscaling:DescribeInstanceRefreshes";
/// How old the answer may be for a group with outdated members, where a refresh is likely to begin.
const AGE_WHILE_OUTDATED: Duration = Duration::from_secs(10);
/// The same for any other. An idle loop would allow an older one, but a node can expire then too.
const AGE: Duration = Duration::from_secs(60);

pub struct Refreshes {
    replaces_outdated: bool,
    replaces_expired: bool,
    under_way: Cache<bool>,
}

impl Refreshes {
    pub fn new(options: &Options) -> Self {
        Self {
            replaces_outdated: options.replace_outdated,
            replaces_expired: options.max_node_age_seconds.is_some(),
            under_way: Cache::default(),
        }
    }

    /// Whether the right to ask is needed at all.
    pub fn are_watched(&self) -> bool {
        self.replaces_outdated || self.replaces_expired
    }

    /// Sets `rolling` unless AWS says that there is no refresh. It asks only if the planner could replace a member.
    pub async fn mark(&self, client: &Client, max_age: Duration, spec: &mut NodeGroup) {
        let max_age = if self.are_watched() && spec.alive().any(|instance| instance.outdated) {
            max_age.min(AGE_WHILE_OUTDATED)
        } else if self.replaces_expired && spec.alive().next().is_some() {
            // Auto Scaling does not tell an instance's age.
            max_age.min(AGE)
        } else {
            return;
        };
        match self.is_under_way(client, &spec.name, max_age).await {
            Ok(false) => {}
            Ok(true) => spec.scale_down.rolling = "an instance refresh is replacing the group's machines".into(),
            Err(error) => {
                let cause = error.warning();
                spec.scale_down.rolling = format!("an instance refresh may be under way: {cause}").into();
                spec.warnings.push(cause.into());
            }
        }
    }

    pub async fn is_under_way(&self, client: &Client, group: &str, max_age: Duration) -> Result<bool, CallError> {
        let fetch = async {
            // A group has one refresh at a time, and the newest is listed first.
            let request = client.describe_instance_refreshes().auto_scaling_group_name(group).max_records(1);
            let answer = request.send().await.map_err(|it| error::of_sdk(REFRESHES, &it))?;
            Ok(!answer.instance_refreshes().iter().all(is_over))
        };
        self.under_way.get(REFRESHES, group, max_age, fetch).await.map(|it| *it).map_err(|miss| miss.error)
    }
}

fn is_over(refresh: &InstanceRefresh) -> bool {
    matches!(
        refresh.status(),
        Some(
            Status::Successful
                | Status::Failed
                | Status::Cancelled
                | Status::RollbackSuccessful
                | Status::RollbackFailed
        )
    )
}
