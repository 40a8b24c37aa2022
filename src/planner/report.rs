//! Turns the chosen draft into the plan that callers see.

use super::draft::{Draft, Kind};
use super::problem::Problem;
use super::search::Solution;
use super::world::{GroupId, OfferId, World};
use super::{in_vain, refusal, removal, warnings};
use crate::fit::NodeId;
use crate::groups::{State, Template};
use crate::model::{
    BackoffReport, DisplacedPod, FitsExisting, FitsUpcoming, GroupReport, Ignored, IgnoredCode, MemberCounts, NewNode,
    Plan, ScaleDown, ScaleUp, Summary, TemplateReport,
};

/// Also returns the node of each waiting pod that has one.
pub fn write<'a>(problem: &Problem<'a>, solution: &mut Solution<'a>) -> (Plan, Vec<Option<NodeId>>) {
    let (world, draft) = (problem.world, solution.stage.as_ref().unwrap_or(&solution.whole));
    let mut plan = Plan { ignored: world.ignored.clone(), ..Plan::default() };
    let mut namer = Namer {
        problem,
        unnamed: problem.demands.iter().map(|it| it.pods.iter()).collect(),
        displaced: Vec::new(),
        places: vec![None; world.waiting.len()],
    };
    let existing = |pod, node: NodeId| FitsExisting { pod, node: world.nodes[node].node.name().clone() };

    for &(pod, node) in &problem.placed_now {
        namer.places[pod] = Some(node);
        plan.fits_existing.extend(namer.name(pod, Place::Node(node)).map(|pod| existing(pod, node)));
    }
    let mut planned = vec![Vec::new(); world.groups.len()];
    for (node, slot) in draft.slots.iter().enumerate() {
        match slot.kind {
            Kind::Existing => {
                plan.fits_existing
                    .extend(namer.names(draft, node, Place::Node(node)).into_iter().map(|pod| existing(pod, node)));
            }
            Kind::Starting(group) => plan.fits_upcoming.extend(namer.upcoming(draft, node, group)),
            Kind::Prepaid(offer) | Kind::New(offer) => planned[world.offers[offer].group].push((node, offer)),
            Kind::Shut => {}
        }
    }
    for (group, nodes) in planned.into_iter().enumerate() {
        add_group(&mut plan, &mut namer, draft, group, nodes);
    }
    plan.fits_existing.sort_unstable();
    plan.fits_upcoming.sort_unstable();

    for (demand, &deferred) in draft.deferred.iter().enumerate() {
        let pods: Vec<_> = namer.unnamed[demand].by_ref().take(deferred).collect();
        let names = pods.into_iter().filter_map(|pod| namer.name(*pod, Place::None));
        plan.ignored.extend(names.map(|pod| Ignored { pod, code: IgnoredCode::Deferred }));
    }
    plan.ignored.sort_unstable();
    let unnamed = std::mem::take(&mut namer.unnamed).into_iter();
    let refused = unnamed.map(|pods| pods.filter_map(|pod| namer.name(*pod, Place::None)).collect::<Vec<_>>());
    let refused: Vec<_> = refused.enumerate().filter(|(_, pods)| !pods.is_empty()).collect();
    plan.summary = Summary {
        added_hourly_cost: rounded(plan.summary.added_hourly_cost),
        pending_pods: world.waiting.len() - namer.displaced.len() + world.ignored.len(),
        rejected_pods: refused.iter().map(|(_, pods)| pods.len()).sum(),
        ..plan.summary
    };
    plan.rejections = refusal::explain(problem, &mut solution.whole, refused);
    let draft = solution.stage.as_mut().unwrap_or(&mut solution.whole);
    plan.warnings = warnings::gather(problem, draft);
    plan.node_groups = (0..world.groups.len()).map(|group| group_report(world, group)).collect();
    plan.scale_down = ScaleDown { displaced: namer.displaced, ..removal::judge(problem, draft) };
    removal::end_instances(problem, draft, &mut plan);
    plan.bought_in_vain = in_vain::records(problem);
    (plan, namer.places)
}

fn add_group(plan: &mut Plan, namer: &mut Namer, draft: &Draft, id: GroupId, mut nodes: Vec<(NodeId, OfferId)>) {
    let (world, pool) = (namer.problem.world, &namer.problem.pools[id]);
    let group = &world.groups[id];
    // The nodes that are already coming are those whose zone is known, then those with pods.
    let mut known = pool.upcoming_in_zone.clone();
    nodes.sort_by_key(|(node, _)| draft.slots[*node].pods.is_empty());
    nodes.sort_by_cached_key(|(_, offer)| {
        let known = &mut known[world.offers[*offer].zone];
        std::mem::replace(known, known.saturating_sub(1)) == 0
    });
    let (coming, added) = nodes.split_at(pool.upcoming.min(nodes.len()));
    plan.fits_upcoming.extend(coming.iter().flat_map(|(node, _)| namer.upcoming(draft, *node, id)));
    let new_node = |&(node, offer): &(NodeId, OfferId)| {
        let mut requested = draft.cluster.blueprint(node).machine.allocatable.clone();
        requested.subtract(draft.cluster.free(node));
        let zone = group.template.as_ref().and_then(|it| it.zones[world.offers[offer].zone].name.clone());
        NewNode { zone, pods: namer.names(draft, node, Place::Group(id)), requested: requested.to_list() }
    };
    let mut nodes: Vec<_> = added.iter().map(new_node).collect();
    // A group without a template is still raised to its minimum.
    nodes.resize_with(draft.groups[id].planned - pool.upcoming, NewNode::default);
    if !nodes.is_empty() {
        plan.summary.added_nodes += nodes.len();
        plan.summary.added_hourly_cost += group.template.as_ref().map_or(0.0, |it| it.hourly_cost) * nodes.len() as f64;
        let (from, to) = (group.target, group.target + nodes.len() as i64);
        plan.scale_ups.push(ScaleUp { node_group: group.name().clone(), from, to, nodes });
    }
}

