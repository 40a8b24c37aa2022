//! What must hold for each action, by the snapshot alone. A caller that cannot trust its service asks here.

use foldhash::HashMap;

use crate::model::Text;
use crate::model::api::{Action, ActionCode, Call, Instance, NodeGroup, Plan, Snapshot};
use crate::model::k8s::Notice;
use crate::model::k8s::well_known::{DISCOURAGED, DRAINING};
use crate::model::k8s::{Node, Object, Taint};

/// For a snapshot whose instances have their `nodeName`.
pub struct Checks<'a> {
    snapshot: &'a Snapshot,
    plan: &'a Plan,
    /// By name, with their groups.
    members: HashMap<&'a Text, (&'a NodeGroup, &'a Instance)>,
    nodes: HashMap<&'a Text, &'a Node>,
}

impl<'a> Checks<'a> {
    pub fn new(snapshot: &'a Snapshot, plan: &'a Plan) -> Self {
        let members = snapshot.node_groups.iter().flat_map(|group| group.instances.iter().map(move |it| (group, it)));
        Self {
            snapshot,
            plan,
            members: members.map(|(group, instance)| (&instance.node_name, (group, instance))).collect(),
            nodes: snapshot.nodes.each().map(|node| (node.name(), node)).collect(),
        }
    }

