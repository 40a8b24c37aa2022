//! What became of each gang, ProvisioningRequest and CapacityBuffer.

use super::refusal::{self, LISTED_GROUPS};
use crate::fit::NodeId;
use crate::model::api::{GroupRefusal, Reason, ReasonCode, Rejection, Reservation, ReservationCode};
use crate::planner::inventory::{Availability, Inventory, PodSet, PodSetId, Purpose, Verdict};
use crate::planner::placement::Placement;
use crate::words::counted;

/// Why the groups take no more of the set's pods. `None` if all have a place, or no node may be added for them.
pub fn refusal_of_set(placement: &mut Placement, set: PodSetId) -> Option<Box<Rejection>> {
    let problem = placement.problem();
    let inventory = problem.inventory;
    let is_of_set =
        |id: &usize| problem.demands[*id].pods().first().is_some_and(|pod| inventory.pending[*pod].set == Some(set));
    let demand = (0..problem.demands.len()).filter(|id| placement.unplaced(*id) > 0).find(is_of_set)?;
    inventory.pod_sets[set]
        .purpose
        .may_add_nodes()
        .then(|| refusal::rejections(placement, vec![(demand, Vec::new())]).pop().map(Box::new))?
}

/// For the members of a gang that is left out.
pub fn rejection_of_gang(inventory: &Inventory, set: &PodSet, verdict: &Verdict) -> Rejection {
    let message = format!("its PodGroup {} {}", set.name, verdict.problem);
    let nearest = verdict.refusal.iter().flat_map(|it| &it.node_groups).flat_map(|group| &group.reasons).next();
    let hint = match (nearest, verdict.code) {
        (Some(reason), _) => reason.hint.clone(),
        (None, ReservationCode::Short) => "Create the other members, or lower the group's minimum.".into(),
        (None, _) => "Correct the PodGroup, and check that scaleplan may read it.".into(),
    };
    let own = Reason { code: ReasonCode::GangIncomplete, message: message.as_str().into(), hint };
    let any_groups = inventory.groups.iter().take(LISTED_GROUPS);
    let any_groups = any_groups.map(|group| GroupRefusal { node_group: group.name().clone(), reasons: Vec::new() });
    let mut node_groups = verdict.refusal.as_ref().map_or_else(|| any_groups.collect(), |it| it.node_groups.clone());
    for (rank, group) in node_groups.iter_mut().enumerate() {
        if rank == 0 || group.reasons.is_empty() {
            group.reasons.insert(0, own.clone());
        }
    }
    let mut pods: Vec<_> = set.pods.iter().map(|pod| inventory.pending[*pod].key.clone()).collect();
    pods.sort_unstable();
    Rejection {
        pods,
        message: format!("No node is added for the pod: {message}.{}", nearest_reasons(verdict.refusal.as_deref())),
        omitted_groups: inventory.groups.len() - node_groups.len(),
        node_groups,
    }
}

fn nearest_reasons(refusal: Option<&Rejection>) -> String {
    let Some(nearest) = refusal.and_then(|it| it.node_groups.first()) else { return String::new() };
    let reasons: Vec<_> = nearest.reasons.iter().map(|reason| reason.message.as_str()).collect();
    format!(" For one more: {:.600}.", reasons.join(", and "))
}

/// `verdicts` are by set, and `places` by pending pod.
pub fn reservations(
    placement: &mut Placement,
    verdicts: &[Option<Verdict>],
    places: &[Option<NodeId>],
) -> Vec<Reservation> {
    let inventory = placement.problem().inventory;
    let is_ready = |node: &NodeId| inventory.nodes.get(*node).is_some_and(|it| it.availability == Availability::Ready);
    let sets = inventory.pod_sets.iter().enumerate().filter(|(_, set)| set.purpose != Purpose::Gang);
    let reservations = sets.map(|(id, set)| {
        let nodes = set.pods.iter().filter_map(|pod| places[*pod]);
        let ready = nodes.clone().filter(is_ready).count();
        let coming = nodes.count() - ready;
        let Verdict { code, problem, refusal, .. } = verdicts[id]
            .clone()
            .unwrap_or_else(|| Verdict { refusal: refusal_of_set(placement, id), ..progress(set, ready, coming) });
        Reservation {
            kind: set.purpose.kind().into(),
            name: set.name.clone(),
            code,
            message: format!("It {problem}.{}", nearest_reasons(refusal.as_deref())),
            pods: set.wanted,
            ready,
            coming,
            node_groups: refusal.map(|it| it.node_groups).unwrap_or_default(),
        }
    });
    let mut reservations: Vec<_> = reservations.collect();
    reservations.sort_by(|a, b| (&a.kind, &a.name).cmp(&(&b.kind, &b.name)));
    reservations
}

fn progress(set: &PodSet, ready: usize, coming: usize) -> Verdict {
    let pods = counted(set.wanted, "pod");
    if set.purpose == Purpose::Booking {
        Verdict::new(ReservationCode::Booked, format!("keeps room for {ready} of the {pods} that are still to come"))
    } else if ready == set.wanted {
        Verdict::new(ReservationCode::Ready, format!("has room for {pods} on Ready nodes"))
    } else if ready + coming == set.wanted {
        Verdict::new(ReservationCode::Provisioning, format!("waits for nodes for {coming} of {pods}"))
    } else {
        Verdict::new(ReservationCode::Short, format!("has room for only {} of {pods}", ready + coming))
    }
}
