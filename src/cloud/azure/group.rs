//! Translates what Azure says of a scale set, its VMs and its pool, with no further calls.

use super::Discovery;
use super::api::{InstanceView, Pool, ScaleSet, Vm};
use crate::cloud::CloudGroup;
use crate::cloud::error::launch_failure;
use crate::cloud::members::{Condition, Listing, Member};
use crate::cloud::rest::WRITE_SECONDS;
use crate::groups::settings::{self, PAUSED, Spelling};
use crate::machines::azure::DISK_ZONE;
use crate::model::Text;
use crate::model::api::{Instance, LaunchError, NodeGroup, Quirks};

/// All but the members and the template.
pub fn outline(set: &ScaleSet, discovery: &Discovery) -> CloudGroup {
    let bounds = discovery.bounds(set);
    let (min_size, max_size) = bounds.unwrap_or_default();
    let no_bounds = "it needs the tags min and max, as whole numbers with min at most max";
    let paused = Spelling::Underscores.write(PAUSED);
    let spec = NodeGroup {
        name: set.name.as_str().into(),
        min_size,
        max_size,
        target_size: Some(0),
        zones: set.zones.iter().map(|zone| zone_name(set, zone)).collect(),
        zone_labels: set.zones.iter().take(1).map(|_| DISK_ZONE.into()).collect(),
        unusable: unusable(set).or(bounds.is_none().then_some(no_bounds)).unwrap_or_default().into(),
        paused: settings::pause(&format!("tag {paused}"), set.tag(&paused)),
        quirks: Quirks { write_seconds: Some(WRITE_SECONDS), keeps_failed_target: Some(true), ..Quirks::default() },
        ..NodeGroup::default()
    };
    CloudGroup { spec, cluster: discovery.unnamed_cluster(set) }
}

fn zone_name(set: &ScaleSet, zone: &str) -> Text {
    format!("{}-{zone}", set.location.to_lowercase()).into()
}

fn unusable(set: &ScaleSet) -> Option<&'static str> {
    if set.is_flexible() {
        Some("it is a Flexible scale set, and only Uniform ones are supported")
    } else if set.properties.overprovision == Some(true) {
        Some(
            "it is overprovisioned, so Azure starts extra VMs and deletes some without a drain; set overprovision to false",
        )
    } else if set.properties.provisioning_state == "Deleting" {
        Some("it is being deleted")
    } else {
        set.sku.capacity.is_none().then_some("Azure reports no capacity for it")
    }
}

/// It changes with each write to the set, and with the end of each operation.
pub fn fingerprint(set: &ScaleSet) -> String {
    format!("{} {:?} {}", set.etag, set.sku.capacity, set.properties.provisioning_state)
}

pub fn member(set: &ScaleSet, vm: &Vm, provider_id: String) -> Member {
    let instance = Instance {
        provider_id: provider_id.into(),
        zone: vm.zones.first().map(|zone| zone_name(set, zone)).unwrap_or_default(),
        launched_at: vm.properties.time_created,
        outdated: vm.properties.latest_model_applied == Some(false),
        ..Instance::default()
    };
    Member { instance, condition: condition(set, vm), is_stateful: false }
}

fn condition(set: &ScaleSet, vm: &Vm) -> Condition {
    let view = &vm.properties.instance_view;
    let power = view.statuses.iter().find_map(|status| status.code.strip_prefix("PowerState/"));
    match (vm.properties.provisioning_state.as_str(), power) {
        ("Deleting", _) => Condition::Ending,
        ("Creating", _) => Condition::Starting,
        // `Failed` tells only of its last operation, such as an extension's. A VM that runs may be a healthy Node.
        (_, Some("running")) => Condition::Running,
        (_, Some("starting")) => Condition::Starting,
        (_, Some("deallocating" | "deallocated")) if set.is_spot() => Condition::Failed(LaunchError {
            code: "SpotEvicted".into(),
            message: format!("spot VM {} was evicted", vm.instance_id).into(),
            at: view.statuses.iter().find_map(|status| status.time),
            ..LaunchError::default()
        }),
        (_, Some("deallocating" | "deallocated")) => Condition::SwitchedOff,
        ("Failed", None | Some("unknown" | "stopped")) => failure(view).map_or(Condition::Running, Condition::Failed),
        _ => Condition::Running,
    }
}

