//! Node groups, as a provider or a person declares them.

use serde::Serialize;
use utoipa::ToSchema;

use super::{GroupScaleDown, Options};
use crate::model::k8s::{Attribute, DeviceAmount, Taint};
use crate::model::k8s::{Notice, NoticeCause};
use crate::model::migration::{FormerGroup, FormerInstance};
use crate::model::read::{Scalar, Token};
use crate::model::{Counts, DeclaredResources, Labels, MINUTE, Map, Quantity, Text, Time};

strict! {
    /// A set of like nodes whose size can be set.
    struct NodeGroup required {
        /// No other group may have it.
        #[schema(value_type = String, min_length = 1)]
        name "name": Text,
        max_size "maxSize": i64,
    } {
        min_size "minSize": i64,
        /// The size last asked of the cloud. Default: the members that are not terminating.
        target_size "targetSize": Option<i64>,
        /// One of AWS's, Azure's or Google Cloud's, such as `m6i.2xlarge`. A built-in table then gives the price, and
        /// whatever `template` leaves out.
        instance_type "instanceType": Text,
        /// The same for a group that launches any of several types. Only what all of them have is counted on.
        instance_types "instanceTypes": Vec<Text>,
        template "template": DeclaredTemplate,
        /// The members, matched to Nodes by `providerID` or `nodeName`.
        instances "instances": Vec<Instance>,
        /// In place of `instances`: the members are the Nodes with these labels.
        selector "selector": Labels,
        /// Further members that are not in `nodes`, and have no room left.
        full_nodes "fullNodes": i64,
        /// Where new nodes may land. Sets the zone labels, stable and beta, and each key of `zoneLabels`.
        zones "zones": Vec<Text>,
        zone_labels "zoneLabels": Vec<Text>,
        zone_choice "zoneChoice": ZoneChoice,
        /// The price of one node. Default: estimated, by the instance type or else from CPU, memory and accelerators.
        hourly_cost "hourlyCost": Option<f64>,
        /// Where `hourlyCost` comes from, for the plan's report.
        price_source "priceSource": Text,
        priced_at "pricedAt": Option<Time>,
        /// `hourlyCost` is only an estimate.
        price_is_estimate "priceIsEstimate": bool,
        /// Scales the estimated price, as for spot capacity. Ignored when `hourlyCost` is given.
        cost_factor "costFactor": Option<f64>,
        /// The price of one core in that estimate. Default 0.034. With any of these three, the instance type is not used.
        core_cost "coreCost": Option<f64>,
        /// The price of one GiB of memory in that estimate. Default 0.0036.
        memory_cost "memoryCost": Option<f64>,
        /// The price of one accelerator in that estimate. Default 0.45.
        accelerator_cost "acceleratorCost": Option<f64>,
        /// A pod goes to the highest priority that can take it, whatever the cost.
        priority "priority": i64,
        /// Launches are switched off.
        suspended "suspended": bool,
        /// Why nothing may be written to the group or its Nodes now. Its pods go to other groups.
        paused "paused": Text,
        /// The cloud's latest failure to launch a member.
        launch_error "launchError": Option<LaunchError>,
        quirks "quirks": Quirks,
        /// Overrides the option of the same name.
        provision_seconds "provisionSeconds": Option<u32>,
        /// Overrides the option of the same name.
        grace_seconds "graceSeconds": Option<u32>,
        /// Why the caller cannot resize the group. It is then refused as `InvalidNodeGroup`.
        unusable "unusable": Text,
        /// The caller's own findings about the group, which come back as `ProviderWarning`.
        warnings "warnings": Vec<Text>,
        declare_with "declareWith": DeclareWith,
        scale_down "scaleDown": GroupScaleDown,
    } former FormerGroup;

    /// What must be known of a group's cloud to write to it safely.
    struct Quirks {
        /// How long after it was sent a write that got no answer can still be applied. Default 300.
        write_seconds "writeSeconds": Option<u32>,
        /// A resize adds to the size rather than setting it, so one without a result is never asked for again.
        resizes_by_delta "resizesByDelta": bool,
        /// A lower size could end a machine with pods, as by landing late, so a target that failed is not taken back.
        /// Default: it is, but in a group without `instances` only down to the Nodes that could be its members.
        keeps_failed_target "keepsFailedTarget": Option<bool>,
        /// Another autoscaler may be draining its Nodes, so a drain taint is lifted only if `scaleplan` wrote last.
        may_have_another_autoscaler "mayHaveAnotherAutoscaler": bool,
    }

    /// What the provider declares about the group's next node.
    struct DeclaredTemplate {
        labels "labels": Labels,
        /// `[]` means none; absent means unknown.
        taints "taints": Option<Vec<Taint>>,
        /// Taints that every node has, beside any others that `taints` or the group's nodes show.
        some_taints "someTaints": Vec<Taint>,
        /// Taints that a node starts with and may lose. They count only while `taints` is absent and no node shows them.
        initial_taints "initialTaints": Vec<Taint>,
        /// `pods` defaults to 110.
        allocatable "allocatable": DeclaredResources,
        /// The resources whose `allocatable` was worked out from the instance type. It only changes how they are reported.
        estimated "estimated": Vec<Text>,
        /// The whole machine, for cluster limits and the price estimate. Default: `allocatable`.
        capacity "capacity": DeclaredResources,
        /// How many volumes each CSI driver can attach.
        volume_limits "volumeLimits": Counts,
        /// What drivers will publish for resource claims. It counts only in a snapshot that has `deviceClasses`.
        devices "devices": Vec<DeclaredDevices>,
        /// One of several types comes, and this is the least of them.
        mixed "mixed": bool,
        /// A part could not be read just now. Unless a node shows the rest, the group gets one node at a time.
        incomplete "incomplete": bool,
        /// Any text that changes when the launch specification does. After a change, a group that was bought in vain is tried again.
        revision "revision": Text,
    }

    /// Like devices of one driver. `attributes` and `capacity` are written as in a ResourceSlice.
    struct DeclaredDevices required {
        driver "driver": Text,
        count "count": u32,
    } {
        #[schema(value_type = std::collections::BTreeMap<String, Attribute>)]
        attributes "attributes": Map<Attribute>,
        #[schema(value_type = std::collections::BTreeMap<String, DeviceAmount>)]
        capacity "capacity": Map<DeviceAmount>,
        /// The resource in `allocatable` that stands for the same devices. A node may offer them either way.
        resource "resource": Text,
    }

    /// A member of a group.
    struct Instance {
        provider_id "providerID": Text,
        node_name "nodeName": Text,
        state "state": InstanceState,
        /// It counts until the instance has a Node. Default: the zone of the group that is a segment of `providerID`.
        zone "zone": Text,
        /// When the cloud launched it, if the cloud tells.
        launched_at "launchedAt": Option<Time>,
        /// It comes from an older launch specification, so it says little about the next node.
        outdated "outdated": bool,
        /// When the cloud will end it, as a spot notice or a scheduled event tells. Its pods get other nodes before then.
        ends_at "endsAt": Option<Time>,
        /// The cloud has said that it may end it soon. It is replaced from another group, if one can take its pods.
        at_risk "atRisk": bool,
    } former FormerInstance;

    /// The cloud's own words.
    struct LaunchError {
        code "code": Text,
        message "message": Text,
        /// Without it, the error counts only while the group's target is unfilled.
        at "at": Option<Time>,
        /// Those of the group's zones that it happened in, if the cloud goes on to try the others.
        zones "zones": Vec<Text>,
    }

    /// How this group's owner declares things, for hints. `{key}`, `{value}` and `{effect}` are filled in.
    struct DeclareWith {
        label "label": Text,
        taint "taint": Text,
        /// How to declare that the nodes have no taints.
        no_taints "noTaints": Text,
        resource "resource": Text,
        /// For `{escapedKey}`: what stands for each character that the provider does not allow in a key.
        escapes "escapes": Labels,
    }
}

