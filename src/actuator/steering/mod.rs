//! Tells the scheduler the plan, by nominating each pending pod to the new Node that the plan puts it on.
//!
//! The scheduler keeps a nominated pod's room from pods of the same or a lower priority, and tries that node first. It
//! still runs every filter and binds the pod itself, so a wrong nomination costs one more attempt and nothing else.

mod nominate;
mod pace;
mod replan;
mod siblings;
mod wishes;

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard, Notify, watch};

use super::Context;
use crate::model::api::{Plan, Snapshot};
pub use replan::Basis;
use wishes::Wishes;

#[derive(Default)]
pub struct Steering {
    basis: Mutex<Option<Basis>>,
    /// `None` until the first plan.
    wishes: watch::Sender<Option<Arc<Wishes>>>,
    /// The cluster no longer matches the last plan.
    drift: Notify,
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

    /// Wishes from an earlier term are void: another replica may have steered since.
    fn wishes_of(&self, term: u64) -> Option<Arc<Wishes>> {
        self.wishes.borrow().clone().filter(|wishes| wishes.term == term)
    }
}

impl Turn<'_> {
    /// Tells the planner where the last plan put each pod. Before the first plan, the pods' own nominations do.
    pub fn recall(&self, snapshot: &mut Snapshot) {
        if let Some(wishes) = self.steering.wishes_of(self.term) {
            wishes.enter_into(snapshot);
        }
    }

    /// Makes the plan the one to steer by. Without `nominates`, its packing is only kept for the next plan.
    pub fn adopt(&self, snapshot: &Snapshot, plan: &Plan, nominates: bool) {
        let previous = self.steering.wishes_of(self.term);
        let wishes = Wishes::of(snapshot, plan, previous.as_deref(), self.term, nominates);
        self.steering.wishes.send_replace(Some(Arc::new(wishes)));
    }

    pub fn set_basis(&mut self, basis: Basis) {
        *self.basis = Some(basis);
    }
}

pub async fn run(context: &Context) {
    tokio::join!(nominate::run(context), replan::run(context));
}
