//! Translates what AWS says of a group, with no further calls.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::types::{Activity, AutoScalingGroup, CapacityDistributionStrategy};
use aws_sdk_eks::types::{Nodegroup, NodegroupStatus};

use super::tags;
use crate::cloud::CloudGroup;
use crate::cloud::error::failure_code;
use crate::groups::settings::{self, PAUSED, Spelling};
use crate::machines::aws;
use crate::model::api::{GroupScaleDown, Instance, InstanceState, LaunchError, NodeGroup, Quirks, ZoneChoice};
use crate::model::k8s::{Effect, Taint};
use crate::model::{Text, Time};

/// All but the template.
pub fn outline(asg: &AutoScalingGroup, bounds: Option<(i64, i64)>) -> CloudGroup {
    let size = |size: Option<i32>| i64::from(size.unwrap_or_default());
    let least = size(asg.min_size);
    let most = size(asg.max_size).max(least);
    let (min_size, max_size) =
        bounds.map_or((least, most), |(min, max)| (min.clamp(least, most), max.clamp(least, most)));
    let is_suspended = |process: &str| asg.suspended_processes().iter().any(|it| it.process_name() == Some(process));
    let mut instances: Vec<_> = asg.instances().iter().filter_map(instance).collect();
    instances.sort_by(|a, b| a.provider_id.cmp(&b.provider_id));
    let spec = NodeGroup {
        name: asg.auto_scaling_group_name().unwrap_or_default().into(),
        min_size,
        max_size,
        target_size: Some(size(asg.desired_capacity)),
        instances,
        zones: asg.availability_zones().iter().map(|zone| Text::new(zone)).collect(),
        zone_labels: vec![aws::DISK_ZONE.into()],
        zone_choice: ZoneChoice::Emptiest,
        suspended: is_suspended("Launch"),
        paused: settings::pause(&format!("tag {PAUSED}"), tags::get(asg, PAUSED)),
        quirks: quirks(asg),
        unusable: unusable(asg).unwrap_or_default().into(),
        declare_with: crate::groups::tags::hints(Spelling::Slashes),
        scale_down: GroupScaleDown {
            blocked: if is_suspended("Terminate") { "the group's Terminate process is suspended" } else { "" }.into(),
            rebalances_zones: asg.availability_zones().len() > 1 && !is_suspended("AZRebalance"),
            ..GroupScaleDown::default()
        },
        ..NodeGroup::default()
    };
    let owner = tags::all(asg).find_map(|(key, _)| key.strip_prefix("kubernetes.io/cluster/"));
    CloudGroup { spec, cluster: tags::get(asg, "eks:cluster-name").or(owner).unwrap_or_default().into() }
}

fn quirks(asg: &AutoScalingGroup) -> Quirks {
    // Scale-in protection holds only once an instance is in service.
    let is_protected = |it: &aws_sdk_autoscaling::types::Instance| match instance(it).map(|member| member.state) {
        Some(InstanceState::Running) => it.protected_from_scale_in == Some(true),
        Some(InstanceState::Pending) => false,
        _ => true,
    };
    let protects_all =
        asg.new_instances_protected_from_scale_in == Some(true) && asg.instances().iter().all(is_protected);
    Quirks {
        // Auto Scaling refuses a request whose signature is older, as `RequestExpired`.
        write_seconds: Some(15 * 60),
        // So a lower size can land when the machines that it cancels have come after all.
        keeps_failed_target: Some(!protects_all),
        ..Quirks::default()
    }
}

pub fn provider_id(instance: &aws_sdk_autoscaling::types::Instance) -> Text {
    format!(
        "aws:///{}/{}",
        instance.availability_zone().unwrap_or_default(),
        instance.instance_id().unwrap_or_default()
    )
    .into()
}

/// Kubelets differ in how they write the zone, but not the instance ID.
pub fn instance_id(provider_id: &str) -> &str {
    provider_id.rsplit('/').next().filter(|id| id.starts_with("i-")).unwrap_or(provider_id)
}

/// An instance on standby, detached or in the warm pool is no member: it does not count towards the target.
fn instance(instance: &aws_sdk_autoscaling::types::Instance) -> Option<Instance> {
    let state = match instance.lifecycle_state().map_or("", |state| state.as_str()) {
        "EnteringStandby" | "Standby" | "Detaching" | "Detached" => return None,
        state if state.starts_with("Warmed") => return None,
        state if state.starts_with("Terminat") => InstanceState::Terminating,
        state if state.starts_with("Pending") => InstanceState::Pending,
        _ => InstanceState::Running,
    };
    let zone = instance.availability_zone().unwrap_or_default().into();
    Some(Instance { provider_id: provider_id(instance), state, zone, ..Instance::default() })
}

