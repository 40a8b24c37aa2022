//! Asks for a drain's evictions: all at once, or each once the last one's successor is bound.

use foldhash::{HashMap, HashSet};

use super::cancellation::Cancellation;
use super::residents::Resident;
use crate::model::api::{ActionCode, Event, EventCode};
use crate::model::k8s::Pod;
use crate::model::k8s::well_known::EVICT_DAEMON;
use crate::model::state::{Digest, Drain, DrainedPod, Eviction, SETTLING, Successor};
use crate::model::{MINUTE, Text};
use crate::planner::actions::agenda::Agenda;
use crate::planner::actions::eviction::eviction_of;
use crate::planner::disruption::grace_seconds;
use crate::planner::inventory::Inventory;

const RETRY_SECONDS: i64 = 5;
/// Beyond the evicted pod's grace period, since some controllers make a successor only once it is gone.
const LONGEST_WAIT_FOR_SUCCESSOR: i64 = 10;

pub struct Evictor<'e, 'a> {
    pub inventory: &'e Inventory<'a>,
    pub node: &'e Text,
    pub residents: &'e [Resident<'a>],
    /// Those of them that hold a node which ends anyway. They are left to its shutdown.
    pub held: HashSet<Digest>,
    pub agenda: &'e mut Agenda,
}

impl Evictor<'_, '_> {
    /// Returns whether any pod is yet to be evicted, or any successor to be bound.
    pub fn evict_pods(&mut self, drain: &mut Drain) -> Result<bool, Cancellation> {
        let now = self.inventory.now;
        let running = self.residents.iter().filter(|it| !it.is_stopping() && !self.held.contains(&it.digest));
        let running: HashMap<_, _> = running.map(|resident| (resident.digest, resident)).collect();
        let mut left = Vec::new();
        for (index, pod) in drain.pods.iter_mut().enumerate() {
            match running.get(&pod.pod) {
                Some(&resident) => left.push((index, resident)),
                None if !matches!(pod.eviction, Eviction::Due | Eviction::Done { .. }) => {
                    pod.eviction = Eviction::Done { at: now }
                }
                None => {}
            }
        }
        if self.awaits_successor(drain)? {
            return Ok(true);
        }
        if self.awaits_a_sibling(drain, &left) {
            drain.since = now;
        }
        if drain.code != ActionCode::Ending {
            self.check_deadline(drain, &left)?;
        }
        for &(index, resident) in left.iter().take(if drain.in_order { 1 } else { left.len() }) {
            let retry_at = match drain.pods[index].eviction {
                Eviction::Due => now,
                Eviction::Asked { at, .. } | Eviction::Skipped { at } | Eviction::Refused { at, .. } => {
                    at.plus(RETRY_SECONDS)
                }
                Eviction::Done { at } => at.plus(SETTLING),
            };
            if now >= retry_at {
                let why = format!("evicted to remove node {}", self.node);
                drain.pods[index].eviction = self.ask(resident, drain, &drain.pods[index].eviction, why);
                drain.successor = if drain.in_order { self.successor_of(resident) } else { None };
            }
            match drain.pods[index].eviction {
                Eviction::Skipped { .. } | Eviction::Refused { .. } => self.agenda.ask_at(retry_at),
                Eviction::Asked { .. } | Eviction::Done { .. } => self.agenda.poll(drain.since),
                Eviction::Due => {}
            }
        }
        Ok(!left.is_empty())
    }

    /// They are asked once, and the drain waits for these very pods: one that tolerates the taint gets a new one at once.
    pub fn evict_daemons(&mut self, drain: &Drain) -> Vec<DrainedPod> {
        let options = &self.inventory.snapshot.options.scale_down;
        let by_default =
            if drain.was_empty { options.evict_daemons_if_empty } else { options.evict_daemons != Some(false) };
        let daemons = self
            .residents
            .iter()
            .filter(|it| it.pod.is_daemon() && !it.pod.is_mirror() && !self.held.contains(&it.digest));
        let evicted: Vec<_> = daemons
            .filter(|it| it.pod.metadata.annotations.get(EVICT_DAEMON).map_or(by_default, |it| it == "true"))
            .collect();
        let why = format!("evicted last, so that it can stop before node {} ends", self.node);
        evicted
            .into_iter()
            .map(|it| DrainedPod { eviction: self.ask(it, drain, &Eviction::Due, why.clone()), ..it.to_drain() })
            .collect()
    }

    fn ask(&mut self, resident: &Resident, drain: &Drain, so_far: &Eviction, message: String) -> Eviction {
        let call = eviction_of(resident.pod, resident.key.clone(), self.inventory);
        let id = match so_far {
            Eviction::Asked { id, .. } => self.agenda.repeat(id, call, drain.code, message),
            _ => self.agenda.add(call, drain.code, message),
        };
        Eviction::Asked { id, at: self.inventory.now }
    }

