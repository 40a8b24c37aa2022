//! Limits on the whole cluster: nodes, cores, memory and GPUs.

use crate::fit::{Amounts, gpus_in};
use crate::model::k8s::well_known::ACCELERATOR_LABELS;
use crate::model::{Labels, Quantity, Text};
use crate::planner::inventory::{Availability, Inventory};

#[derive(Clone)]
pub struct ClusterLimit {
    /// The option that sets it.
    pub option: String,
    pub unit: &'static str,
    pub most: i64,
    /// By nodes that are not planned ones.
    pub used: i64,
    /// What one node of each group takes.
    pub charge: Vec<i64>,
}

pub fn cores(size: &Amounts) -> i64 {
    // A machine has whole cores, of which the kubelet keeps a little.
    size.cpu().saturating_add(999) / 1000
}

/// `kind` is the value of an accelerator label, or the name of a resource.
pub fn gpus_of_kind(kind: &Text, size: &Amounts, labels: &Labels) -> i64 {
    if ACCELERATOR_LABELS.iter().any(|key| labels.get(key) == Some(kind)) { size.gpus() } else { size.get(kind) }
}

impl ClusterLimit {
    pub fn amount(&self, amount: i64) -> String {
        match self.unit {
            "memory" => format!("{} of memory", Quantity::from_units(amount >> 20 << 20)),
            unit => crate::words::counted(amount, unit),
        }
    }
}

pub fn cluster_limits(inventory: &Inventory) -> Vec<ClusterLimit> {
    let options = &inventory.snapshot.options;
    let mut limits = Vec::new();
    let mut limit = |option: &str, unit, most: Option<i64>, measure: &dyn Fn(&Amounts, &Labels) -> i64| {
        limits.extend(most.map(|most| cluster_limit(inventory, option, unit, most, measure)));
    };
    limit("maxNodesTotal", "node", options.max_nodes_total.map(i64::from), &|_, _| 1);
    limit("maxCoresTotal", "core", options.max_cores_total.map(i64::from), &|size, _| cores(size));
    limit("maxMemoryTotal", "memory", options.max_memory_total.map(Quantity::units), &|size, _| size.memory());
    limit("maxGpusTotal", "GPU", options.max_gpus_total.map(i64::from), &|size, _| size.gpus());
    for (kind, most) in options.max_gpus_by_type.iter() {
        limit(&format!("maxGpusByType[{kind}]"), "GPU", Some(*most), &|size, labels| gpus_of_kind(kind, size, labels));
    }
    if let Some(most) = options.max_nodes_per_scale_up {
        let starting = inventory
            .nodes
            .iter()
            .filter(|existing| matches!(existing.availability, Availability::Starting(_)))
            .count();
        let option = "maxNodesPerScaleUp".into();
        let charge = vec![1; inventory.groups.len()];
        limits.push(ClusterLimit { option, unit: "upcoming node", most: most.into(), used: starting as i64, charge });
    }
    limits
}

fn cluster_limit(
    inventory: &Inventory,
    option: &str,
    unit: &'static str,
    most: i64,
    measure: &dyn Fn(&Amounts, &Labels) -> i64,
) -> ClusterLimit {
    let charge: Vec<_> = (inventory.groups.iter())
        .map(|group| match &group.template {
            Some(template) => measure(&template.capacity, &template.zones[0].labels),
            None => measure(&Amounts::default(), &Labels::default()),
        })
        .collect();
    let machines = inventory.nodes.iter().filter(|existing| !existing.node.is_virtual());
    let existing = machines.map(|existing| match existing.availability {
        Availability::Starting(group) if inventory.groups[group].template.is_some() => charge[group],
        _ => {
            let mut capacity = Amounts::of(existing.node.capacity());
            capacity.raise_to(&gpus_in(&existing.shape.traits.pools));
            measure(&capacity, &existing.node.metadata.labels)
        }
    });
    let full = inventory.groups.iter().zip(&charge).map(|(group, charge)| charge.saturating_mul(group.full_nodes()));
    ClusterLimit { option: option.into(), unit, most, used: existing.chain(full).fold(0, i64::saturating_add), charge }
}
