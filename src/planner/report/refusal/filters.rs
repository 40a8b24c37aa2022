//! Words for a filter's miss on a group's next node: the numbers, their source, and what to change.

use super::case::{Case, reason};
use super::devices::device_reason;
use super::near_miss;
use crate::fit::filters::MOST_OF_A_KIND;
use crate::fit::{Amounts, CounterId, Miss, NEW_NODE};
use crate::groups::{Source, Template};
use crate::model::api::{Reason, ReasonCode};
use crate::model::k8s::well_known::{BETA_ZONE, CPU, MEMORY, NAME_FIELD, PODS, STORAGE, ZONE};
use crate::model::k8s::{Operator, Requirement, Taint};
use crate::model::{Labels, Text};
use crate::planner::inventory::{Offering, OfferingId};
use crate::spelling::nearest_key;
use crate::words::{counted, listed, listed_as};

pub fn filter_reason(case: &Case, template: &Template, offering: OfferingId, miss: &Miss) -> Reason {
    let name = case.name();
    let offering = &case.inventory.offerings[offering];
    let labels = &offering.shape.traits.labels;
    let no_key = |code, rule: &str, key: &Text| {
        let unmet = [Requirement::new(key, Operator::Exists, &[])];
        let message = format!("its {rule} needs the node label {key}; group {name:?} has none");
        reason(code, message, label_hint(case, template, labels, &unmet, "Change the topologyKey"))
    };
    match miss {
        Miss::Taint(taint) => taint_reason(case, template, taint),
        Miss::Resource { name, needs, free } => resource_reason(case, template, offering, name, *needs, *free),
        Miss::NodeAffinity(unmet) if unmet.is_empty() => reason(
            ReasonCode::NodeAffinityMismatch,
            format!("its required node affinity has only empty terms, which no node of group {name:?} can match"),
            "Give a term an expression, or remove the required node affinity.",
        ),
        Miss::NodeAffinity(unmet) => reason(
            ReasonCode::NodeAffinityMismatch,
            format!("needs {}; group {name:?} has {}", listed(unmet), has(case, template, labels, unmet)),
            label_hint(case, template, labels, unmet, "Change the pod's node selector or affinity"),
        ),
        Miss::VolumeTopology(unmet) => reason(
            ReasonCode::VolumeTopology,
            format!(
                "{} needs {}; group {name:?} has {}",
                volume(case),
                listed(unmet),
                has(case, template, labels, unmet)
            ),
            label_hint(case, template, labels, unmet, "Add a group where the volume is"),
        ),
        Miss::NoAffinityKey(key) => no_key(ReasonCode::PodAffinity, "pod affinity", key),
        Miss::NoSpreadKey(key) => no_key(ReasonCode::TopologySpread, "topology spread", key),
        Miss::Port(port) => {
            let holders = offering
                .daemons
                .iter()
                .filter(|it| port.clashes_with_any(&case.inventory.rules.shape(it.shape).traits.ports));
            let holders = listed(holders.map(|daemon| &daemon.name));
            let message = format!("needs host port {port}; on group {name:?} the daemon {holders} holds it");
            reason(
                ReasonCode::HostPortConflict,
                message,
                format!("Use another port, or keep the daemon off group {name:?}."),
            )
        }
        Miss::NoCompanion(counter) => reason(
            ReasonCode::PodAffinity,
            format!(
                "must join a pod with {}; there is none {}",
                pods_of(case, *counter),
                domain(case, labels, *counter)
            ),
            "Start such a pod where there is room for both, or relax the required pod affinity.",
        ),
        Miss::Repelled(counter) => {
            let pods = pods_of(case, *counter);
            let domain = domain(case, labels, *counter);
            let rules = &case.inventory.rules;
            let message = if rules.counter(*counter).of_holders {
                let others = if rules.is_broader(*counter) { ", with exceptions that leave this one in" } else { "" };
                format!("a pod {domain} has an anti-affinity against pods with {pods}{others}")
            } else {
                format!("must avoid pods with {pods}; there is one {domain}")
            };
            reason(
                ReasonCode::PodAntiAffinity,
                message,
                "Add a group in another domain, or make the anti-affinity a preferred one.",
            )
        }
        Miss::Skew { counter, here, least, max_skew, missing_domains } => {
            let pods = pods_of(case, *counter);
            let domain = domain(case, labels, *counter);
            let message = format!(
                "spreads pods with {pods} by at most {max_skew}; there are {here} {domain}, and {least} in the emptiest domain"
            );
            let hint = match missing_domains {
                0 => "Let a group grow in the emptiest domain, raise maxSkew, or use ScheduleAnyway.".into(),
                missing => {
                    format!("minDomains asks for {}: add groups there, or lower it.", counted(*missing, "more domain"))
                }
            };
            reason(ReasonCode::TopologySpread, message, hint)
        }
        Miss::Device(miss) => device_reason(case, template, miss),
        Miss::DeviceTopology(claim, unmet) => reason(
            ReasonCode::DeviceUnavailable,
            format!(
                "its ResourceClaim {claim:?} is allocated for {}; group {name:?} has {}",
                listed(unmet),
                has(case, template, labels, unmet)
            ),
            "Make room where the claim's devices are, or give the pod a claim of its own.",
        ),
        Miss::NoFreeVolume => reason(
            ReasonCode::VolumeTopology,
            format!("{} is unbound, and can get no volume on a new node of group {name:?}", volume(case)),
            "Create a volume that the group's nodes can reach, or use a class that makes one there.",
        ),
        Miss::VolumeCapacity { class, needs, largest } => reason(
            ReasonCode::VolumeCapacity,
            format!(
                "{} needs {} of class {class:?}; the largest volume for a node of group {name:?} is {}",
                volume(case),
                shown(STORAGE, *needs),
                shown(STORAGE, *largest)
            ),
            "Ask for a smaller volume, or add storage there. `kubectl get csistoragecapacities -A` shows what is left.",
        ),
        Miss::DiskInUse(disk) => reason(
            ReasonCode::VolumeLimit,
            format!("needs {disk}, which a daemon on group {name:?} mounts"),
            "Give each its own disk.",
        ),
        Miss::ClaimInUse(claim) => reason(
            ReasonCode::VolumeUnavailable,
            format!("its claim {claim:?} is ReadWriteOncePod, and another pod has it"),
            "Stop the other pod, or give each its own claim.",
        ),
        Miss::VolumeLimit { driver, needs, used, limit } => {
            let source = template.volume_limits.get(driver).map_or(&Source::Declared, |(_, source)| source);
            let daemons = if *used > 0 { format!(", of which daemons use {used}") } else { String::new() };
            let needs = counted(*needs, &format!("{driver} volume"));
            let message = format!("needs {needs}; group {name:?} attaches {limit} ({source}){daemons}");
            reason(ReasonCode::VolumeLimit, message, "Mount fewer volumes, or add a group whose type attaches more.")
        }
    }
}

