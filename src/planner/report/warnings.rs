//! What the caller should know although a plan was made: above all, easy mistakes that would change it silently.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::fit::{Amounts, NodeTraits};
use crate::groups::{Daemons, MemberState, ResolvedGroup};
use crate::model::Quantity;
use crate::model::api::Warning;
use crate::model::api::WarningCode::{self, *};
use crate::model::k8s::Node;
use crate::model::k8s::well_known::{ARCH, CPU, MEMORY, OS, PODS, STORAGE};
use crate::planner::inventory::Inventory;
use crate::planner::placement::Placement;
use crate::planner::problem::Problem;
use crate::spelling::nearest;
use crate::words::{counted, listed, rough_duration};

/// A mistake that a generator makes is made thousands of times.
const MOST_OF_A_KIND: usize = 100;

pub fn gather(placement: &Placement) -> Vec<Warning> {
    let problem = placement.problem();
    let inventory = problem.inventory;
    let mut warnings = inventory.warnings.clone();
    for (id, group) in inventory.groups.iter().enumerate() {
        let mut warn = |code, message: String| {
            warnings.push(Warning::of_group(code, group.name(), format!("Group {:?} {message}", group.name())));
        };
        of_declaration(group, &mut warn);
        if group.invalid.is_none() {
            of_size(inventory, group, &mut warn);
            let mut stuck = group.members.iter().filter(|member| member.is_stuck());
            if let Some(node) = stuck.find_map(|member| member.possible_node) {
                let (name, id) = (node.name(), &node.spec.provider_id);
                warn(
                    UnregisteredInstance,
                    format!(
                        "keeps its instances without a Node: Node {name:?} matches no instance, and could be one of them. Check its providerID, {id:?}."
                    ),
                );
            }
        }
        if let Some(offering) = inventory.offerings.of(id).next() {
            of_daemons(inventory, &inventory.offerings[offering].shape.traits, &mut warn);
        }
        if placement.has_trial_node(id) {
            warn(
                TemplateInDoubt,
                "has nodes that contradict its template for some pods; one new node will settle it.".into(),
            );
        }
    }
    let mut warn = |code, message| warnings.push(Warning::new(code, message));
    of_caller(inventory, &mut warn);
    of_nodes(inventory, &mut warn);
    of_prices(inventory, &mut warn);
    of_fields(inventory, &mut warn);
    warnings.extend(of_requests(inventory));
    warnings.extend(of_scheduler(problem));

    warnings.sort_unstable();
    warnings.dedup();
    let kinds = warnings.chunk_by(|a, b| a.code == b.code).flat_map(|kind| {
        let omitted = kind.len().saturating_sub(MOST_OF_A_KIND);
        let rest =
            (omitted > 0).then(|| Warning::new(kind[0].code, format!("{omitted} more like these are left out.")));
        kind.iter().take(MOST_OF_A_KIND).cloned().chain(rest)
    });
    kinds.collect()
}

fn of_declaration(group: &ResolvedGroup, warn: &mut impl FnMut(WarningCode, String)) {
    for finding in &group.spec.warnings {
        warn(ProviderWarning, format!("reports: {finding}"));
    }
    match (&group.invalid, &group.template) {
        (Some(problem), _) => warn(InvalidNodeGroup, format!("cannot be used: {problem}.")),
        (None, None) => {
            warn(NoTemplate, "does not declare both cpu and memory, and has no working node to tell them.".into())
        }
        (None, Some(template)) => {
            if let Some((memory, _)) = template.allocatable.get(MEMORY).filter(|(memory, _)| lacks_unit(*memory)) {
                warn(NearMiss, format!("has {memory} bytes of memory. Is a unit such as Gi missing?"));
            }
        }
    }
    for name in group.spec.template.allocatable.keys().filter(|name| !Amounts::counts(name)) {
        warn(NearMiss, format!("declares {name:?}, which no pod can request.{}", meant_resource(name)));
    }
}

fn meant_resource(name: &str) -> String {
    let meant = match name.to_lowercase().as_str() {
        "gpu" | "gpus" => Some("nvidia.com/gpu"),
        "mem" | "ram" => Some(MEMORY),
        "storage" | "disk" => Some(STORAGE),
        "cores" | "vcpu" | "vcpus" => Some(CPU),
        _ => nearest(name, [CPU, MEMORY, STORAGE, PODS]),
    };
    meant.map(|meant| format!(" Did you mean {meant:?}?")).unwrap_or_default()
}

fn lacks_unit(memory: Quantity) -> bool {
    (1..1 << 20).contains(&memory.units())
}

