//! Checks that a group's declared values make sense.

use std::sync::LazyLock;

use crate::model::api::{NodeGroup, limits};
use crate::model::k8s::Effect;
use crate::model::{DeclaredResources, Quantity, ResourceList, Text};

/// No node costs this much an hour, and sums of such prices stay finite.
const HIGHEST_COST: f64 = 1e12;

pub struct Declaration<'a> {
    pub spec: &'a NodeGroup,
    pub allocatable: ResourceList,
    pub capacity: ResourceList,
}

impl<'a> Declaration<'a> {
    /// In place of one that makes no sense, of which no value may be used: any could be past its limit.
    pub fn nothing() -> Self {
        static EMPTY: LazyLock<NodeGroup> = LazyLock::new(NodeGroup::default);
        Self { spec: &EMPTY, allocatable: ResourceList::default(), capacity: ResourceList::default() }
    }

    pub fn check(spec: &'a NodeGroup) -> Result<Self, String> {
        if !spec.unusable.is_empty() {
            return Err(spec.unusable.to_string());
        }
        let sizes = [
            ("minSize", spec.min_size),
            ("maxSize", spec.max_size),
            ("targetSize", spec.target_size.unwrap_or(0)),
            ("fullNodes", spec.full_nodes),
        ];
        let volume_limits = spec.template.volume_limits.iter().map(|(_, limit)| ("a volume limit", *limit));
        if let Some((field, size)) = sizes.into_iter().chain(volume_limits).find(|(_, size)| *size < 0) {
            return Err(format!("{field} is negative ({size})"));
        }
        if spec.min_size > spec.max_size {
            return Err(format!("minSize {} is above maxSize {}", spec.min_size, spec.max_size));
        }
        for (field, cost) in [
            ("hourlyCost", spec.hourly_cost),
            ("costFactor", spec.cost_factor),
            ("coreCost", spec.core_cost),
            ("memoryCost", spec.memory_cost),
            ("acceleratorCost", spec.accelerator_cost),
        ] {
            if let Some(cost) = cost.filter(|cost| !(0.0..=HIGHEST_COST).contains(cost)) {
                return Err(format!("{field} is {cost:?}, not between 0 and {HIGHEST_COST:e}"));
            }
        }
        if spec.zones.len() > limits::ZONES || spec.zones.iter().any(|zone| zone.is_empty()) {
            return Err(format!("zones must be at most {} names, none of them empty", limits::ZONES));
        }
        let devices = &spec.template.devices;
        let count: u64 = devices.iter().map(|it| u64::from(it.count)).sum();
        if count > limits::DECLARED_DEVICES || devices.iter().any(|it| it.count == 0 || it.driver.is_empty()) {
            return Err(format!(
                "devices each need a driver and a count, and may be {} in all",
                limits::DECLARED_DEVICES
            ));
        }
        let partial = spec.template.some_taints.iter().chain(&spec.template.initial_taints);
        for taint in spec.template.taints.iter().flatten().chain(partial) {
            if taint.key.is_empty() || matches!(taint.effect, Effect::Unset | Effect::Other(_)) {
                return Err(format!("taint \"{taint}\" needs a key, and NoSchedule, NoExecute or PreferNoSchedule"));
            }
        }
        let allocatable = quantities("allocatable", &spec.template.allocatable)?;
        Ok(Self { spec, allocatable, capacity: quantities("capacity", &spec.template.capacity)? })
    }
}

fn quantities(field: &str, declared: &DeclaredResources) -> Result<ResourceList, String> {
    let parse = |name: &Text, text: &Text| match text.parse::<Quantity>() {
        Ok(quantity) if quantity.is_negative() => Err(format!("{field} {name} is negative ({quantity})")),
        Ok(quantity) => Ok((name.clone(), quantity)),
        Err(error) => Err(format!("{field} {name}: {error}")),
    };
    declared.iter().map(|(name, quantity)| parse(name, &quantity.0)).collect()
}
