//! The pods that the scheduler is binding to a node. That takes minutes while a volume is made or a device is prepared,
//! and a taint no longer stops it. Meanwhile the pod is still pending, and the node may look empty.

use std::cell::LazyCell;

use foldhash::HashMap;

use crate::model::k8s::well_known::{NAME_FIELD, SELECTED_NODE};
use crate::model::k8s::{Object, PersistentVolumeClaim, Pod, ResourceClaim};
use crate::model::{MINUTE, Text};
use crate::planner::inventory::Inventory;

/// The scheduler gives up on a pod's volumes after 10 minutes.
const LONGEST_BINDING: i64 = 11 * MINUTE;

/// By node: the first such pod, by name.
pub fn bindings_under_way<'a>(inventory: &Inventory<'a>) -> HashMap<&'a Text, &'a Pod> {
    let snapshot = inventory.snapshot;
    let claims = LazyCell::new(|| snapshot.claims.each().map(|it| (it.id(), it)).collect::<HashMap<_, _>>());
    let volumes = LazyCell::new(|| snapshot.volumes.each().map(|it| (it.id().1, it)).collect::<HashMap<_, _>>());
    let device_claims =
        LazyCell::new(|| snapshot.resource_claims.each().map(|it| (it.id(), it)).collect::<HashMap<_, _>>());
    let mut bindings = HashMap::default();
    for pod in snapshot.pods.each().filter(|pod| pod.is_pending()) {
        let namespace = pod.id().0;
        // A claim keeps its selected node for good, so a bound one counts only if its volume was just made for this pod.
        let began = pod.metadata.created().max(inventory.now.plus(-LONGEST_BINDING));
        let is_made_for_it = |claim: &&PersistentVolumeClaim| match volumes.get(claim.spec.volume_name.as_str()) {
            Some(volume) => volume.metadata.created.is_some_and(|made| made >= began),
            None => claim.spec.volume_name.is_empty(),
        };
        let ephemeral = pod.spec.volumes.iter().filter(|volume| volume.ephemeral.is_some());
        let ephemeral = ephemeral.map(|volume| Text::from(format!("{}-{}", pod.metadata.name, volume.name)));
        let names = pod.claim_names().cloned().chain(ephemeral);
        let own_claims = names.filter_map(|name| claims.get(&(namespace, name.as_str())).copied());
        let by_volume = own_claims.filter(is_made_for_it).filter_map(|it| it.metadata.annotations.get(SELECTED_NODE));
        let own_devices = pod.resource_claim_names().filter_map(|name| device_claims.get(&(namespace, name.as_str())));
        let by_device = own_devices.filter_map(|claim| node_reserved_for(pod, claim));
        for node in inventory.steering.schedulers_nomination(pod).into_iter().chain(by_volume).chain(by_device) {
            let first = bindings.entry(node).or_insert(pod);
            *first = std::cmp::min_by_key(*first, pod, |it| it.id());
        }
    }
    bindings
}

fn node_reserved_for<'a>(pod: &Pod, claim: &'a ResourceClaim) -> Option<&'a Text> {
    let is_reserved = claim.status.reserved_for.iter().any(|consumer| consumer.name == pod.metadata.name);
    let nodes = claim.status.allocation.as_ref().filter(|_| is_reserved)?.node_selector.as_ref()?;
    nodes.terms.iter().flat_map(|term| &term.fields).find(|field| field.key == NAME_FIELD)?.values.first()
}