/// From a status such as `ProvisioningState/failed/AllocationFailed`.
pub fn failure(view: &InstanceView) -> Option<LaunchError> {
    view.statuses.iter().find_map(|status| {
        let code = status.code.strip_prefix("ProvisioningState/failed")?.trim_start_matches('/');
        (code != "OperationPreempted").then(|| launch_failure(code, &status.message, status.time))
    })
}

pub fn apply_members(set: &ScaleSet, listing: &Listing, group: &mut CloudGroup) {
    // Azure picks the victims of a lower capacity, so that is written only to take back a launch that has left no VM.
    // Azure does not try such a launch again, so none can come before the write lands.
    let has_left_no_vm = set.properties.provisioning_state == "Failed" && listing.members.is_empty();
    group.spec.quirks.keeps_failed_target = Some(!has_left_no_vm);
    let mode = set.properties.upgrade_policy.mode.as_str();
    if ["Rolling", "Automatic"].contains(&mode) && group.spec.alive().any(|instance| instance.outdated) {
        group.spec.scale_down.rolling = format!("Azure is upgrading the set's VMs, by its {mode} policy").into();
    }
    let deallocated = listing.count(&Condition::SwitchedOff);
    if deallocated > 0 {
        let warning =
            format!("{deallocated} of its VMs are deallocated. They are neither counted, started nor deleted");
        group.spec.warnings.push(warning.into());
    }
}

pub fn apply_pool_state(pool: &Pool, group: &mut CloudGroup) {
    let state = pool.properties.provisioning_state.as_str();
    if pool.properties.enable_auto_scaling {
        group.leave_to_another_autoscaler(
            "AKS's own autoscaler drives its pool; run az aks nodepool update --disable-cluster-autoscaler",
        );
    } else if pool.properties.power_state.code == "Stopped" {
        group.spec.paused = "its AKS pool is stopped".into();
    } else if !["", "Succeeded", "Failed", "Canceled"].contains(&state) {
        group.spec.paused = format!("AKS is changing its pool ({state})").into();
    }
    if pool.properties.mode == "System" {
        // A system pool must keep a node.
        group.spec.min_size = group.spec.min_size.max(1).min(group.spec.max_size);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cloud::members::{Members, Question};

    #[tokio::test]
    async fn a_set_is_rolling_while_azure_has_vms_to_upgrade_by_itself() {
        let is_rolling = async |mode: &str, is_latest: bool| {
            let set = serde_json::from_value(json!({"properties": {"upgradePolicy": {"mode": mode}}})).unwrap();
            let vm = serde_json::from_value(json!({"properties": {"latestModelApplied": is_latest}})).unwrap();
            let question = Question { action: "list", group: &"set".into(), size: 1, fingerprint: String::new() };
            let fetch = async { Ok(vec![member(&set, &vm, "vm".into())]) };
            let mut group = CloudGroup::default();
            let listing = Members::default().read_live(question, fetch, &mut group).await.unwrap();
            apply_members(&set, &listing, &mut group);
            !group.spec.scale_down.rolling.is_empty()
        };
        assert!(is_rolling("Rolling", false).await && is_rolling("Automatic", false).await);
        assert!(!is_rolling("Rolling", true).await && !is_rolling("Manual", false).await);
    }

    #[test]
    fn a_vm_counts_as_failed_only_if_it_does_not_run() {
        let verdict = |priority: &str, state: &str, codes: &[&str]| {
            let set = json!({"properties": {"virtualMachineProfile": {"priority": priority}}, "tags": null});
            let statuses: Vec<_> = codes.iter().map(|code| json!({"code": code})).collect();
            let vm = json!({"properties": {"provisioningState": state, "instanceView": {"statuses": statuses}}});
            match condition(&serde_json::from_value(set).unwrap(), &serde_json::from_value(vm).unwrap()) {
                Condition::Failed(failure) => failure.code.to_string(),
                other => format!("{other:?}"),
            }
        };
        let no_stock = "ProvisioningState/failed/ZonalAllocationFailed";
        assert_eq!(verdict("Regular", "Failed", &[no_stock]), "OutOfCapacity");
        assert_eq!(verdict("Regular", "Failed", &[no_stock, "PowerState/running"]), "Running");
        assert_eq!(verdict("Regular", "Failed", &[]), "Running");
        assert_eq!(verdict("Regular", "Failed", &[no_stock, "PowerState/deallocated"]), "SwitchedOff");
        assert_eq!(verdict("Spot", "Succeeded", &["PowerState/deallocated"]), "SpotEvicted");
        assert_eq!(verdict("Spot", "Deleting", &["PowerState/running"]), "Ending");
    }
}
