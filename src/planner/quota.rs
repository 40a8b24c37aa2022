//! Limits on the whole cluster: nodes, cores, memory and GPUs.

use super::world::{Standing, World};
use crate::fit::Amounts;
use crate::model::k8s::well_known::{ACCELERATOR_LABELS, is_gpu};
use crate::model::{Labels, Quantity, Text};

#[derive(Clone)]
pub struct Quota {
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

pub fn gpus(size: &Amounts) -> i64 {
    size.iter().filter(|(name, _)| is_gpu(name)).fold(0, |sum, (_, count)| count.saturating_add(sum))
}

/// `kind` is the value of an accelerator label, or the name of a resource.
pub fn gpus_of_kind(kind: &Text, size: &Amounts, labels: &Labels) -> i64 {
    if ACCELERATOR_LABELS.iter().any(|key| labels.get(key) == Some(kind)) { gpus(size) } else { size.get(kind) }
}

impl Quota {
    pub fn amount(&self, amount: i64) -> String {
        match self.unit {
            "memory" => format!("{} of memory", Quantity::from_units(amount >> 20 << 20)),
            unit => crate::words::counted(amount, unit),
        }
    }
}

pub fn quotas(world: &World) -> Vec<Quota> {
    let options = &world.snapshot.options;
    let mut quotas = Vec::new();
    let mut limit = |option: &str, unit, most: Option<i64>, measure: &dyn Fn(&Amounts, &Labels) -> i64| {
        quotas.extend(most.map(|most| quota(world, option, unit, most, measure)));
    };
    limit("maxNodesTotal", "node", options.max_nodes_total.map(i64::from), &|_, _| 1);
    limit("maxCoresTotal", "core", options.max_cores_total.map(i64::from), &|size, _| cores(size));
    limit("maxMemoryTotal", "memory", options.max_memory_total.map(Quantity::units), &|size, _| size.memory());
    limit("maxGpusTotal", "GPU", options.max_gpus_total.map(i64::from), &|size, _| gpus(size));
    for (kind, most) in options.max_gpus_by_type.iter() {
        limit(&format!("maxGpusByType[{kind}]"), "GPU", Some(*most), &|size, labels| gpus_of_kind(kind, size, labels));
    }
    if let Some(most) = options.max_nodes_per_scale_up {
        let starting = world.nodes.iter().filter(|real| matches!(real.standing, Standing::Starting(_))).count();
        let (option, charge) = ("maxNodesPerScaleUp".into(), vec![1; world.groups.len()]);
        quotas.push(Quota { option, unit: "upcoming node", most: most.into(), used: starting as i64, charge });
    }
    quotas
}

fn quota(
    world: &World,
    option: &str,
    unit: &'static str,
    most: i64,
    measure: &dyn Fn(&Amounts, &Labels) -> i64,
) -> Quota {
    let charge: Vec<_> = (world.groups.iter())
        .map(|group| match &group.template {
            Some(template) => measure(&template.capacity, &template.zones[0].labels),
            None => measure(&Amounts::default(), &Labels::default()),
        })
        .collect();
    let real = world.nodes.iter().map(|real| match real.standing {
        Standing::Starting(group) if world.groups[group].template.is_some() => charge[group],
        _ => measure(&Amounts::of(real.node.capacity()), &real.node.metadata.labels),
    });
    let full = world.groups.iter().zip(&charge).map(|(group, charge)| charge.saturating_mul(group.full_nodes()));
    Quota { option: option.into(), unit, most, used: real.chain(full).fold(0, i64::saturating_add), charge }
}
