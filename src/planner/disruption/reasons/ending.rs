//! Nodes that their cloud is about to end. Scale-up has found room for their pods, or is buying it.

use foldhash::HashMap;

use crate::model::api::{DisplacedPod, Move, Removal};
use crate::model::k8s::{NoticeCause, Pod};
use crate::model::state::Reason;
use crate::planner::disruption::outcome::Outcome;
use crate::planner::disruption::pods::{Fate, fate, grace_seconds};
use crate::planner::disruption::screening::Screening;

/// For the plans and the calls between the start of a drain and its evictions.
const DRAIN_MARGIN: i64 = 10;

/// Each is drained once its pods have room on Ready nodes, or else just in time for their grace periods. No limit or pause
/// delays that, since the node goes anyway.
pub fn begin_drains(screening: &Screening, displaced: &[DisplacedPod], outcome: &mut Outcome) {
    let inventory = screening.inventory;
    let options = &inventory.snapshot.options.scale_down;
    let places: HashMap<_, _> = displaced.iter().map(|it| (&it.pod, it.node.as_ref())).collect();
    let mut pods_on = HashMap::<_, Vec<_>>::default();
    for pending in inventory.pending.iter().filter(|pending| pending.is_displaced()) {
        pods_on.entry(&pending.pod.spec.node_name).or_default().push(pending);
    }
    for (id, group) in inventory.groups.iter().enumerate() {
        for (position, member) in group.members.iter().enumerate() {
            let notice = member.notice.filter(|notice| notice.cause != NoticeCause::Group);
            let Some((notice, node)) = notice.zip(member.node.filter(|node| node.is_ready())) else { continue };
            let is_held = |pod: &Pod| matches!(fate(inventory, node, pod, screening.budgets), Fate::Holds(_));
            let mut pods = pods_on.remove(node.name()).unwrap_or_default();
            pods.retain(|pending| !is_held(pending.pod));
            if screening.may_be_drained(id, position).is_err() || (group.empty_only().is_some() && !pods.is_empty()) {
                continue;
            }
            let moves =
                pods.iter().filter_map(|it| Some(Move { pod: it.key.clone(), node: (*places.get(&it.key)?)?.clone() }));
            let moves: Vec<_> = moves.collect();
            let grace = pods.iter().map(|pending| grace_seconds(pending.pod, options)).max().unwrap_or(0);
            let last_start =
                notice.ends_at.map(|at| at.plus(-grace.saturating_add(options.taint_delay() + DRAIN_MARGIN)));
            let why = if moves.len() == pods.len() {
                "its pods have room elsewhere"
            } else if last_start.is_some_and(|at| at <= inventory.now) {
                "its pods need the time that is left to stop"
            } else {
                outcome.scale_down.discouraged.push(node.name().clone());
                last_start.into_iter().for_each(|at| outcome.look_again_at(at));
                continue;
            };
            outcome.scale_down.removals.push(Removal {
                node: node.name().clone(),
                node_group: group.name().clone(),
                hourly_cost: group.price_of(node),
                code: Reason::Ending.code(),
                message: format!("the cloud is about to end it, and {why}"),
                replace: false,
                moves,
                in_order: false,
            });
        }
    }
}
