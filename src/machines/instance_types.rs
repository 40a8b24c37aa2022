//! Fills in the template and the price of a group that names its instance types.

use std::borrow::Cow;

use super::expected_node::{ExpectedNode, least_of};
use super::table::{ListPrice, mean};
use super::{aws, aws_prices, azure, gce};
use crate::model::api::{DeclaredTemplate, NodeGroup, Snapshot, limits};
use crate::model::k8s::well_known::{CPU, INSTANCE_TYPE, MEMORY, PODS, is_accelerator};
use crate::model::{Quantity, Text};
use crate::spelling::nearest;

/// What the built-in tables know of one instance type.
struct Known {
    node: ExpectedNode,
    price: Option<ListPrice>,
    disk_zone: &'static str,
}

/// The snapshot, with each group's `instanceType` and `instanceTypes` turned into what they stand for.
pub fn resolved(snapshot: &Snapshot) -> Cow<'_, Snapshot> {
    if snapshot.node_groups.iter().all(|group| names(group).is_empty()) {
        return Cow::Borrowed(snapshot);
    }
    let mut snapshot = snapshot.clone();
    snapshot.node_groups.iter_mut().for_each(|group| resolve(group, &aws::Setup::managed()));
    Cow::Owned(snapshot)
}

/// What the group declares itself stays as it is. `on_aws` is the setup of its nodes if their types are EC2's. Doing it again
/// fills only what is still missing.
pub fn resolve(group: &mut NodeGroup, on_aws: &aws::Setup) {
    crate::cancel::check();
    let names = names(group);
    group.instance_type = Text::default();
    group.instance_types.clone_from(&names);
    if names.len() > limits::INSTANCE_TYPES {
        group.unusable =
            format!("it has {} instance types; the limit is {}", names.len(), limits::INSTANCE_TYPES).into();
        return;
    }
    let max_pods = group.template.allocatable.get(PODS).and_then(|pods| pods.0.parse().ok()).map(Quantity::units);
    match names.iter().map(|name| look_up(name, on_aws, max_pods).ok_or(name)).collect::<Result<Vec<_>, _>>() {
        Ok(types) if types.is_empty() => {}
        Ok(types) => declare(types, group),
        Err(unknown) => declare_unknown(unknown, names.len() > 1, group),
    }
}

fn names(group: &NodeGroup) -> Vec<Text> {
    let mut names = group.instance_types.clone();
    names.extend(Some(group.instance_type.clone()).filter(|name| !name.is_empty()));
    for name in &mut names {
        *name = azure::spelling(name).map_or(name.clone(), Text::from);
    }
    names.sort_unstable();
    names.dedup();
    names
}

fn look_up(name: &str, on_aws: &aws::Setup, max_pods: Option<i64>) -> Option<Known> {
    let (node, price, disk_zone) = if let Some(kind) = aws::built_in(name) {
        (aws::expected(&kind, on_aws), aws_prices::list_price(name), aws::DISK_ZONE)
    } else if let Some(size) = azure::built_in(name) {
        (azure::expected(name, &size, &azure::Setup::pool(max_pods)), azure::list_price(name), azure::DISK_ZONE)
    } else {
        let kind = gce::built_in(name)?;
        let mut node = gce::expected(&kind, &gce::Setup::pool());
        kind.pool_labels().for_each(|(key, value)| node.label(key, value));
        (node, kind.list_price(), gce::DISK_ZONE)
    };
    Some(Known { node, price, disk_zone })
}

/// `None` unless the built-in tables have a price for each type.
pub fn mean_list_price(names: &[Text]) -> Option<f64> {
    let price = |name: &Text| {
        aws_prices::list_price(name).or_else(|| azure::list_price(name)).or_else(|| gce::built_in(name)?.list_price())
    };
    mean(names.iter().map(|name| Some(price(name)?.hourly)).collect::<Option<Vec<_>>>()?.into_iter())
}

