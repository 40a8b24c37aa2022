//! What one node of a group costs.

use crate::fit::Amounts;
use crate::machines::aws_prices;
use crate::machines::instance_types::mean_list_price;
use crate::model::Text;
use crate::model::api::{NodeGroup, PriceReport};

// For a group that declares no prices of its own. They are dollars an hour, but only their ratios decide a plan.
const DEFAULT_CORE_COST: f64 = 0.034;
const DEFAULT_GIBIBYTE_COST: f64 = 0.0036;
const DEFAULT_ACCELERATOR_COST: f64 = 0.45;

#[derive(Clone, Debug, Default)]
pub struct Price {
    pub hourly: f64,
    pub origin: PriceReport,
}

impl Price {
    /// The declared price, or else an estimate by the node's instance type, or else one from its capacity.
    pub fn of(spec: &NodeGroup, instance_type: Option<&Text>, capacity: &Amounts) -> Self {
        if let Some(hourly) = spec.hourly_cost {
            let source = if spec.price_source.is_empty() { "declared".into() } else { spec.price_source.clone() };
            return Self {
                hourly,
                origin: PriceReport { source, as_of: spec.priced_at, is_estimate: spec.price_is_estimate },
            };
        }
        let estimate = |hourly: f64, source: &str, as_of| Self {
            hourly: hourly * spec.cost_factor.unwrap_or(1.0),
            origin: PriceReport { source: source.into(), as_of, is_estimate: true },
        };
        match instance_type.filter(|_| !spec.has_own_rates()).and_then(|name| aws_prices::list_price(name)) {
            Some(listed) => estimate(listed.hourly, listed.source, listed.as_of),
            None => estimate(by_capacity(spec, capacity), "CPU, memory and accelerators", None),
        }
    }
}

/// What a node costs, as a multiple of the mean price of the template's types.
pub fn relative_price(spec: &NodeGroup, own: (&Text, &Amounts), template: (&[Text], &Amounts)) -> f64 {
    let by_table = mean_list_price(std::slice::from_ref(own.0)).zip(mean_list_price(template.0));
    // The capacity of a mixed group's template is the least of its types', which its price is not for.
    let by_size =
        || if template.0.len() > 1 { (1.0, 1.0) } else { (by_capacity(spec, own.1), by_capacity(spec, template.1)) };
    let (own, template) = by_table.unwrap_or_else(by_size);
    if template > 0.0 { own / template } else { 1.0 }
}

/// To a millionth, which hides the noise of floating-point sums.
pub fn rounded(cost: f64) -> f64 {
    (cost * 1e6).round() / 1e6
}

fn by_capacity(spec: &NodeGroup, capacity: &Amounts) -> f64 {
    let cores = spec.core_cost.unwrap_or(DEFAULT_CORE_COST) * capacity.cpu() as f64 / 1000.0;
    let memory = spec.memory_cost.unwrap_or(DEFAULT_GIBIBYTE_COST) * capacity.memory() as f64 / f64::from(1 << 30);
    let accelerators = spec.accelerator_cost.unwrap_or(DEFAULT_ACCELERATOR_COST) * capacity.accelerator_cards() as f64;
    cores + memory + accelerators
}
