//! The fields in which the snapshots of earlier releases carried what a plan hands to the next.

use super::consolidation::FormerConsolidation;
use crate::model::state::{Digests, InVainRecord};
use crate::model::{Text, Time, Times};

former! {
    struct FormerSnapshot {
        unneeded_since "unneededSince": Times,
        bought_in_vain "boughtInVain": Vec<FormerInVain>,
        consolidation "consolidation": FormerConsolidation,
        returned_pods "returnedPods": Vec<Text>,
    }

    struct FormerOptions {
        /// It has no effect.
        stage_scale_ups "stageScaleUps": bool,
    }

    struct FormerGroup {
        resized_at "resizedAt": Option<Time>,
        scaled_up_at "scaledUpAt": Option<Time>,
        failure "failure": Option<FormerFailure>,
        join_failed_at "joinFailedAt": Option<Time>,
    }

    struct FormerInstance {
        first_seen_at "firstSeenAt": Option<Time>,
        node_lost_at "nodeLostAt": Option<Time>,
        late "late": bool,
    }

    #[derive(Eq, Hash)]
    struct FormerPod {
        steered_to "steeredTo": Text,
    }
}

strict! {
    struct FormerFailure {
        code "code": Text,
        message "message": Text,
        /// Absent means just now.
        at "at": Option<Time>,
        count "count": u32,
    }

    struct FormerInVain required {
        node_group "nodeGroup": Text,
        node "node": Text,
    } {
        last_joined_at "lastJoinedAt": Time,
        problem "problem": Text,
        fingerprints "fingerprints": Vec<Text>,
    }
}

impl FormerSnapshot {
    /// Adds those of another file.
    pub(crate) fn extend(&mut self, more: Self) {
        self.unneeded_since = self.unneeded_since.with(more.unneeded_since.entries());
        self.bought_in_vain.extend(more.bought_in_vain);
        self.returned_pods.extend(more.returned_pods);
        if more.consolidation != FormerConsolidation::default() {
            self.consolidation = more.consolidation;
        }
    }
}

impl FormerInVain {
    /// A fingerprint was a hash of one build's structs, so it no longer tells which pod it stood for.
    pub(super) fn migrated(&self) -> Option<InVainRecord> {
        (!self.fingerprints.is_empty()).then(|| InVainRecord {
            node_group: self.node_group.clone(),
            node: self.node.clone(),
            last_joined_at: self.last_joined_at,
            problem: self.problem.clone(),
            setup: None,
            pods: Digests::default(),
        })
    }
}
