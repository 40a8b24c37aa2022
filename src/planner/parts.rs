//! Splits the problem into parts that share no group, topology rule or volume, and solves each by itself.
//!
//! The search is a heuristic, so anything in its input can change its result. Apart, one team's pods and groups cannot
//! change another's plan.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::draft::{Draft, Kind};
use super::problem::{DemandId, Problem};
use super::search;
use super::world::GroupId;
use crate::fit::CounterId;
use crate::model::api::limits;

#[derive(Default)]
pub struct Part {
    pub groups: Vec<GroupId>,
    pub demands: Vec<DemandId>,
}

pub fn solve<'a>(problem: &Problem<'a>, start: &Draft<'a>) -> Draft<'a> {
    let mut whole = start.clone();
    for part in split(problem) {
        let own = problem.restricted_to(&part);
        let draft = search::solve(&own, &Draft::new(&own, start.cluster.clone()));
        // Parts do meet where they want the same room on a real node, or together exceed a limit of the cluster.
        if !merge(problem, &mut whole, &part, &draft) {
            return search::solve(problem, start);
        }
        if whole.planned_total > limits::PLANNED_NODES {
            break;
        }
    }
    whole
}

/// Groups that no pod can use, and pods that no group can take, make one part together.
fn split(problem: &Problem) -> Vec<Part> {
    let groups = problem.pools.len();
    let mut sets = links(problem);
    let mut parts = BTreeMap::<usize, Part>::new();
    (0..groups).for_each(|group| parts.entry(sets.root(group)).or_default().groups.push(group));
    (0..problem.demands.len())
        .for_each(|demand| parts.entry(sets.root(groups + demand)).or_default().demands.push(demand));
    let (mut parts, loose): (Vec<_>, Vec<_>) =
        parts.into_values().partition(|it| !it.groups.is_empty() && !it.demands.is_empty());

    let has_nodes_to_plan = |group: &GroupId| {
        let state = &problem.world.groups[*group];
        problem.pools[*group].upcoming > 0 || state.target < state.spec.min_size
    };
    let mut rest = Part {
        groups: loose.iter().flat_map(|part| &part.groups).copied().filter(has_nodes_to_plan).collect(),
        demands: loose.iter().flat_map(|part| &part.demands).copied().collect(),
    };
    rest.groups.sort_unstable();
    rest.demands.sort_unstable();
    if !rest.groups.is_empty() || !rest.demands.is_empty() {
        parts.push(rest);
    }
    parts
}

/// Groups are the first members of the sets, and demands follow them.
fn links(problem: &Problem) -> DisjointSets {
    let (world, rules, groups) = (problem.world, &problem.world.rules, problem.pools.len());
    let mut sets = DisjointSets((0..groups + problem.demands.len()).collect());
    let (mut readers, mut volume_user) = (HashMap::<CounterId, usize>::default(), None);
    for (member, demand) in (groups..).zip(&problem.demands) {
        for class in problem.classes.iter().filter(|class| demand.shape.traits.requests.fits_in(&class.room)) {
            let usable = class.groups.iter().filter(|group| problem.rank_in_group(demand, **group).is_some());
            usable.for_each(|group| sets.join(member, *group));
        }
        rules
            .counters_read_by(demand.shape)
            .for_each(|counter| sets.join(member, *readers.entry(counter).or_insert(member)));
        if demand.shape.traits.volumes.as_ref().is_some_and(|needs| needs.is_contested()) {
            sets.join(member, *volume_user.get_or_insert(member));
        }
    }
    let demands = (groups..).zip(&problem.demands).map(|(member, demand)| (member, demand.shape));
    let daemons =
        world.offers.iter().flat_map(|offer| offer.daemons.iter().map(|it| (offer.group, rules.shape(it.shape))));
    for (member, shape) in demands.chain(daemons) {
        rules
            .counters_raised_by(shape)
            .filter_map(|counter| readers.get(&counter))
            .for_each(|reader| sets.join(member, *reader));
    }
    // A new node is a domain of a spread even if the spread's pods cannot run on it.
    for (counter, reader) in readers.iter().filter(|(counter, _)| rules.counter(**counter).is_of_spread()) {
        let domains = world.offers.iter().filter(|offer| rules.has_domain(&offer.blueprint, *counter));
        domains.for_each(|offer| sets.join(*reader, offer.group));
    }
    sets
}

/// Adds a part's draft to the whole one. Returns false if they cannot both hold.
fn merge<'a>(problem: &Problem<'a>, whole: &mut Draft<'a>, part: &Part, draft: &Draft) -> bool {
    for (own_id, slot) in draft.slots.iter().enumerate() {
        let node = match slot.kind {
            Kind::Prepaid(offer) | Kind::New(offer) => whole.open(problem, offer),
            _ if slot.pods.is_empty() => continue,
            _ => own_id,
        };
        let is_shared = !whole.slots[node].pods.is_empty();
        (whole.slots[node].kind, whole.slots[node].wish) = (slot.kind, slot.wish.or(whole.slots[node].wish));
        for demand in slot.pods.iter().map(|demand| part.demands[*demand]) {
            if is_shared && !whole.admits_apart_from_order(problem, node, demand) {
                return false;
            }
            whole.put(problem, node, demand);
        }
    }
    for &group in &part.groups {
        // A group without a template has nodes on its books only.
        let unseen = draft.groups[group].planned - whole.groups[group].planned;
        whole.book(problem, group, unseen as isize);
        whole.groups[group].prepaid = draft.groups[group].prepaid;
    }
    whole.unsure.extend(draft.unsure.iter().map(|(demand, group)| (part.demands[*demand], *group)));
    let has_grown = |quota: usize| whole.used[quota] > problem.quotas[quota].used;
    !(0..problem.quotas.len()).any(|quota| has_grown(quota) && whole.used[quota] > problem.quotas[quota].most)
}

/// Each member's parent. The root of a set is its lowest member.
struct DisjointSets(Vec<usize>);

impl DisjointSets {
    fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}
