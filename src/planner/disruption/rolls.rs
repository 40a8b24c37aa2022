//! Whether the pods that were moved off a group's outdated nodes have become Ready, as they were before.

use foldhash::HashMap;

use crate::model::Text;
use crate::model::k8s::{Object, Pod};
use crate::model::state::{Digest, Disruption, Reason, Stage};
use crate::planner::inventory::{GroupId, Inventory};

pub struct Rolls<'a> {
    inventory: &'a Inventory<'a>,
    /// By controller: its bound pods that have not become Ready.
    unready: HashMap<Digest, Vec<&'a Pod>>,
    /// By group: such a pod from a drain that is over, and whether it has had its time.
    awaited: HashMap<&'a Text, (&'a Pod, bool)>,
}

impl<'a> Rolls<'a> {
    pub fn new(inventory: &'a Inventory<'a>) -> Self {
        let mut rolls = Self { inventory, unready: HashMap::default(), awaited: HashMap::default() };
        let records = &inventory.state.disruptions;
        if records.iter().all(|record| record.workloads.is_empty()) {
            return rolls;
        }
        let bound = inventory.snapshot.pods.each().filter(|pod| pod.is_bound() && pod.metadata.deleted.is_none());
        for pod in bound.filter(|pod| !pod.is_finished() && !pod.has_started()) {
            Digest::of_controller(pod).into_iter().for_each(|it| rolls.unready.entry(it).or_default().push(pod));
        }
        let options = &inventory.snapshot.options;
        for record in records.iter().rev() {
            let has_moved_pods = record.stage != Stage::Launching || record.cancelled_drains > 0;
            let is_over =
                record.stage != Stage::Draining || record.old.iter().all(|it| inventory.node_named(it).is_none());
            if let Some(pod) = (has_moved_pods && is_over).then(|| rolls.unready_successor(record)).flatten() {
                let is_overdue = inventory.now >= record.moved_at.plus(options.grace().min(options.provision()));
                let awaited = rolls.awaited.entry(&record.node_group).or_insert((pod, is_overdue));
                *awaited = if is_overdue { (pod, true) } else { *awaited };
            }
        }
        rolls
    }

    /// A pod that was made in place of a Ready one, and has not become so.
    pub fn unready_successor(&self, record: &Disruption) -> Option<&'a Pod> {
        // A pod's time is in whole seconds.
        let while_it_drained = record.began_at.plus(-1)..=record.moved_at.plus(1);
        let pods = record.workloads.iter().filter_map(|controller| self.unready.get(&controller)).flatten().copied();
        pods.filter(|pod| while_it_drained.contains(&pod.metadata.created())).min_by_key(|pod| pod.id())
    }

    /// The pod for which the group's next node must wait.
    pub fn awaited_pod(&self, group: GroupId, reason: Reason) -> Option<&'a Pod> {
        self.awaited.get(self.inventory.groups[group].name()).filter(|_| reason.is_of_a_roll()).map(|(pod, _)| *pod)
    }

    /// Why the group's roll has stopped.
    pub fn fault(&self, group: GroupId) -> Option<String> {
        let (pod, _) = self.awaited.get(self.inventory.groups[group].name()).filter(|(_, is_overdue)| *is_overdue)?;
        Some(format!("pod {} was moved to node {}, and has not become Ready", pod.key(), pod.spec.node_name))
    }
}
