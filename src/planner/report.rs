//! Turns the chosen draft into the plan that callers see.

use super::draft::{Draft, Kind};
use super::problem::Problem;
use super::world::{GroupId, World};
use super::{refusal, warnings};
use crate::fit::NodeId;
use crate::groups::{State, Template};
use crate::model::{
    BackoffReport, FitsExisting, FitsUpcoming, GroupReport, MemberCounts, NewNode, Plan, ScaleUp, Summary,
    TemplateReport,
};

pub fn write(problem: &Problem, mut draft: Draft) -> Plan {
    let world = problem.world;
    let mut plan = Plan { ignored: world.ignored.clone(), ..Plan::default() };
    let mut unnamed: Vec<_> = problem.demands.iter().map(|demand| demand.pods.iter()).collect();
    let mut names_on = |node: NodeId| {
        let pods = draft.slots[node].pods.iter().filter_map(|demand| unnamed[*demand].next());
        let mut names: Vec<_> = pods.map(|pod| world.waiting[*pod].key.clone()).collect();
        names.sort_unstable();
        names
    };
    let existing = |pod, node: NodeId| FitsExisting { pod, node: world.nodes[node].node.name().clone() };
    let upcoming = |pod, group: GroupId| FitsUpcoming { pod, node_group: world.groups[group].name().clone() };

    plan.fits_existing
        .extend(problem.placed_now.iter().map(|(pod, node)| existing(world.waiting[*pod].key.clone(), *node)));
    let mut planned = vec![Vec::new(); world.groups.len()];
    for (node, slot) in draft.slots.iter().enumerate() {
        match slot.kind {
            Kind::Existing => plan.fits_existing.extend(names_on(node).into_iter().map(|pod| existing(pod, node))),
            Kind::Starting(group) => {
                plan.fits_upcoming.extend(names_on(node).into_iter().map(|pod| upcoming(pod, group)))
            }
            Kind::Prepaid(offer) | Kind::New(offer) => planned[world.offers[offer].group].push((node, offer)),
            Kind::Shut => {}
        }
    }
    for (id, (group, mut nodes)) in world.groups.iter().zip(planned).enumerate() {
        let pool = &problem.pools[id];
        // The nodes that are already coming are those whose zone is known, then those with pods.
        let mut known = pool.upcoming_in_zone.clone();
        nodes.sort_by_key(|(node, _)| draft.slots[*node].pods.is_empty());
        nodes.sort_by_cached_key(|(_, offer)| {
            let known = &mut known[world.offers[*offer].zone];
            std::mem::replace(known, known.saturating_sub(1)) == 0
        });
        let (coming, added) = nodes.split_at(pool.upcoming.min(nodes.len()));
        plan.fits_upcoming.extend(coming.iter().flat_map(|(node, _)| names_on(*node)).map(|pod| upcoming(pod, id)));
        let new_node = |&(node, offer): &(NodeId, usize)| {
            let mut requested = draft.cluster.blueprint(node).machine.allocatable.clone();
            requested.subtract(draft.cluster.free(node));
            let zone = group.template.as_ref().and_then(|it| it.zones[world.offers[offer].zone].name.clone());
            NewNode { zone, pods: names_on(node), requested: requested.to_list() }
        };
        let mut nodes: Vec<_> = added.iter().map(new_node).collect();
        // A group without a template is still raised to its minimum.
        nodes.resize_with(draft.groups[id].planned - pool.upcoming, NewNode::default);
        if !nodes.is_empty() {
            plan.summary.added_nodes += nodes.len();
            plan.summary.added_hourly_cost +=
                group.template.as_ref().map_or(0.0, |it| it.hourly_cost) * nodes.len() as f64;
            let (from, to) = (group.target, group.target + nodes.len() as i64);
            plan.scale_ups.push(ScaleUp { node_group: group.name().clone(), from, to, nodes });
        }
    }
    plan.fits_existing.sort_unstable();
    plan.fits_upcoming.sort_unstable();

    let refused = unnamed.into_iter().map(|pods| pods.map(|pod| world.waiting[*pod].key.clone()).collect::<Vec<_>>());
    let refused: Vec<_> = refused.enumerate().filter(|(_, pods)| !pods.is_empty()).collect();
    plan.summary = Summary {
        added_hourly_cost: rounded(plan.summary.added_hourly_cost),
        pending_pods: world.waiting.len() + world.ignored.len(),
        rejected_pods: refused.iter().map(|(_, pods)| pods.len()).sum(),
        ..plan.summary
    };
    plan.rejections = refusal::explain(problem, &mut draft, refused);
    plan.warnings = warnings::gather(problem, &draft);
    plan.node_groups = (0..world.groups.len()).map(|group| group_report(world, group)).collect();
    plan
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