fn unusable(asg: &AutoScalingGroup) -> Option<String> {
    let overrides =
        asg.mixed_instances_policy().and_then(|it| it.launch_template()).map_or(&[][..], |it| it.overrides());
    if let Some(status) = asg.status().filter(|status| !status.is_empty()) {
        Some(format!("it is being deleted ({status})"))
    } else if asg.operator().is_some() {
        Some("another AWS service operates it".into())
    } else if overrides.iter().any(|it| it.weighted_capacity().is_some_and(|weight| weight != "1")) {
        Some("its instance types are weighted, so its size is not a count of nodes; remove the weights".into())
    } else {
        let unit = asg.desired_capacity_type().filter(|unit| !["", "units"].contains(unit))?;
        Some(format!("its size is weighted, in {unit}, not a count of nodes; set DesiredCapacityType to units"))
    }
}

pub fn apply_managed(managed: &Nodegroup, spec: &mut NodeGroup) {
    let capacity_type = managed.capacity_type().map_or("ON_DEMAND", |it| it.as_str());
    let own = aws::managed_labels(managed.nodegroup_name().unwrap_or_default(), capacity_type);
    let own = own.map(|(key, value)| (key.into(), value.into()));
    let labels = managed.labels().into_iter().flatten().map(|(key, value)| (Text::new(key), Text::new(value)));
    spec.template.labels = spec.template.labels.with(own.into_iter().chain(labels));
    let taints = managed.taints().iter().map(|taint| Taint {
        key: taint.key().unwrap_or_default().into(),
        value: taint.value().unwrap_or_default().into(),
        effect: match taint.effect().map(|effect| effect.as_str()) {
            Some("NO_EXECUTE") => Effect::NoExecute,
            Some("PREFER_NO_SCHEDULE") => Effect::PreferNoSchedule,
            _ => Effect::NoSchedule,
        },
    });
    // Where a tag and EKS speak of one taint, EKS is right. Other tags stand for taints in the user data.
    let mut taints: Vec<_> = taints.collect();
    let tagged = spec.template.taints.take().unwrap_or_default().into_iter();
    taints.extend(tagged.filter(|it| !managed.taints().iter().any(|own| own.key() == Some(&it.key))));
    spec.template.taints = Some(taints);
    block_while_updating(managed, spec);
}

pub fn block_while_updating(managed: &Nodegroup, spec: &mut NodeGroup) {
    match managed.status() {
        Some(NodegroupStatus::Updating | NodegroupStatus::Creating) => {
            spec.scale_down.blocked = "EKS is updating the group".into()
        }
        Some(NodegroupStatus::Deleting | NodegroupStatus::DeleteFailed) => spec.unusable = "EKS is deleting it".into(),
        _ => {}
    }
}

/// The latest launch, if it failed. AWS lists unfinished activities first, so the order given is not by time.
pub fn launch_failure(activities: &[Activity]) -> Option<LaunchError> {
    let status = |activity: &Activity| activity.status_code().map_or("", |status| status.as_str()).to_owned();
    let has_failed = |activity: &Activity| ["Failed", "Cancelled"].contains(&status(activity).as_str());
    let launches = activities.iter().filter(|it| it.description().is_some_and(|text| text.starts_with("Launching")));
    let launches =
        launches.filter(|it| !it.description().is_some_and(|text| text.contains("warm pool") && text.contains("into")));
    let started = |activity: &Activity| activity.start_time().and_then(|time| time.to_millis().ok());
    // Of one batch, some may succeed and some fail. The failure is what explains an unfilled target.
    let latest = launches.clone().filter_map(started).max()?;
    let batch = launches.filter(|it| has_failed(it) && started(it).is_some_and(|at| latest - at < 15_000));
    let failed = batch.clone().max_by_key(|it| started(it))?;
    let message = failed.status_message().unwrap_or_default();
    let at = failed.end_time().and_then(|time| time.to_millis().ok()).or(started(failed));
    let zones: Option<BTreeSet<_>> = batch.map(dry_zone).collect();
    Some(LaunchError {
        code: failure_code(message).into(),
        message: message.into(),
        at: at.map(Time::from_unix_millis),
        zones: zones.into_iter().flatten().collect(),
    })
}

/// The zone of a failed launch, if the cause is one that need not hold in the others.
fn dry_zone(failed: &Activity) -> Option<Text> {
    let details: serde_json::Value = serde_json::from_str(failed.details()?).ok()?;
    let is_zonal = ["OutOfCapacity", "OutOfAddresses"].contains(&failure_code(failed.status_message()?));
    details["Availability Zone"].as_str().filter(|_| is_zonal).map(Text::new)
}