#[derive(Clone, Copy)]
enum Place {
    Node(NodeId),
    Group(GroupId),
    None,
}

/// Gives each placed copy of a shape the name of one of its pods, oldest first.
struct Namer<'p, 'a> {
    problem: &'p Problem<'a>,
    /// By demand.
    unnamed: Vec<std::slice::Iter<'p, usize>>,
    displaced: Vec<DisplacedPod>,
    /// By waiting pod.
    places: Vec<Option<NodeId>>,
}

impl Namer<'_, '_> {
    /// A displaced pod is not pending, so it goes to a list of its own.
    fn name(&mut self, pod: usize, place: Place) -> Option<String> {
        let (world, pending) = (self.problem.world, &self.problem.world.waiting[pod]);
        if !pending.is_displaced() {
            return Some(pending.key.clone());
        }
        let (node, node_group) = match place {
            Place::Node(node) => (Some(world.nodes[node].node.name().clone()), None),
            Place::Group(group) => (None, Some(world.groups[group].name().clone())),
            Place::None => (None, None),
        };
        self.displaced.push(DisplacedPod { pod: pending.key.clone(), node, node_group });
        None
    }

    fn names(&mut self, draft: &Draft, node: NodeId, place: Place) -> Vec<String> {
        let name = |demand: &usize| {
            let pod = *self.unnamed[*demand].next()?;
            self.places[pod] = Some(node);
            self.name(pod, place)
        };
        let mut names: Vec<_> = draft.slots[node].pods.iter().filter_map(name).collect();
        names.sort_unstable();
        names
    }

    fn upcoming(&mut self, draft: &Draft, node: NodeId, group: GroupId) -> Vec<FitsUpcoming> {
        let node_group = self.problem.world.groups[group].name();
        let names = self.names(draft, node, Place::Group(group)).into_iter();
        names.map(|pod| FitsUpcoming { pod, node_group: node_group.clone() }).collect()
    }
}

fn rounded(cost: f64) -> f64 {
    (cost * 1e6).round() / 1e6
}

fn group_report(world: &World, id: GroupId) -> GroupReport {
    let group = &world.groups[id];
    let backoff = group.health.setback.as_ref().filter(|_| group.health.in_backoff);
    let unregistered = group.members.iter().filter(|member| member.state == State::Overdue && member.node.is_none());
    GroupReport {
        name: group.name().clone(),
        min_size: group.spec.min_size,
        max_size: group.spec.max_size,
        target_size: group.target,
        members: MemberCounts {
            ready: group.count(State::Witness) + group.count(State::Outdated) + group.full_nodes() as usize,
            starting: group.count(State::Starting),
            overdue: group.count(State::Overdue),
            leaving: group.count(State::Leaving),
        },
        upcoming: group.upcoming(),
        backoff: backoff.map(|it| BackoffReport {
            code: it.code.clone(),
            message: it.message.clone(),
            until: it.until,
        }),
        unregistered: unregistered.map(|member| member.name().into()).collect(),
        terminations: Vec::new(),
        join_failed_at: group.health.join_failed_at,
        template: group.template.as_ref().map(|template| template_report(world, id, template)),
    }
}

fn template_report(world: &World, group: GroupId, template: &Template) -> TemplateReport {
    let offer = &world.offers[world.offers_of[group].start];
    let machine = &offer.blueprint.machine;
    let mut daemon_requests = machine.allocatable.clone();
    daemon_requests.subtract(&offer.blueprint.room);
    let labels: crate::model::Labels = machine.labels.entries().filter(|(key, _)| !template.varies(key)).collect();
    let label_sources = labels.keys().map(|key| {
        (
            format!("labels.{key}"),
            template.labels.get(key).map_or(&template.zones_source, |(_, source)| source).to_string(),
        )
    });
    let sources = label_sources
        .chain(
            template.allocatable.iter().map(|(name, (_, source))| (format!("allocatable.{name}"), source.to_string())),
        )
        .chain(
            template
                .volume_limits
                .iter()
                .map(|(name, (_, source))| (format!("volumeLimits.{name}"), source.to_string())),
        )
        .chain([
            ("taints".into(), template.taints_source.to_string()),
            ("hourlyCost".into(), world.groups[group].spec.hourly_cost.map_or("estimated", |_| "declared").into()),
        ]);
    TemplateReport {
        sources: sources.collect(),
        labels,
        taints: template.taints.clone(),
        allocatable: template.allocatable.iter().map(|(name, (amount, _))| (name.clone(), *amount)).collect(),
        volume_limits: machine.volume_limits.clone(),
        zones: template.zones.iter().filter_map(|zone| zone.name.clone()).collect(),
        daemons: offer.daemons.iter().map(|daemon| daemon.name.clone()).collect(),
        daemon_requests: daemon_requests.to_list(),
        hourly_cost: rounded(template.hourly_cost),
    }
}