impl DeclaredTemplate {
    /// The owner's word, in place of any estimate.
    pub(crate) fn set_allocatable(&mut self, resource: &str, amount: Quantity) {
        self.allocatable = self.allocatable.with([(resource.into(), amount.into())]);
        self.estimated.retain(|estimated| estimated != resource);
    }
}

impl NodeGroup {
    /// Whether its price is to be estimated from its capacity, whatever its instance type.
    pub(crate) fn has_own_rates(&self) -> bool {
        self.core_cost.or(self.memory_cost).or(self.accelerator_cost).is_some()
    }

    /// How many seconds a node may take to become usable.
    pub(crate) fn provision(&self, options: &Options) -> i64 {
        self.provision_seconds.map_or(options.provision(), i64::from)
    }

    /// How many seconds a new node may lack a label or carry an unknown taint.
    pub(crate) fn grace(&self, options: &Options) -> i64 {
        self.grace_seconds.map_or(options.grace(), i64::from)
    }

    /// How many seconds after it was sent a write can still land.
    pub(crate) fn write_seconds(&self) -> i64 {
        self.quirks.write_seconds.map_or(5 * MINUTE, i64::from)
    }

    /// The lowest target at which the cloud has no reason to end a member of its own choice.
    pub(crate) fn lowest_safe_target(&self, target: i64, members: i64) -> i64 {
        // Failed members still fill their part of the target, and are ended by ID.
        let has_failed_member = self.instances.iter().any(|it| it.state == InstanceState::Failed);
        let can_lower =
            self.quirks.keeps_failed_target != Some(true) && !has_failed_member && self.scale_down.blocked.is_empty();
        if can_lower { members.max(self.min_size) } else { target }
    }

