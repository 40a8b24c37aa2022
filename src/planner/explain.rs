//! For one pending pod: why each group was or was not chosen.

use super::draft::{Draft, Kind};
use super::problem::Problem;
use super::refusal;
use super::world::GroupId;
use crate::fit::NodeId;
use crate::model::api::{Explanation, GroupVerdict, InvalidSnapshot, Plan, VerdictCode, limits};

/// `places` holds the node of each waiting pod that has one.
pub fn explain<'a>(
    problem: &mut Problem<'a>,
    draft: &Draft<'a>,
    plan: &Plan,
    places: &[Option<NodeId>],
) -> Result<Vec<Explanation>, InvalidSnapshot> {
    let world = problem.world;
    if world.snapshot.explain.len() > limits::EXPLAINED_PODS {
        return Err(InvalidSnapshot::new("/explain", format!("the limit is {} pods", limits::EXPLAINED_PODS)));
    }
    let explain = |(index, name): (usize, &crate::model::Text)| {
        let pod = if name.contains('/') { name.to_string() } else { format!("default/{name}") };
        if let Some(ignored) = plan.ignored.iter().find(|ignored| ignored.pod == pod) {
            let message = format!("No group is considered: {}.", ignored.code.meaning());
            return Ok(Explanation { pod, outcome: "ignored".into(), message, node_groups: Vec::new() });
        }
        match world.waiting.iter().position(|pending| pending.key == pod && !pending.is_displaced()) {
            Some(waiting) => Ok(of_waiting(problem, draft.clone(), plan, waiting, places[waiting])),
            None => {
                let near = crate::spelling::nearest_key(&pod, world.waiting.iter().map(|it| it.key.as_str()));
                let near = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
                Err(InvalidSnapshot::new(format!("/explain/{index}"), format!("{pod} is not a pending pod{near}")))
            }
        }
    };
    world.snapshot.explain.iter().enumerate().map(explain).collect()
}

fn of_waiting<'a>(
    problem: &mut Problem<'a>,
    mut draft: Draft<'a>,
    plan: &Plan,
    waiting: usize,
    place: Option<NodeId>,
) -> Explanation {
    let (world, pending) = (problem.world, &problem.world.waiting[waiting]);
    // The groups are asked as if this pod were the last to be placed.
    place.into_iter().for_each(|node| draft.cluster.unplace(node, pending.shape));
    let demand = problem.demand(pending.shape, vec![waiting]);
    problem.demands.push(demand);
    draft.left.resize(problem.demands.len(), 1);
    let id = problem.demands.len() - 1;

    let home = place.and_then(|node| match draft.slots[node].kind {
        Kind::Starting(group) => Some(group),
        kind => kind.offer().map(|offer| world.offers[offer].group),
    });
    let is_upcoming = plan.fits_upcoming.iter().any(|it| it.pod == pending.key);
    let (outcome, message) = match (place, home.map(|group| world.groups[group].name())) {
        (None, _) => ("rejected", "No node group can take it.".into()),
        (Some(node), None) if is_upcoming => {
            ("fitsUpcoming", format!("It fits node {:?} once a pod there has ended.", world.nodes[node].node.name()))
        }
        (Some(node), None) => ("fitsExisting", format!("It fits node {:?} as it is.", world.nodes[node].node.name())),
        (_, Some(group)) if is_upcoming => {
            ("fitsUpcoming", format!("It fits a node of group {group:?} that is on its way."))
        }
        (_, Some(group)) => ("scaleUp", format!("It gets a new node of group {group:?}.")),
    };
    let verdict = |group: GroupId| {
        let reasons = if home == Some(group) {
            Vec::new()
        } else {
            refusal::reasons(problem, &mut draft, id, group, place.is_some())
        };
        let (code, message) = match home {
            _ if !reasons.is_empty() => (VerdictCode::Refused, "it cannot take the pod".into()),
            Some(home) if home == group => {
                (VerdictCode::Chosen, format!("a node costs {:.3} an hour", problem.pools[group].cost))
            }
            Some(home) if !is_upcoming => compare(problem, id, group, home),
            _ => (VerdictCode::NotNeeded, "it could take the pod, which needs no new node".into()),
        };
        GroupVerdict { node_group: world.groups[group].name().clone(), code, message, reasons }
    };
    let mut node_groups: Vec<_> = (0..world.groups.len()).map(verdict).collect();
    node_groups.sort_by_key(|verdict| verdict.code);
    Explanation { pod: pending.key.clone(), outcome: outcome.into(), message, node_groups }
}

/// Why a group that could take the pod lost to the chosen one.
fn compare(problem: &Problem, demand: usize, group: GroupId, chosen: GroupId) -> (VerdictCode, String) {
    let rank = |group| problem.rank_in_group(&problem.demands[demand], group);
    let (mine, theirs) = (&problem.world.groups[group], &problem.world.groups[chosen]);
    let (cost, chosen_cost) = (problem.pools[group].cost, problem.pools[chosen].cost);
    if rank(group) > rank(chosen) && rank(group) > Some(problem.doubt_rank) {
        (
            VerdictCode::LastResort,
            "its nodes contradict its template, so it takes only pods that no other group can".into(),
        )
    } else if rank(group) > rank(chosen) && mine.health.setback.is_some() && theirs.health.setback.is_none() {
        (VerdictCode::LastResort, "it failed lately, so it takes only pods that no other group can".into())
    } else if rank(group) > rank(chosen) {
        (VerdictCode::LowerPriority, format!("its priority {} is below {}", mine.spec.priority, theirs.spec.priority))
    } else if cost == chosen_cost {
        (VerdictCode::NoBetter, "it costs the same; the choice shares nodes, and keeps zones and groups even".into())
    } else {
        (
            VerdictCode::NoBetter,
            format!(
                "a node costs {cost:.3} against {chosen_cost:.3}; with the other pods, no better plan was found that way"
            ),
        )
    }
}
