//! What the pod that replaces a bound one will ask for. A resize in place changes a pod, and not its template.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::requests;
use crate::fit::Amounts;
use crate::model::api::Snapshot;
use crate::model::k8s::{Object, Pod};

pub struct SuccessorRequests<'a> {
    snapshot: &'a Snapshot,
    /// By controller: the pod that best shows what a new one gets.
    models: OnceCell<HashMap<(&'a str, &'a str, &'a str), &'a Pod>>,
}

impl<'a> SuccessorRequests<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, models: OnceCell::new() }
    }

    /// Never less than the pod has, since its successor may be resized likewise.
    pub fn of(&self, pod: &Pod) -> Amounts {
        let mut requests = requests::of_pod(pod);
        let controller = pod.controller_id().filter(|_| pod.may_be_resized());
        if let Some(model) = controller.and_then(|id| self.models.get_or_init(|| models(self.snapshot)).get(&id)) {
            requests.raise_to(&requests::of_spec(&model.spec));
        }
        requests
    }
}

/// Each controller's newest pod that is as it was made, or else its newest.
fn models(snapshot: &Snapshot) -> HashMap<(&str, &str, &str), &Pod> {
    let mut models = HashMap::default();
    for (controller, pod) in snapshot.pods.each().filter_map(|pod| Some((pod.controller_id()?, pod))) {
        let model = models.entry(controller).or_insert(pod);
        *model = std::cmp::max_by_key(*model, pod, |it| (!it.may_be_resized(), it.metadata.created, it.id()));
    }
    models
}
