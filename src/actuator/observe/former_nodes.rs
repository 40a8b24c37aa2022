//! An instance whose Node was deleted looks as if it had never joined, and would be ended with the data on its disks.

use foldhash::HashMap;

use super::ReconciledGroup;
use crate::actuator::journal::Journal;
use crate::model::Text;
use crate::model::api::{InstanceState, NodeGroup, Snapshot};
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::k8s::{Node, PersistentVolume};

/// While a bound volume is tied to its former Node, an instance keeps a node name, and so is not ended.
pub fn keep_their_instances(
    groups: &mut [ReconciledGroup],
    previous: Option<&Snapshot>,
    journal: &mut Journal,
    snapshot: &Snapshot,
) {
    for spec in groups.iter_mut().map(|group| &mut group.spec) {
        let Some(record) = journal.groups.get_mut(&spec.name) else { continue };
        let mut known = std::mem::take(&mut record.former_nodes);
        known.retain(|_, value| is_asked_for(value, snapshot));
        if let Some(previous) = previous.filter(|_| !record.booting.is_empty()) {
            let lost = lost_nodes(spec, previous).into_iter();
            known.extend(lost.filter_map(|(instance, node)| Some((instance, tie_to(node, spec, snapshot)?))));
        }
        for instance in
            spec.instances.iter_mut().filter(|it| it.node_name.is_empty() && it.state != InstanceState::Terminating)
        {
            if let Some(value) = known.remove(&instance.provider_id) {
                record.former_nodes.insert(instance.provider_id.clone(), value.clone());
                instance.node_name = value;
                instance.late = false;
            }
        }
    }
}

/// The group's instances that have no Node, with the one that each had at the last plan.
fn lost_nodes<'p>(group: &NodeGroup, previous: &'p Snapshot) -> Vec<(Text, &'p Node)> {
    let before = previous.node_groups.iter().filter(|it| it.name == group.name).flat_map(|it| &it.instances);
    let names: HashMap<_, _> =
        before.filter(|it| !it.node_name.is_empty()).map(|it| (&it.provider_id, &it.node_name)).collect();
    let lost = group.instances.iter().filter(|instance| instance.node_name.is_empty()).filter_map(|instance| {
        let name = *names.get(&instance.provider_id)?;
        Some((instance.provider_id.clone(), previous.nodes.each().find(|node| node.name() == name)?))
    });
    lost.collect()
}

fn bound_volumes(snapshot: &Snapshot) -> impl Iterator<Item = &PersistentVolume> {
    snapshot.volumes.each().filter(|volume| volume.status.phase == "Bound")
}

fn is_asked_for(value: &Text, snapshot: &Snapshot) -> bool {
    bound_volumes(snapshot).flat_map(PersistentVolume::node_requirements).any(|it| it.values.contains(value))
}

/// The lost Node's name, or the value of a label of its own, if a bound volume asks for that.
fn tie_to(lost: &Node, group: &NodeGroup, snapshot: &Snapshot) -> Option<Text> {
    if is_asked_for(lost.name(), snapshot) {
        return Some(lost.name().clone());
    }
    bound_volumes(snapshot).flat_map(PersistentVolume::node_ties).find_map(|tie| {
        let value = lost.metadata.labels.get(&tie.key).filter(|value| tie.values.contains(value))?;
        let is_on_another = || snapshot.nodes.each().any(|node| node.metadata.labels.get(&tie.key) == Some(value));
        let is_own = tie.key == HOSTNAME || !(group.gives_label(&tie.key) || is_on_another());
        is_own.then(|| value.clone())
    })
}
