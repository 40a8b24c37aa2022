//! Where the caller steers pending pods. A plan starts from those wishes, so that it keeps the packing of the last one.
//!
//! A wish promises nothing: one that no longer holds is dropped, and its pod is planned for like any other.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::draft::{Draft, Kind};
use super::problem::{DemandId, Problem};
use super::world::{GroupId, OfferId, Standing, World};
use crate::fit::NodeId;
use crate::model::{Text, Time};

pub type WishId = usize;

/// A place that pods are steered to. The more definite ones come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wish<'a> {
    Real(NodeId),
    /// A Node that is still a copy of its group's template.
    Registered {
        offer: OfferId,
        name: &'a Text,
    },
    /// A node that had no Node yet. Any of the group's will do.
    Planned {
        number: usize,
        offer: OfferId,
    },
}

/// No Node's name holds a `#`.
pub fn planned_node_name(world: &World, offer: OfferId, number: usize) -> Text {
    let offer = &world.offers[offer];
    format!("{}#{}.{number}", world.groups[offer.group].name(), offer.zone).into()
}

fn parse_planned_node(world: &World, name: &str) -> Option<Wish<'static>> {
    let (group, place) = name.rsplit_once('#')?;
    let (zone, number) = place.split_once('.')?;
    let group = world.groups.binary_search_by(|other| other.name().as_str().cmp(group)).ok()?;
    Some(Wish::Planned { number: number.parse().ok()?, offer: world.offers_of[group].clone().nth(zone.parse().ok()?)? })
}

/// Sets each waiting pod's wish.
pub fn resolve(world: &mut World) {
    if world.waiting.iter().all(|pending| pending.pod.steered_to.is_empty()) {
        return;
    }
    let mut registered = HashMap::default();
    for group in 0..world.groups.len() {
        for node in world.registered_copies(group) {
            let wish = world.offer_like(group, node).map(|offer| Wish::Registered { offer, name: node.name() });
            registered.insert(node.name(), wish);
        }
    }
    let find = |name: &Text| match world.node_named(name) {
        Some(node) => (world.nodes[node].standing != Standing::Shut).then_some(Wish::Real(node)),
        None => registered.get(name).copied().unwrap_or_else(|| parse_planned_node(world, name)),
    };
    let by_pod: Vec<_> =
        world.waiting.iter().map(|it| find(&it.pod.steered_to).filter(|_| !it.is_displaced())).collect();
    world.wishes = by_pod.iter().flatten().copied().collect();
    world.wishes.sort_unstable();
    world.wishes.dedup();
    for (pending, wish) in world.waiting.iter_mut().zip(by_pod) {
        pending.wish = wish.and_then(|wish| world.wishes.binary_search(&wish).ok());
    }
}

/// Puts the steered pods where they are steered to, as far as they fit. Spread and affinity are left to the audit.
/// Returns whether any wish has a place in the draft.
pub fn grant(problem: &Problem, draft: &mut Draft) -> bool {
    let world = problem.world;
    let mut wanted = BTreeMap::<WishId, Vec<DemandId>>::new();
    for (id, demand) in problem.demands.iter().enumerate() {
        for wish in demand.pods.iter().filter_map(|pod| world.waiting[*pod].wish) {
            wanted.entry(wish).or_default().push(id);
        }
    }
    if wanted.is_empty() {
        return false;
    }
    let (mut empty, mut has_granted) = (EmptyNodes::new(problem, draft), false);
    for (wish, mut pods) in wanted {
        let node = match world.wishes[wish] {
            Wish::Real(node) => Some(node),
            Wish::Registered { offer, .. } => empty.prepaid[offer].pop(),
            Wish::Planned { offer, .. } => {
                let oldest = |id: &DemandId| world.waiting[problem.demands[*id].pods[0]].pod.metadata.created();
                empty.take_any(problem, draft, offer, pods.iter().map(oldest).min().unwrap_or_default())
            }
        };
        let Some(node) = node else { continue };
        (draft.slots[node].wish, has_granted) = (Some(wish), true);
        pods.sort_by_key(|id| {
            (Reverse(problem.demands[*id].shape.traits.priority), Reverse(problem.demands[*id].worth.to_bits()))
        });
        for demand in pods {
            if draft.admits_apart_from_order(problem, node, demand) {
                draft.put(problem, node, demand);
            }
        }
    }
    has_granted
}

/// By offer: the nodes that a planned node could have turned out to be.
struct EmptyNodes {
    real: Vec<Vec<NodeId>>,
    prepaid: Vec<Vec<NodeId>>,
}

impl EmptyNodes {
    fn new(problem: &Problem, draft: &Draft) -> Self {
        let world = problem.world;
        let mut empty =
            Self { real: vec![Vec::new(); world.offers.len()], prepaid: vec![Vec::new(); world.offers.len()] };
        let receivers = problem.receivers();
        for (node, slot) in draft.slots.iter().enumerate().rev() {
            match slot.kind {
                Kind::Prepaid(offer) => empty.prepaid[offer].push(node),
                Kind::Existing | Kind::Starting(_) => {
                    let real = &world.nodes[node];
                    let is_empty = real.pods.iter().all(|(pod, _)| pod.is_node_bound()) && !receivers.contains(&node);
                    let offer = real.group.filter(|_| is_empty).and_then(|group| world.offer_like(group, real.node));
                    offer.into_iter().for_each(|offer| empty.real[offer].push(node));
                }
                Kind::Shut | Kind::New(_) => {}
            }
        }
        empty
    }

    /// In the offer's zone if possible. A real node must have joined after `since`, or it is not the one that was planned.
    fn take_any(&mut self, problem: &Problem, draft: &Draft, offer: OfferId, since: Time) -> Option<NodeId> {
        let world = problem.world;
        let group: GroupId = world.offers[offer].group;
        std::iter::once(offer).chain(world.offers_of[group].clone()).find_map(|offer| {
            let is_free =
                |node: &NodeId| draft.slots[*node].wish.is_none() && world.nodes[*node].node.created() >= since;
            let real = self.real[offer].iter().rposition(is_free).map(|index| self.real[offer].remove(index));
            real.or_else(|| self.prepaid[offer].pop())
        })
    }
}
