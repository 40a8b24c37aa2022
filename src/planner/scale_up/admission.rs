//! All or nothing: decides which gangs and requests a plan serves, and when headroom must give way.
//!
//! The first plan is made for all of them. While a plan leaves some short, it is made again without more and more of them.

use super::headroom;
use super::turns::{Company, Turns, shortfall};
use crate::planner::inventory::{Inventory, PodId, PodSetId, Verdict};
use crate::planner::placement::{Placement, Role};
use crate::planner::problem::InVain;
use crate::planner::report::{Outcomes, refusal_of_set};

pub struct Admission {
    /// By pod set: why it is left out.
    pub verdicts: Vec<Option<Verdict>>,
    /// What earlier plans found, perhaps for pods that are left out now.
    pub in_vain: Vec<InVain>,
    next: Step,
}

/// Which sets are left out next.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// Those that would be short even with the cluster to themselves.
    TooLarge,
    /// Those that find too little left when their turn comes.
    LateInTurn,
    /// Those that the search has left short all the same.
    StillShort,
}

impl Admission {
    pub fn new(inventory: &Inventory) -> Self {
        let verdicts = inventory.pod_sets.iter().map(|set| set.verdict.clone()).collect();
        Self { verdicts, in_vain: Vec::new(), next: Step::TooLarge }
    }

    /// Returns whether the plan must be made again, which is so only if more sets are left out.
    pub fn revise(&mut self, placement: &mut Placement, outcomes: &Outcomes) -> bool {
        let problem = placement.problem();
        let inventory = problem.inventory;
        self.in_vain.extend(problem.demands.iter().flat_map(|demand| &demand.in_vain).cloned());
        let placed = |set: PodSetId| {
            inventory.pod_sets[set].pods.iter().copied().filter(|pod| outcomes.place_of(*pod).is_some())
        };
        let admitted: Vec<_> = (0..self.verdicts.len()).filter(|set| self.verdicts[*set].is_none()).collect();
        let short: Vec<_> =
            admitted.iter().filter_map(|set| Some((*set, shortfall(inventory, *set, placed(*set))?))).collect();
        if short.is_empty() {
            return headroom::give_way(problem.supply, outcomes, &mut self.verdicts);
        }
        let leaves_out_any = |verdicts: &mut [Option<Verdict>], sets: Vec<PodSetId>, company| {
            Turns { supply: problem.supply, closed: &[], sets: &sets, company }.take(verdicts);
            sets.iter().any(|set| verdicts[*set].is_some())
        };
        if self.next == Step::TooLarge {
            self.next = Step::LateInTurn;
            if leaves_out_any(&mut self.verdicts, short.iter().map(|(set, _)| *set).collect(), Company::Alone) {
                return true;
            }
        }
        if self.next == Step::LateInTurn {
            self.next = Step::StillShort;
            // A set keeps its nodes if they are Ready, or were bought for it.
            let is_paid_for = |pod: PodId| match outcomes.place_of(pod).map(|node| placement.role(node)) {
                Some(Role::Ready) => true,
                role => role.is_some_and(|role| !role.is_new()) && inventory.pending[pod].target.is_some(),
            };
            let must_queue =
                |set: &PodSetId| shortfall(inventory, *set, placed(*set).filter(|pod| is_paid_for(*pod))).is_some();
            if leaves_out_any(&mut self.verdicts, admitted.into_iter().filter(must_queue).collect(), Company::WithAll) {
                return true;
            }
        }
        for (set, verdict) in short {
            self.verdicts[set] = Some(Verdict { refusal: refusal_of_set(placement, set), ..verdict });
        }
        true
    }
}
