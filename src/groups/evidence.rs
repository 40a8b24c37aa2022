//! Whether a group's current nodes bear out what its template promises a pod.

use std::cell::OnceCell;
use std::ops::ControlFlow;

use foldhash::HashSet;

use super::{ResolvedGroup, Template, Zone, transient};
use crate::fit::{Amounts, FirstMiss, Miss, MissSink, NodeIndex, NodeTraits, PodTraits, filters};
use crate::model::api::Options;
use crate::model::{HOUR, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Sound,
    /// Only older nodes contradict the template. One new node will settle it.
    Doubtful,
    /// The nodes that came lately all refuse the pod.
    Refuted,
}

/// A group's current nodes, as a pod would find them if they were new nodes in one zone.
pub struct Evidence {
    /// Newest first. Of those that look alike, only the newest.
    nodes: Vec<SeenNode>,
    index: OnceCell<NodeIndex>,
}

struct SeenNode {
    created: Time,
    /// Its taints were written long after its start, so it may have started without them.
    has_late_taints: bool,
    traits: NodeTraits,
}

/// The newest node refuses a pod that the template accepts.
#[derive(Clone, Copy, Debug)]
pub struct Contradiction {
    newest: Time,
    /// The newest refuses the pod for more than taints that it may have got after its start.
    is_proof: bool,
    newest_accepting: Option<Time>,
}

impl Contradiction {
    /// `since` is when the oldest such pod was created.
    pub fn trust(self, since: Time, now: Time) -> Trust {
        let is_recent = |joined: Time| joined > since.min(now.plus(-HOUR));
        match self.newest_accepting {
            Some(joined) if is_recent(joined) => Trust::Sound,
            _ if self.is_proof && is_recent(self.newest) => Trust::Refuted,
            // A recent node's late taints may be those that it came with, and only its start was slow.
            None if self.is_proof || is_recent(self.newest) => Trust::Doubtful,
            _ => Trust::Sound,
        }
    }
}

impl Evidence {
    /// `next` is the template in the zone.
    pub fn new(group: &ResolvedGroup, template: &Template, zone: &Zone, next: &NodeTraits, options: &Options) -> Self {
        // A node's own name, and a zone that the group could not choose, are no mismatch.
        let varying: Vec<_> = zone.labels.entries().filter(|(key, _)| template.varies(key)).collect();
        let name = &next.name;
        // No Node advertises the resources that it serves with devices for resource claims.
        let mut served = Amounts::default();
        for (resource, amount) in next.allocatable.extended().filter(|(it, _)| !template.allocatable.contains_key(it)) {
            served.set_quantity(resource, Amounts::quantity(resource, *amount));
        }
        let mut seen = HashSet::default();
        let mut nodes = Vec::new();
        for node in group.current_nodes() {
            let labels = &node.metadata.labels;
            let overlay = varying.iter().filter(|(key, value)| value == name || labels.contains(key));
            let mut devices = served.clone();
            let extended = node.allocatable().iter().filter(|(name, _)| name.contains('/'));
            extended.for_each(|(name, amount)| devices.set_quantity(name, *amount));
            let traits = NodeTraits {
                name: name.clone(),
                labels: labels.with(overlay.cloned()),
                taints: transient::lasting(node, options).cloned().collect(),
                allocatable: devices,
                ..NodeTraits::default()
            };
            if seen.insert(traits.clone()) {
                let has_late_taints = node.late_taint_writer(group.spec.grace(options)).is_some();
                nodes.push(SeenNode { created: node.created(), has_late_taints, traits });
            }
        }
        Self { nodes, index: OnceCell::new() }
    }

    pub fn contradiction(&self, pod: &PodTraits) -> Option<Contradiction> {
        let accepts = |node: &&SeenNode| check(&node.traits, pod, &mut FirstMiss).is_continue();
        let newest = self.nodes.first().filter(|newest| !accepts(newest))?;
        let index = self.index.get_or_init(|| NodeIndex::new(self.nodes.iter().map(|it| &it.traits)));
        let accepting = match index.narrow(pod).filter(|few| few.size() < self.nodes.len()) {
            Some(few) => few.into_objects().into_iter().map(|position| &self.nodes[position]).find(accepts),
            None => self.nodes.iter().find(accepts),
        };
        let untainted = || NodeTraits { taints: Vec::new(), ..newest.traits.clone() };
        let is_proof = !newest.has_late_taints || check(&untainted(), pod, &mut FirstMiss).is_break();
        Some(Contradiction { newest: newest.created, is_proof, newest_accepting: accepting.map(|it| it.created) })
    }

    /// Why the newest node refuses the pod.
    pub fn objections(&self, pod: &PodTraits) -> Vec<Miss> {
        let mut misses = Vec::new();
        if let Some(newest) = self.nodes.first() {
            let _ = check(&newest.traits, pod, &mut misses);
        }
        misses
    }
}

fn check(node: &NodeTraits, pod: &PodTraits, misses: &mut impl MissSink) -> ControlFlow<()> {
    for (name, needs) in pod.requests.extended() {
        let free = node.allocatable.get(name);
        misses.require(*needs <= free, || Miss::Resource { name: name.clone(), needs: *needs, free })?;
    }
    filters::node::check(node, pod, misses)
}
