//! Which Nodes and instances belong to a group, and the state of each.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::declaration::Declaration;
use super::{Context, grace_seconds, provision_seconds, transient};
use super::{Source, Template};
use crate::model::api::{Instance, InstanceState, NodeGroup, Snapshot, Warning, WarningCode};
use crate::model::k8s::Node;
use crate::model::k8s::well_known::is_extended_resource;
use crate::model::{Quantity, Text, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Terminating, cordoned, or with a leaving taint.
    Leaving,
    /// Counts as a fresh copy of the template.
    Starting,
    /// Past its time, and still without a Node, not Ready, or with a start-up taint.
    Overdue,
    /// Working, but from an older launch specification.
    Outdated,
    /// Evidence of what the next node will be.
    Witness,
}

#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub instance: Option<&'a Instance>,
    pub node: Option<&'a Node>,
    pub state: State,
    /// When its Node was created or, without one, when it was launched.
    pub born: Time,
    pub terminating: bool,
    pub outdated: bool,
}

impl<'a> Member<'a> {
    fn new(instance: Option<&'a Instance>, node: Option<&'a Node>, now: Time) -> Self {
        Self {
            instance,
            node,
            state: State::Starting,
            born: node.map(Node::created).or(instance.and_then(|instance| instance.launched_at)).unwrap_or(now),
            terminating: instance.is_some_and(|instance| instance.state == InstanceState::Terminating),
            outdated: instance.is_some_and(|instance| instance.outdated),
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

    /// Before a Node tells its zone, a provider ID usually does.
    pub fn is_in_zone(&self, zone: &Text) -> bool {
        match self.node.and_then(Node::zone) {
            Some(known) => known == zone,
            None => self.instance.is_some_and(|instance| instance.is_in_zone(zone)),
        }
    }

    /// An instance that is past its time and has never had a Node.
    pub fn is_stuck(&self) -> bool {
        let had_a_node = self.instance.is_some_and(|it| !it.provider_id.is_empty() && !it.node_name.is_empty());
        self.state == State::Overdue && self.node.is_none() && !had_a_node
    }

    pub fn is_working(&self) -> bool {
        matches!(self.state, State::Witness | State::Outdated)
    }

    pub fn is_late(&self) -> bool {
        self.instance.is_some_and(|instance| instance.late)
    }

    /// It speaks for the group when there is no witness: a new machine image must not erase a group's labels.
    pub fn can_stand_in(&self) -> bool {
        let is_cordoned = self.node.is_some_and(|node| node.spec.unschedulable);
        !self.terminating && (self.state == State::Outdated || is_cordoned)
    }
}

/// The members of each group. A Node has one group: an instance's claim beats a selector's, then the first name wins.
pub(super) fn find<'a>(
    specs: &[&'a NodeGroup],
    snapshot: &'a Snapshot,
    now: Time,
    warnings: &mut Vec<Warning>,
) -> Vec<Vec<Member<'a>>> {
    let mut nodes: Vec<_> = snapshot.nodes.each().collect();
    nodes.sort_unstable_by_key(|node| (node.created(), node.name()));
    let by_name: HashMap<_, _> = nodes.iter().map(|node| (node.name(), *node)).collect();
    // Where a machine has registered twice, the newer Node is the live one.
    let by_provider_id: HashMap<_, _> = nodes
        .iter()
        .filter(|node| !node.spec.provider_id.is_empty())
        .map(|node| (&node.spec.provider_id, *node))
        .collect();

    let mut owners = HashMap::<&Text, &Text>::default();
    let mut claim = |spec: &'a NodeGroup, node: &'a Node| match owners.get(node.name()) {
        None => owners.insert(node.name(), &spec.name).is_none(),
        Some(owner) => {
            if **owner != spec.name {
                let message =
                    format!("Node {:?} is counted in group {owner:?}, but also matches {:?}.", node.name(), spec.name);
                warnings.push(Warning::of_group(WarningCode::SharedNode, &spec.name, message));
            }
            false
        }
    };
    let mut all = vec![Vec::new(); specs.len()];
    for (spec, members) in specs.iter().zip(&mut all) {
        let mut instances: Vec<_> = spec.instances.iter().collect();
        instances
            .sort_by_key(|it| (it.state != InstanceState::Terminating, &it.provider_id, &it.node_name, it.launched_at));
        for instance in instances {
            let node = by_provider_id.get(&instance.provider_id).or_else(|| by_name.get(&instance.node_name)).copied();
            if node.is_none_or(|node| claim(spec, node)) {
                members.push(Member::new(Some(instance), node, now));
            }
        }
    }
    for (spec, members) in specs.iter().zip(&mut all) {
        let selects =
            |node: &&&Node| spec.selector.iter().all(|(key, value)| node.metadata.labels.get(key) == Some(value));
        if !spec.selector.is_empty() {
            let selected = nodes.iter().filter(selects).filter(|node| claim(spec, node));
            members.extend(selected.map(|node| Member::new(None, Some(node), now)));
        }
        members.sort_by_key(|member| (Reverse(member.born), member.name()));
    }
    all
}

pub(super) fn judge(members: &mut [Member], declaration: &Declaration, context: &Context) {
    let provision = provision_seconds(declaration.spec, context.options);
    let grace = grace_seconds(declaration.spec, context.options);
    let age = |member: &Member| context.now.seconds_since(member.born);
    for member in members.iter_mut() {
        member.state = by_own_signs(member, age(member) < provision, context);
    }
    let is_young = |member: &Member| member.state == State::Witness && age(member) < provision.max(grace);
    if !members.iter().any(is_young) {
        return;
    }
    let settled: Vec<_> = members.iter().filter(|member| age(member) >= grace).cloned().collect();
    let expected = Template::derive(declaration, &settled, context);
    for member in members.iter_mut().filter(|member| is_young(member)) {
        let Some(node) = member.node else { continue };
        if (age(member) < provision && lacks_device(node, &expected))
            || (age(member) < grace && is_unsettled(node, &expected, context))
        {
            member.state = State::Starting;
        }
    }
}

fn by_own_signs(member: &Member, in_time: bool, context: &Context) -> State {
    let is_up = |node: &Node| {
        let mut taints = node.spec.taints.iter();
        // The route controller lifts the network taint once, at the start. Later it is a fault of one node.
        node.is_ready()
            && !taints.any(|taint| {
                transient::is_startup(taint, context.options)
                    || (in_time && taint.key == transient::NETWORK_UNAVAILABLE)
            })
    };
    if member.terminating || member.node.is_some_and(transient::is_leaving_node) {
        State::Leaving
    } else if !member.node.is_some_and(is_up) {
        if in_time { State::Starting } else { State::Overdue }
    } else if member.outdated {
        State::Outdated
    } else {
        State::Witness
    }
}

fn lacks_device(node: &Node, expected: &Template) -> bool {
    let none = Quantity::default();
    expected.allocatable.iter().any(|(name, (amount, _))| {
        is_extended_resource(name) && *amount > none && node.allocatable().get(name).is_none_or(|has| *has == none)
    })
}

fn is_unsettled(node: &Node, expected: &Template, context: &Context) -> bool {
    let lacks = |key: &Text| context.waiting.label_keys.contains(key) && !node.metadata.labels.contains(key);
    let lacks_label = expected.zones[0].labels.iter().any(|(key, _)| lacks(key));
    let has_extra_taint =
        transient::lasting(node, context.options).any(|taint| taint.repels() && !expected.taints.contains(taint));
    // Where nothing tells the group's taints, this may be one of them, unless the node came for a pod that still waits.
    let taints_are_known = expected.taints_source != Source::Default;
    let was_awaited = context.waiting.oldest.is_some_and(|oldest| oldest < node.created());
    lacks_label || (has_extra_taint && (taints_are_known || was_awaited))
}
