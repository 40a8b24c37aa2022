//! Consolidation's timers, and the round that is under way.

use crate::model::api::Replacement;
use crate::model::{Text, Time, Times};

strict! {
    struct ConsolidationState {
        /// By node: since when there has been a saving for it.
        since "since": Times,
        round "round": Option<Round>,
        backoffs "backoffs": Vec<NodeBackoff>,
    }

    /// Replacements whose new nodes were asked for together. Their old nodes are drained one after another.
    struct Round {
        started_at "startedAt": Time,
        /// When it last got on. It ends if it stands still for the provision time.
        moved_at "movedAt": Time,
        /// One that is over has no `nodes` left.
        replacements "replacements": Vec<Replacement>,
        /// The node whose drain was last cancelled, and how often it has been.
        draining "draining": Text,
        tries "tries": u32,
    }

    /// A node whose replacement has failed.
    struct NodeBackoff required {
        node "node": Text,
    } {
        until "until": Time,
        /// How often it has failed. Each time doubles the wait.
        count "count": u32,
        why "why": Text,
    }
}

impl Round {
    pub fn old_nodes(&self) -> impl Iterator<Item = &Text> {
        self.replacements.iter().flat_map(|replacement| &replacement.nodes)
    }
}

impl ConsolidationState {
    pub fn note_cancelled_drain(&mut self, node: &Text) {
        if let Some(round) = self.round.as_mut().filter(|round| round.old_nodes().any(|old| old == node)) {
            round.tries = if round.draining == *node { round.tries.saturating_add(1) } else { 1 };
            round.draining = node.clone();
        }
    }

    /// Forgets the replacements of a round that have turned out not to begin. Their timers go on, so they are proposed again.
    pub fn withdraw(&mut self, has_not_begun: impl Fn(&Replacement) -> bool) {
        self.round.iter_mut().for_each(|round| round.replacements.retain(|it| !has_not_begun(it)));
        self.round.take_if(|round| round.replacements.is_empty());
    }
}
