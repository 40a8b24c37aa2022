//! Signs that an instance without a Node has joined after all, under a provider ID that does not match.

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
/// A caller may give as `launchedAt` when it first saw the instance, which can be after its Node was created.
const LAUNCH_TIME_ERROR: i64 = 10 * MINUTE;

/// Sets `possible_node` of each member that could be ended for having no Node.
///
/// A Node is one instance at most, and keeps the oldest that it could be. But which it is cannot be told, so one that
/// runs pods keeps all that were launched before it joined.
pub fn find_possible_nodes<'a>(snapshot: &'a Snapshot, groups: &mut [ResolvedGroup<'a>]) {
    if !groups.iter().flat_map(|group| &group.members).any(could_be_ended) {
        return;
    }
    let mut unmatched = UnmatchedNodes::new(snapshot, groups);
    for member in groups.iter_mut().flat_map(|group| &mut group.members).filter(|member| could_be_ended(member)) {
        member.possible_node = unmatched.take_namesake(member);
    }
    for group in groups {
        let open = group.members.iter_mut().rev().filter(|it| could_be_ended(it) && it.possible_node.is_none());
        let open: Vec<_> = open.collect();
        if open.is_empty() {
            continue;
        }
        let look_alike: Vec<_> = unmatched.nodes.iter().map(|it| looks_like_a_member(it.node, group.spec)).collect();
        for member in open {
            cancel::check();
            member.possible_node = unmatched.take_possible_node(&look_alike, member);
        }
    }
}

/// How many of the Nodes that are in no group could be this one's.
pub fn count_possible_members(snapshot: &Snapshot, groups: &[ResolvedGroup], group: &NodeGroup) -> usize {
    UnmatchedNodes::new(snapshot, groups).nodes.iter().filter(|it| looks_like_a_member(it.node, group)).count()
}

fn could_be_ended(member: &Member) -> bool {
    member.node.is_none() && (member.is_stuck() || member.is_late || member.node_lost_at.is_some())
}

/// The Nodes that are in no group, though they could be.
struct UnmatchedNodes<'a> {
    /// Oldest first.
    nodes: Vec<UnmatchedNode<'a>>,
    /// Indices into those, by the name without its domain.
    by_host_name: HashMap<&'a str, usize>,
    /// Some instance does match its Node.
    matching_works: bool,
}

struct UnmatchedNode<'a> {
    node: &'a Node,
    scheme: Option<&'a str>,
    runs_pods: bool,
    claim: Claim,
}

/// Whether a Node has been taken for some instance's.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    None,
    ByGuess,
    ByName,
}

impl<'a> UnmatchedNodes<'a> {
    fn new(snapshot: &'a Snapshot, groups: &[ResolvedGroup]) -> Self {
        let members = groups.iter().flat_map(|group| &group.members);
        let matched: HashSet<_> = members.filter_map(|member| Some(member.node?.name())).collect();
        let is_foreign =
            |node: &Node| node.is_virtual() || FOREIGN_LABELS.iter().any(|key| node.metadata.labels.contains(key));
        let pods = snapshot.pods.each().filter(|pod| !pod.is_finished() && !pod.is_node_bound());
        let with_pods: HashSet<_> = pods.map(|pod| &pod.spec.node_name).collect();
        let nodes = snapshot.nodes.each().filter(|node| !matched.contains(node.name()) && !is_foreign(node));
        let nodes = nodes.map(|node| UnmatchedNode {
            node,
            scheme: scheme(&node.spec.provider_id),
            runs_pods: with_pods.contains(node.name()),
            claim: Claim::None,
        });
        let mut nodes: Vec<_> = nodes.collect();
        nodes.sort_unstable_by_key(|it| (it.node.created(), it.node.name()));
        let host_names = nodes.iter().map(|it| it.node.name().split('.').next().unwrap_or_default());
        Self { by_host_name: host_names.zip(0..).collect(), nodes, matching_works: !matched.is_empty() }
    }

    fn take_namesake(&mut self, member: &Member) -> Option<&'a Node> {
        let index = *self.by_host_name.get(member.name().rsplit('/').next()?)?;
        self.nodes[index].claim = Claim::ByName;
        Some(self.nodes[index].node)
    }

    /// `look_alike` tells for each Node whether it looks like one of the member's group.
    fn take_possible_node(&mut self, look_alike: &[bool], member: &Member) -> Option<&'a Node> {
        let members_scheme = scheme(member.name());
        let launched_at = member.launched_after;
        let could_be_it = |it: &UnmatchedNode, looks_like_a_member: bool| {
            let joined_since = launched_at.is_none_or(|at| it.node.created() >= at.plus(-LAUNCH_TIME_ERROR));
            // The declaration does not describe an outdated member.
            let looks_like_it = looks_like_a_member || (member.outdated && joined_since);
            if members_scheme == Some(PLACEHOLDER_SCHEME) {
                joined_since && looks_like_it
            } else if it.node.spec.provider_id.is_empty() {
                looks_like_it
            } else if it.scheme != members_scheme {
                // Whatever wrote such an ID also wrote the labels, so they tell nothing.
                true
            } else {
                (joined_since || !self.matching_works) && looks_like_it
            }
        };
        let suspects = || (0..self.nodes.len()).filter(|index| could_be_it(&self.nodes[*index], look_alike[*index]));
        let is_at_risk = |it: &UnmatchedNode| {
            it.claim == Claim::ByGuess && it.runs_pods && launched_at.is_none_or(|at| it.node.created() >= at)
        };
        let unclaimed = suspects().find(|index| self.nodes[*index].claim == Claim::None);
        let index = unclaimed.or_else(|| suspects().find(|index| is_at_risk(&self.nodes[*index])))?;
        self.nodes[index].claim = Claim::ByGuess;
        Some(self.nodes[index].node)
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
