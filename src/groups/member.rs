//! One machine of a group: its instance in the cloud, its Node, or both.

use crate::model::api::{Instance, InstanceState, NodeGroup};
use crate::model::k8s::Node;
use crate::model::k8s::Notice;
use crate::model::k8s::well_known::INSTANCE_TYPE;
use crate::model::{Text, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    /// Terminating, cordoned, or with a leaving taint.
    Leaving,
    /// Counts as a fresh copy of the template.
    Starting,
    /// Past its time, stopped or dead, and without a Node, not Ready, or with a start-up taint.
    Overdue,
    /// Working, but from an older launch specification.
    Outdated,
    /// Working, and from the current launch specification. It shows what the next node will be.
    Current,
}

#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub instance: Option<&'a Instance>,
    pub node: Option<&'a Node>,
    /// What its Node will be called, if it has none yet and the caller steers.
    pub expected_name: Option<Text>,
    pub state: MemberState,
    /// When its Node was created or, if it has none or is restarting, when it was launched.
    pub created: Time,
    /// Its Node is from an earlier run, and the taints on it too.
    pub is_restarting: bool,
    /// It was not there before then.
    pub launched_after: Option<Time>,
    /// When it was first seen without the Node that it had. It may still run pods, so its time counts from then.
    pub node_lost_at: Option<Time>,
    /// It is long overdue, but no plan has seen it before, so it may have had a Node. It is not ended on this sight.
    pub is_unverified: bool,
    /// It came for a target that had been given up. While it is empty, it is removed without waiting.
    pub is_late: bool,
    /// The last plan saw its group without its Node.
    pub has_just_joined: bool,
    /// It is ending, or its launch has failed. Either way it fills no part of the target.
    pub terminating: bool,
    pub outdated: bool,
    pub notice: Option<Notice>,
    /// A Node in no group that could be this member's after all. It is looked for only if the member might be ended.
    pub possible_node: Option<&'a Node>,
    /// It has no Node, and the data of this claim may be on it.
    pub local_claim: Option<Text>,
    /// Its Node was up, and has not been since then.
    pub died_at: Option<Time>,
}

impl<'a> Member<'a> {
    /// Whether it comes up tells whether its group's nodes can start. Not so if it was up once, or has been stopped.
    pub fn tells_of_launches(&self) -> bool {
        !self.is_stopped() && self.died_at.is_none() && self.node_lost_at.is_none() && self.local_claim.is_none()
    }

    pub(super) fn new(spec: &NodeGroup, instance: Option<&'a Instance>, node: Option<&'a Node>, now: Time) -> Self {
        let launched_at = instance.and_then(|instance| instance.launched_at);
        let state = instance.map(|instance| instance.state);
        Self {
            instance,
            node,
            expected_name: None,
            state: MemberState::Starting,
            created: node.map(Node::created).or(launched_at).unwrap_or(now),
            is_restarting: false,
            launched_after: launched_at,
            node_lost_at: None,
            is_unverified: false,
            is_late: false,
            has_just_joined: false,
            // A failed member that has a Node, such as a lost spot machine, is drained and ended like any dead node.
            terminating: state == Some(InstanceState::Terminating)
                || (state == Some(InstanceState::Failed) && node.is_none()),
            outdated: instance.is_some_and(|instance| instance.outdated)
                || node.is_some_and(|it| is_of_another_type(spec, it)),
            notice: None,
            possible_node: None,
            local_claim: None,
            died_at: None,
        }
    }

    pub fn name(&self) -> &'a str {
        match (self.node, self.instance) {
            (Some(node), _) => node.name(),
            (None, Some(instance)) if !instance.provider_id.is_empty() => &instance.provider_id,
            (None, Some(instance)) => &instance.node_name,
            (None, None) => "",
        }
    }

    /// Of its Node, or of the one that it will get.
    pub fn node_name(&self) -> Option<&Text> {
        self.node.map(Node::name).or(self.expected_name.as_ref())
    }

    /// What the state knows it by. That does not change when it gets a Node.
    pub fn key(&self) -> &'a str {
        match (self.instance, self.node) {
            (Some(instance), _) => instance.key(),
            (None, Some(node)) if !node.spec.provider_id.is_empty() => &node.spec.provider_id,
            _ => self.name(),
        }
    }

    pub fn is_in(&self, state: InstanceState) -> bool {
        self.instance.is_some_and(|instance| instance.state == state)
    }

    /// Which of `zones` it is in. Before a Node tells that, the instance may.
    pub fn zone_among<'z>(&self, mut zones: impl Iterator<Item = &'z Text>) -> Option<&'z Text> {
        match self.node.and_then(Node::zone) {
            Some(known) => zones.find(|zone| *zone == known),
            None => self.instance?.zone_among(zones),
        }
    }

    /// Its Node is being drained, and its instance has not been ended yet.
    pub fn is_draining(&self) -> bool {
        !self.terminating && self.node.is_some_and(Node::is_draining)
    }

    /// An instance that is past its time and has never had a Node.
    pub fn is_stuck(&self) -> bool {
        let had_a_node = self.instance.is_some_and(|it| !it.provider_id.is_empty() && !it.node_name.is_empty());
        let may_have_had_one = self.node_lost_at.is_some() || self.local_claim.is_some();
        self.state == MemberState::Overdue && self.node.is_none() && !had_a_node && !may_have_had_one
    }

    /// It will not come up, however young it is. That says nothing of whether its group's nodes can start.
    pub fn is_stopped(&self) -> bool {
        self.is_in(InstanceState::Stopped) || (self.is_in(InstanceState::Failed) && self.node.is_some())
    }

    pub fn is_working(&self) -> bool {
        matches!(self.state, MemberState::Current | MemberState::Outdated)
    }

    /// It speaks for the group when there is no current node: a new machine image must not erase a group's labels.
    pub fn can_stand_in(&self) -> bool {
        let is_cordoned = self.node.is_some_and(|node| node.spec.unschedulable);
        !self.terminating && (self.state == MemberState::Outdated || is_cordoned || self.notice.is_some())
    }
}

pub(super) fn newest_launch(members: &[Member]) -> Option<usize> {
    members.iter().position(|member| !member.terminating && member.tells_of_launches())
}

/// The group names its instance types, and no longer launches this node's.
fn is_of_another_type(spec: &NodeGroup, node: &Node) -> bool {
    let is_named = |own: &Text| spec.instance_types.iter().any(|name| name.eq_ignore_ascii_case(own));
    !spec.instance_types.is_empty() && node.metadata.labels.get(INSTANCE_TYPE).is_some_and(|own| !is_named(own))
}
