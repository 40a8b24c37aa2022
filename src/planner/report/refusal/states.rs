//! Words for the refusals that come from a group's state, or from the pod alone.

use super::case::{Case, reason};
use super::cause::Cause;
use super::filters::{filter_reason, shown};
use crate::fit::{self, Miss};
use crate::model::api::{Reason, ReasonCode, ZoneChoice};
use crate::model::{Labels, Text};
use crate::planner::inventory::OfferingId;
use crate::words::{counted, listed, rough_duration};

pub fn reason_for(case: &Case, cause: &Cause) -> Reason {
    let name = case.name();
    let group = case.group;
    let to_be_sure = |nodes: usize| {
        if nodes > 1 { format!("; it takes {nodes} more to be sure of the pod's zone") } else { String::new() }
    };
    match (cause, &group.template) {
        (Cause::Hopeless, _) => hopeless(case),
        (Cause::Invalid, _) => reason(
            ReasonCode::InvalidNodeGroup,
            format!("group {name:?} cannot be used: {}", group.invalid.as_deref().unwrap_or_default()),
            format!("Correct the definition of group {name:?}."),
        ),
        (Cause::Filter(offering, miss), Some(template)) => filter_reason(case, template, *offering, miss),
        (Cause::NoTemplate | Cause::Filter(..), _) => reason(
            ReasonCode::NoTemplate,
            format!(
                "the size of group {name:?} is unknown: it declares no cpu and memory, and has no Ready node to show them"
            ),
            format!(
                "To give its size, {}. Do the same for memory.",
                case.how_to_declare(|it| &it.resource, "template.allocatable", "cpu", "4", "")
            ),
        ),
        (Cause::Suspended, _) => reason(
            ReasonCode::Suspended,
            match &group.pause {
                Some(why) => format!("group {name:?} is paused: {why}"),
                None => format!("launches in group {name:?} are suspended"),
            },
            format!("Resume group {name:?}."),
        ),
        (Cause::Backoff, _) => backoff(case),
        (Cause::MaxSize { nodes_needed }, _) => {
            let size = group.target.saturating_add(case.sizes.growth(case.id) as i64);
            let most = group.spec.max_size;
            let when = if size > group.target { " with this plan" } else { "" };
            let message = format!(
                "group {name:?} has {size} of at most {}{when}{}",
                counted(most, "node"),
                to_be_sure(*nodes_needed)
            );
            reason(ReasonCode::MaxSizeReached, message, format!("Raise the maximum size of group {name:?}."))
        }
        (Cause::ClusterLimit { limit: index, nodes_needed }, _) => {
            let limit = &case.supply.limits[*index];
            let used = limit.amount(case.sizes.used(*index));
            let most = limit.amount(limit.most);
            let charge = limit.amount(limit.charge[case.id]);
            let message = format!(
                "the cluster has {used} of at most {most}; group {name:?} would add {charge}{}",
                to_be_sure(*nodes_needed)
            );
            reason(ReasonCode::ClusterLimitReached, message, format!("Raise {}.", limit.option))
        }
        (Cause::Refuted(offering), _) => reason(
            ReasonCode::TemplateMismatch,
            contradiction(case, *offering),
            format!(
                "Correct the tags or the launch settings of group {name:?}, so that they agree. It is tried again once \
                 those nodes are gone or replaced, or for a new pod once they are an hour old."
            ),
        ),
        (Cause::Doubted(offering), _) => reason(
            ReasonCode::TemplateMismatch,
            format!("{}, so it gets one node at a time", contradiction(case, *offering)),
            "Wait for the node that is on its way: it will show which is right.",
        ),
        (Cause::InVain, _) => {
            let found = case.demand.in_vain_in(case.id).map(|it| (it.node.as_str(), it.problem.as_str()));
            let (node, problem) = found.unwrap_or_default();
            reason(
                ReasonCode::TemplateMismatch,
                format!("node {node:?} of group {name:?} joined while the pod was pending, but {problem}"),
                "Fix that, or lower what the pod needs. The group is tried again when its launch template or a \
                     daemon set changes, or for a new pod.",
            )
        }
        (Cause::OneAtATime(why), _) => reason(
            ReasonCode::OneAtATime,
            format!("group {name:?} {why}, so it gets one node at a time"),
            "Wait for that node: once it works, the group grows as usual.",
        ),
        (Cause::ZoneSkipped(offering) | Cause::ZoneOutOfReach(offering), _)
            if case.inventory.offerings[*offering].is_dry =>
        {
            reason(
                ReasonCode::Backoff,
                format!("needs zone {}, where the last launch of group {name:?} has failed", zone(case, *offering)),
                "Check that zone's capacity and subnet, or add a group of another instance type there.",
            )
        }
        (Cause::ZoneSkipped(offering), _) => reason(
            ReasonCode::ZoneNotGuaranteed,
            format!(
                "needs zone {}, but the cloud has been launching in other zones instead; {}",
                zone(case, *offering),
                zone_sizes(case)
            ),
            "Check that zone's capacity and subnet, or add a group that is only in that zone.",
        ),
        (Cause::ZoneOutOfReach(offering), _) => {
            let choice = match group.spec.zone_choice {
                ZoneChoice::Emptiest => "fills the emptiest first",
                ZoneChoice::Any => "may put a node in any of the group's",
            };
            reason(
                ReasonCode::ZoneNotGuaranteed,
                format!("needs zone {}, but the cloud {choice}; {}", zone(case, *offering), zone_sizes(case)),
                "Add a group that is only in that zone.",
            )
        }
        (Cause::Unsettling, _) => reason(
            if case.demand.shape.affinity.is_empty() { ReasonCode::TopologySpread } else { ReasonCode::PodAffinity },
            format!("a node of group {name:?} would break the spread or affinity of the pods in this plan"),
            "It is planned again once the other pods are bound.",
        ),
    }
}