fn declare(types: Vec<Known>, group: &mut NodeGroup) {
    let prices: Option<Vec<_>> = types.iter().map(|known| known.price).collect();
    let zone_label = types.first().map(|known| Text::new(known.disk_zone));
    let zone_label = zone_label.filter(|key| !group.zones.is_empty() && !group.zone_labels.contains(key));
    group.zone_labels.extend(zone_label);
    let expected = least_of(types.into_iter().map(|known| known.node));
    // A card that is attached to the machine, as on Google's N1, is not in its list price.
    let is_attached = |resource: &str| is_accelerator(resource) && !expected.allocatable.contains(resource);
    if !group.template.allocatable.keys().any(is_attached) {
        declare_price(&prices.unwrap_or_default(), group);
    }
    fill_gaps(&mut group.template, expected);
}

/// The cloud picks among the types, so the price is their mean.
fn declare_price(prices: &[ListPrice], group: &mut NodeGroup) {
    let listed = prices.first().zip(mean(prices.iter().map(|price| price.hourly)));
    if let Some((first, hourly)) = listed.filter(|_| group.hourly_cost.is_none() && !group.has_own_rates()) {
        group.hourly_cost = Some(hourly * group.cost_factor.unwrap_or(1.0));
        group.price_source = first.source.into();
        group.priced_at = first.as_of;
        group.price_is_estimate = true;
    }
}

fn fill_gaps(own: &mut DeclaredTemplate, expected: DeclaredTemplate) {
    own.estimated.extend(expected.estimated.into_iter().filter(|resource| !own.allocatable.contains(resource)));
    // Cards that are shared or partitioned are not the whole cards that the type has.
    let is_as_expected = |resource: &Text| {
        own.allocatable.get(resource).is_none_or(|count| expected.allocatable.get(resource) == Some(count))
    };
    if own.devices.is_empty() {
        own.devices = expected.devices.iter().filter(|devices| is_as_expected(&devices.resource)).cloned().collect();
    }
    own.labels = expected.labels.with(own.labels.entries());
    own.allocatable = expected.allocatable.with(own.allocatable.entries());
    own.capacity = expected.capacity.with(own.capacity.entries());
    own.volume_limits = expected.volume_limits.with(own.volume_limits.entries());
    own.mixed |= expected.mixed;
}

/// A type can be newer than the tables, so a group that tells its size in another way stays usable.
fn declare_unknown(name: &Text, is_mixed: bool, group: &mut NodeGroup) {
    let template = &mut group.template;
    template.mixed |= is_mixed;
    if !is_mixed && !template.labels.contains(INSTANCE_TYPE) {
        template.labels = template.labels.with([(INSTANCE_TYPE.into(), name.clone())]);
    }
    if template.allocatable.contains(CPU) && template.allocatable.contains(MEMORY) {
        return;
    }
    let problem = describe_unknown(name);
    let may_have_members = !group.instances.is_empty() || !group.selector.is_empty();
    if may_have_members && !group.warnings.contains(&problem) {
        group.warnings.push(problem);
    } else if !may_have_members && group.unusable.is_empty() {
        group.unusable = problem;
    }
}

fn describe_unknown(name: &Text) -> Text {
    let azure_names: Vec<_> = azure::built_in_names().collect();
    let known = azure_names.iter().map(String::as_str);
    let meant = nearest(name, known.chain(aws::built_in_names().chain(gce::built_in_names()).map(|name| name as &str)));
    let advice = match meant {
        Some(meant) => format!("the nearest is {meant:?}"),
        None => "give its cpu and memory in template.allocatable".into(),
    };
    format!("instance type {name:?} is not in the built-in tables; {advice}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_of_the_tables_gives_a_node() {
        let names = aws::built_in_names().chain(gce::built_in_names()).map(String::from).chain(azure::built_in_names());
        let known: Vec<_> =
            names.map(|name| look_up(&name, &aws::Setup::managed(), None).ok_or(name).unwrap()).collect();
        assert!(known.len() > 3000);
        assert!(known.iter().filter(|it| it.price.is_some()).count() > known.len() * 85 / 100);
    }
}
