//! Discovery by a common tag or a prefix can find another cluster's groups. Their machines never join this one.

use foldhash::HashSet;

use crate::cloud::{CloudGroup, Discovered};
use crate::model::Text;
use crate::model::api::NodeGroup;

const ADVICE: &str = "if that is this cluster, name it or the group in the flags";

/// `groups` are in the order of the cloud's groups.
pub fn leave_others_alone(groups: &mut [NodeGroup], cloud: &Discovered) {
    let has_a_node = |group: &NodeGroup| group.instances.iter().any(|instance| !instance.node_name.is_empty());
    let joined = groups.iter().zip(&cloud.groups).filter(|(group, it)| !it.cluster.is_empty() && has_a_node(group));
    let mut own: HashSet<_> = joined.map(|(_, group)| &group.cluster).collect();
    // The Nodes come first, since the actuator may run outside the cluster that it serves.
    if own.is_empty() && !cloud.home_cluster.is_empty() {
        own.insert(&cloud.home_cluster);
    }
    for (group, CloudGroup { cluster, .. }) in groups.iter_mut().zip(&cloud.groups) {
        if cluster.is_empty() || own.contains(cluster) {
            continue;
        }
        if !own.is_empty() {
            leave_out(group, format!("it belongs to another cluster, {cluster}; {ADVICE}").into());
        } else if !group.instances.is_empty() {
            let why =
                Text::from(format!("it belongs to cluster {cluster}, of which no instance is a Node here; {ADVICE}"));
            group.warnings.push(why.clone());
            group.scale_down.blocked = why;
        }
    }
}

/// The plan sees only its name, and why it cannot be used.
fn leave_out(group: &mut NodeGroup, why: Text) {
    *group = NodeGroup { name: group.name.clone(), target_size: Some(0), unusable: why, ..NodeGroup::default() };
}