fn taint_reason(case: &Case, template: &Template, taint: &Taint) -> Reason {
    let name = case.name();
    let source = &template.taints_source;
    let mut hint = match near_miss::toleration(&case.demand.shape.traits, taint) {
        Some(near) if near.key == taint.key => {
            let tolerated = Taint { key: near.key.clone(), value: near.value.clone(), effect: near.effect.clone() };
            format!("The pod tolerates {tolerated}, which differs in its value, effect or operator.")
        }
        Some(near) => format!("The pod tolerates {:?}. Did you mean {:?}?", near.key, taint.key),
        None => "Add a toleration if the pod belongs there.".into(),
    };
    if *source != Source::Declared {
        let for_none = match case.group.spec.declare_with.no_taints.as_str() {
            "" => "set the group's template.taints to []",
            how => how,
        };
        let for_others = case.how_to_declare(|it| &it.taint, "template.taints", "KEY", "VALUE", "EFFECT");
        hint += &format!(
            " The taints of group {name:?} are not declared. If its new nodes get none, {for_none}. If they get others, {for_others}."
        );
    }
    reason(ReasonCode::UntoleratedTaint, format!("does not tolerate {taint} of group {name:?} ({source})"), hint)
}

fn resource_reason(
    case: &Case,
    template: &Template,
    offering: &Offering,
    resource: &Text,
    needs: i64,
    free: i64,
) -> Reason {
    let name = case.name();
    let amount = |amount| shown(resource, amount);
    let wanted = if *resource == PODS { "a pod slot".into() } else { format!("{} {resource}", amount(needs)) };
    let how = case.how_to_declare(
        |it| &it.resource,
        "template.allocatable",
        resource,
        &format!("{}", Amounts::quantity(resource, needs)),
        "",
    );
    let of_devices = template.devices.first().filter(|_| offering.shape.traits.allocatable.get(resource) > 0);
    let Some(source) = template.allocatable.get(resource).map(|it| &it.1).or(of_devices.map(|it| &it.1)) else {
        let hint = match near_miss::resource(resource, template.allocatable.keys().map(Text::as_str)) {
            Some(near) => format!("Did you mean its {near:?}?"),
            None => format!("If the nodes of group {name:?} have that much or more, {how}."),
        };
        return reason(ReasonCode::InsufficientResource, format!("needs {wanted}; group {name:?} declares none"), hint);
    };
    let total = offering.shape.traits.allocatable.get(resource);
    let mut message = format!("needs {wanted}; group {name:?} has {} ({source})", amount(total));
    if free < total {
        let takes = |shape| case.inventory.rules.shape(shape).traits.requests.get(resource) > 0;
        let daemons = listed(offering.daemons.iter().filter(|it| takes(it.shape)).map(|it| &it.name));
        message += &format!(", of which daemons leave {} ({daemons})", amount(free.max(0)));
    }
    let mut hint = match free {
        _ if *resource == PODS => format!("Raise maxPods in group {name:?}, or run fewer daemons on its nodes."),
        ..=0 => format!("Add a group whose nodes have {resource} to spare."),
        _ => format!("Request at most {}, or add a group with larger nodes.", amount(free)),
    };
    if matches!(source, Source::StandIns(_)) || (*source == Source::Estimated && *resource != CPU) {
        hint += &format!(" If its new nodes have more, {how}.");
    }
    reason(ReasonCode::InsufficientResource, message, hint)
}

