//! What the filters see of a pod.

use std::cmp::Reverse;

use super::NodeTraits;
use super::host_port::HostPort;
use super::pod_matcher::PodMatcher;
use super::preferences::Preferences;
use super::volume_needs::VolumeNeeds;
use crate::fit::Amounts;
use crate::fit::devices::DeviceNeeds;
use crate::fit::filters::node_affinity::{self, NodeRules};
use crate::model::k8s::well_known::{HOSTNAME, NAME_FIELD};
use crate::model::k8s::{SpreadConstraint, Toleration};
use crate::model::{Labels, List, Text};

/// Pods with equal traits are one shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodTraits {
    pub namespace: Text,
    /// Only those that some selector looks at.
    pub labels: Labels,
    pub requests: Amounts,
    pub priority: i32,
    pub expendable: bool,
    pub preempts: bool,
    pub terminating: bool,
    pub node_rules: NodeRules,
    /// The operating system that its spec names, if any. The scheduler ignores it, but a kubelet refuses another's pod.
    pub os: Text,
    pub tolerations: List<Toleration>,
    /// In order.
    pub ports: Vec<HostPort>,
    pub affinity: Vec<(PodMatcher, Text)>,
    pub anti_affinity: Vec<(PodMatcher, Text)>,
    /// The hard constraints, with `matchLabelKeys` merged.
    pub spread: Vec<SpreadConstraint>,
    pub preferences: Option<Box<Preferences>>,
    pub volumes: Option<Box<VolumeNeeds>>,
    pub devices: Option<Box<DeviceNeeds>>,
    /// The field that holds a constraint which is not modelled.
    pub unsupported: Option<&'static str>,
}

impl PodTraits {
    /// The node labels that decide where the pod may go.
    pub fn node_label_keys(&self) -> impl Iterator<Item = &Text> {
        let volumes = self.volumes.iter().flat_map(|needs| needs.label_keys());
        self.node_rules.keys().chain(self.needed_topology_keys()).chain(volumes).chain(self.device_keys())
    }

    fn device_keys(&self) -> impl Iterator<Item = &Text> {
        self.devices.iter().flat_map(|needs| &needs.places).flat_map(|(_, place)| node_affinity::keys(place))
    }

    pub fn needed_topology_keys(&self) -> impl Iterator<Item = &Text> {
        self.affinity.iter().map(|(_, key)| key).chain(self.spread.iter().map(|constraint| &constraint.topology_key))
    }

    /// Whether it could want one node in particular, which a copy of a template cannot stand for.
    pub fn may_name_a_node(&self) -> bool {
        let is_name = |key: &Text| key == HOSTNAME || key == NAME_FIELD;
        self.node_rules.keys().chain(self.device_keys()).any(is_name)
            || self.volumes.as_ref().is_some_and(|needs| !needs.delayed.is_empty() || needs.label_keys().any(is_name))
    }

    /// How much its preferred node affinity likes the node.
    #[inline]
    pub fn preference_for(&self, node: &NodeTraits) -> i64 {
        self.preferences.as_ref().map_or(0, |preferences| preferences.weight_of(node))
    }

    /// Other pods on its node must heed it for more than its requests and labels.
    #[inline]
    pub fn has_ports_or_volumes(&self) -> bool {
        self.volumes.is_some() || !self.ports.is_empty()
    }

    /// Less is sooner: the most important first, and then the largest.
    pub fn eviction_order(&self) -> impl Ord + use<> {
        Reverse((self.priority, self.requests.accelerators(), self.requests.cpu(), self.requests.memory()))
    }

    /// No node at all would help.
    pub fn is_hopeless(&self) -> bool {
        self.unsupported.is_some()
            || self.volumes.as_ref().is_some_and(|needs| needs.unavailable.is_some())
            || self.devices.as_ref().is_some_and(|needs| needs.unavailable.is_some())
    }
}