fn of_size(inventory: &Inventory, group: &ResolvedGroup, warn: &mut impl FnMut(WarningCode, String)) {
    let (target, health) = (group.target, &group.health);
    if target > 0 && group.members.is_empty() && group.size == 0 && group.spec.resized_at.is_none() {
        let advice = "If they exist already, name them in instances or selector, or say fullNodes.";
        warn(TargetWithoutMembers, format!("has a target of {target} but no members. {advice}"));
    }
    if health.unfilled > 0 {
        let age = match group.spec.resized_at {
            Some(at) => format!("asked for {} ago", rough_duration(inventory.now.seconds_since(at))),
            None => "with no resizedAt to tell for how long".into(),
        };
        let fate = if health.expected > 0 { "counted as empty nodes on their way" } else { "not expected to come" };
        warn(
            UnfilledTarget,
            format!("lacks {} of its target of {target}, {age}; that is {fate}.", counted(health.unfilled, "node")),
        );
    }
    if target < group.size {
        warn(
            TargetBelowMembers,
            format!("has {} members but a target of {target}, so raising it may bring no node.", group.size),
        );
    }
    let nodeless = group.members.iter().filter(|member| member.node.is_none());
    let overdue: Vec<_> = nodeless.clone().filter(|it| it.state == MemberState::Overdue).map(|it| it.name()).collect();
    if !overdue.is_empty() {
        warn(
            UnregisteredInstance,
            format!("has {} that never became a Node: {}.", counted(overdue.len(), "instance"), listed(overdue.iter())),
        );
    }
    let undated = nodeless.filter(|it| !it.terminating && it.instance.is_some_and(|it| it.launched_at.is_none()));
    let undated: Vec<_> = undated.map(|member| format!("{:?}", member.name())).collect();
    if !undated.is_empty() {
        let names = listed(undated);
        warn(
            InstanceWithoutNode,
            format!("names {names} with no Node and no launchedAt, which counts as an empty node on its way."),
        );
    }
}

/// Most daemon sets select on the operating system, which a hand-written template easily leaves out.
fn of_daemons(inventory: &Inventory, node: &NodeTraits, warn: &mut impl FnMut(WarningCode, String)) {
    let missing: Vec<_> =
        [(OS, "linux"), (ARCH, "amd64")].into_iter().filter(|(key, _)| !node.labels.contains(key)).collect();
    let labels = node.labels.with(missing.iter().map(|(key, value)| ((*key).into(), (*value).into())));
    let usual = NodeTraits { labels, ..node.clone() };
    let left_out = inventory.daemon_sets.iter().filter(|set| {
        let traits = &inventory.rules.shape(set.shape).traits;
        !Daemons::selects(traits, node) && Daemons::selects(traits, &usual)
    });
    let left_out = listed(left_out.map(|set| &set.name));
    if !left_out.is_empty() {
        let keys = listed(missing.iter().map(|(key, _)| key));
        warn(DaemonSetNotCounted, format!("is not charged for {left_out}, since its template lacks the label {keys}."));
    }
}

/// What the caller could not find or read.
fn of_caller(inventory: &Inventory, warn: &mut impl FnMut(WarningCode, String)) {
    for filter in &inventory.snapshot.missing_groups {
        warn(NodeGroupNotFound, format!("No node group matches {filter}."));
    }
    for object in &inventory.snapshot.unreadable {
        let place = if object.field.is_empty() { String::new() } else { format!(" at {:.200}", object.field) };
        warn(
            UnreadableObject,
            format!("{} cannot be read{place}. Nodes that it might protect stay.", object.describe()),
        );
    }
}

