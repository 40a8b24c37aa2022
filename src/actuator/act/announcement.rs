//! The log line, the events and the metric for each write to the cloud.

use super::cloud_call::CloudCall;
use crate::actuator::context::Context;
use crate::cloud::WriteError;
use crate::kubernetes::Subject;
use crate::model::api::{ActionCode, Plan};
use crate::model::state::Change;

/// A resize is announced once: when the cloud accepts it or, if that answer is lost, when a read shows it.
pub struct Announcement {
    from: i64,
    to: i64,
    max: i64,
    line: String,
    /// The number under which the history keeps the plan behind it.
    plan: u64,
    /// Those that the new nodes are for.
    pods: Vec<Subject>,
}

impl Announcement {
    /// `None` but for the first try of a resize.
    pub fn of(call: &CloudCall, plan: &Plan, context: &Context) -> Option<Self> {
        let Change::Resize { from, to } = call.change else { return None };
        let message = &call.action.message;
        let line = match call.action.code {
            ActionCode::Repeat => return None,
            ActionCode::ScaleUp => format!("resized {message}"),
            _ => message.clone(),
        };
        let pending = call.snapshot.pending_pods();
        let nodes = plan.scale_ups.iter().filter(|it| it.node_group == call.group).flat_map(|it| &it.nodes);
        let pods = nodes.flat_map(|node| &node.pods).filter_map(|key| pending.get(key)).map(|pod| Subject::pod(pod));
        Some(Self {
            from,
            to,
            max: call.spec()?.max_size,
            line,
            plan: context.history().next_number(),
            pods: pods.collect(),
        })
    }

    pub fn change(&self) -> Change {
        Change::Resize { from: self.from, to: self.to }
    }

    pub fn make(self, context: &Context, group: &str) {
        let Self { from, to, max, line, plan, pods } = self;
        tracing::info!(%group, from, to, plan, "{line}");
        if to <= from {
            return;
        }
        context.metrics.count_scale_up(to - from);
        let message = format!("Scale-up: group {group} size set to {to} instead of {from} (max: {max})");
        context.events.tell(context.status_subject(), "ScaledUpGroup", message);
        for pod in pods {
            let message = format!("pod triggered scale-up: [{{{group} {from}->{to} (max: {max})}}]");
            context.events.tell(pod, "TriggeredScaleUp", message);
        }
    }
}

/// All but a resize's announcement.
pub fn tell_answer(context: &Context, call: &CloudCall, answer: &Result<(), WriteError>) {
    let CloudCall { action, group, change, node, .. } = call;
    match (change, answer, node) {
        (Change::Resize { .. }, Ok(()), _) if action.code == ActionCode::Repeat => {
            tracing::info!(%group, "{}", action.message)
        }
        (Change::Resize { .. }, Ok(()), _) => {}
        (Change::Resize { from, to }, Err(error), _) => {
            tracing::warn!(%group, from, to, "cannot resize group {group} from {from} to {to}: {error}");
        }
        (Change::Terminate { instance, .. }, Ok(()), Some(node)) => {
            let name = node.name();
            tracing::info!(%instance, %group, node = %name, "removed node {name} of group {group}, and terminated its instance");
            context.metrics.count_removal(Some(match action.code {
                ActionCode::Unready => "unready",
                ActionCode::Empty => "empty",
                ActionCode::Outdated | ActionCode::Expired | ActionCode::AtRisk | ActionCode::Ending => "replaced",
                _ => "underutilized",
            }));
            context.events.tell(Subject::node(node), "ScaleDown", "node removed".into());
        }
        (Change::Terminate { instance, .. }, Ok(()), None) => {
            tracing::info!(%instance, %group, code = %action.code, "terminated {}", action.message);
            context.metrics.count_removal(None);
            let message = format!("Removed unregistered node {instance}");
            context.events.tell(context.status_subject(), "DeleteUnregistered", message);
        }
        (Change::Terminate { instance, .. }, Err(error @ (WriteError::Unknown(_) | WriteError::Failed(_))), _) => {
            tracing::warn!(%instance, "instance {instance} may or may not have been terminated; later reads will tell: {error}");
        }
        (Change::Terminate { instance, .. }, Err(error), node) => {
            tracing::warn!(%instance, %group, "cannot terminate instance {instance} of group {group}: {error}");
            if node.is_none() && !matches!(error, WriteError::Stale(_)) {
                let message = format!("Failed to remove unregistered node {instance}: {error}");
                context.events.warn(context.status_subject(), "DeleteUnregisteredFailed", message);
            }
        }
    }
}