/// With `balanced-only`, Auto Scaling keeps trying the zone in which a launch has failed.
pub fn tries_other_zones(asg: &AutoScalingGroup) -> bool {
    let strategy = asg.availability_zone_distribution().and_then(|it| it.capacity_distribution_strategy());
    strategy != Some(&CapacityDistributionStrategy::BalancedOnly)
}

#[cfg(test)]
mod tests {
    use aws_sdk_autoscaling::primitives::DateTime;
    use aws_sdk_autoscaling::types::{self, SuspendedProcess};

    use super::*;

    #[test]
    fn only_instances_that_count_towards_the_target_are_alive() {
        let states = ["Pending:Wait", "InService", "SomethingNew", "Terminating:Wait", "Standby", "Warmed:Running"];
        let instances =
            states.map(|state| types::Instance::builder().instance_id(state).lifecycle_state(state.into()).build());
        let asg = AutoScalingGroup::builder()
            .min_size(1)
            .max_size(9)
            .desired_capacity(4)
            .set_instances(Some(instances.into()));
        let spec = outline(
            &asg.suspended_processes(SuspendedProcess::builder().process_name("Launch").build()).build(),
            Some((0, 5)),
        )
        .spec;
        assert_eq!((spec.instances.len(), spec.unfilled(), spec.suspended), (4, 1, true));
        assert_eq!((spec.min_size, spec.max_size), (1, 5));
    }

    #[test]
    fn a_target_is_lowered_only_while_every_member_is_protected_and_each_new_one_will_be() {
        let lowest_with = |protects_new: bool, members: &[(&str, bool)]| {
            let member = |(state, is_protected): &(&str, bool)| {
                types::Instance::builder()
                    .lifecycle_state((*state).into())
                    .protected_from_scale_in(*is_protected)
                    .build()
            };
            let asg = AutoScalingGroup::builder().max_size(9).desired_capacity(5);
            let asg = asg.new_instances_protected_from_scale_in(protects_new);
            let spec = outline(&asg.set_instances(Some(members.iter().map(member).collect())).build(), None).spec;
            spec.lowest_safe_target(spec.target_size.unwrap(), spec.alive().count() as i64)
        };
        assert_eq!([lowest_with(false, &[]), lowest_with(false, &[("InService", true)])], [5, 5]);
        let lowest = |members| lowest_with(true, members);
        assert_eq!(lowest(&[("Terminating", false)]), 0);
        assert_eq!(lowest(&[("InService", true), ("InService", true), ("Standby", false)]), 2);
        assert_eq!(lowest(&[("InService", true), ("InService", false)]), 5);
        assert_eq!(lowest(&[("InService", true), ("Pending:Wait", true)]), 5);
    }

    #[test]
    fn groups_that_cannot_be_counted_or_written_are_refused() {
        let asg = AutoScalingGroup::builder;
        assert!(unusable(&asg().desired_capacity_type("vcpu").build()).unwrap().contains("weighted"));
        assert!(unusable(&asg().status("Delete in progress").build()).unwrap().contains("deleted"));
        assert_eq!(unusable(&asg().desired_capacity_type("units").build()), None);
    }

    #[test]
    fn a_failure_counts_until_a_later_launch_succeeds() {
        let launch = |status: &str, second| {
            let activity = Activity::builder().description("Launching a new EC2 instance").status_code(status.into());
            activity.status_message("VcpuLimitExceeded").start_time(DateTime::from_secs(second)).build()
        };
        let code = |activities: &[Activity]| launch_failure(activities).map(|failure| failure.code.to_string());
        assert_eq!(code(&[launch("InProgress", 10), launch("Cancelled", 500)]).as_deref(), Some("QuotaExceeded"));
        assert!(code(&[launch("Successful", 101), launch("Failed", 100)]).is_some());
        assert_eq!(code(&[launch("Failed", 100), launch("Successful", 500)]), None);
    }

    #[test]
    fn only_a_lack_of_capacity_or_addresses_is_put_down_to_a_zone() {
        let failed = |message: &str, zone: &str| {
            let activity = Activity::builder().description("Launching a new EC2 instance").status_code("Failed".into());
            let details = format!(r#"{{"Subnet ID":"subnet-1","Availability Zone":"{zone}"}}"#);
            activity.status_message(message).details(details).start_time(DateTime::from_secs(1)).build()
        };
        let zones = |activities: &[Activity]| launch_failure(activities).unwrap().zones;
        let dry = |zone| failed("We currently do not have sufficient m5.large capacity", zone);
        assert_eq!(zones(&[dry("c"), failed("InsufficientFreeAddressesInSubnet", "a"), dry("c")]), ["a", "c"]);
        assert!(zones(&[dry("c"), failed("VcpuLimitExceeded", "a")]).is_empty());
    }
}
