//! Reads each pending pod's `steeredTo`.

use foldhash::HashMap;

use super::existing::{self, Availability, ExistingNode};
use super::offerings::Offerings;
use super::pending::{PendingPod, SteeringTarget};
use crate::groups::ResolvedGroup;
use crate::model::Text;

/// `zone` is an index into the group's zones. No Node's name holds a `#`.
pub fn planned_node_name(group: &str, zone: usize, number: usize) -> Text {
    format!("{group}#{zone}.{number}").into()
}

fn parse_planned_node(name: &str, groups: &[ResolvedGroup], offerings: &Offerings) -> Option<SteeringTarget> {
    let (group, place) = name.rsplit_once('#')?;
    let (zone, number) = place.split_once('.')?;
    let group = groups.binary_search_by(|other| other.name().as_str().cmp(group)).ok()?;
    let offering = offerings.of(group).nth(zone.parse().ok()?)?;
    Some(SteeringTarget::Planned { number: number.parse().ok()?, offering })
}

/// A pod that is steered to a node which is gone, or takes no pods, gets no target.
pub(super) fn set_targets(
    pods: &mut [PendingPod],
    groups: &[ResolvedGroup],
    offerings: &Offerings,
    nodes: &[ExistingNode],
) {
    let mut registered = HashMap::default();
    for (id, group) in groups.iter().enumerate() {
        for (member, node) in existing::upcoming(group, nodes) {
            let target = offerings.like(id, node).map(|offering| SteeringTarget::Registered { offering, member });
            registered.extend(target.map(|target| (node.name(), target)));
        }
    }
    for pending in pods.iter_mut().filter(|it| !it.pod.steered_to.is_empty() && !it.is_displaced()) {
        let name = &pending.pod.steered_to;
        pending.target = match existing::find(nodes, name) {
            Some(node) => (nodes[node].availability != Availability::Closed).then_some(SteeringTarget::Existing(node)),
            None => registered.get(name).copied().or_else(|| parse_planned_node(name, groups, offerings)),
        };
    }
}
