//! The world's scheduler. Like the real one it prefers the emptiest node, and honours nominations and soft taints.

use std::sync::Arc;

use scaleplan::model::k8s;
use serde_json::json;

use crate::world::{NODE_CPUS, World};

impl World {
    pub fn pod_mut(&mut self, name: &str) -> &mut k8s::Pod {
        Arc::make_mut(&mut self.pods.get_mut(name).unwrap().object)
    }

    pub fn bind(&mut self, pod: &str, node: &str) {
        self.pods.get_mut(pod).unwrap().bound_at = Some(self.now());
        let object = self.pod_mut(pod);
        (object.spec.node_name, object.status, object.is_nominated_by_actuator) =
            (node.into(), Default::default(), false);
    }

    /// News of a node makes it try every pod again, and a failed attempt clears our nomination.
    pub fn schedule(&mut self, has_node_news: bool) {
        let waiting = self.pods.iter().filter(|(_, pod)| pod.bound_at.is_none());
        for name in waiting.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let (pod, is_held_back) = (self.pods[&name].object.clone(), self.apps[self.pods[&name].app].is_held_back);
            match self.node_for(&name).filter(|_| !is_held_back) {
                Some(node) => self.bind(&name, &node),
                None if pod.unschedulable().is_none() => {
                    let refusal = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
                    self.pod_mut(&name).status.conditions = serde_json::from_value(refusal).unwrap();
                    self.activity.send_modify(|activity| activity.refusals += 1);
                }
                None if (has_node_news || is_held_back) && pod.is_nominated_by_actuator => {
                    let pod = self.pod_mut(&name);
                    (pod.is_nominated_by_actuator, pod.status.nominated_node) = Default::default();
                }
                None => {}
            }
        }
    }

    fn node_for(&self, name: &str) -> Option<String> {
        let pod = &self.pods[name];
        let taken = |node: &str| {
            let others = self.pods.iter().filter(|(other, _)| *other != name).map(|(_, pod)| pod);
            let there = others.filter(|it| it.object.spec.node_name == node || it.object.status.nominated_node == node);
            there.map(|pod| self.apps[pod.app].cpus).sum::<u32>() + self.missing_cpus(node)
        };
        let open = self.nodes().filter(|node| node.is_ready() && !node.is_draining() && !node.spec.unschedulable);
        let choices = open.map(|node| {
            ((*node.name() != pod.object.status.nominated_node, node.is_discouraged()), taken(node.name()), node.name())
        });
        let (.., node) = choices.filter(|(_, taken, _)| taken + self.apps[pod.app].cpus <= NODE_CPUS).min()?;
        Some(node.to_string())
    }

    fn missing_cpus(&self, machine: &str) -> u32 {
        self.groups.iter().find(|group| group.name == self.machines[machine].group).unwrap().missing_cpus
    }
}
