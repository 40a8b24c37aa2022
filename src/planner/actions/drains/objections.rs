//! Why a drain that is under way must end.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::cancellation::Cancellation;
use super::residents::Resident;
use crate::groups::ResolvedGroup;
use crate::model::Text;
use crate::model::api::{ActionCode, DisplacedPod, KeptCode, Plan};
use crate::model::k8s::{Node, Pod};
use crate::model::state::{Drain, Eviction};
use crate::planner::disruption::{Budgets, Fate, fate};
use crate::planner::inventory::Inventory;

pub struct Objections<'p, 'a> {
    inventory: &'p Inventory<'a>,
    /// By node: what holds it, although it is draining.
    holds: HashMap<&'p Text, &'p str>,
    displaced: HashMap<&'p str, &'p DisplacedPod>,
    budgets: OnceCell<Budgets<'a>>,
}

impl<'p, 'a> Objections<'p, 'a> {
    pub fn new(plan: &'p Plan, inventory: &'p Inventory<'a>) -> Self {
        let kept = plan.scale_down.kept.iter();
        let holds = kept.filter(|it| it.code != KeptCode::Leaving && inventory.state.drains.contains_key(&it.node));
        Self {
            inventory,
            holds: holds.map(|kept| (&kept.node, kept.message.as_str())).collect(),
            displaced: plan.scale_down.displaced.iter().map(|it| (it.pod.as_str(), it)).collect(),
            budgets: OnceCell::new(),
        }
    }

    pub fn to(&self, drain: &Drain, group: &ResolvedGroup, node: &Node, pods: &[Resident<'a>]) -> Option<Cancellation> {
        if let Some(why) = self.of_node(drain, group, node) {
            return Some(Cancellation::Outdated(why.into()));
        }
        if drain.code == ActionCode::Ending {
            return None;
        }
        let known: HashSet<_> = drain.pods.iter().map(|known| known.pod).collect();
        pods.iter().find_map(|resident| match resident.pod.is_node_bound() || known.contains(&resident.digest) {
            true => self.of_pod(group, node, resident),
            false => Some(of_newcomer(drain, resident)),
        })
    }

    fn of_node<'s>(&'s self, drain: &Drain, group: &'s ResolvedGroup, node: &Node) -> Option<&'s str> {
        let options = &self.inventory.snapshot.options;
        // A read may show the target lowered for an instance that it still lists, which would then count twice.
        let is_size_known = !group.state.writes.iter().any(|it| it.instance().is_some() && it.is_in_doubt());
        let objections = [
            (!options.paused.is_empty(), options.paused.as_str()),
            (options.scale_down.enabled == Some(false), "scale-down was switched off"),
            (!node.is_draining(), "someone removed the taint"),
            (node.pinned_by().is_some(), "scale-down was disabled on it"),
            (node.is_ready() && (drain.keeps_target || !drain.may_be_ready), "it is Ready again"),
            (
                !drain.keeps_target && drain.code != ActionCode::Ending && is_size_known && group.surplus() < 0,
                "its group would fall below its minimum",
            ),
        ];
        let own = objections.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why);
        own.or(group.blocked()).or(self.holds.get(node.name()).copied())
    }

    /// Why the pod holds its node.
    pub fn hold(&self, node: &Node, pod: &'a Pod) -> Option<String> {
        match fate(self.inventory, node, pod, self.budgets.get_or_init(|| Budgets::new(self.inventory))) {
            Fate::Holds(why) => Some(why),
            _ => None,
        }
    }

    fn of_pod(&self, group: &ResolvedGroup, node: &Node, resident: &Resident<'a>) -> Option<Cancellation> {
        let Resident { pod, key, .. } = resident;
        if let Some(why) = self.hold(node, pod) {
            return Some(Cancellation::Outdated(format!("pod {key} {why}")));
        }
        let has_no_place = self.displaced.get(key.as_str()).is_some_and(|displaced| displaced.node.is_none());
        let lost_place = has_no_place.then(|| format!("no other node can take pod {key} any more"));
        let may_not_go = || group.empty_only().filter(|_| !pod.is_node_bound() && !resident.is_stopping());
        lost_place.or_else(may_not_go).map(Cancellation::Outdated)
    }
}

fn of_newcomer(drain: &Drain, resident: &Resident) -> Cancellation {
    let controller = resident.controller();
    let mut evicted = drain.pods.iter().filter(|known| known.eviction != Eviction::Due);
    match controller.is_some() && evicted.any(|known| known.controller == controller) {
        true => Cancellation::PodReturned(resident.key.clone()),
        false => Cancellation::Outdated(format!("pod {} came after the drain began", resident.key)),
    }
}
