//! The log line, the events and the metric for a resize that the cloud has taken.

use crate::actuator::context::Context;
use crate::kubernetes::Subject;
use crate::model::Text;

pub struct Announcement {
    pub from: i64,
    pub to: i64,
    /// For the log.
    pub line: String,
    /// The number under which the history keeps the plan behind it.
    pub plan: u64,
    pub purpose: Purpose,
}

pub enum Purpose {
    /// With the group's maximum size, and the pods that the new nodes are for.
    ScaleUp {
        max: i64,
        pods: Vec<Subject>,
    },
    FailedTarget,
}

impl Announcement {
    pub fn make(self, context: &Context, group: &Text) {
        let Self { from, to, line, plan, purpose } = self;
        tracing::info!(%group, from, to, plan, "{line}");
        let Purpose::ScaleUp { max, pods } = purpose else { return };
        context.metrics.count_scale_up(to - from);
        let message = format!("Scale-up: group {group} size set to {to} instead of {from} (max: {max})");
        context.events.tell(context.status_subject(), "ScaledUpGroup", message);
        for pod in pods {
            context.events.tell(
                pod,
                "TriggeredScaleUp",
                format!("pod triggered scale-up: [{{{group} {from}->{to} (max: {max})}}]"),
            );
        }
    }
}
