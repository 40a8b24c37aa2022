//! What a plan's disruptions come to: its report, and what the next plan must know.

use foldhash::{HashMap, HashSet};

use super::candidates::Candidate;
use super::proposal::Proposal;
use super::simulation::Departure;
use crate::groups::rounded;
use crate::model::api::{
    Consolidation, Kept, KeptCode, Move, Removal, Replacement, ReplacementReport, Saving, ScaleDown, Unneeded, Warning,
};
use crate::model::state::{Digest, Disruption, Reason, Stage, Timers};
use crate::model::{HOUR, Text, Time};
use crate::planner::inventory::Inventory;

/// A failure whose backoff ended this long ago no longer lengthens the next, or bars a group.
const FAILURE_MEMORY: i64 = 24 * HOUR;

#[derive(Default)]
pub struct Outcome {
    pub scale_down: ScaleDown,
    pub consolidation: Consolidation,
    pub warnings: Vec<Warning>,
    pub remembered: Remembered,
    /// By node: why one that should be replaced is not.
    due_but_kept: HashMap<Text, Kept>,
}

#[derive(Default)]
pub struct Remembered {
    pub timers: Timers,
    /// With those that have failed.
    pub under_way: Vec<Disruption>,
    /// Those that begin now, provided that their new nodes are asked for.
    pub begun: Vec<Disruption>,
    /// When the next step is due.
    pub next_step_at: Option<Time>,
}

impl Outcome {
    /// A node keeps its timer while it is draining, so that a drain which was forgotten starts again without a new wait.
    /// So it does while its group grows, which says nothing of whether the node is needed.
    pub(super) fn keep(&mut self, inventory: &Inventory, kept: Kept) {
        if matches!(kept.code, KeptCode::Leaving | KeptCode::ScalingUp | KeptCode::Consolidating) {
            let node = Digest::of(&kept.node);
            self.remembered.timers.extend(inventory.state.unneeded_since.get(node).map(|since| (node, since)));
        }
        self.scale_down.kept.push(kept);
    }

    /// For a node that should be replaced, this says more than how well it is used.
    pub(super) fn keep_although_due(&mut self, kept: Kept) {
        self.due_but_kept.insert(kept.node.clone(), kept);
    }

    pub(super) fn discourage(&mut self, inventory: &Inventory, candidate: &Candidate) {
        // A write would put its taints in doubt, and each pod that they refuse would then get a node to find out.
        let template = inventory.groups[candidate.group].template.as_ref();
        if template.is_none_or(|template| template.taint_witness.as_ref() != Some(candidate.name)) {
            self.scale_down.discouraged.push(candidate.name.clone());
        }
    }

    pub(super) fn look_again_at(&mut self, time: Time) {
        self.remembered.next_step_at = Some(self.remembered.next_step_at.map_or(time, |earlier| earlier.min(time)));
    }

    pub(super) fn keep_timers(&mut self, inventory: &Inventory, proposal: &Proposal, due_at: Time) {
        for candidate in &proposal.old {
            self.remembered.timers.insert(Digest::of(candidate.name), candidate.since);
        }
        if due_at > inventory.now {
            self.look_again_at(due_at);
        }
    }

    pub(super) fn add_unneeded(&mut self, inventory: &Inventory, proposal: &Proposal, due_at: Time) {
        let candidate = proposal.old[0];
        let hourly_saving = proposal.saving(inventory);
        self.keep_timers(inventory, proposal, due_at);
        self.scale_down.hourly_saving = rounded(self.scale_down.hourly_saving + hourly_saving);
        self.scale_down.unneeded.push(Unneeded {
            node: candidate.name.clone(),
            node_group: inventory.groups[candidate.group].name().clone(),
            since: candidate.since,
            removable_at: Some(due_at),
            hourly_saving,
        });
    }

