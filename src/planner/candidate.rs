//! A settled draft, with its score and the strategy that made it.

use super::draft::{Draft, Kind, Score};
use super::improve::improve;
use super::pack::{Strategy, pack};
use super::problem::Problem;
use super::repair::{has_movable_pods, repair};
use super::settle::settle;

#[derive(Clone)]
pub struct Candidate<'a> {
    pub score: Score,
    pub draft: Draft<'a>,
    pub strategy: Strategy,
}

impl<'a> Candidate<'a> {
    pub fn settled(problem: &Problem<'a>, mut draft: Draft<'a>, strategy: Strategy) -> Self {
        settle(problem, &mut draft, &strategy);
        Self { score: draft.score(problem), draft, strategy }
    }

    pub fn packed(problem: &Problem<'a>, mut draft: Draft<'a>, strategy: Strategy) -> Self {
        pack(problem, &mut draft, &strategy);
        Self::settled(problem, draft, strategy)
    }

    pub fn or_better(self, other: Self) -> Self {
        if other.score < self.score { other } else { self }
    }

    /// Tries to do without the new nodes, by moving pods among those that are paid for.
    pub fn repaired(self, problem: &Problem<'a>) -> Self {
        if self.is_complete_and_free(problem) || !has_movable_pods(&self.draft) {
            return self;
        }
        let mut draft = self.draft.clone();
        for node in draft.nodes_where(|slot| matches!(slot.kind, Kind::New(_))) {
            draft.close(problem, node);
        }
        if !repair(problem, &mut draft, &self.strategy.outlook) {
            return self;
        }
        let repaired = Self::packed(problem, draft, self.strategy.clone());
        self.or_better(repaired)
    }

    /// It adds no node, and leaves out no pod that a group could take.
    pub fn is_complete_and_free(&self, problem: &Problem) -> bool {
        self.score.cost_in_billionths == 0 && !self.shortages(problem).contains(&true)
    }

    pub fn improved(self, problem: &Problem<'a>) -> Self {
        if self.score.cost_in_billionths == 0 {
            return self;
        }
        let mut draft = self.draft.clone();
        improve(problem, &mut draft, &self.strategy);
        let improved = Self::settled(problem, draft, self.strategy.clone());
        self.or_better(improved)
    }

    /// For each demand: pods were left out although some group could take their like.
    pub fn shortages(&self, problem: &Problem) -> Vec<bool> {
        problem
            .demands
            .iter()
            .zip(&self.draft.left)
            .map(|(demand, left)| *left > 0 && (demand.best_rank.is_some() || demand.is_steered))
            .collect()
    }
}
