//! Word that a machine is about to end: from its cloud, or from a termination handler on its Node.

use super::Node;
use crate::model::Time;

/// What a sign on a Node tells.
struct Sign {
    /// A taint's key, or a condition's type.
    name: &'static str,
    /// How long the cloud waits after it.
    seconds: Option<i64>,
    cause: NoticeCause,
}

const SIGNS: [Sign; 7] = [
    Sign { name: "aws-node-termination-handler/spot-itn", seconds: Some(120), cause: NoticeCause::Reclaim },
    Sign { name: "aws-node-termination-handler/rebalance-recommendation", seconds: None, cause: NoticeCause::Reclaim },
    Sign { name: "aws-node-termination-handler/scheduled-maintenance", seconds: None, cause: NoticeCause::Maintenance },
    Sign { name: "aws-node-termination-handler/asg-lifecycle-termination", seconds: None, cause: NoticeCause::Group },
    Sign { name: "cloud.google.com/impending-node-termination", seconds: Some(30), cause: NoticeCause::Reclaim },
    // AKS's node problem detector has used both names.
    Sign { name: "PreemptionScheduled", seconds: Some(30), cause: NoticeCause::Reclaim },
    Sign { name: "PreemptScheduled", seconds: Some(30), cause: NoticeCause::Reclaim },
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoticeCause {
    /// The cloud may want the machine back, and then another of its kind would not last either.
    Reclaim,
    Maintenance,
    /// Its group is ending it, and has set the target accordingly. A terminate of ours would lower that again.
    Group,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Notice {
    pub ends_at: Option<Time>,
    pub cause: NoticeCause,
    /// It may also never come to that.
    pub is_advice: bool,
}

impl Notice {
    pub fn of_node(node: &Node) -> Option<Self> {
        SIGNS.iter().find_map(|sign| {
            let condition = || node.status.conditions.iter().find(|it| it.kind == sign.name && it.holds());
            let since = if node.has_taint(sign.name) { node.taints_written_at() } else { condition()?.since };
            let ends_at = since.zip(sign.seconds).map(|(since, seconds)| since.plus(seconds));
            Some(Self {
                ends_at,
                cause: sign.cause,
                is_advice: sign.cause == NoticeCause::Reclaim && sign.seconds.is_none(),
            })
        })
    }

    /// Whether a Node's taint with this key, or its condition of this type, is a notice.
    pub fn is_sign(name: &str) -> bool {
        SIGNS.iter().any(|sign| sign.name == name)
    }
}