    /// For a group that lists its instances and its target. An error says why the resize must not be made.
    pub(crate) fn check_resize(&self, from: i64, to: i64) -> Result<(), String> {
        let target = self.target_size.unwrap_or_default();
        if target != from {
            Err(format!("the target is {target}, not {from}"))
        } else if to > self.max_size.max(from) {
            Err(format!("{to} is above the maximum of {}", self.max_size))
        } else if to < from && to < self.lowest_safe_target(target, self.alive().count() as i64) {
            Err(format!("a target of {to} is below the minimum, or might terminate one of the group's instances"))
        } else {
            Ok(())
        }
    }

    /// The same for a terminate. One of an instance that is ending already passes.
    pub(crate) fn check_terminate(&self, provider_id: &str, keeps_target: bool) -> Result<&Instance, String> {
        // It may be gone, or so new that this read lags behind it.
        let mut instances = self.instances.iter();
        let instance =
            instances.find(|it| it.provider_id == provider_id).ok_or("the group does not list the instance")?;
        if instance.state == InstanceState::Terminating {
            Ok(instance)
        } else if !keeps_target && self.target_size.unwrap_or_default() <= self.min_size {
            Err(format!("the group is at its minimum of {}", self.min_size))
        } else if !self.scale_down.blocked.is_empty() {
            Err(self.scale_down.blocked.to_string())
        } else {
            Ok(instance)
        }
    }

    /// Whether the label is one that the group's members have as such, and so does not single out one of them.
    pub(crate) fn gives_label(&self, key: &str) -> bool {
        self.template.labels.contains(key) || self.selector.contains(key) || self.zone_labels.iter().any(|it| it == key)
    }

    /// The members that count towards the target.
    pub(crate) fn alive(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|it| !matches!(it.state, InstanceState::Terminating | InstanceState::Failed))
    }

    /// The part of the target that no instance fills.
    pub(crate) fn unfilled(&self) -> i64 {
        (self.target_size.unwrap_or_default() - self.alive().count() as i64).max(0)
    }
}

impl Instance {
    /// What it is known by: its provider ID, or else its Node's name.
    pub(crate) fn key(&self) -> &Text {
        if self.provider_id.is_empty() { &self.node_name } else { &self.provider_id }
    }

    /// The last part of its provider ID, after which clouds name its host.
    pub(crate) fn short_name(&self) -> &str {
        self.provider_id.rsplit('/').next().unwrap_or_default()
    }

    /// Which of `zones` it is in.
    pub(crate) fn zone_among<'z>(&self, mut zones: impl Iterator<Item = &'z Text>) -> Option<&'z Text> {
        if self.zone.is_empty() {
            zones.find(|zone| self.provider_id.split('/').any(|segment| **zone == segment))
        } else {
            zones.find(|zone| **zone == self.zone)
        }
    }
}

/// Which of a group's zones the cloud puts a new node in. A resize cannot choose.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ZoneChoice {
    /// One of those with the fewest members, so enough new nodes are sure to reach each zone.
    #[default]
    Emptiest,
    /// Any of them, so a pod that needs one zone gets no new node.
    Any,
}

impl Scalar for ZoneChoice {
    const EXPECTED: &str = "emptiest or any";

    fn from_token(token: Token) -> Result<Self, String> {
        match &*token.text() {
            "emptiest" => Ok(Self::Emptiest),
            "any" => Ok(Self::Any),
            other => Err(format!("unknown zone choice {other:?}; expected {}", Self::EXPECTED)),
        }
    }
}

/// The cloud's word on an instance.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum InstanceState {
    Pending,
    #[default]
    Running,
    /// The cloud has stopped it for good, as it does an evicted spot machine.
    Stopped,
    /// Its launch has failed. It keeps its place in the group's size until it is ended.
    Failed,
    Terminating,
}

impl Scalar for InstanceState {
    const EXPECTED: &str = "pending, running, stopped, failed or terminating";

    fn from_token(token: Token) -> Result<Self, String> {
        match &*token.text() {
            "pending" => Ok(Self::Pending),
            "running" => Ok(Self::Running),
            "stopped" => Ok(Self::Stopped),
            "failed" => Ok(Self::Failed),
            "terminating" => Ok(Self::Terminating),
            other => Err(format!("unknown state {other:?}; expected {}", Self::EXPECTED)),
        }
    }
}

impl Instance {
    /// An end that is further off than the provision time leaves time for an ordinary replacement, and is no notice yet.
    pub(crate) fn notice(&self, now: Time, options: &Options) -> Option<Notice> {
        let ends_at = self.ends_at.filter(|at| *at <= now.plus(options.provision()))?;
        Some(Notice { ends_at: Some(ends_at), cause: NoticeCause::Reclaim, is_advice: false })
    }
}
