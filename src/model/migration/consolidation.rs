//! Consolidation's own timers, round and backoffs, which are now timers and disruptions like any other.

use crate::model::state::{Digest, Disruption, Purchase, Stage, State};
use crate::model::{Text, Time, Times};

strict! {
    struct FormerConsolidation {
        since "since": Times,
        round "round": Option<FormerRound>,
        backoffs "backoffs": Vec<FormerBackoff>,
    }

    struct FormerRound {
        started_at "startedAt": Time,
        moved_at "movedAt": Time,
        /// One that is over has no `nodes` left.
        replacements "replacements": Vec<FormerReplacement>,
        /// These two counted the plans that had asked for a drain, which says nothing of whether any was cancelled.
        draining "draining": Text,
        tries "tries": u32,
    }

    struct FormerReplacement {
        nodes "nodes": Vec<Text>,
        node_group "nodeGroup": Text,
        new_nodes "newNodes": u32,
        hourly_saving "hourlySaving": f64,
        evictions "evictions": u32,
    }

    struct FormerBackoff required {
        node "node": Text,
    } {
        until "until": Time,
        count "count": u32,
        why "why": Text,
    }
}

impl FormerConsolidation {
    pub(super) fn add_to(&self, state: &mut State) {
        let timers = self.since.iter().map(|(node, since)| (Digest::of(node), *since));
        let timers: Vec<_> = timers.filter(|(node, _)| state.unneeded_since.get(*node).is_none()).collect();
        state.unneeded_since.extend(timers);
        if let Some(round) = &self.round {
            let open = round.replacements.iter().filter(|replacement| !replacement.nodes.is_empty());
            state.disruptions.extend(open.map(|replacement| replacement.migrated(round)));
        }
        state.disruptions.extend(self.backoffs.iter().map(|FormerBackoff { node, until, count, why }| Disruption {
            stage: Stage::Failed { until: *until, why: why.clone() },
            old: vec![node.clone()],
            failures: *count,
            ..Disruption::default()
        }));
    }
}

impl FormerReplacement {
    fn migrated(&self, round: &FormerRound) -> Disruption {
        let purchase = Purchase { node_group: self.node_group.clone(), count: self.new_nodes, ..Purchase::default() };
        Disruption {
            old: self.nodes.clone(),
            new: Vec::from_iter((purchase.count > 0).then_some(purchase)),
            began_at: round.started_at,
            moved_at: round.moved_at,
            hourly_saving: self.hourly_saving,
            evictions: self.evictions,
            ..Disruption::default()
        }
    }
}
