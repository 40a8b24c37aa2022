//! Whether a group's real nodes bear out what its template promises a pod.

use super::{Group, Template, Zone, transient};
use crate::fit::{Amounts, FirstMiss, Machine, Miss, Traits, Verdict};
use crate::model::api::Options;
use crate::model::k8s::Node;
use crate::model::{HOUR, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Sound,
    /// Only older witnesses contradict the template. One node will settle it.
    Doubtful,
    /// The brake: the nodes that came lately all refuse the pod.
    Refuted,
}

/// A group's witnesses, as the pod would find them if they were new nodes in one zone.
pub struct Evidence<'a> {
    /// Newest first. Of those that look alike, only the newest.
    witnesses: Vec<(&'a Node, Machine)>,
}

/// The newest witness refuses a pod that the template accepts.
#[derive(Clone, Copy, Debug)]
pub struct Contradiction {
    newest: Time,
    newest_accepting: Option<Time>,
}

impl Contradiction {
    /// `since` is when the oldest such pod was created.
    pub fn trust(self, since: Time, now: Time) -> Trust {
        let is_recent = |joined: Time| joined > since.min(now.plus(-HOUR));
        match self.newest_accepting {
            Some(joined) if is_recent(joined) => Trust::Sound,
            _ if is_recent(self.newest) => Trust::Refuted,
            Some(_) => Trust::Sound,
            None => Trust::Doubtful,
        }
    }
}

impl<'a> Evidence<'a> {
    pub fn new(group: &Group<'a>, template: &Template, zone: &Zone, options: &Options) -> Self {
        // A node's own name, and a zone that the group could not choose, are no mismatch.
        let varying: Vec<_> = zone.labels.entries().filter(|(key, _)| template.varies(key)).collect();
        let name = template.machine(zone).name;
        let mut seen = foldhash::HashSet::default();
        let mut witnesses = Vec::new();
        for node in group.witnesses() {
            let labels = &node.metadata.labels;
            let overlay = varying.iter().filter(|(key, value)| *value == name || labels.contains(key));
            let mut devices = Amounts::default();
            let extended = node.allocatable().iter().filter(|(name, _)| name.contains('/'));
            extended.for_each(|(name, amount)| devices.set_quantity(name, *amount));
            let machine = Machine {
                name: name.clone(),
                labels: labels.with(overlay.cloned()),
                taints: transient::lasting(node, options).cloned().collect(),
                allocatable: devices,
                ..Machine::default()
            };
            if seen.insert(machine.clone()) {
                witnesses.push((node, machine));
            }
        }
        Self { witnesses }
    }

    pub fn contradiction(&self, traits: &Traits) -> Option<Contradiction> {
        let newest = self.witnesses.first()?.0.created();
        match self.witnesses.iter().position(|(_, machine)| check(machine, traits, &mut FirstMiss).is_continue()) {
            Some(0) => None,
            found => Some(Contradiction { newest, newest_accepting: found.map(|it| self.witnesses[it].0.created()) }),
        }
    }

    /// The newest witness, and why it refuses the pod.
    pub fn objections(&self, traits: &Traits) -> Option<(&'a Node, Vec<Miss>)> {
        let (node, machine) = self.witnesses.first()?;
        let mut misses = Vec::new();
        let _ = check(machine, traits, &mut misses);
        Some((node, misses))
    }
}

fn check(machine: &Machine, traits: &Traits, verdict: &mut impl Verdict) -> std::ops::ControlFlow<()> {
    for (name, needs) in traits.requests.extended() {
        let free = machine.allocatable.get(name);
        verdict.require(*needs <= free, || Miss::Resource { name: name.clone(), needs: *needs, free })?;
    }
    machine.check(traits, verdict)
}
