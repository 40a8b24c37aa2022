//! What the loop and the steering tasks share.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard, Notify, watch};

use super::places::Places;
use crate::model::api::{Plan, Snapshot};
use crate::model::{Text, Time};

#[derive(Default)]
pub struct Steering {
    basis: Mutex<Option<Basis>>,
    /// `None` until the first plan.
    pub(super) places: watch::Sender<Option<Arc<Places>>>,
    /// The cluster no longer matches the last plan.
    pub(super) drift: Notify,
}

/// What the loop's last plan was made for, and the resizes that it led to.
pub struct Basis {
    pub snapshot: Arc<Snapshot>,
    /// The groups that grow, with their new targets.
    pub raised: Vec<(Text, i64)>,
    pub raised_at: Time,
}

/// The right to plan. It is taken before the cluster is viewed, so that no plan undoes one that saw more.
pub struct Turn<'a> {
    steering: &'a Steering,
    basis: MutexGuard<'a, Option<Basis>>,
    term: u64,
}

impl Steering {
    pub async fn turn(&self, term: u64) -> Turn<'_> {
        Turn { steering: self, basis: self.basis.lock().await, term }
    }

    /// Places from an earlier term are void: another replica may have steered since.
    pub(super) fn places_of(&self, term: u64) -> Option<Arc<Places>> {
        self.places.borrow().clone().filter(|places| places.term == term)
    }
}

impl Turn<'_> {
    /// Tells the planner where the last plan put each pod. Before the first plan, the pods' own nominations do.
    pub fn recall(&self, snapshot: &mut Snapshot) {
        if let Some(places) = self.steering.places_of(self.term) {
            places.enter_into(snapshot);
        }
    }

    /// Makes the plan the one to steer by. Without `nominates`, its packing is only kept for the next plan.
    pub fn adopt(&self, snapshot: &Snapshot, plan: &Plan, nominates: bool) {
        let previous = self.steering.places_of(self.term);
        let places = Places::of(snapshot, plan, previous.as_deref(), self.term, nominates);
        self.steering.places.send_replace(Some(Arc::new(places)));
    }

    /// `None` unless this term is steering.
    pub(super) fn basis(&self) -> Option<&Basis> {
        self.basis.as_ref().filter(|_| self.steering.places_of(self.term).is_some_and(|places| places.are_in_force()))
    }

    pub fn set_basis(&mut self, basis: Basis) {
        *self.basis = Some(basis);
    }
}
