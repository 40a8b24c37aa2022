//! Disruption budgets, shared by all removals of one plan.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::stay::Stay;
use crate::fit::index::{NeededLabel, SelectorIndex};
use crate::model::api::KeptCode;
use crate::model::k8s::{Object, Phase, Pod, PodDisruptionBudget, UnhealthyPodEvictionPolicy};
use crate::planner::inventory::Inventory;

pub type BudgetId = usize;

/// Two are an error already, and a message names no more than this.
const MOST_PER_POD: usize = 3;

#[derive(Clone)]
pub struct Budgets<'a> {
    /// In the order of their names.
    all: Vec<&'a PodDisruptionBudget>,
    by_namespace: HashMap<&'a str, SelectorIndex>,
    spent: Vec<i32>,
}

impl<'a> Budgets<'a> {
    pub fn new(inventory: &Inventory<'a>) -> Self {
        let mut all: Vec<_> = inventory.snapshot.budgets.each().collect();
        all.sort_unstable_by_key(|budget| budget.id());
        let mut selectors = HashMap::<_, Vec<_>>::default();
        for (id, budget) in all.iter().enumerate() {
            if let Some(selector) = &budget.spec.selector {
                let needed = NeededLabel::of_selector(selector).collect();
                selectors.entry(budget.metadata.namespace()).or_default().push((id, needed));
            }
        }
        let by_namespace = selectors.into_iter().map(|(namespace, own)| (namespace, SelectorIndex::new(own))).collect();
        let mut budgets = Self { spent: vec![0; all.len()], all, by_namespace };
        for pending in inventory.pending.iter().filter(|it| it.is_displaced()) {
            budgets.spend(&budgets.asked_for(pending.pod));
        }
        budgets
    }

    /// The first few that cover the pod.
    pub fn of(&self, pod: &'a Pod) -> SmallVec<[BudgetId; 2]> {
        let Some(index) = self.by_namespace.get(pod.metadata.namespace()) else { return SmallVec::new() };
        let labels = &pod.metadata.labels;
        let covers = |id: &BudgetId| self.all[*id].spec.selector.as_ref().is_some_and(|it| it.matches(labels));
        index.might_match(labels.iter()).filter(covers).take(MOST_PER_POD).collect()
    }

    /// The budgets that the Eviction API would hold the pod to. More than one is an error there.
    pub fn asked_for(&self, pod: &'a Pod) -> SmallVec<[BudgetId; 2]> {
        if pod.status.phase == Phase::Pending || pod.metadata.deleted.is_some() {
            return SmallVec::new();
        }
        let mut budgets = self.of(pod);
        if let [only] = budgets[..]
            && !pod.is_ready()
        {
            let PodDisruptionBudget { spec, status, .. } = self.all[only];
            let is_met_without_it = status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
            if is_met_without_it || spec.unhealthy_policy == UnhealthyPodEvictionPolicy::AlwaysAllow {
                budgets.clear();
            }
        }
        budgets
    }

    pub fn name(&self, budget: BudgetId) -> String {
        self.all[budget].key()
    }

    /// `uses` holds a budget once for each pod that it covers. The first node to use a budget may need more than it
    /// allows at once: its pods then go one after another, as their replacements become ready.
    pub fn check(&self, uses: &[BudgetId]) -> Result<(), Stay> {
        for &id in uses {
            let allowed = self.all[id].status.disruptions_allowed;
            let spent = self.spent[id];
            let needed = if spent == 0 { 1 } else { uses.iter().filter(|other| **other == id).count() as i32 };
            if needed > allowed.saturating_sub(spent) {
                let others = if spent > 0 { format!(", of which other removals take {spent}") } else { String::new() };
                return Err(Stay::new(
                    KeptCode::DisruptionBudget,
                    format!("budget {} allows {allowed} disruptions{others}", self.name(id)),
                ));
            }
        }
        Ok(())
    }

    pub fn spend(&mut self, uses: &[BudgetId]) {
        uses.iter().for_each(|id| self.spent[*id] += 1);
    }
}
