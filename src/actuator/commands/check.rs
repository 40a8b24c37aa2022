//! `--check`: lists the groups and the missing rights, and changes nothing.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;

use super::connect::Connections;
use crate::actuator::observe::controls::{PRIORITIES, SETTINGS};
use crate::actuator::{Flags, journal};
use crate::kubernetes::rights;
use crate::words::counted;

pub struct Findings {
    pub report: String,
    pub is_complete: bool,
}

pub async fn check(flags: &Flags, connections: &Connections) -> Result<Findings> {
    let mut config_maps = vec![(journal::NAME, true), (SETTINGS, false)];
    config_maps.extend(flags.write_status_configmap.then_some((flags.status_config_map_name.as_str(), true)));
    config_maps.extend(flags.uses_priorities().then_some((PRIORITIES, false)));
    let lease = Some(flags.election.leader_elect_resource_name.as_str()).filter(|_| flags.election.leader_elect);
    let mut needed = rights::needed(&flags.namespace, &config_maps, lease, !flags.election.ignore_other_autoscalers);
    needed.extend(flags.steer.then(rights::to_steer));
    needed.extend(flags.demand.wanted().needed_rights());
    let mut optional = flags.demand.wanted().optional_rights();
    optional.extend(flags.consolidation.sets_deletion_costs().then(rights::to_set_deletion_costs));
    let optional = rights::missing(&connections.client, &optional).await?;
    let mut in_cluster = rights::missing(&connections.client, &needed).await?;
    let in_cloud = connections.provider.rights().await;
    in_cluster.extend(rights::missing(&connections.management, &in_cloud.kubernetes).await?);

    let mut report = String::new();
    let discovered = connections.provider.groups(Duration::ZERO).await;
    match &discovered {
        Ok(found) => writeln!(report, "found {}", counted(found.groups.len(), "node group"))?,
        Err(error) => writeln!(report, "{error:#}")?,
    }
    for group in discovered.iter().flat_map(|found| &found.groups) {
        let spec = &group.spec;
        let room: Vec<_> =
            spec.template.allocatable.iter().map(|(name, amount)| format!("{name}={}", amount.0)).collect();
        writeln!(
            report,
            "  {}: size {} of {} to {}; {}",
            spec.name,
            group.target(),
            spec.min_size,
            spec.max_size,
            room.join(" ")
        )?;
        let notes = spec.warnings.iter().chain([&spec.paused, &spec.unusable, &spec.scale_down.blocked]);
        notes.filter(|note| !note.is_empty()).try_for_each(|note| writeln!(report, "    warning: {note}"))?;
    }
    for flag in discovered.iter().flat_map(|found| &found.missing) {
        writeln!(report, "no node group matches {flag}")?;
    }
    in_cluster.iter().try_for_each(|right| writeln!(report, "missing Kubernetes right: {right}"))?;
    optional.iter().try_for_each(|right| writeln!(report, "optional, and missing: {right}"))?;
    in_cloud.missing.iter().try_for_each(|right| writeln!(report, "missing cloud right: {right}"))?;
    in_cloud.unknown.iter().try_for_each(|right| writeln!(report, "not tested: {right}"))?;
    let is_complete = in_cluster.is_empty()
        && in_cloud.missing.is_empty()
        && discovered.is_ok_and(|found| !found.groups.is_empty() && found.missing.is_empty());
    Ok(Findings { report, is_complete })
}