fn hopeless(case: &Case) -> Reason {
    let traits = &case.demand.shape.traits;
    if let Some((problem, remedy)) = traits.devices.as_ref().and_then(|needs| needs.unavailable.as_ref()) {
        return reason(ReasonCode::DeviceUnavailable, problem.to_string(), remedy);
    }
    match traits.volumes.as_ref().and_then(|needs| needs.unavailable.as_ref()) {
        Some(it) => {
            reason(ReasonCode::VolumeUnavailable, format!("its claim {:?} {}", it.claim, it.problem), it.remedy)
        }
        None => reason(
            ReasonCode::Unsupported,
            format!("it uses {}, which scaleplan does not model", traits.unsupported.unwrap_or_default()),
            "Keep nodes for it with a group's minimum size, or do without that feature.",
        ),
    }
}

fn backoff(case: &Case) -> Reason {
    let name = case.name();
    let health = &case.group.health;
    let mut message = format!("group {name:?} is in backoff");
    if let Some(failure) = &health.failure {
        message += &match health.unfilled - health.expected {
            0 if health.has_stuck_instances => " until the instances that never joined are terminated".into(),
            0 => format!(" until {:.0}", failure.until),
            missing => format!(" until the launch of {} succeeds or is cancelled", counted(missing, "node")),
        };
        message += &format!(" ({}: {:.300})", failure.code, failure.message);
    }
    reason(
        ReasonCode::Backoff,
        message,
        format!("Check why group {name:?} cannot launch nodes, or add another group that can take the pod."),
    )
}

/// Both sides: what the template promises, and what the newest node shows.
fn contradiction(case: &Case, offering: OfferingId) -> String {
    let inventory = case.inventory;
    let name = case.name();
    let promised = &inventory.offerings[offering].shape.traits;
    let template = case.group.template.as_ref();
    if let Some((template, writer)) = template.and_then(|it| Some((it, it.doubtful_taint_writer.as_ref()?)))
        && !fit::suits(promised, &case.demand.shape.traits)
    {
        let taints = listed(&template.taints);
        let source = &template.taints_source;
        return format!(
            "group {name:?} may not have the taint {taints}: it is only {source}, where {writer:?} wrote the taints last"
        );
    }
    let misses = inventory.evidence(offering).map(|evidence| evidence.objections(&case.demand.shape.traits));
    let Some((node, misses)) = case.group.current_nodes().next().zip(misses) else {
        return format!("the nodes of group {name:?} contradict its template");
    };
    let label = |labels: &Labels, key: &Text| match labels.get(key) {
        Some(value) => format!("{key}={value}"),
        None => format!("no label {key}"),
    };
    let both = |key: &Text| (label(&promised.labels, key), label(&node.metadata.labels, key));
    let sides = misses.iter().flat_map(|miss| match miss {
        Miss::Taint(taint) => vec![(format!("no taint {}", taint.key), format!("the taint {taint}"))],
        Miss::Resource { name, free, .. } => {
            let amount = |amount| format!("{} {name}", shown(name, amount));
            vec![(amount(promised.allocatable.get(name)), amount(*free))]
        }
        Miss::NodeAffinity(unmet) | Miss::VolumeTopology(unmet) => unmet.iter().map(|it| both(&it.key)).collect(),
        Miss::NoAffinityKey(key) | Miss::NoSpreadKey(key) => vec![both(key)],
        _ => Vec::new(),
    });
    let (promises, facts): (Vec<_>, Vec<_>) = sides.unzip();
    let age = node.metadata.created.map(|at| format!(", {} old,", rough_duration(inventory.now.seconds_since(at))));
    let promises = listed(promises);
    let facts = listed(facts);
    let age = age.unwrap_or_default();
    format!("the template of group {name:?} has {promises}, but its newest node {:?}{age} has {facts}", node.name())
}

fn zone<'c>(case: &Case<'c>, offering: OfferingId) -> &'c str {
    case.inventory.offerings[offering].zone_name.as_deref().unwrap_or_default()
}

fn zone_sizes(case: &Case) -> String {
    let offerings = case.inventory.offerings.of(case.id);
    let sizes: Vec<_> = offerings.map(|it| format!("{} in {}", case.sizes.zone_size(it), zone(case, it))).collect();
    format!("group {:?} has {}", case.name(), sizes.join(", "))
}
