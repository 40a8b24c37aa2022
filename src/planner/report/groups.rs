//! What the planner made of each group.

use crate::groups::{MemberState, Template, rounded};
use crate::model::Labels;
use crate::model::api::{
    BackoffReport, GroupReport, InstanceTermination, MemberCounts, TemplateDevices, TemplateReport,
};
use crate::planner::inventory::{GroupId, Inventory};

pub fn group_report(inventory: &Inventory, id: GroupId, terminations: Vec<InstanceTermination>) -> GroupReport {
    let group = &inventory.groups[id];
    let backoff = group.health.failure.as_ref().filter(|_| group.health.in_backoff);
    let unregistered =
        group.members.iter().filter(|member| member.state == MemberState::Overdue && member.node.is_none());
    GroupReport {
        name: group.name().clone(),
        min_size: group.spec.min_size,
        max_size: group.spec.max_size,
        target_size: group.target,
        members: MemberCounts {
            ready: group.count(MemberState::Current) + group.count(MemberState::Outdated) + group.full_nodes() as usize,
            starting: group.count(MemberState::Starting),
            overdue: group.count(MemberState::Overdue),
            leaving: group.count(MemberState::Leaving),
            outdated: group.members.iter().filter(|member| member.outdated && !member.terminating).count(),
        },
        upcoming: group.upcoming(),
        backoff: backoff.map(|it| BackoffReport {
            code: it.code.clone(),
            message: it.message.clone(),
            until: it.until,
        }),
        unregistered: unregistered.map(|member| member.name().into()).collect(),
        instances_with_data: group
            .members
            .iter()
            .filter(|it| it.local_claim.is_some())
            .map(|it| it.name().into())
            .collect(),
        terminations,
        join_failed_at: group.health.join_failed_at,
        template: group.template.as_ref().map(|template| template_report(inventory, id, template)),
    }
}

fn template_report(inventory: &Inventory, group: GroupId, template: &Template) -> TemplateReport {
    let offering = &inventory.offerings[inventory.offerings.of(group).start];
    let node = &offering.shape.traits;
    let mut daemon_requests = node.allocatable.clone();
    daemon_requests.subtract(&offering.shape.room);
    let labels: Labels = node.labels.entries().filter(|(key, _)| !template.varies(key)).collect();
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
            ("hourlyCost".into(), if template.price.origin.is_estimate { "estimated" } else { "declared" }.into()),
        ]);
    let devices = template.devices.iter().map(|(pool, source)| TemplateDevices {
        driver: pool.driver.clone(),
        count: pool.devices.len(),
        source: source.to_string(),
    });
    TemplateReport {
        sources: sources.collect(),
        labels,
        taints: template.taints.clone(),
        allocatable: template.allocatable.iter().map(|(name, (amount, _))| (name.clone(), *amount)).collect(),
        volume_limits: node.volume_limits.clone(),
        devices: devices.collect(),
        zones: template.zones.iter().filter_map(|zone| zone.name.clone()).collect(),
        daemons: offering.daemons.iter().map(|daemon| daemon.name.clone()).collect(),
        daemon_requests: daemon_requests.to_list(),
        hourly_cost: rounded(template.price.hourly),
        price: template.price.origin.clone(),
    }
}
