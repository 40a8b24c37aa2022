//! Whether each member is starting, working, overdue or leaving.

use std::slice::from_ref;

use super::context::Context;
use super::declaration::Declaration;
use super::{Member, MemberState, Source, Template, transient};
use crate::fit::awaited_pools;
use crate::fit::filters::taints::tolerates_all;
use crate::model::api::NodeGroup;
use crate::model::k8s::Notice;
use crate::model::k8s::well_known::is_extended_resource;
use crate::model::k8s::{Node, Taint};
use crate::model::{Quantity, Text, Time};

/// A Node is created not Ready, by its kubelet's clock. A change this many seconds later shows that it was Ready between.
const REGISTRATION: i64 = 30;

pub(super) fn set(spec: &NodeGroup, members: &mut [Member], declaration: &Declaration, context: &Context) {
    let provision = spec.provision(context.options);
    let grace = spec.grace(context.options);
    let age = |member: &Member| context.now.seconds_since(member.created);
    for member in members.iter_mut() {
        let of_instance = member.instance.and_then(|it| it.notice(context.now, context.options));
        member.notice = of_instance.or(member.node.filter(|_| !member.is_restarting).and_then(Notice::of_node));
        member.died_at =
            member.node.filter(|_| !member.is_restarting).and_then(|node| died_at(node, provision, context));
        member.state = by_own_signs(member, age(member) < provision && member.tells_of_launches(), context);
    }
    let is_young = |member: &Member| member.state == MemberState::Current && age(member) < provision.max(grace);
    if !members.iter().any(is_young) {
        return;
    }
    let settled: Vec<_> = members.iter().filter(|member| age(member) >= grace).cloned().collect();
    let expected = Template::derive(declaration, &settled, context);
    for member in members.iter_mut().filter(|member| is_young(member)) {
        let Some(node) = member.node else { continue };
        if (age(member) < provision && lacks_device(node, &expected, context))
            || (age(member) < grace && is_unsettled(node, &expected, context))
        {
            member.state = MemberState::Starting;
        }
    }
}

fn died_at(node: &Node, provision: i64, context: &Context) -> Option<Time> {
    if node.is_ready() {
        // A pod that does not tolerate a start-up taint got there while the node had none.
        let is_of_start =
            |it: &&Taint| transient::is_startup(it, context.options) || it.key == transient::NETWORK_UNAVAILABLE;
        let has_come_back = |taint: &Taint| {
            context.running_pods(node).iter().any(|pod| !tolerates_all(&pod.spec.tolerations, from_ref(taint)))
        };
        let is_young = context.now.seconds_since(node.created()) < provision;
        return (is_young && node.spec.taints.iter().filter(is_of_start).any(has_come_back)).then_some(context.now);
    }
    let since = node.ready_condition().and_then(|ready| ready.since);
    let was_up = node.is_unreachable()
        || since.is_some_and(|since| since > node.created().plus(REGISTRATION))
        || !context.running_pods(node).is_empty();
    was_up.then(|| since.unwrap_or(context.now))
}

fn by_own_signs(member: &Member, in_time: bool, context: &Context) -> MemberState {
    let is_up = |node: &Node| {
        let mut taints = node.spec.taints.iter();
        // The route controller lifts the network taint once, at the start. Later it is a fault of one node.
        node.is_ready()
            && !taints.any(|taint| {
                transient::is_startup(taint, context.options)
                    || (in_time && taint.key == transient::NETWORK_UNAVAILABLE)
            })
    };
    let is_leaving = |node: &Node| {
        if member.is_restarting && in_time { node.spec.unschedulable } else { transient::is_leaving_node(node) }
    };
    let is_up = member.node.is_some_and(is_up);
    if member.terminating || member.node.is_some_and(is_leaving) || (member.notice.is_some() && !is_up) {
        MemberState::Leaving
    } else if !is_up {
        if in_time { MemberState::Starting } else { MemberState::Overdue }
    } else if member.outdated {
        MemberState::Outdated
    } else {
        MemberState::Current
    }
}

/// A declared GPU may come from a device plugin or from a driver for resource claims.
fn lacks_device(node: &Node, expected: &Template, context: &Context) -> bool {
    let pools = expected.pools();
    let is_claimable = |name: &Text| pools.iter().any(|it| it.resource == *name && context.publishes(node, &it.driver));
    let mut resources = expected.allocatable.iter().filter(|(name, _)| is_extended_resource(name));
    resources.any(|(name, (amount, _))| *amount > Quantity::default() && !node.advertises(name) && !is_claimable(name))
        || awaited_pools(&pools, context.pools_on(node)).any(|pool| !node.advertises(&pool.resource))
}

fn is_unsettled(node: &Node, expected: &Template, context: &Context) -> bool {
    let lacks = |key: &Text| context.pending.label_keys.contains(key) && !node.metadata.labels.contains(key);
    let lacks_label = expected.zones[0].labels.iter().any(|(key, _)| lacks(key));
    let has_extra_taint =
        transient::lasting(node, context.options).any(|taint| taint.repels() && !expected.taints.contains(taint));
    // Where nothing tells the group's taints, this may be one of them, unless the node came for a pod that still waits.
    let taints_are_known = expected.taints_source != Source::Default;
    let was_awaited = context.pending.oldest.is_some_and(|oldest| oldest < node.created());
    lacks_label || (has_extra_taint && (taints_are_known || was_awaited))
}
