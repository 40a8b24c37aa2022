//! Node groups, as a provider or a person declares them.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::{GroupScaleDown, Options};
use crate::model::k8s::{Attribute, DeviceCapacity, Taint};
use crate::model::read::{Scalar, Token};
use crate::model::{Counts, DeclaredResources, Labels, Map, Quantity, Text, Time};

strict! {
    /// A set of like nodes whose size can be set.
    struct NodeGroup required {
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
        /// When `targetSize` was last raised. Absent means just now, unless there is a `failure`.
        resized_at "resizedAt": Option<Time>,
        /// When the group last grew, for the pause before a scale-down. Default: `resizedAt`.
        scaled_up_at "scaledUpAt": Option<Time>,
        failure "failure": Option<Failure>,
        /// The `joinFailedAt` of the group in the last plan.
        join_failed_at "joinFailedAt": Option<Time>,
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
        /// Any text that changes when the launch specification does. A change ends the group's `boughtInVain`.
        revision "revision": Text,
    }

    /// Like devices of one driver. `attributes` and `capacity` are written as in a ResourceSlice.
    struct DeclaredDevices required {
        driver "driver": Text,
        count "count": u32,
    } {
        #[schema(value_type = BTreeMap<String, Attribute>)]
        attributes "attributes": Map<Attribute>,
        #[schema(value_type = BTreeMap<String, DeviceCapacity>)]
        capacity "capacity": Map<DeviceCapacity>,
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
        /// When it was launched, or when the caller saw it appear. Default: `firstSeenAt`, or else just now.
        launched_at "launchedAt": Option<Time>,
        /// In place of `launchedAt`, for an instance that was there already when the caller began to look.
        first_seen_at "firstSeenAt": Option<Time>,
        /// When it was first seen without the Node that it had. It may still run pods, so its time counts from then.
        node_lost_at "nodeLostAt": Option<Time>,
        /// It comes from an older launch specification, so it says little about the next node.
        outdated "outdated": bool,
        /// It came for a target that had been given up. While it is empty, it is removed without waiting.
        late "late": bool,
    }

    /// The group's latest failure to launch.
    struct Failure {
        code "code": Text,
        message "message": Text,
        /// Absent means just now.
        at "at": Option<Time>,
        /// How many resizes in a row have failed. Each doubles the backoff.
        count "count": u32,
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

    /// Whether the label is one that the group's members have as such, and so does not single out one of them.
    pub(crate) fn gives_label(&self, key: &str) -> bool {
        self.template.labels.contains(key) || self.selector.contains(key) || self.zone_labels.iter().any(|it| it == key)
    }

    /// The members that count towards the target.
    pub(crate) fn alive(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| instance.state != InstanceState::Terminating)
    }

    /// `is_staying` leaves out the members that are about to go.
    pub(crate) fn zone_balance(&self, is_staying: impl Fn(&Instance) -> bool) -> ZoneBalance<'_> {
        if !self.scale_down.rebalances_zones {
            return ZoneBalance { group: self, sizes: BTreeMap::new() };
        }
        let mut sizes: BTreeMap<_, _> = self.zones.iter().map(|zone| (zone, 0)).collect();
        for zone in self.alive().filter(|it| is_staying(it)).filter_map(|it| it.zone_among(self.zones.iter())) {
            *sizes.entry(zone).or_default() += 1;
        }
        ZoneBalance { group: self, sizes }
    }

    /// The part of the target that no instance fills.
    pub(crate) fn unfilled(&self) -> i64 {
        (self.target_size.unwrap_or_default() - self.alive().count() as i64).max(0)
    }
}

/// How many of a group's instances are in each of its zones.
pub(crate) struct ZoneBalance<'g> {
    group: &'g NodeGroup,
    /// Empty if the cloud does not even out the zones.
    sizes: BTreeMap<&'g Text, usize>,
}

impl ZoneBalance<'_> {
    /// Whether the cloud might answer the instance's loss by ending another one, to even out the zones.
    pub fn is_upset_without(&self, instance: &Instance) -> bool {
        let own = instance.zone_among(self.group.zones.iter()).and_then(|zone| self.sizes.get(zone));
        own.is_some() && own < self.sizes.values().max()
    }

    pub fn remove(&mut self, instance: &Instance) {
        if let Some(size) = instance.zone_among(self.group.zones.iter()).and_then(|zone| self.sizes.get_mut(zone)) {
            *size = size.saturating_sub(1);
        }
    }
}

impl Instance {
    /// It has been there since then at the latest.
    pub(crate) fn known_since(&self) -> Option<Time> {
        self.launched_at.or(self.first_seen_at)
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
    Terminating,
}

impl Scalar for InstanceState {
    const EXPECTED: &str = "pending, running, stopped or terminating";

    fn from_token(token: Token) -> Result<Self, String> {
        match &*token.text() {
            "pending" => Ok(Self::Pending),
            "running" => Ok(Self::Running),
            "stopped" => Ok(Self::Stopped),
            "terminating" => Ok(Self::Terminating),
            other => Err(format!("unknown state {other:?}; expected {}", Self::EXPECTED)),
        }
    }
}
