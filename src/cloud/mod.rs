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

use crate::kubernetes::rights::Right;
use crate::model::Text;
use crate::model::api::{Failure, InstanceState, NodeGroup};
use crate::model::go::{parse_go_bool, parse_go_duration};
use crate::spelling::nearest;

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
    /// The unfilled part of the target can be taken back without the cloud ending one of the present members.
    pub members_are_protected: bool,
    /// The cluster that the cloud says the group belongs to, unless the flags name that cluster or the group.
    pub cluster: Text,
}

/// One complete read of the cloud.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovered {
    pub groups: Vec<CloudGroup>,
    /// Each name or filter that matches no group, as its flag was written.
    pub missing: Vec<Text>,
}

impl CloudGroup {
    pub fn target(&self) -> i64 {
        self.spec.target_size.unwrap_or_default()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.spec.failure.as_ref()
    }

    /// The lowest target at which the cloud has no reason to end a member of its own choice.
    pub fn lowest_safe_target(&self) -> i64 {
        let members = self.spec.alive().count() as i64;
        // Failed members still fill their part of the target, and are ended by ID.
        let can_lower = (members == 0 || self.members_are_protected)
            && self.failed.is_empty()
            && self.spec.scale_down.blocked.is_empty();
        if can_lower { members.max(self.spec.min_size) } else { self.target() }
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
    /// It may have been written, but the cloud is done with it.
    #[error("the cloud failed: {0}")]
    Failed(String),
    /// It may have been written, or may yet be.
    #[error("no answer: {0}")]
    Unknown(String),
}

/// Asked at the last moment before a write.
#[async_trait]
pub trait Permit: Sync {
    async fn check(&self) -> Result<(), WriteError>;
}

/// What becomes of a group's target when a member is ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Decrement,
    /// The cloud launches another in the member's place.
    Keep,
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
    async fn groups(&self, patience: Duration) -> Result<Discovered>;

    /// Sets the target if it is still `from`. It lowers one only as far as [`CloudGroup::lowest_safe_target`].
    async fn resize(&self, group: &str, from: i64, to: i64, permit: &dyn Permit) -> Result<(), WriteError>;

    /// Whether a terminate with a decrement would be taken now, as far as that can be known. It changes nothing.
    async fn can_terminate(&self, group: &str, instance: &str) -> Result<(), WriteError>;

    /// Ends one member, by its `providerID`. One that is ending already is a success. It never retries the write.
    async fn terminate(
        &self,
        group: &str,
        instance: &str,
        target: Target,
        permit: &dyn Permit,
    ) -> Result<(), WriteError>;

    /// How many seconds after it was sent a write that got no answer can still be applied.
    fn write_lifetime(&self) -> i64;

    /// The part of a provider ID on which a Node and its instance are sure to agree.
    fn machine_id<'a>(&self, provider_id: &'a str) -> &'a str {
        provider_id
    }

    async fn rights(&self) -> Rights;
}

/// The checks that every provider makes on its last read before a resize.
pub fn check_resize(group: &CloudGroup, from: i64, to: i64) -> Result<(), WriteError> {
    let (spec, stale) = (&group.spec, |why: String| Err(WriteError::Stale(why)));
    if group.target() != from {
        stale(format!("the target is {}, not {from}", group.target()))
    } else if to > spec.max_size.max(from) {
        stale(format!("{to} is above the maximum of {}", spec.max_size))
    } else if to < from && to < group.lowest_safe_target() {
        stale(format!("a target of {to} is below the minimum, or might end one of the group's instances"))
    } else if !spec.unusable.is_empty() {
        stale(spec.unusable.to_string())
    } else {
        Ok(())
    }
}

/// The same before a member is ended. Returns false if it is ending already.
pub fn check_terminate(group: &NodeGroup, instance: &str, target: Target) -> Result<bool, WriteError> {
    let obstacle = [&group.unusable, &group.scale_down.blocked].into_iter().find(|why| !why.is_empty());
    match group.instances.iter().find(|it| it.provider_id == instance) {
        // It may be gone, or so new that this read lags behind it.
        None => Err(WriteError::Stale("the group does not list the instance".into())),
        Some(member) if member.state == InstanceState::Terminating => Ok(false),
        Some(_) if target == Target::Decrement && group.target_size.unwrap_or_default() <= group.min_size => {
            Err(WriteError::Stale(format!("the group is at its minimum of {}", group.min_size)))
        }
        Some(_) => obstacle.map_or(Ok(true), |why| Err(WriteError::Stale(why.to_string()))),
    }
}

/// Whether a request failed before it had a connection, so that none of it was sent.
fn failed_to_connect(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source())
        .any(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>().is_some_and(|error| error.is_connect()))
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

/// Applies one of Cluster Autoscaler's per-group options. The error continues a sentence about its tag.
fn set_autoscaling_option(option: &str, value: &str, group: &mut NodeGroup) -> Result<(), String> {
    let unusable = |problem: String| format!("is ignored: {problem}");
    let seconds = || parse_go_duration(value).map(|it| u32::try_from(it.as_secs()).ok()).map_err(unusable);
    let share = || value.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("is not a number from 0 to 1");
    match option {
        "scaledownutilizationthreshold" => group.scale_down.utilization_threshold = Some(share()?),
        "scaledowngpuutilizationthreshold" => group.scale_down.gpu_utilization_threshold = Some(share()?),
        "scaledownunneededtime" => group.scale_down.unneeded_seconds = seconds()?,
        "scaledownunreadytime" => group.scale_down.unready_seconds = seconds()?,
        "ignoredaemonsetsutilization" => {
            group.scale_down.ignore_daemon_sets = Some(parse_go_bool(value).map_err(unusable)?)
        }
        "maxnodeprovisiontime" | "maxnodestartuptime" => {
            group.provision_seconds = group.provision_seconds.max(seconds()?)
        }
        _ => return Err("is not an option of Cluster Autoscaler".into()),
    }
    Ok(())
}
