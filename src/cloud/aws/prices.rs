//! What a group's next node is expected to cost, if it has no price tag.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_autoscaling::types::AutoScalingGroup;

use super::price_list;
use super::query::Query;
use super::template::Launch;
use crate::cloud::prices::{Lookup, PriceCache};
use crate::groups::ec2_prices;
use crate::model::Time;
use crate::model::api::NodeGroup;
use crate::model::k8s::well_known::OS;

/// Spot capacity usually costs 30 to 50% of the on-demand price.
const SPOT_FACTOR: f64 = 0.4;

pub struct Prices {
    query: Arc<Query>,
    on_demand: PriceCache<f64>,
    spot: PriceCache<BTreeMap<String, f64>>,
}

/// Where the parts of one group's price come from.
#[derive(Default)]
struct Origins {
    sources: BTreeSet<&'static str>,
    oldest: Option<Time>,
    is_estimate: bool,
    is_awaited: bool,
}

impl Origins {
    fn note(&mut self, source: &'static str, as_of: Option<Time>) {
        self.sources.insert(source);
        self.oldest = self.oldest.into_iter().chain(as_of).min();
    }

    fn found<T>(&mut self, lookup: Lookup<T>) -> Option<(T, Time)> {
        self.is_awaited |= matches!(lookup, Lookup::Awaited);
        if let Lookup::Found(price, at) = lookup { Some((price, at)) } else { None }
    }
}

impl Prices {
    pub fn new(query: Arc<Query>) -> Self {
        let hour = Duration::from_secs(3600);
        Self { query, on_demand: PriceCache::new(24 * hour), spot: PriceCache::new(hour) }
    }

    /// Returns whether it has ever asked for a price.
    pub async fn settle(&self) -> bool {
        self.on_demand.settle().await | self.spot.settle().await
    }

    /// AWS picks the type and the zone, so the price is the mean of all that it may.
    pub fn declare(&self, launches: &[Launch], spot_share: f64, spec: &mut NodeGroup) {
        let mut origins = Origins::default();
        let price = |launch: &Launch| self.of_type(&launch.data.instance_type, spot_share, spec, &mut origins);
        let prices: Option<Vec<_>> = launches.iter().map(price).collect::<Vec<_>>().into_iter().collect();
        match prices.and_then(|prices| mean(prices.into_iter())) {
            Some(price) => {
                spec.hourly_cost = Some(price);
                spec.price_source = Vec::from_iter(origins.sources).join(", and ").into();
                spec.priced_at = origins.oldest;
                spec.price_is_estimate = origins.is_estimate || launches.len() > 1;
            }
            None => spec.cost_factor = Some(1.0 - spot_share + spot_share * SPOT_FACTOR),
        }
        if origins.is_awaited && spec.scale_down.no_consolidation.is_empty() {
            spec.scale_down.no_consolidation = "its group's price is still being read".into();
        }
    }

    fn of_type(&self, name: &str, spot_share: f64, spec: &NodeGroup, origins: &mut Origins) -> Option<f64> {
        let mut price = 0.0;
        if spot_share < 1.0 {
            price += (1.0 - spot_share) * self.on_demand(name, spec, origins)?;
        }
        if spot_share > 0.0 {
            price += spot_share * self.spot(name, spec, origins)?;
        }
        Some(price)
    }

    /// China's prices are in yuan, which must not be weighed against the table's dollars.
    fn has_price_of(&self, name: &str) -> bool {
        !name.is_empty() && !self.query.region().starts_with("cn-")
    }

    fn on_demand(&self, name: &str, spec: &NodeGroup, origins: &mut Origins) -> Option<f64> {
        let Request { key, query, instance_type, is_windows } = self.request(name, spec);
        let fetch = async move { price_list::on_demand(&query, &instance_type, is_windows).await };
        // GovCloud has no Price List API.
        let is_listed = self.has_price_of(name) && !self.query.region().starts_with("us-gov-");
        if let Some((price, at)) = is_listed.then(|| origins.found(self.on_demand.get(&key, fetch))).flatten() {
            origins.note("AWS Price List", Some(at));
            return Some(price);
        }
        origins.note(ec2_prices::SOURCE, ec2_prices::date());
        origins.is_estimate = true;
        ec2_prices::on_demand(name)
    }

    fn spot(&self, name: &str, spec: &NodeGroup, origins: &mut Origins) -> Option<f64> {
        let Request { key, query, instance_type, is_windows } = self.request(name, spec);
        let fetch = async move { price_list::spot(&query, &instance_type, is_windows).await };
        if let Some((by_zone, at)) =
            self.has_price_of(name).then(|| origins.found(self.spot.get(&key, fetch))).flatten()
            && let Some(price) = mean(spec.zones.iter().filter_map(|zone| by_zone.get(zone.as_str()).copied()))
        {
            origins.note("spot price history", Some(at));
            return Some(price);
        }
        origins.note("spot taken as 40% of on-demand", None);
        origins.is_estimate = true;
        Some(SPOT_FACTOR * self.on_demand(name, spec, origins)?)
    }

    fn request(&self, name: &str, spec: &NodeGroup) -> Request {
        let is_windows = spec.template.labels.get(OS).is_some_and(|os| os == "windows");
        let key = format!("{name}{}", if is_windows { " with Windows" } else { "" });
        Request { key, query: self.query.clone(), instance_type: name.into(), is_windows }
    }
}

/// All that a task needs to read one type's price.
struct Request {
    key: String,
    query: Arc<Query>,
    instance_type: String,
    is_windows: bool,
}

fn mean(prices: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = prices.fold((0.0, 0), |(sum, count), price| (sum + price, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The chance that the group's next node is a spot instance.
pub fn spot_share(asg: &AutoScalingGroup, launches: &[Launch]) -> f64 {
    let of_mix = || {
        let distribution = asg.mixed_instances_policy()?.instances_distribution()?;
        let is_above_base = asg.desired_capacity.unwrap_or(0) >= distribution.on_demand_base_capacity.unwrap_or(0);
        let on_demand = f64::from(distribution.on_demand_percentage_above_base_capacity?) / 100.0;
        (is_above_base && on_demand < 1.0).then_some(1.0 - on_demand)
    };
    let is_spot = launches.iter().any(|launch| launch.data.instance_market_options.market_type == "spot");
    of_mix().unwrap_or(if is_spot { 1.0 } else { 0.0 })
}