    pub(super) fn add_removal(
        &mut self,
        inventory: &Inventory,
        candidate: &Candidate,
        departure: &Departure,
        replace: bool,
    ) {
        // A pod with `replicas` is listed once for each copy.
        let copies = candidate.pods.chunk_by(|a, b| std::ptr::eq(a.0, b.0));
        let keys: Vec<_> = copies.flat_map(|copies| copies[0].0.keys()).collect();
        let own = departure.moves.iter().filter(|moved| moved.from == candidate.node);
        let moves = own.filter_map(|moved| {
            Some(Move { pod: keys.get(moved.index)?.clone(), node: inventory.nodes.get(moved.to)?.node.name().clone() })
        });
        self.scale_down.removals.push(Removal {
            node: candidate.name.clone(),
            node_group: inventory.groups[candidate.group].name().clone(),
            hourly_cost: candidate.cost,
            code: candidate.reason.code(),
            message: candidate.why_it_goes(inventory),
            replace,
            moves: moves.collect(),
            in_order: departure.in_order,
        });
    }

    /// `status` is a clause of its own.
    pub(super) fn report(&mut self, inventory: &Inventory, disruption: &Disruption, status: &str) {
        let replacement = replacement(disruption);
        if disruption.reason != Reason::Cheaper {
            let message = if disruption.old.is_empty() { status.into() } else { format!("{disruption}: {status}") };
            return self.scale_down.replacements.push(ReplacementReport {
                code: disruption.reason.code(),
                replacement,
                message,
            });
        }
        let old = disruption.old.iter().filter_map(|node| inventory.nodes[inventory.node_named(node)?].group);
        let new = disruption.new.iter().filter_map(|purchase| inventory.group_named(&purchase.node_group));
        let mut templates = old.chain(new).filter_map(|group| inventory.groups[group].template.as_ref());
        let report = &mut self.consolidation;
        report.is_estimate |= templates.any(|template| template.price.origin.is_estimate);
        report.hourly_saving = rounded(report.hourly_saving + disruption.hourly_saving);
        report.savings.push(Saving { message: format!("{disruption}: {status}"), replacement });
    }

    pub(super) fn finish(mut self, inventory: &Inventory) -> Self {
        let scale_down = &mut self.scale_down;
        let removed: HashSet<_> = scale_down.removals.iter().map(|removal| &removal.node).collect();
        scale_down.kept.retain(|kept| !removed.contains(&kept.node));
        for kept in scale_down.kept.iter_mut().filter(|kept| kept.code == KeptCode::NotUnderutilized) {
            self.due_but_kept.remove(&kept.node).into_iter().for_each(|better| *kept = better);
        }
        for kept in [&mut scale_down.kept, &mut self.consolidation.blocked] {
            kept.sort_unstable_by(|a, b| (&a.node_group, &a.node).cmp(&(&b.node_group, &b.node)));
        }
        // A node that stood empty may just have been taken for a replacement.
        let remembered = &mut self.remembered;
        let taken: HashSet<_> = remembered.begun.iter().flat_map(|it| &it.new).flat_map(|it| &it.nodes).collect();
        scale_down.discouraged.retain(|node| !taken.contains(node));
        scale_down.discouraged.sort_unstable();
        scale_down.discouraged.dedup();

        let failed_again: HashSet<_> =
            remembered.under_way.iter().filter(|it| it.has_failed()).flat_map(|it| it.old.clone()).collect();
        let failures = inventory.state.disruptions.iter().filter_map(|failure| {
            let Stage::Failed { until, .. } = failure.stage else { return None };
            let old =
                failure.old.iter().filter(|node| inventory.node_named(node).is_some() && !failed_again.contains(*node));
            let failure = Disruption { old: old.cloned().collect(), ..failure.clone() };
            let matters = !failure.old.is_empty() || failure.new.iter().any(|purchase| purchase.was_in_vain);
            (matters && inventory.now < until.plus(FAILURE_MEMORY)).then_some(failure)
        });
        remembered.under_way.splice(..0, failures);
        self
    }
}

fn replacement(disruption: &Disruption) -> Replacement {
    let mut by_group = std::collections::BTreeMap::<_, i64>::new();
    disruption.new.iter().for_each(|it| *by_group.entry(it.node_group.clone()).or_default() += i64::from(it.count));
    Replacement {
        nodes: disruption.old.clone(),
        node_group: by_group
            .iter()
            .max_by_key(|(_, count)| **count)
            .map(|(group, _)| group.clone())
            .unwrap_or_default(),
        new_nodes: disruption.new.iter().fold(0, |sum, purchase| purchase.count.saturating_add(sum)),
        new_nodes_by_group: by_group.into_iter().collect(),
        hourly_saving: disruption.hourly_saving,
        evictions: disruption.evictions,
    }
}
