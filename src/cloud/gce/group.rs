//! Translates what Google says of a MIG, its members and its pool, with no further calls.

use super::api::{ManagedInstance, Mig, NodePool, path_of};
use super::discovery::Place;
use super::launch::Launch;
use crate::cloud::CloudGroup;
use crate::cloud::bounds::Bounds;
use crate::cloud::error::launch_failure;
use crate::cloud::members::{Condition, Listing, Member};
use crate::cloud::rest::WRITE_SECONDS;
use crate::groups::settings::{self, PAUSED};
use crate::model::api::{GroupScaleDown, Instance, NodeGroup, Quirks};

const STATEFUL: &str = "it is stateful, so deleting an instance could lose its disks or addresses";

/// All but the members and the template.
pub fn outline(place: &Place, mig: &Mig, (min_size, max_size): Bounds) -> CloudGroup {
    let paused = described_settings(mig).find(|(key, _)| *key == PAUSED).map(|(_, value)| value);
    let spec = NodeGroup {
        name: place.group_name(&mig.name),
        min_size,
        max_size,
        zones: (!place.is_region()).then(|| place.location.as_str().into()).into_iter().collect(),
        zone_labels: vec![crate::machines::gce::DISK_ZONE.into()],
        unusable: unusable(place, mig).unwrap_or_default().into(),
        paused: settings::pause(&format!("setting {PAUSED} in its description"), paused),
        scale_down: GroupScaleDown { rolling: rolling(mig).unwrap_or_default().into(), ..GroupScaleDown::default() },
        // A resize creates instances, but each try has the same request IDs, so it can be sent again.
        quirks: Quirks { write_seconds: Some(WRITE_SECONDS), keeps_failed_target: Some(true), ..Quirks::default() },
        ..NodeGroup::default()
    };
    let mut group = CloudGroup { spec, ..CloudGroup::default() };
    if !mig.status.autoscaler.is_empty() {
        group.leave_to_another_autoscaler("Compute Engine's own autoscaler drives it; delete that autoscaler");
    }
    group
}

/// A MIG has no labels, so its description holds scaleplan's settings, as words such as `scaleplan/paused=true`.
pub fn described_settings(mig: &Mig) -> impl Iterator<Item = (&str, &str)> {
    let words = mig.description.split(|it: char| it.is_whitespace() || it == ',' || it == ';');
    words.filter(|word| word.starts_with("scaleplan")).map(|word| word.split_once('=').unwrap_or((word, "")))
}

fn unusable(place: &Place, mig: &Mig) -> Option<&'static str> {
    if place.is_region() {
        Some(
            "it is regional, so Google picks the zones and deletes instances to even them out; use one group for each zone",
        )
    } else if !mig.stateful_policy.preserved_state.is_empty() {
        Some(STATEFUL)
    } else if mig.target_stopped_size > 0 || mig.target_suspended_size > 0 {
        Some("it has a standby pool of stopped or suspended instances")
    } else {
        (mig.target_size_policy.mode == "BULK").then_some("it makes its instances only all at once (BULK)")
    }
}

fn rolling(mig: &Mig) -> Option<&'static str> {
    if mig.update_policy.kind == "PROACTIVE" && !mig.status.version_target.is_reached {
        Some("Compute Engine is updating the group's machines")
    } else {
        // The canary's instances count as outdated, and Google would make each again from the same template.
        (mig.versions.len() > 1).then_some("the group has a canary version")
    }
}

/// The template of new instances. In a canary it is that of the version without a size of its own.
pub fn template_link(mig: &Mig) -> &str {
    let main = mig.versions.iter().find(|version| version.target_size.as_ref().is_none_or(is_unset));
    path_of(main.map_or(&mig.instance_template, |version| &version.instance_template))
}

/// Google adds the `calculated` size to each version.
fn is_unset(size: &serde_json::Value) -> bool {
    size.get("fixed").is_none() && size.get("percent").is_none()
}

pub fn fingerprint(mig: &Mig) -> String {
    format!("{} {} {:?} {}", mig.id, mig.target_size, mig.current_actions, template_link(mig))
}

pub fn member(place: &Place, mig: &Mig, managed: &ManagedInstance) -> Member {
    // A queued instance has no URL yet.
    let (project, zone, name) = match path_of(&managed.instance).split('/').collect::<Vec<_>>()[..] {
        ["projects", project, "zones", zone, "instances", name] => (project, zone, name),
        _ => (place.project.as_str(), place.location.as_str(), managed.name.as_str()),
    };
    let own_template = path_of(&managed.version.instance_template);
    let instance = Instance {
        provider_id: format!("gce://{project}/{zone}/{name}").into(),
        outdated: !own_template.is_empty() && own_template != template_link(mig),
        ..Instance::default()
    };
    Member { instance, condition: condition(managed), is_stateful: !managed.preserved_state_from_config.is_empty() }
}

/// A stock-out does not fail the write. The member stays listed, and Google tries for ever.
fn condition(managed: &ManagedInstance) -> Condition {
    let is_up = managed.instance_status == "RUNNING";
    match (managed.current_action.as_str(), managed.last_attempt.errors.errors.first()) {
        ("DELETING" | "ABANDONING", _) => Condition::Ending,
        ("CREATING" | "CREATING_WITHOUT_RETRIES" | "RECREATING", Some(error)) if !is_up => {
            Condition::Failed(launch_failure(&error.code, &error.message, None))
        }
        ("CREATING" | "CREATING_WITHOUT_RETRIES" | "RECREATING", _) => Condition::Starting,
        _ => Condition::Running,
    }
}

pub fn apply_members(listing: &Listing, group: &mut CloudGroup) {
    if listing.members.iter().any(|member| member.is_stateful) {
        group.spec.unusable = STATEFUL.into();
    }
}

/// A GKE pool's description is GKE's, so a node label can pause it too.
pub fn apply_launch(launch: &Launch, group: &mut CloudGroup) {
    if group.spec.paused.is_empty() {
        let value = launch.kube_env.labels.get(PAUSED).map(String::as_str);
        group.spec.paused = settings::pause(&format!("node label {PAUSED}"), value);
    }
}

pub fn apply_pool_state(pool: &NodePool, group: &mut CloudGroup) {
    if pool.autoscaling.enabled {
        group.leave_to_another_autoscaler(
            "GKE's own autoscaler drives its pool; run gcloud container node-pools update --no-enable-autoscaling",
        );
    } else if ["PROVISIONING", "RECONCILING", "STOPPING"].contains(&pool.status.as_str()) {
        group.spec.paused = format!("GKE is changing its pool ({})", pool.status).into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_group_is_rolling_during_a_proactive_update_or_a_canary() {
        let is_rolling = |kind: &str, is_reached: bool, versions: usize| {
            let status = json!({"versionTarget": {"isReached": is_reached}});
            let mig = json!({"updatePolicy": {"type": kind}, "status": status, "versions": vec![json!({}); versions]});
            let place = Place { project: "test".into(), location: "us-central1-a".into() };
            !outline(&place, &serde_json::from_value(mig).unwrap(), (0, 9)).spec.scale_down.rolling.is_empty()
        };
        assert!(is_rolling("PROACTIVE", false, 1) && is_rolling("OPPORTUNISTIC", true, 2));
        assert!(!is_rolling("PROACTIVE", true, 1) && !is_rolling("OPPORTUNISTIC", false, 1));
    }
}