/// What the group has in place of the unmet requirements.
fn has(case: &Case, template: &Template, labels: &Labels, unmet: &[Requirement]) -> String {
    let mut keys: Vec<_> = unmet.iter().map(|requirement| &requirement.key).collect();
    keys.dedup();
    listed_as(keys, |key| match (labels.get(key), template.labels.get(key)) {
        (None, _) if *key == NAME_FIELD => "a new name for each node".into(),
        (Some(value), _) if *value == NEW_NODE => format!("a new {key} for each node"),
        (Some(value), Some((_, source))) => format!("{key}={value} ({source})"),
        (Some(_), None) => {
            let values = listed(template.zones.iter().filter_map(|zone| zone.labels.get(key)));
            format!("{key}={values} ({})", template.zones_source)
        }
        (None, _) => {
            let current = case.group.current_nodes();
            match current.clone().filter(|node| node.metadata.labels.contains(key)).count() {
                0 if template.rests_on_stand_ins => {
                    format!("no label {key} (going by its outdated or cordoned nodes)")
                }
                0 => format!("no label {key}"),
                some => {
                    format!("no common label {key} (it is on {some} of {})", counted(current.count(), "node"))
                }
            }
        }
    })
}

fn label_hint(case: &Case, template: &Template, labels: &Labels, unmet: &[Requirement], otherwise: &str) -> String {
    for requirement @ Requirement { key, values, .. } in unmet.iter().take(MOST_OF_A_KIND) {
        if let Some(near) = near_miss::label_key(requirement, labels) {
            return format!("Did you mean its {near:?}?");
        }
        match (labels.get(key), near_miss::label_value(requirement, labels)) {
            _ if *key == NAME_FIELD => return "It is tied to a node by name, so no new node can help.".into(),
            (Some(value), _) if *value == NEW_NODE => return "It is tied to one node, so no new node can help.".into(),
            (Some(value), Some(near)) => return format!("The pod says {near:?}. Did you mean {value:?}?"),
            _ => {}
        }
        if let Some(hint) = near_key_elsewhere(case, requirement) {
            return hint;
        }
        let is_stand_ins = matches!(template.labels.get(key), Some((_, Source::StandIns(_))));
        if near_miss::wants_a_label(requirement) && (!labels.contains(key) || is_stand_ins) {
            let value = values.first().map_or("VALUE", Text::as_str);
            if [ZONE, BETA_ZONE].contains(&key.as_str()) && case.group.spec.declare_with.label.is_empty() {
                return format!("List the zones of group {:?} in its field zones.", case.name());
            }
            let field = if key.ends_with("zone") { "zones and zoneLabels" } else { "template.labels" };
            return format!(
                "{otherwise}. If its new nodes do get that label, {}.",
                case.how_to_declare(|it| &it.label, field, key, value, "")
            );
        }
    }
    format!("{otherwise}.")
}

/// If no group has the key but one has nearly that, it is a typo, which must not be copied into a declaration.
fn near_key_elsewhere(case: &Case, requirement: &Requirement) -> Option<String> {
    let first_with = case.inventory.offerings.first_with_each_label();
    if first_with.contains_key(&requirement.key) || !near_miss::wants_a_label(requirement) {
        return None;
    }
    let near = nearest_key(&requirement.key, first_with.keys().map(Text::as_str))?;
    Some(format!("Did you mean {near:?}, which group {:?} has?", case.inventory.groups[*first_with.get(near)?].name()))
}

/// The claim's name, where it is the same for all of the demand's pods.
fn volume(case: &Case) -> String {
    let claims = |pod: &usize| case.inventory.pending[*pod].pod.claim_names().collect::<Vec<_>>();
    match &claims(&case.demand.pods()[0])[..] {
        [claim] if case.demand.pods().len() == 1 => format!("its claim {claim:?}"),
        _ => "its volume".into(),
    }
}

fn pods_of(case: &Case, counter: CounterId) -> String {
    let matchers = case.inventory.rules.matchers_of(counter);
    let first = matchers.iter().take(3).map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    match matchers.len().saturating_sub(3) {
        0 => first,
        more => format!("{first} and {}", counted(more, "more term")),
    }
}

fn domain(case: &Case, labels: &Labels, counter: CounterId) -> String {
    let name = case.name();
    let key = case.inventory.rules.key_of(counter);
    match labels.get(key).filter(|value| **value != NEW_NODE) {
        Some(value) => format!("in {key}={value} of group {name:?}"),
        None => format!("on a new node of group {name:?}"),
    }
}

/// An amount of bytes that is no round number is shown in mebibytes, rounded down.
pub fn shown(resource: &str, amount: i64) -> String {
    let exact = Amounts::quantity(resource, amount).to_string();
    let is_bytes = [MEMORY, STORAGE].contains(&resource);
    if is_bytes && exact.len() > 8 && amount < i64::MAX { format!("{exact} (about {}Mi)", amount >> 20) } else { exact }
}
