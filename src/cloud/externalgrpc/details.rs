//! What a server may tell of a group, and need not: its next node, that node's price, and its options.

use std::collections::BTreeMap;
use std::time::Duration;

use super::client::Client;
use super::messages::{
    self, GroupRequest, Nanoseconds, NodeIdentity, OptionsRequest, OptionsResponse, PriceRequest, PriceResponse,
    Quantity, Seconds, TemplateResponse,
};
use crate::cloud::cache::{Cache, Trouble};
use crate::groups::settings::{self, PAUSED, Spelling, TAINTS, apply_own_setting};
use crate::model::api::{DeclareWith, NodeGroup, Options};
use crate::model::k8s::Taint;
use crate::model::k8s::well_known::HOSTNAME;
use crate::model::{DeclaredQuantity, DeclaredResources, HOUR, Text, Time};

const TEMPLATE: &str = "NodeGroupTemplateNodeInfo";
const PRICE: &str = "PricingNodePrice";
const OPTIONS: &str = "NodeGroupGetOptions";
const NANOSECONDS: i64 = 1_000_000_000;

pub struct Details {
    /// A server answers with these, changed where a group differs.
    defaults: messages::Options,
    /// Each holds `None` where the server does not have the method.
    templates: Cache<Option<TemplateResponse>>,
    prices: Cache<Option<PriceResponse>>,
    options: Cache<Option<OptionsResponse>>,
}

impl Details {
    pub fn new(options: &Options) -> Self {
        let scale_down = &options.scale_down;
        let seconds = |count: Option<u32>| count.map(|count| Seconds { seconds: count.into() });
        let nanoseconds = |count: Option<u32>| count.map(|it| Nanoseconds { nanoseconds: i64::from(it) * NANOSECONDS });
        let defaults = messages::Options {
            utilization_threshold: scale_down.utilization_threshold.unwrap_or_default(),
            gpu_utilization_threshold: scale_down.gpu_utilization_threshold.unwrap_or_default(),
            unneeded_until_1_34: nanoseconds(scale_down.unneeded_seconds),
            unready_until_1_34: nanoseconds(scale_down.unready_seconds),
            provision_until_1_34: nanoseconds(options.provision_seconds),
            scales_as_a_whole: false,
            ignores_daemon_sets: scale_down.ignore_daemon_sets,
            unneeded: seconds(scale_down.unneeded_seconds),
            unready: seconds(scale_down.unready_seconds),
            provision: seconds(options.provision_seconds),
        };
        Self { defaults, templates: Cache::for_lists(), prices: Cache::for_lists(), options: Cache::for_lists() }
    }

    pub async fn fill(&self, client: &Client, max_age: Duration, spec: &mut NodeGroup) {
        let id = spec.name.to_string();
        let options_request = OptionsRequest { id: id.clone(), defaults: Some(self.defaults.clone()) };
        let (template, options) = tokio::join!(
            self.templates.get(TEMPLATE, &id, max_age, client.call_optional(TEMPLATE, GroupRequest { id: id.clone() })),
            self.options.get(OPTIONS, &id, max_age, client.call_optional(OPTIONS, options_request)),
        );
        let mut trouble = Trouble::default();
        match trouble.settle(options).as_deref() {
            Some(Some(OptionsResponse { options: Some(options) })) => apply_options(options, &self.defaults, spec),
            Some(_) => {}
            None => spec.scale_down.blocked = "its options cannot be read".into(),
        }
        let template = trouble.settle(template);
        spec.template.incomplete = template.is_none();
        let template = template.as_deref().and_then(Option::as_ref);
        if let Some(node) = template.and_then(|it| it.node.as_ref().or(it.node_until_1_34.as_ref())) {
            let price = self.prices.get(PRICE, &id, max_age, client.call_optional(PRICE, price_request(node))).await;
            // Servers without prices often answer 0 rather than leaving the method out.
            let price = trouble.settle(price).and_then(|it| Some(it.as_ref().as_ref()?.price));
            spec.hourly_cost = price.filter(|price| *price > 0.0 && price.is_finite());
            spec.price_source = if spec.hourly_cost.is_some() { PRICE } else { "" }.into();
            apply_template(node.clone(), spec);
        }
        trouble.report(spec);
    }
}

fn price_request(template: &messages::Node) -> PriceRequest {
    let messages::Metadata { name, labels, annotations } = template.metadata.clone().unwrap_or_default();
    let provider_id = template.spec.clone().unwrap_or_default().provider_id;
    let now = Time::now().unix_millis() / 1000;
    let [start, end] = [now, now + HOUR].map(|seconds| Some(Seconds { seconds }));
    let node = Some(NodeIdentity { provider_id, name, labels, annotations });
    PriceRequest { node, start_until_1_34: start.clone(), end_until_1_34: end.clone(), start, end }
}

