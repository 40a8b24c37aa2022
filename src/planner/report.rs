//! Turns the chosen draft into the plan that callers see.

use super::draft::{Draft, Kind};
use super::naming::{Named, Occupants, name_nodes};
use super::problem::Problem;
use super::world::{GroupId, World};
use super::{in_vain, refusal, removal, warnings};
use crate::fit::NodeId;
use crate::groups::{State, Template};
use crate::model::Text;
use crate::model::api::{
    BackoffReport, DisplacedPod, FitsExisting, FitsUpcoming, GroupReport, MemberCounts, NewNode, Plan, ScaleDown,
    ScaleUp, Summary, TemplateReport,
};

/// Also returns the node of each waiting pod that has one.
pub fn write<'a>(problem: &Problem<'a>, draft: &mut Draft<'a>) -> (Plan, Vec<Option<NodeId>>) {
    let world = problem.world;
    let plan = Plan { ignored: world.ignored.clone(), ..Plan::default() };
    let mut writer = Writer { problem, plan, displaced: Vec::new(), places: vec![None; world.waiting.len()] };
    let Occupants { placed, refused } = Occupants::of(problem, draft);
    problem.placed_now.iter().for_each(|(pod, node)| writer.add_existing(&[*pod], *node));
    problem.placed_soon.iter().for_each(|(pod, node)| writer.add_upcoming_on_real_node(&[*pod], *node));
    let mut planned = vec![Vec::new(); world.groups.len()];
    for (node, slot) in draft.slots.iter().enumerate() {
        match slot.kind {
            Kind::Existing => writer.add_existing(&placed[node], node),
            Kind::Starting(_) => writer.add_upcoming_on_real_node(&placed[node], node),
            Kind::Prepaid(offer) | Kind::New(offer) => planned[world.offers[offer].group].push((node, offer)),
            Kind::Shut => {}
        }
    }
    for (group, nodes) in planned.into_iter().enumerate() {
        writer.add_group(draft, group, &name_nodes(problem, draft, group, nodes), &placed);
    }
    let refused = refused.iter().map(|pods| writer.pending_keys(pods, Place::None)).enumerate();
    let refused: Vec<_> = refused.filter(|(_, pods)| !pods.is_empty()).collect();

    let Writer { mut plan, displaced, places, .. } = writer;
    plan.fits_existing.sort_unstable();
    plan.fits_upcoming.sort_unstable();
    plan.summary = Summary {
        added_hourly_cost: rounded(plan.summary.added_hourly_cost),
        pending_pods: world.waiting.len() - displaced.len() + world.ignored.len(),
        rejected_pods: refused.iter().map(|(_, pods)| pods.len()).sum(),
        ..plan.summary
    };
    plan.rejections = refusal::explain(problem, draft, refused);
    plan.warnings = warnings::gather(problem, draft);
    plan.node_groups = (0..world.groups.len()).map(|group| group_report(world, group)).collect();
    plan.scale_down = ScaleDown { displaced, ..removal::judge(problem, draft) };
    removal::end_instances(problem, draft, &mut plan);
    plan.bought_in_vain = in_vain::records(problem);
    (plan, places)
}

#[derive(Clone, Copy)]
enum Place {
    Running(NodeId),
    /// A node that cannot take the pod yet, and its group.
    Coming(NodeId, Option<GroupId>),
    None,
}

/// Enters each waiting pod in the list for its outcome.
struct Writer<'p, 'a> {
    problem: &'p Problem<'a>,
    plan: Plan,
    displaced: Vec<DisplacedPod>,
    /// By waiting pod.
    places: Vec<Option<NodeId>>,
}

impl Writer<'_, '_> {
    /// Notes the pods' place. Displaced pods are not pending, so they go to a list of their own and are not returned.
    fn pending_keys(&mut self, pods: &[usize], place: Place) -> Vec<String> {
        let world = self.problem.world;
        let (id, node, node_group) = match place {
            Place::Running(node) => (Some(node), Some(world.nodes[node].node.name()), None),
            Place::Coming(node, group) => (Some(node), None, group.map(|group| world.groups[group].name())),
            Place::None => (None, None, None),
        };
        let mut keys = Vec::new();
        for &pod in pods {
            self.places[pod] = id;
            let key = world.waiting[pod].key.clone();
            match world.waiting[pod].is_displaced() {
                true => {
                    self.displaced.push(DisplacedPod { pod: key, node: node.cloned(), node_group: node_group.cloned() })
                }
                false => keys.push(key),
            }
        }
        keys.sort_unstable();
        keys
    }

    fn add_existing(&mut self, pods: &[usize], node: NodeId) {
        let name = self.problem.world.nodes[node].node.name();
        let keys = self.pending_keys(pods, Place::Running(node));
        self.plan.fits_existing.extend(keys.into_iter().map(|pod| FitsExisting { pod, node: name.clone() }));
    }

    fn add_upcoming_on_real_node(&mut self, pods: &[usize], node: NodeId) {
        let real = &self.problem.world.nodes[node];
        self.add_upcoming(pods, node, real.group, Some(real.node.name()), None);
    }

    fn add_upcoming(
        &mut self,
        pods: &[usize],
        id: NodeId,
        group: Option<GroupId>,
        node: Option<&Text>,
        planned: Option<&Text>,
    ) {
        let node_group = group.map(|group| self.problem.world.groups[group].name().clone()).unwrap_or_default();
        let entry = |pod| FitsUpcoming {
            pod,
            node_group: node_group.clone(),
            node: node.cloned(),
            planned_node: planned.cloned(),
        };
        let keys = self.pending_keys(pods, Place::Coming(id, group));
        self.plan.fits_upcoming.extend(keys.into_iter().map(entry));
    }

    fn add_group(&mut self, draft: &Draft, id: GroupId, nodes: &[Named], placed: &[Vec<usize>]) {
        let (world, upcoming) = (self.problem.world, self.problem.pools[id].upcoming);
        let group = &world.groups[id];
        let (coming, added) = nodes.split_at(upcoming.min(nodes.len()));
        for Named { node, name, is_registered, .. } in coming {
            self.add_upcoming(
                &placed[*node],
                *node,
                Some(id),
                is_registered.then_some(name),
                (!is_registered).then_some(name),
            );
        }
        let new_node = |Named { node, offer, name, .. }: &Named| {
            let mut requested = draft.cluster.blueprint(*node).machine.allocatable.clone();
            requested.subtract(draft.cluster.free(*node));
            NewNode {
                planned_node: name.clone(),
                zone: group.template.as_ref().and_then(|it| it.zones[world.offers[*offer].zone].name.clone()),
                pods: self.pending_keys(&placed[*node], Place::Coming(*node, Some(id))),
                requested: requested.to_list(),
            }
        };
        let mut nodes: Vec<_> = added.iter().map(new_node).collect();
        // A group without a template is still raised to its minimum.
        nodes.resize_with(draft.groups[id].planned - upcoming, NewNode::default);
        if !nodes.is_empty() {
            let summary = &mut self.plan.summary;
            summary.added_nodes += nodes.len();
            summary.added_hourly_cost += group.template.as_ref().map_or(0.0, |it| it.hourly_cost) * nodes.len() as f64;
            let (from, to) = (group.target, group.target + nodes.len() as i64);
            self.plan.scale_ups.push(ScaleUp { node_group: group.name().clone(), from, to, nodes });
        }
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