    /// A budget refuses the next pod while the last one's successor is still starting. That is progress, however slow, and
    /// to give up now would waste the evictions so far.
    fn awaits_a_sibling(&self, drain: &Drain, left: &[(usize, &Resident)]) -> bool {
        let is_refused =
            |(index, _): &&(usize, &Resident)| matches!(drain.pods[*index].eviction, Eviction::Refused { .. });
        let refused: HashSet<_> = left.iter().filter(is_refused).map(|(_, it)| it.pod.metadata.namespace()).collect();
        let evicted = drain.pods.iter().filter(|pod| matches!(pod.eviction, Eviction::Done { .. }));
        let controllers: HashSet<_> = evicted.filter_map(|pod| pod.controller).collect();
        let made_after = self.inventory.now.plus(-self.inventory.snapshot.options.provision());
        let is_starting = |pod: &&Pod| {
            refused.contains(pod.metadata.namespace())
                && pod.is_bound()
                && pod.metadata.created() > made_after
                && !pod.has_started()
        };
        !refused.is_empty()
            && (self.inventory.snapshot.pods.each().filter(is_starting))
                .any(|pod| Digest::of_controller(pod).is_some_and(|controller| controllers.contains(&controller)))
    }

    /// `left` are the pods that have yet to go, each with its index in the drain.
    fn check_deadline(&mut self, drain: &Drain, left: &[(usize, &Resident)]) -> Result<(), Cancellation> {
        let options = &self.inventory.snapshot.options;
        let waited = self.inventory.now.seconds_since(drain.since);
        let allowed = options.scale_down.eviction_seconds.map_or(2 * MINUTE, i64::from);
        let refused = left.iter().filter_map(|(index, resident)| match &drain.pods[*index].eviction {
            Eviction::Refused { why, at } if at.seconds_since(drain.since) >= allowed => Some((&resident.key, why)),
            _ => None,
        });
        let refused: Vec<_> = refused.collect();
        for (pod, why) in &refused {
            let message = format!("pod {pod} cannot be evicted to remove node {}: {why}", self.node);
            let event = Event::new(EventCode::EvictionRefused, message);
            self.agenda.events.push(Event { node: Some(self.node.clone()), pod: Some((*pod).clone()), ..event });
        }
        match (refused.first(), left.first()) {
            (Some((pod, why)), _) => Err(Cancellation::Failed(format!("cannot evict pod {pod}: {why}"))),
            // Evictions that are skipped have not failed, but the node is not kept from its work for good.
            (None, Some((_, resident))) if waited >= allowed.max(options.provision()) => {
                Err(Cancellation::Outdated(format!("pod {} was not evicted in time", resident.key)))
            }
            _ => Ok(()),
        }
    }

    /// `None` if nothing will make the pod again, or it needs no room.
    fn successor_of(&self, resident: &Resident) -> Option<Successor> {
        let pod = resident.pod;
        let options = &self.inventory.snapshot.options;
        let (namespace, kind, name) = pod.controller_id().filter(|_| !options.is_expendable(pod.spec.priority()))?;
        let mut successor = Successor {
            of: resident.digest,
            controller: [namespace, kind, name].map(Text::from),
            may_wait: pod.spec.affinity.is_some() || !pod.spec.volumes.is_empty() || pod.has_resource_claims(),
            grace_seconds: grace_seconds(pod, &options.scale_down),
            ..Successor::default()
        };
        (successor.bound_before, successor.refused_before) = self.count_siblings(&successor);
        Some(successor)
    }

    /// If a successor finds no node, the drain ends, so that it can have the old one's room.
    fn awaits_successor(&mut self, drain: &mut Drain) -> Result<bool, Cancellation> {
        let Some(successor) = &drain.successor else { return Ok(false) };
        let evicted = drain.pods.iter().find(|pod| pod.pod == successor.of);
        let Some(&DrainedPod { eviction: Eviction::Done { at }, .. }) = evicted else { return Ok(false) };
        let (bound, refused) = self.count_siblings(successor);
        let is_late = self.inventory.now >= at.plus(successor.grace_seconds.saturating_add(LONGEST_WAIT_FOR_SUCCESSOR));
        if bound <= successor.bound_before {
            if refused > successor.refused_before && (is_late || !successor.may_wait) {
                let [namespace, kind, name] = &successor.controller;
                return Err(Cancellation::Outdated(format!("a new pod of {kind} {namespace}/{name} found no node")));
            }
            if !is_late {
                self.agenda.poll(at);
                return Ok(true);
            }
        }
        drain.successor = None;
        // The later pods have not been asked yet, so their time starts now.
        drain.since = self.inventory.now;
        Ok(false)
    }

    /// How many pods of the controller are bound to other nodes, and how many have found none. Counts need no clock.
    fn count_siblings(&self, successor: &Successor) -> (usize, usize) {
        let [namespace, kind, name] = &successor.controller;
        let pods = self.inventory.snapshot.pods.each();
        let siblings = pods.filter(|pod| pod.controller_id() == Some((namespace, kind, name)));
        let staying = siblings.filter(|pod| pod.metadata.deleted.is_none() && !pod.is_finished());
        let count =
            |is_counted: &dyn Fn(&Pod) -> bool| staying.clone().filter(|pod| is_counted(pod)).map(Pod::copies).sum();
        (count(&|pod| pod.is_bound() && pod.spec.node_name != *self.node), count(&|pod| pod.unschedulable().is_some()))
    }
}
