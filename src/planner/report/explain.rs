//! For one pending pod: why each group was or was not chosen.

use super::outcomes::Outcomes;
use super::refusal;
use crate::fit::NodeId;
use crate::model::Text;
use crate::model::api::{Explanation, GroupVerdict, InvalidSnapshot, ReasonCode, VerdictCode, limits};
use crate::planner::inventory::{GroupId, PodId};
use crate::planner::placement::{Placement, Role};
use crate::planner::problem::{Demand, Problem, Rank};
use crate::spelling::nearest_key;

/// One for each pod in the snapshot's `explain`.
pub fn explain(placement: &mut Placement, outcomes: &Outcomes) -> Result<Vec<Explanation>, InvalidSnapshot> {
    let inventory = placement.problem().inventory;
    if inventory.snapshot.explain.len() > limits::EXPLAINED_PODS {
        return Err(InvalidSnapshot::new("/explain", format!("the limit is {} pods", limits::EXPLAINED_PODS)));
    }
    let explain = |(index, name): (usize, &Text)| {
        let pod = if name.contains('/') { name.to_string() } else { format!("default/{name}") };
        if let Some(ignored) = inventory.ignored.iter().find(|ignored| ignored.pod == pod) {
            let message = format!("No group is considered: {}.", ignored.code.meaning());
            return Ok(Explanation { pod, outcome: "ignored".into(), message, node_groups: Vec::new() });
        }
        match inventory.pending.iter().position(|pending| pending.key == pod && pending.is_real()) {
            Some(id) => Ok(of_gang_member(outcomes, &pod).unwrap_or_else(|| of_pending(placement, outcomes, id))),
            None => {
                let near = nearest_key(&pod, inventory.pending.iter().map(|it| it.key.as_str()));
                let near = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
                Err(InvalidSnapshot::new(format!("/explain/{index}"), format!("{pod} is not a pending pod{near}")))
            }
        }
    };
    inventory.snapshot.explain.iter().enumerate().map(explain).collect()
}

/// `None` unless the pod is refused for its gang's sake.
fn of_gang_member(outcomes: &Outcomes, pod: &String) -> Option<Explanation> {
    let rejection = outcomes.rejections().iter().find(|it| it.pods.contains(pod))?;
    rejection.node_groups.first()?.reasons.first().filter(|reason| reason.code == ReasonCode::GangIncomplete)?;
    let verdicts = rejection.node_groups.iter().map(|group| GroupVerdict {
        node_group: group.node_group.clone(),
        code: VerdictCode::Refused,
        message: "it cannot complete the gang".into(),
        reasons: group.reasons.clone(),
    });
    let (outcome, message) = ("rejected".into(), rejection.message.clone());
    Some(Explanation { pod: pod.clone(), outcome, message, node_groups: verdicts.collect() })
}

fn of_pending(placement: &mut Placement, outcomes: &Outcomes, pod: PodId) -> Explanation {
    let inventory = placement.problem().inventory;
    let pending = &inventory.pending[pod];
    let place = outcomes.place_of(pod);
    let home = place.and_then(|node| group_to_come(placement, node));
    let is_upcoming = outcomes.plan.fits_upcoming.iter().any(|it| it.pod == pending.key);
    let name = |node: NodeId| inventory.nodes[node].node.name();
    let (outcome, message) = match (place, home.map(|group| inventory.groups[group].name())) {
        (None, _) => ("rejected", "No node group can take it.".into()),
        (Some(node), None) if is_upcoming => {
            ("fitsUpcoming", format!("It fits node {:?} once a pod there has ended.", name(node)))
        }
        (Some(node), None) => ("fitsExisting", format!("It fits node {:?} as it is.", name(node))),
        (_, Some(group)) if is_upcoming => {
            ("fitsUpcoming", format!("It fits a node of group {group:?} that is on its way."))
        }
        (_, Some(group)) => ("scaleUp", format!("It gets a new node of group {group:?}.")),
    };

    let demand = placement.problem().demands.len();
    let problem = placement.problem().with_demands(placement.problem().supply, demand_of_one(placement.problem(), pod));
    let mut node_groups: Vec<_> = placement.with_more_demands(&problem, |placement| {
        // The groups are asked as if this pod were the last to be placed.
        place.into_iter().for_each(|node| placement.evict(node, pending.shape, demand));
        let verdict = |group: GroupId| {
            let reasons = if home == Some(group) {
                Vec::new()
            } else {
                refusal::reasons(placement, demand, group, place.is_some())
            };
            let (code, message) = match home {
                _ if !reasons.is_empty() => (VerdictCode::Refused, "it cannot take the pod".into()),
                Some(home) if home == group => {
                    (VerdictCode::Chosen, format!("a node costs {:.3} an hour", problem.supply.groups[group].cost))
                }
                Some(home) if !is_upcoming => compare(&problem, &problem.demands[demand], group, home),
                _ => (VerdictCode::NotNeeded, "it could take the pod, which needs no new node".into()),
            };
            GroupVerdict { node_group: inventory.groups[group].name().clone(), code, message, reasons }
        };
        (0..inventory.groups.len()).map(verdict).collect()
    });
    node_groups.sort_by_key(|verdict| verdict.code);
    Explanation { pod: pending.key.clone(), outcome: outcome.into(), message, node_groups }
}

/// The group of a node that is not Ready yet.
fn group_to_come(placement: &Placement, node: NodeId) -> Option<GroupId> {
    match placement.role(node) {
        Role::Starting(group) => Some(group),
        role => role.offering().map(|offering| placement.problem().inventory.offerings[offering].group),
    }
}

/// A copy of the pod's demand with only that pod, so that the groups are judged as they were for the plan.
fn demand_of_one<'a>(problem: &Problem<'a>, pod: PodId) -> Vec<Demand<'a>> {
    let Some(mut demand) = problem.demands.iter().find(|demand| demand.pods().contains(&pod)).cloned() else {
        return Demand::of_pending(problem.supply, [vec![pod]]);
    };
    demand.retain_pods(|other| *other == pod);
    vec![demand]
}

/// Why a group that could take the pod lost to the chosen one.
fn compare(problem: &Problem, demand: &Demand, group: GroupId, chosen: GroupId) -> (VerdictCode, String) {
    let rank = demand.rank_in_group(problem.supply, group);
    let is_behind = rank > demand.rank_in_group(problem.supply, chosen);
    let has_failed = |group: GroupId| problem.inventory.groups[group].health.is_last_resort();
    let priority = |group: GroupId| problem.inventory.groups[group].spec.priority;
    let cost = |group: GroupId| problem.supply.groups[group].cost;
    if is_behind && matches!(rank, Some(Rank::Doubtful(_))) {
        (
            VerdictCode::LastResort,
            "its nodes differ from its template, so it takes only pods that no other group can".into(),
        )
    } else if is_behind && has_failed(group) && !has_failed(chosen) {
        (
            VerdictCode::LastResort,
            "a launch failed recently, none of its nodes is Ready, or the cloud is reclaiming one, so it takes only pods \
             that no other group can"
                .into(),
        )
    } else if is_behind {
        (VerdictCode::LowerPriority, format!("its priority {} is below {}", priority(group), priority(chosen)))
    } else if cost(group) == cost(chosen) {
        (VerdictCode::NoBetter, "it costs the same; the choice shares nodes, and keeps zones and groups even".into())
    } else {
        let costs = format!("a node costs {:.3} against {:.3}", cost(group), cost(chosen));
        (VerdictCode::NoBetter, format!("{costs}; with the other pods, no better plan was found that way"))
    }
}