fn of_nodes(inventory: &Inventory, warn: &mut impl FnMut(WarningCode, String)) {
    let members = inventory.groups.iter().flat_map(|group| &group.members);
    let grouped: HashSet<_> = members.filter_map(|member| Some(member.node?.name())).collect();
    let workers = inventory
        .nodes
        .iter()
        .filter(|existing| !existing.node.metadata.labels.contains("node-role.kubernetes.io/control-plane"));
    let loose: Vec<_> = workers.map(|existing| existing.node.name()).filter(|name| !grouped.contains(name)).collect();
    let is_vague = |group: &&ResolvedGroup| group.members.is_empty() && group.size == 0;
    let empty = listed(inventory.groups.iter().filter(is_vague).map(|group| format!("{:?}", group.name())));
    if !loose.is_empty() && !empty.is_empty() {
        let (count, names) = (counted(loose.len(), "Node"), listed(&loose));
        warn(
            UngroupedNodes,
            format!(
                "No group has {count} ({names}), while group {empty} has no members. Name members in instances or selector."
            ),
        );
    }
    let lacks_room =
        |node: &&Node| node.is_ready() && [CPU, MEMORY, PODS].iter().any(|it| !node.allocatable().contains(it));
    let incomplete =
        listed(inventory.nodes.iter().map(|existing| existing.node).filter(lacks_room).map(|node| node.name()));
    if !incomplete.is_empty() {
        warn(
            IncompleteNode,
            format!("Node {incomplete} lacks cpu, memory or pods in status.allocatable, which counts as none."),
        );
    }
    let mut unknown: Vec<_> = inventory.unknown_nodes.iter().collect();
    unknown.sort_unstable();
    if !unknown.is_empty() {
        warn(
            UnknownNode,
            format!("Pods are bound to {}, which is not in nodes. They count for nothing.", listed(unknown)),
        );
    }
    if inventory.groups.is_empty() {
        warn(NoNodeGroups, "The snapshot has no node groups, so no node can be added.".into());
    }
}

fn of_prices(inventory: &Inventory, warn: &mut impl FnMut(WarningCode, String)) {
    let usable = inventory.groups.iter().filter(|group| group.template.is_some());
    let unpriced =
        listed(usable.clone().filter(|it| it.spec.hourly_cost.is_none()).map(|it| format!("{:?}", it.name())));
    if !unpriced.is_empty() && usable.clone().any(|group| group.spec.hourly_cost.is_some()) {
        warn(
            EstimatedCost,
            format!(
                "Group {unpriced} has no hourlyCost, so an estimate in US dollars is weighed against the others' prices."
            ),
        );
    }
}

/// One warning for each mistake, however many objects make it.
fn of_fields(inventory: &Inventory, warn: &mut impl FnMut(WarningCode, String)) {
    let mut objects = BTreeMap::<_, Vec<_>>::new();
    for miss in &inventory.snapshot.near_misses {
        let field = miss.pointer.trim_start_matches('/').replace('/', ".").replace("~1", "/");
        objects.entry((field, &miss.problem)).or_default().push(&miss.object);
    }
    for ((field, problem), mut objects) in objects {
        objects.sort_unstable();
        warn(NearMiss, format!("In {}, {field} {problem}", listed(objects)));
    }
}

fn of_requests(inventory: &Inventory) -> Vec<Warning> {
    let mut pods = BTreeMap::<_, Vec<_>>::new();
    for pending in inventory.pending.iter().filter(|pending| !pending.is_displaced()) {
        let (spec, requests) = (&pending.pod.spec, &inventory.rules.shape(pending.shape).traits.requests);
        let mut note = |code, problem: String| pods.entry((code, problem)).or_default().push(&pending.key);
        let lists = spec.all_containers().flat_map(|it| [&it.resources.requests, &it.resources.limits]);
        for name in lists.flat_map(|list| list.keys()).filter(|name| !Amounts::counts(name)) {
            note(NearMiss, format!("The scheduler does not count the resource {name:?}.{}", meant_resource(name)));
        }
        if requests.iter().all(|(name, _)| name == PODS) {
            note(NoRequests, "No resources are requested, so only a pod slot is needed.".into());
        } else if lacks_unit(Quantity::from_units(requests.memory())) {
            note(
                NearMiss,
                "Less than 1Mi of memory is requested. A bare number is bytes, and m is a thousandth of one.".into(),
            );
        }
    }
    let warnings = pods.into_iter().map(|((code, problem), mut pods)| {
        pods.dedup();
        Warning::of_pod(code, pods[0], format!("Pod {}: {problem}", listed(&pods)))
    });
    warnings.collect()
}

fn of_scheduler(problem: &Problem) -> impl Iterator<Item = Warning> {
    let inventory = problem.inventory;
    problem.existing_room.now.iter().filter_map(|(pod, node)| {
        let pending = &inventory.pending[*pod];
        let verdict = pending.pod.unschedulable()?;
        let waited = inventory.now.seconds_since(verdict.since.unwrap_or(pending.pod.metadata.created()));
        let node = inventory.nodes[*node].node.name();
        let message = || {
            format!(
                "Pod {} seems to fit node {node:?}, but the scheduler keeps refusing it: {:.600}",
                pending.key, verdict.message
            )
        };
        (waited >= inventory.snapshot.options.grace())
            .then(|| Warning::of_pod(SchedulerDisagrees, &pending.key, message()))
    })
}