/// A time that the answer leaves out stays as the flags have it. Cluster Autoscaler would take it for zero.
fn apply_options(options: &messages::Options, defaults: &messages::Options, spec: &mut NodeGroup) {
    // A server that changes the defaults and returns them also returns, unchanged, the field that it does not know.
    let changed = |default: &Option<Seconds>, present: &Option<Seconds>, earlier: &Option<Nanoseconds>| {
        let times = present.iter().map(|it| it.seconds).chain(earlier.iter().map(|it| it.nanoseconds / NANOSECONDS));
        let mut own = times.filter(|seconds| Some(*seconds) != default.as_ref().map(|it| it.seconds));
        own.next().and_then(|seconds| u32::try_from(seconds).ok())
    };
    let share = |share: f64| Some(share).filter(|share| (0.0..=1.0).contains(share));
    spec.scale_down.utilization_threshold = share(options.utilization_threshold);
    spec.scale_down.gpu_utilization_threshold = share(options.gpu_utilization_threshold);
    spec.scale_down.ignore_daemon_sets = Some(options.ignores_daemon_sets);
    spec.scale_down.unneeded_seconds = changed(&defaults.unneeded, &options.unneeded, &options.unneeded_until_1_34);
    spec.scale_down.unready_seconds = changed(&defaults.unready, &options.unready, &options.unready_until_1_34);
    let provision = changed(&defaults.provision, &options.provision, &options.provision_until_1_34);
    spec.provision_seconds = provision.filter(|seconds| *seconds > 0);
    if options.scales_as_a_whole {
        spec.unusable = "it has zeroOrMaxNodeScaling, and groups are only scaled node by node".into();
    }
}

fn apply_template(node: messages::Node, spec: &mut NodeGroup) {
    let (metadata, status) = (node.metadata.unwrap_or_default(), node.status.unwrap_or_default());
    let resources = |amounts: &BTreeMap<String, Quantity>| -> DeclaredResources {
        amounts.iter().map(|(name, it)| (name.as_str(), DeclaredQuantity(it.text.as_str().into()))).collect()
    };
    let taints = node.spec.unwrap_or_default().taints.into_iter();
    let taints =
        taints.map(|it| Taint { key: it.key.into(), value: it.value.into(), effect: it.effect.as_str().into() });
    // The template's host name is made up, often anew for each answer.
    let labels = metadata.labels.into_iter().filter(|(key, _)| key != HOSTNAME);

    let template = &mut spec.template;
    template.labels = labels.map(|(key, value)| (key, Text::from(value))).collect();
    // On the wire, a server that leaves the taints out looks like one that declares none.
    template.taints = Some(taints.collect::<Vec<_>>()).filter(|taints| !taints.is_empty());
    template.capacity = resources(&status.capacity);
    template.allocatable =
        resources(if status.allocatable.is_empty() { &status.capacity } else { &status.allocatable });
    spec.declare_with = DeclareWith {
        label: "add the label {key}={value} to the gRPC server's template node".into(),
        taint: "add them to the gRPC server's template node".into(),
        no_taints: format!("give the gRPC server's template node the annotation {TAINTS}=none").into(),
        resource: "add {key} to the allocatable of the gRPC server's template node".into(),
        ..DeclareWith::default()
    };
    spec.paused = settings::pause(&format!("annotation {PAUSED}"), metadata.annotations.get(PAUSED).map(|it| &**it));
    for (key, value) in &metadata.annotations {
        let problem = apply_own_setting(Spelling::Slashes, key, value.trim(), spec).err();
        spec.warnings.extend(problem.map(|problem| format!("annotation {key}={value:.200} {problem}").into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(options: messages::Options) -> NodeGroup {
        let mut spec = NodeGroup::default();
        let defaults = messages::Options { unready: Some(Seconds { seconds: 1200 }), ..Default::default() };
        apply_options(&options, &defaults, &mut spec);
        spec
    }

    #[test]
    fn a_time_is_read_from_the_field_that_was_changed_and_is_not_zero_if_it_is_left_out() {
        let spec = applied(messages::Options {
            unneeded: Some(Seconds { seconds: 60 }),
            unready: Some(Seconds { seconds: 1200 }),
            unready_until_1_34: Some(Nanoseconds { nanoseconds: 90 * NANOSECONDS }),
            ..messages::Options::default()
        });
        let times = [spec.scale_down.unneeded_seconds, spec.scale_down.unready_seconds, spec.provision_seconds];
        assert_eq!(times, [Some(60), Some(90), None]);
    }

    #[test]
    fn a_group_that_scales_only_as_a_whole_is_refused() {
        assert!(!applied(messages::Options { scales_as_a_whole: true, ..Default::default() }).unusable.is_empty());
    }
}