    pub fn node(&self, name: &Text) -> Option<&'a Node> {
        self.nodes.get(name).copied()
    }

    pub fn member(&self, node: &Text) -> Option<(&'a NodeGroup, &'a Instance)> {
        self.members.get(node).copied()
    }

    /// An error says what is wrong with the action.
    pub fn check(&self, action: &Action) -> Result<(), String> {
        match &action.call {
            Call::Resize { node_group, from, to } => self.check_resize(self.open_group(node_group)?, *from, *to),
            Call::Terminate { node_group, provider_id, node, keep_target } => {
                self.check_terminate(self.open_group(node_group)?, provider_id.as_ref(), node.as_ref(), *keep_target)
            }
            Call::Taint { node, taint } if taint.key == DRAINING && action.code != ActionCode::MayBeEnded => {
                self.check_drain(node)
            }
            Call::Taint { node, taint } => self.member_node(node).and_then(|_| check_taint(taint)),
            Call::Untaint { taint, .. } => check_taint(taint),
            Call::Evict { node, .. } => {
                let (group, node) = self.member_node(node)?;
                self.open_group(&group.name)?;
                match action.code {
                    ActionCode::RoomForDaemon => self.check_room_for_daemon(node),
                    _ => require(node.is_draining(), "the node is not being drained"),
                }
            }
            Call::UpdateStatus { object } => {
                let id = ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default()).into();
                let requests = self.snapshot.provisioning_requests.each().map(Object::id);
                let mut known = requests.chain(self.snapshot.capacity_buffers.each().map(Object::id));
                require(known.any(|known| known == id), "the plan names an unknown object")
            }
            Call::SetDeletionCost { cost, .. } => {
                require(cost.is_none() || self.snapshot.options.sets_deletion_costs(), "deletion costs are off")
            }
            Call::Nominate { .. } => Ok(()),
            Call::Unknown => Err("its kind is of a later release".into()),
        }
    }

    fn open_group(&self, name: &Text) -> Result<&'a NodeGroup, String> {
        let group = self.snapshot.group(name).ok_or("the plan names an unknown group")?;
        let obstacles = [&self.snapshot.options.paused, &group.paused, &group.unusable];
        obstacles.into_iter().find(|why| !why.is_empty()).map_or(Ok(group), |why| Err(why.to_string()))
    }

    fn member_node(&self, name: &Text) -> Result<(&'a NodeGroup, &'a Node), String> {
        let ((group, _), node) = self.member(name).zip(self.node(name)).ok_or("the node is in no group")?;
        Ok((group, node))
    }

    fn check_resize(&self, group: &NodeGroup, from: i64, to: i64) -> Result<(), String> {
        group.check_resize(from, to)?;
        let options = &self.snapshot.options;
        if to <= from {
            return Ok(());
        }
        require(!group.suspended, "the group cannot launch")?;
        let is_within = |most: Option<u32>, count: i64| most.is_none_or(|most| count <= most.into());
        require(is_within(options.max_nodes_per_scale_up, to - from), "it exceeds the limit on one scale-up")?;
        require(is_within(options.max_nodes_total, self.least_nodes_total()), "the plan exceeds the limit on all nodes")
    }

    /// Once all of the plan's resizes are made. The plan counts more, such as the targets that are still unfilled.
    fn least_nodes_total(&self) -> i64 {
        let instances = self.snapshot.node_groups.iter().flat_map(|group| group.alive());
        let booting = instances.filter(|instance| instance.node_name.is_empty()).count();
        let going = self.plan.node_groups.iter().map(|it| it.unregistered.len() + it.members.leaving).sum();
        let added = self.plan.actions.iter().map(|action| match action.call {
            Call::Resize { from, to, .. } => to.saturating_sub(from).max(0),
            _ => 0,
        });
        added.fold((self.snapshot.machines().count() + booting.saturating_sub(going)) as i64, i64::saturating_add)
    }

    fn check_terminate(
        &self,
        group: &NodeGroup,
        provider_id: Option<&Text>,
        node: Option<&Text>,
        keep_target: bool,
    ) -> Result<(), String> {
        let instance = group.check_terminate(provider_id.ok_or("it names no instance")?, keep_target)?;
        let own = self.node(&instance.node_name);
        require(own.map(Node::name) == node, "the instance has another Node than the plan says")?;
        require(own.is_none_or(Node::is_draining), "its Node has not been drained")?;
        require(!keep_target || !own.is_some_and(Node::is_ready), "the plan would replace a node that is Ready")
    }

    fn check_room_for_daemon(&self, node: &Node) -> Result<(), String> {
        let Snapshot { options, pods, now, .. } = self.snapshot;
        require(options.scale_down.enabled != Some(false), "scale-down is switched off")?;
        require(now.is_some_and(|now| node.is_new(now, options.grace())), "the node is not new")?;
        require(pods.each().any(|pod| pod.awaited_by() == Some(node.name())), "no daemon pod waits for the node")
    }

    /// The cloud is about to end the node.
    pub fn has_notice(&self, node: &Text) -> bool {
        let of_instance = self.member(node).zip(self.snapshot.now);
        let of_instance = of_instance.and_then(|((_, it), now)| it.notice(now, &self.snapshot.options));
        of_instance.or(self.node(node).and_then(Notice::of_node)).is_some()
    }

    fn check_drain(&self, name: &Text) -> Result<(), String> {
        let (group, node) = self.member_node(name)?;
        let options = &self.snapshot.options.scale_down;
        let removals = &self.plan.scale_down.removals;
        let removal =
            removals.iter().find(|removal| removal.node == *name).ok_or("the plan does not remove the node")?;
        self.open_group(&group.name)?;
        require(options.enabled != Some(false), "scale-down is switched off")?;
        require(node.pinned_by().is_none(), "scale-down is disabled on the node")?;
        if self.has_notice(name) {
            return Ok(());
        }
        let removals: Vec<_> = removals.iter().filter(|removal| !self.has_notice(&removal.node)).collect();
        require(removals.len() <= options.max_removals(), "the plan is past the limit on removals")?;
        let is_staying = |it: &&Instance| !self.node(&it.node_name).is_some_and(Node::is_draining);
        let going = removals.iter().filter(|it| it.node_group == group.name && !it.replace).count();
        let staying = group.instances.iter().filter(is_staying).count().saturating_sub(going);
        match removal.replace {
            true => require(!node.is_ready(), "the plan would replace a node that is Ready"),
            false => require(staying as i64 >= group.min_size, "the plan is past the group's minimum"),
        }
    }
}

fn check_taint(taint: &Taint) -> Result<(), String> {
    require([DRAINING, DISCOURAGED].contains(&taint.key.as_str()), "the taint is not one of an autoscaler's")
}

fn require(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.into()) }
}
