//! Node groups in a cloud, behind one small trait.

/// Structs for what a provider's API returns, where any field may be missing.
macro_rules! replies {
    ($(struct $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$meta])* pub $field: $type,)* }
    )*};
}

pub mod aws;
pub mod clusterapi;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::model::spelling::nearest;
use crate::model::{Failure, NodeGroup, Right, Text, parse_go_bool};

/// scaleplan's own settings of a group, as tags or annotations.
pub const PAUSED: &str = "scaleplan/paused";
const COST: &str = "scaleplan/hourly-cost";
const PRIORITY: &str = "scaleplan/priority";

/// A group as one read shows it. The actuator adds what only it remembers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CloudGroup {
    /// With `targetSize` set. A `failure` is the latest that no later launch has made good.
    pub spec: NodeGroup,
    /// Why nothing may be written to the group now.
    pub paused: Option<Text>,
    /// Members that will never start, and so need not be waited for.
    pub failed: Vec<Text>,
}

impl CloudGroup {
    pub fn target(&self) -> i64 {
        self.spec.target_size.unwrap_or_default()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.spec.failure.as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// Nothing was written: the group is not as the plan saw it, or the right to write was gone.
    #[error("not written: {0}")]
    Stale(String),
    /// Nothing was written, and asking again would not help.
    #[error("{code}: {message}")]
    Refused { code: String, message: String },
    /// Nothing was written, but a later try may work.
    #[error("not written yet: {0}")]
    Unavailable(String),
    /// It may have been written.
    #[error("no answer: {0}")]
    Unknown(String),
}

/// Asked at the last moment before a write.
pub type Permit<'a> = &'a (dyn Fn() -> bool + Sync);

pub fn check_permit(permit: Permit) -> Result<(), WriteError> {
    if permit() { Ok(()) } else { Err(WriteError::Stale("the lease is lost, or scaling is paused".into())) }
}

/// What `--check` learns about a provider's rights.
#[derive(Debug, Default)]
pub struct Rights {
    pub missing: Vec<String>,
    /// Those that could not be tested without writing, and why.
    pub unknown: Vec<String>,
    /// Those to test in the management cluster.
    pub kubernetes: Vec<Right>,
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// All groups, or an error: never a part. What changes seldom, such as a group's labels, may be `patience` old.
    async fn groups(&self, patience: Duration) -> Result<Vec<CloudGroup>>;

    /// Sets the target if it is still `from`. It lowers only the target of a group that has no instance.
    async fn resize(&self, group: &str, from: i64, to: i64, permit: Permit<'_>) -> Result<(), WriteError>;

    /// Ends one member, by its `providerID`, and lowers the target with it. A member that is gone already is a
    /// success. It never retries the write.
    async fn terminate(&self, group: &str, instance: &str, permit: Permit<'_>) -> Result<(), WriteError>;

    /// The part of a provider ID on which a Node and its instance are sure to agree.
    fn machine_id<'a>(&self, provider_id: &'a str) -> &'a str {
        provider_id
    }

    async fn rights(&self) -> Rights;
}

/// The checks that every provider makes on its last read before a resize.
pub fn check_resize(group: &NodeGroup, from: i64, to: i64) -> Result<(), WriteError> {
    let (target, stale) = (group.target_size.unwrap_or_default(), |why: String| Err(WriteError::Stale(why)));
    if target != from {
        stale(format!("the target is {target}, not {from}"))
    } else if to > group.max_size.max(from) || (to < from && to < group.min_size) {
        stale(format!("{to} is outside {} to {}", group.min_size, group.max_size))
    } else if to < from && !group.instances.is_empty() {
        stale("the group has an instance, which a lower target might end".into())
    } else if !group.unusable.is_empty() {
        stale(group.unusable.to_string())
    } else {
        Ok(())
    }
}

/// The same before a member is ended. Returns whether it is still there to end.
pub fn check_terminate(group: &NodeGroup, instance: &str) -> Result<bool, WriteError> {
    let obstacle = [&group.unusable, &group.scale_down.blocked].into_iter().find(|why| !why.is_empty());
    if !group.alive().any(|it| it.provider_id == instance) {
        Ok(false)
    } else if group.target_size.unwrap_or_default() <= group.min_size {
        Err(WriteError::Stale(format!("the group is at its minimum of {}", group.min_size)))
    } else {
        obstacle.map_or(Ok(true), |why| Err(WriteError::Stale(why.to_string())))
    }
}

/// Other keys pass. The error continues a sentence about the tag or annotation.
fn apply_own_setting(key: &str, value: &str, group: &mut NodeGroup) -> Result<(), String> {
    match key {
        COST => {
            let cost = value.parse().ok().filter(|cost: &f64| (0.0..1e9).contains(cost));
            group.hourly_cost = Some(cost.ok_or("is not a price such as 0.192")?);
        }
        PRIORITY => group.priority = value.parse().map_err(|_| "is not a whole number")?,
        PAUSED => parse_go_bool(value).map(drop).map_err(|_| "is neither true nor false, so the group is paused")?,
        _ => {
            if let Some(meant) = nearest(key, [COST, PRIORITY, PAUSED]) {
                return Err(format!("is not read. Did you mean {meant}?"));
            }
        }
    }
    Ok(())
}
