//! Signs that an instance without a Node has joined after all, under a provider ID that does not match.

use std::cell::LazyCell;
use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::{Member, ResolvedGroup};
use crate::cancel;
use crate::model::MINUTE;
use crate::model::api::{NodeGroup, Snapshot};
use crate::model::k8s::Node;
use crate::model::k8s::well_known::{INSTANCE_TYPE, PLACEHOLDER_SCHEME};

/// Nodes with one of these labels belong to the control plane, or to another kind of autoscaler.
const FOREIGN_LABELS: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/compute-type",
];
/// Labels that the cloud sets, so that a wrong tag cannot make a group's own Node look like a stranger's.
const IDENTIFYING_LABELS: [&str; 4] =
    [INSTANCE_TYPE, "eks.amazonaws.com/nodegroup", "kubernetes.azure.com/agentpool", "cloud.google.com/gke-nodepool"];
/// `launchedAt` may be when the caller first saw the instance, which can be after its Node was created.
const LAUNCH_TIME_ERROR: i64 = 10 * MINUTE;

/// Sets `possible_node` of each member that could be ended for having no Node.
pub fn find_possible_nodes<'a>(snapshot: &'a Snapshot, groups: &mut [ResolvedGroup<'a>]) {
    let could_be_ended = |member: &Member| member.node.is_none() && (member.is_stuck() || member.is_late());
    if !groups.iter().flat_map(|group| &group.members).any(could_be_ended) {
        return;
    }
    let unmatched = UnmatchedNodes::new(snapshot, groups);
    for group in groups {
        let spec = group.spec;
        let suspects = LazyCell::new(|| unmatched.suspects(spec));
        for member in group.members.iter_mut().filter(|member| could_be_ended(member)) {
            cancel::check();
            member.possible_node = unmatched.possible_node(&suspects, member);
        }
    }
}

/// The Nodes that are in no group, though they could be.
struct UnmatchedNodes<'a> {
    /// Newest first.
    nodes: Vec<&'a Node>,
    /// By the name without its domain.
    by_host_name: HashMap<&'a str, &'a Node>,
    /// Some instance does match its Node.
    matching_works: bool,
}

struct Suspect<'a> {
    node: &'a Node,
    looks_like_a_member: bool,
}

impl<'a> UnmatchedNodes<'a> {
    fn new(snapshot: &'a Snapshot, groups: &[ResolvedGroup]) -> Self {
        let members = groups.iter().flat_map(|group| &group.members);
        let matched: HashSet<_> = members.filter_map(|member| Some(member.node?.name())).collect();
        let is_foreign = |node: &Node| {
            let labels = &node.metadata.labels;
            FOREIGN_LABELS.iter().any(|key| labels.contains(key))
                || labels.get("type").is_some_and(|kind| kind == "virtual-kubelet")
        };
        let mut nodes: Vec<_> =
            snapshot.nodes.each().filter(|node| !matched.contains(node.name()) && !is_foreign(node)).collect();
        nodes.sort_unstable_by_key(|node| (Reverse(node.created()), node.name()));
        let by_host_name = nodes.iter().rev().map(|node| (node.name().split('.').next().unwrap_or_default(), *node));
        Self { by_host_name: by_host_name.collect(), nodes, matching_works: !matched.is_empty() }
    }

    /// The newest Node of each kind that [`Self::possible_node`] tells apart. No older one passes where that fails.
    fn suspects(&self, group: &NodeGroup) -> Vec<Suspect<'a>> {
        let mut kinds = HashSet::default();
        let all = self.nodes.iter().map(|node| Suspect { node, looks_like_a_member: looks_like_a_member(node, group) });
        let is_new_kind = |suspect: &Suspect<'a>| {
            let id = &suspect.node.spec.provider_id;
            kinds.insert((suspect.looks_like_a_member, id.is_empty(), scheme(id)))
        };
        all.filter(is_new_kind).collect()
    }

    /// A Node that could be this member's. The suspects are for the member's group.
    fn possible_node(&self, suspects: &[Suspect<'a>], member: &Member) -> Option<&'a Node> {
        let id = member.name();
        let members_scheme = scheme(id);
        let could_be_it = |Suspect { node, looks_like_a_member }: &&Suspect| {
            let own_id = &node.spec.provider_id;
            let joined_since = node.created() >= member.created.plus(-LAUNCH_TIME_ERROR);
            // The declaration does not describe an outdated member.
            let looks_like_it = *looks_like_a_member || (member.outdated && joined_since);
            if members_scheme == Some(PLACEHOLDER_SCHEME) {
                joined_since && looks_like_it
            } else if own_id.is_empty() {
                looks_like_it
            } else if scheme(own_id) != members_scheme {
                // Whatever wrote such an ID also wrote the labels, so they tell nothing.
                true
            } else {
                (joined_since || !self.matching_works) && looks_like_it
            }
        };
        let namesake = self.by_host_name.get(id.rsplit('/').next().unwrap_or(id)).copied();
        namesake.or_else(|| suspects.iter().find(could_be_it).map(|suspect| suspect.node))
    }
}

fn scheme(provider_id: &str) -> Option<&str> {
    provider_id.split_once("://").map(|(scheme, _)| scheme)
}

/// Nothing on the Node contradicts the group's declaration.
fn looks_like_a_member(node: &Node, group: &NodeGroup) -> bool {
    let declared = &group.template.labels;
    let zones = &group.zones;
    let differs = |key: &&str| declared.get(key).zip(node.metadata.labels.get(key)).is_some_and(|(a, b)| a != b);
    let is_elsewhere = !zones.is_empty() && node.zone().is_some_and(|zone| !zones.contains(zone));
    !(is_elsewhere || IDENTIFYING_LABELS.iter().any(differs))
}
