//! Picks the instances without a Node that are to be ended, and looks once more whether one has joined.

use std::sync::Arc;

use foldhash::HashSet;

use crate::actuator::act::ledger::{Decided, Ledger};
use crate::actuator::context::Context;
use crate::actuator::observe::ReconciledGroup;
use crate::cloud::{AfterTerminate, WriteError};
use crate::model::Text;
use crate::model::api::{Instance, TerminationCode};

/// Each needs a list of all Nodes, so at most this many are ended in each period.
const PER_PERIOD: usize = 3;
const PERIOD_SECONDS: i64 = 10;

/// An instance that had no Node when the plan was made.
#[derive(Clone)]
pub struct Unregistered {
    pub code: TerminationCode,
    pub after: AfterTerminate,
    /// The Nodes without a provider ID that the plan knew, and took for other instances.
    known_nodes: Arc<HashSet<Text>>,
}

impl Unregistered {
    /// Fails if a Node is there now that is, or could be, the instance's. From then on it is removed like any node.
    pub async fn check_still_absent(&self, context: &Context, instance: &str) -> Result<(), WriteError> {
        let nodes = context.cluster.node_identities().await.map_err(|it| WriteError::Unavailable(format!("{it:#}")))?;
        let own_id = context.provider.instance_id(instance);
        let found = nodes.iter().find(|node| match node.provider_id.as_str() {
            "" => !self.known_nodes.contains(&node.name),
            id => context.provider.instance_id(id) == own_id,
        });
        found.map_or(Ok(()), |node| Err(WriteError::Stale(format!("it may have joined as node {}", node.name))))
    }
}

/// An instance to end now.
pub struct Chosen {
    pub group: Text,
    pub instance: Text,
    pub unregistered: Unregistered,
}

pub fn choose(ledger: &mut Ledger, decided: Decided) -> Vec<Chosen> {
    let Decided { groups, snapshot, .. } = decided;
    let now = ledger.context.now();
    let endings = ledger.journal().groups.values().flat_map(|record| record.ending.values());
    let allowance = PER_PERIOD.saturating_sub(endings.filter(|it| now < it.at.plus(PERIOD_SECONDS)).count());
    let nameless = snapshot.nodes.each().filter(|node| node.spec.provider_id.is_empty());
    let known_nodes = Arc::new(nameless.map(|node| node.name().clone()).collect::<HashSet<_>>());
    let mut chosen = Vec::new();
    for group in groups.iter().filter(|it| it.paused.is_none() && it.spec.scale_down.blocked.is_empty()) {
        let name = &group.spec.name;
        for (instance, code, after) in to_end(group, decided, &ledger.context.clone()) {
            let is_held =
                ledger.failed_lately(instance) || ledger.failed_lately(name) || ledger.is_ending(name, instance);
            if ledger.context.flags.dry_run {
                ledger.log_once(format!("would terminate instance {instance} of group {name}: {}", code.meaning()));
            } else if chosen.len() < allowance && ledger.can_send_terminate(name) && !is_held {
                let unregistered = Unregistered { code, after, known_nodes: known_nodes.clone() };
                chosen.push(Chosen { group: name.clone(), instance: instance.clone(), unregistered });
            }
        }
    }
    chosen
}

/// Those that the cloud calls failed, and those that the plan names, if they are what it takes them for.
fn to_end<'a>(
    group: &'a ReconciledGroup,
    Decided { snapshot, plan, .. }: Decided<'a>,
    context: &Context,
) -> Vec<(&'a Text, TerminationCode, AfterTerminate)> {
    let spec = &group.spec;
    let now = context.now();
    let is_forced = context.flags.removal.force_delete_failed_nodes;
    let provision = spec.provision(&snapshot.options);
    let is_borne_out = |instance: &Instance, code: TerminationCode| match code {
        TerminationCode::NeverJoined => instance.known_since().is_some_and(|at| now >= at.plus(provision)),
        TerminationCode::NodeLost => instance.node_lost_at.is_some_and(|at| now >= at.plus(provision)),
        TerminationCode::LateArrival => instance.late,
        TerminationCode::Unknown => false,
    };
    let report = plan.group(&spec.name);
    let planned = report.into_iter().flat_map(|report| &report.terminations).filter(|planned| {
        spec.alive()
            .any(|it| it.provider_id == planned.instance && it.node_name.is_empty() && is_borne_out(it, planned.code))
    });
    let planned = planned
        .map(|it| (&it.instance, it.code, if it.replace { AfterTerminate::Replace } else { AfterTerminate::Shrink }));
    let can_shrink = spec.target_size > Some(spec.min_size);
    let has_data = |id: &Text| report.is_some_and(|report| report.instances_with_data.contains(id));
    let failed =
        spec.instances.iter().filter(|it| group.failed.contains(&it.provider_id) && !has_data(&it.provider_id));
    // At the minimum a failed member would hold its place for good, so after its time another is tried.
    let failed = failed.map(|instance| {
        let is_overdue =
            [TerminationCode::NeverJoined, TerminationCode::NodeLost].iter().any(|code| is_borne_out(instance, *code));
        let is_replaced = !can_shrink && (is_forced || is_overdue);
        (
            &instance.provider_id,
            TerminationCode::NeverJoined,
            if is_replaced { AfterTerminate::Replace } else { AfterTerminate::Shrink },
        )
    });
    failed.chain(planned).filter(|(_, _, after)| can_shrink || *after == AfterTerminate::Replace).collect()
}
