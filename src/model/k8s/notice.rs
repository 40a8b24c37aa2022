//! Word that a machine is about to end: from its cloud, or from a termination handler on its Node.

use super::Node;
use crate::model::Time;

/// What a sign on a Node tells.
struct Sign {
    /// A taint's key, or a condition's type.
    name: &'static str,
    /// How long the cloud waits after it.
    seconds: Option<i64>,
    is_reclaim: bool,
}

const SIGNS: [Sign; 7] = [
    Sign { name: "aws-node-termination-handler/spot-itn", seconds: Some(120), is_reclaim: true },
    Sign { name: "aws-node-termination-handler/rebalance-recommendation", seconds: None, is_reclaim: true },
    Sign { name: "aws-node-termination-handler/scheduled-maintenance", seconds: None, is_reclaim: false },
    Sign { name: "aws-node-termination-handler/asg-lifecycle-termination", seconds: None, is_reclaim: false },
    Sign { name: "cloud.google.com/impending-node-termination", seconds: Some(30), is_reclaim: true },
    // AKS's node problem detector has used both names.
    Sign { name: "PreemptionScheduled", seconds: Some(30), is_reclaim: true },
    Sign { name: "PreemptScheduled", seconds: Some(30), is_reclaim: true },
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Notice {
    pub ends_at: Option<Time>,
    /// The cloud may want the machine back, and then another of its kind would not last either.
    pub is_reclaim: bool,
    /// It may also never come to that.
    pub is_advice: bool,
}

impl Notice {
    pub fn of_node(node: &Node) -> Option<Self> {
        SIGNS.iter().find_map(|sign| {
            let condition = || node.status.conditions.iter().find(|it| it.kind == sign.name && it.holds());
            let since = if node.has_taint(sign.name) { node.taints_written_at() } else { condition()?.since };
            let ends_at = since.zip(sign.seconds).map(|(since, seconds)| since.plus(seconds));
            Some(Self { ends_at, is_reclaim: sign.is_reclaim, is_advice: sign.is_reclaim && sign.seconds.is_none() })
        })
    }

    /// Whether a Node's taint with this key, or its condition of this type, is a notice.
    pub fn is_sign(name: &str) -> bool {
        SIGNS.iter().any(|sign| sign.name == name)
    }
}
