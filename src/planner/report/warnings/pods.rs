//! Warnings about pending pods.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::cap::first_few;
use super::resources::{lacks_unit, meant_resource};
use crate::cancel;
use crate::fit::Amounts;
use crate::model::Quantity;
use crate::model::api::Warning;
use crate::model::api::WarningCode::{NearMiss, NoRequests, NotJudged, SchedulerDisagrees};
use crate::model::k8s::well_known::PODS;
use crate::planner::inventory::Inventory;
use crate::planner::placement::Placement;
use crate::planner::problem::Problem;
use crate::words::{counted, listed_as};

pub fn of_requests(inventory: &Inventory) -> Vec<Warning> {
    let mut copies = IndexMap::<_, Vec<_>, RandomState>::default();
    for pending in inventory.pending.iter().filter(|pending| pending.is_real()) {
        copies.entry(std::ptr::from_ref(pending.pod)).or_default().push(pending);
    }
    let mut pods = BTreeMap::<_, Vec<_>>::new();
    for copies in copies.values() {
        cancel::check();
        let spec = &copies[0].pod.spec;
        let requests = &inventory.rules.shape(copies[0].shape).traits.requests;
        let mut note = |code, problem: String| pods.entry((code, problem)).or_default().push(&copies[..]);
        let lists = spec.all_containers().flat_map(|it| [&it.resources.requests, &it.resources.limits]);
        for name in lists.flat_map(|list| list.keys()).filter(|name| !Amounts::counts(name)) {
            note(NearMiss, format!("The scheduler does not count the resource {name:?}.{}", meant_resource(name)));
        }
        if requests.iter().all(|(name, _)| name == PODS) && spec.resource_claims.is_empty() {
            note(NoRequests, "No resources are requested, so only a pod slot is needed.".into());
        } else if lacks_unit(Quantity::from_units(requests.memory())) {
            note(
                NearMiss,
                "Less than 1Mi of memory is requested. A bare number is bytes, and m is a thousandth of one.".into(),
            );
        }
    }
    let warnings = pods.into_iter().map(|((code, problem), mut pods)| {
        pods.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let names = listed_as(pods.iter().copied().flatten(), |pending| &pending.key);
        Warning::of_pod(code, &pods[0][0].key, format!("Pod {names}: {problem}"))
    });
    warnings.collect()
}

/// The first few by the pod's name.
pub fn of_scheduler(problem: &Problem) -> Vec<Warning> {
    let inventory = problem.inventory;
    let refused = problem.existing_room.now.iter().filter_map(|(pod, node)| {
        let pending = &inventory.pending[*pod];
        let verdict = pending.pod.unschedulable()?;
        let waited = inventory.now.seconds_since(verdict.since.unwrap_or(pending.pod.metadata.created()));
        (waited >= inventory.snapshot.options.grace()).then_some((&pending.key, *node, verdict))
    });
    let mut refused: Vec<_> = refused.collect();
    refused.sort_unstable_by_key(|(key, ..)| *key);
    let warnings = refused.iter().map(|(key, node, verdict)| {
        let node = inventory.nodes[*node].node.name();
        let why = &verdict.message;
        let message = format!("Pod {key} seems to fit node {node:?}, but the scheduler keeps refusing it: {why:.600}");
        Warning::of_pod(SchedulerDisagrees, key, message)
    });
    first_few(SchedulerDisagrees, warnings)
}

/// For refused pods that a longer search might have placed.
pub fn of_search(placement: &Placement) -> Vec<Warning> {
    let problem = placement.problem();
    let demands: BTreeSet<_> = placement.out_of_steps().iter().copied().chain(problem.followers_left_out()).collect();
    let warnings = demands.into_iter().filter_map(|id| {
        let demand = &problem.demands[id];
        let key = &Some(&problem.inventory.pending[*demand.pods().last()?]).filter(|it| !it.is_placeholder)?.key;
        (placement.unplaced(id) > 0 && demand.is_servable()).then(|| {
            let pods = counted(placement.unplaced(id), "pod");
            let message = format!("The search ran out of steps before it had tried every place for {pods} like {key}.");
            Warning::of_pod(NotJudged, key, message)
        })
    });
    first_few(NotJudged, warnings.collect::<Vec<_>>().into_iter())
}
