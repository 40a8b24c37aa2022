//! Which members must have the draining taint although no drain of ours has them in hand.

use std::sync::Arc;

use foldhash::HashMap;

use crate::actuator::act::ledger::{Decided, Ledger};
use crate::actuator::observe::ReconciledGroup;
use crate::model::api::InstanceState;
use crate::model::k8s::Node;
use crate::model::k8s::well_known::FIELD_MANAGER;

/// The Nodes whose taint is wrong, each with whether it should have it.
///
/// A member must have it if a write that is under way could end it. Any other that has it is left from an
/// interrupted drain, unless another autoscaler may be draining it.
pub fn wrong_taints(ledger: &Ledger, decided: Decided) -> Vec<(Arc<Node>, bool)> {
    let nodes: HashMap<_, _> = decided.snapshot.nodes.iter().map(|node| (node.name(), node)).collect();
    let mut wrong = Vec::new();
    for ReconciledGroup { spec, may_have_another_autoscaler, .. } in decided.groups {
        let is_ours =
            |node: &Node| !may_have_another_autoscaler || node.taint_writer().is_some_and(|it| *it == FIELD_MANAGER);
        let members = spec.alive().count() as i64;
        // The target is no guide here: for a while it is taken to be the size that was sent.
        let lowering = ledger.record(&spec.name).and_then(|it| it.unanswered.as_ref()).filter(|it| it.size < members);
        for (instance, node) in spec.instances.iter().filter_map(|it| Some((it, *nodes.get(&it.node_name)?))) {
            let is_at_risk = ledger.is_ending(&spec.name, &instance.provider_id)
                || lowering.is_some_and(|resize| node.created() >= resize.earliest_try());
            let is_wrong = if is_at_risk {
                !node.is_draining()
            } else {
                node.is_draining() && instance.state != InstanceState::Terminating && is_ours(node)
            };
            wrong.extend(is_wrong.then(|| (node.clone(), is_at_risk)));
        }
    }
    wrong
}
