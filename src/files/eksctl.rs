//! The node groups that eksctl would make of a `ClusterConfig`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::groups::settings::Spelling;
use crate::groups::tags;
use crate::machines::aws::{self, Setup, System};
use crate::machines::expected_node::{add_labels, add_region};
use crate::machines::instance_types;
use crate::machines::table::cost_factor;
use crate::model::api::{DeclareWith, NodeGroup, Snapshot};
use crate::model::k8s::Taint;
use crate::model::{Labels, Map, ResourceList, Text};
use crate::words::listed;

// eksctl's defaults.
const INSTANCE_TYPE: &str = "m5.large";
const NODES: u32 = 2;
const DISK_GIBIBYTES: u32 = 80;

const MANAGED: &str = "managedNodeGroups";
const EKSCTL_GROUP: &str = "alpha.eksctl.io/nodegroup-name";

kubernetes! {
    struct ClusterConfig {
        metadata "metadata": Cluster,
        zones "availabilityZones": Vec<Text>,
        vpc "vpc": Vpc,
        self_managed "nodeGroups": Vec<Group>,
        managed "managedNodeGroups": Vec<Group>,
    }

    struct Cluster {
        name "name": Text,
        region "region": Text,
    }

    struct Vpc {
        subnets "subnets": Subnets,
    }

    /// Each by its zone, or by a name of the user's.
    struct Subnets {
        #[schema(value_type = Object)]
        private "private": Map<Subnet>,
        #[schema(value_type = Object)]
        public "public": Map<Subnet>,
    }

    struct Subnet {
        id "id": Text,
        zone "az": Text,
    }

    struct Group {
        name "name": Text,
        instance_type "instanceType": Text,
        instance_types "instanceTypes": Vec<Text>,
        distribution "instancesDistribution": Distribution,
        instance_selector "instanceSelector": InstanceSelector,
        launch_template "launchTemplate": Option<Unread>,
        spot "spot": bool,
        desired "desiredCapacity": Option<u32>,
        min_size "minSize": Option<u32>,
        max_size "maxSize": Option<u32>,
        zones "availabilityZones": Vec<Text>,
        local_zones "localZones": Vec<Text>,
        subnets "subnets": Vec<Text>,
        is_private "privateNetworking": bool,
        labels "labels": Labels,
        taints "taints": Vec<Taint>,
        tags "tags": Labels,
        image "ami": Text,
        image_family "amiFamily": Text,
        disk_gibibytes "volumeSize": Option<u32>,
        further_disks "additionalVolumes": Vec<Unread>,
        max_pods "maxPodsPerNode": u32,
        kubelet "kubeletExtraConfig": Kubelet,
    }

    struct Distribution {
        instance_types "instanceTypes": Vec<Text>,
        on_demand_base "onDemandBaseCapacity": u32,
        on_demand_percent "onDemandPercentageAboveBaseCapacity": Option<u32>,
    }

    struct InstanceSelector {
        cores "vCPUs": u32,
        memory "memory": Text,
        gpus "gpus": Option<u32>,
        neuron_devices "neuron_devices": Option<u32>,
        architecture "cpuArchitecture": Text,
        allow "allow": Text,
        deny "deny": Text,
    }

    struct Kubelet {
        max_pods "maxPods": u32,
        kube_reserved "kubeReserved": ResourceList,
        system_reserved "systemReserved": ResourceList,
        eviction "evictionHard": Labels,
    }

    /// It matters only whether it is there.
    struct Unread {}
}

/// eksctl takes taints as a list, or as a map of `KEY: VALUE:EFFECT`. This writes each map as a list.
pub fn with_taints_as_lists(mut config: Value) -> Value {
    let groups = config.get_mut("nodeGroups").and_then(Value::as_array_mut).into_iter().flatten();
    for taints in groups.filter_map(|group| group.get_mut("taints")) {
        let taint = |(key, text): (&String, &Value)| {
            let text = text.as_str().unwrap_or_default();
            let (value, effect) = text.rsplit_once(':').unwrap_or(("", text));
            json!({"key": key, "value": value, "effect": effect})
        };
        if let Some(by_key) = taints.as_object() {
            *taints = by_key.iter().map(taint).collect();
        }
    }
    config
}

impl ClusterConfig {
    /// Each with its JSON pointer. What had to be assumed is added to `notes`.
    pub fn node_groups(&self, notes: &mut Vec<String>) -> impl Iterator<Item = (String, NodeGroup)> {
        let self_managed = self.self_managed.iter().enumerate().map(|(index, group)| ("nodeGroups", index, group));
        let managed = self.managed.iter().enumerate().map(|(index, group)| (MANAGED, index, group));
        let all = self_managed.chain(managed);
        all.map(|(field, index, group)| (format!("/{field}/{index}"), self.node_group(group, field == MANAGED, notes)))
    }

    fn node_group(&self, group: &Group, is_managed: bool, notes: &mut Vec<String>) -> NodeGroup {
        let min_size = group.min_size.or(group.desired).unwrap_or(NODES);
        let spot_share = group.spot_share(min_size);
        if let base @ 1.. = group.distribution.on_demand_base {
            let kind = if min_size < base { "on demand" } else { "those above it" };
            notes.push(format!(
                "group {} has an on-demand base of {base}; all its nodes are priced as {kind}",
                group.name
            ));
        }
        let mut spec = NodeGroup {
            name: group.name.clone(),
            min_size: min_size.into(),
            max_size: group.max_size.unwrap_or(group.desired.unwrap_or(min_size).max(1)).into(),
            selector: [(if is_managed { aws::MANAGED_GROUP } else { EKSCTL_GROUP }, group.name.clone())]
                .into_iter()
                .collect(),
            instance_types: group.instance_types(),
            cost_factor: Some(cost_factor(spot_share)),
            zones: self.zones(group),
            declare_with: hints(),
            ..NodeGroup::default()
        };
        if spec.instance_types.is_empty() {
            let cause = "its instanceSelector or launchTemplate is not read, so only its nodes can show its size";
            spec.warnings.push(format!("{cause}; add instanceTypes to plan without them").into());
        }
        spec.template.labels = group.labels.clone();
        spec.template.taints = Some(group.taints.clone());
        let own = [("alpha.eksctl.io/cluster-name", &*self.metadata.name), (EKSCTL_GROUP, &group.name)];
        add_labels(&mut spec.template, own);
        if is_managed {
            add_labels(
                &mut spec.template,
                aws::managed_labels(&group.name, if group.spot { "SPOT" } else { "ON_DEMAND" }),
            );
        } else if spot_share == 0.0 || spot_share == 1.0 {
            add_labels(&mut spec.template, [("node-lifecycle", if spot_share == 0.0 { "on-demand" } else { "spot" })]);
        }
        if !self.metadata.region.is_empty() {
            add_region(&mut spec.template, &self.metadata.region);
        }
        tags::apply(Spelling::Slashes, group.tags.iter().map(|(key, value)| (&**key, &**value)), &mut spec);
        instance_types::resolve(&mut spec, &group.setup(is_managed));
        spec
    }

    fn zones(&self, group: &Group) -> Vec<Text> {
        let region = &self.metadata.region;
        let Subnets { private, public } = &self.vpc.subnets;
        let subnets = if group.is_private { private } else { public };
        let is_used = |name: &Text, subnet: &Subnet| {
            group.subnets.is_empty() || group.subnets.contains(name) || group.subnets.contains(&subnet.id)
        };
        let zones_of_subnets: BTreeSet<_> = (subnets.iter().filter(|(name, subnet)| is_used(name, subnet)))
            .map(|(name, subnet)| if subnet.zone.is_empty() { name } else { &subnet.zone })
            .filter(|zone| zone.starts_with(region.as_str()))
            .cloned()
            .collect();
        let choices = [&group.zones, &group.local_zones, &Vec::from_iter(zones_of_subnets), &self.zones];
        choices.into_iter().find(|zones| !zones.is_empty()).cloned().unwrap_or_default()
    }
}

/// eksctl picks three zones at random for a cluster that names none. A group's Nodes show which, if the input has any.
/// `zoneless` are such groups, each with its region. Returns a note if it had to guess.
pub fn assume_zones(zoneless: &[(Text, Text)], snapshot: &mut Snapshot) -> Option<String> {
    let nodes = &snapshot.nodes;
    let has_nodes = |group: &NodeGroup| nodes.each().any(|node| node.metadata.labels.includes(&group.selector));
    let mut guessed = Vec::new();
    for (name, region) in zoneless {
        if let Some(group) = snapshot.node_groups.iter_mut().find(|it| it.name == *name).filter(|it| !has_nodes(it)) {
            group.zones = ["a", "b", "c"].map(|letter| format!("{region}{letter}").into()).into();
            guessed.push(name);
        }
    }
    let names = listed(&guessed);
    (!guessed.is_empty()).then(|| format!("no zones are named for {names}, so the region's a, b and c are assumed"))
}

fn hints() -> DeclareWith {
    DeclareWith {
        label: "add {key}: {value} to its labels in the eksctl file".into(),
        taint: "correct its taints in the eksctl file".into(),
        no_taints: "remove its taints from the eksctl file".into(),
        resource: "change its instanceTypes or volumeSize in the eksctl file, or add the tag \
                   k8s.io/cluster-autoscaler/node-template/resources/{key}: \"{value}\""
            .into(),
        ..DeclareWith::default()
    }
}

impl Group {
    fn instance_types(&self) -> Vec<Text> {
        let mut names = [self.instance_types.as_slice(), &self.distribution.instance_types].concat();
        let is_chosen_elsewhere =
            self.instance_selector != InstanceSelector::default() || self.launch_template.is_some();
        match self.instance_type.as_str() {
            "" if names.is_empty() && !is_chosen_elsewhere => names.push(INSTANCE_TYPE.into()),
            "" | "mixed" => {}
            name => names.push(name.into()),
        }
        names
    }

    /// The chance that the next node of a group of this size is a spot instance.
    fn spot_share(&self, size: u32) -> f64 {
        if size < self.distribution.on_demand_base {
            return 0.0;
        }
        let on_demand_percent = if self.spot { 0 } else { self.distribution.on_demand_percent.unwrap_or(100) };
        1.0 - f64::from(on_demand_percent.min(100)) / 100.0
    }

    fn setup(&self, is_managed: bool) -> Setup {
        let Kubelet { max_pods, kube_reserved, system_reserved, eviction } = &self.kubelet;
        Setup {
            system: match self.image_family.to_lowercase() {
                family if family.starts_with("bottlerocket") => System::Bottlerocket,
                family if family.starts_with("windows") => System::Windows,
                _ => System::AmazonLinux,
            },
            has_managed_image: is_managed && !self.image.starts_with("ami-"),
            disk_gibibytes: Some(self.disk_gibibytes.unwrap_or(DISK_GIBIBYTES).into()),
            further_disks: self.further_disks.len() as i64,
            max_pods: [self.max_pods, *max_pods].into_iter().find(|pods| *pods > 0).map(i64::from),
            kube_reserved: kube_reserved.clone(),
            system_reserved: system_reserved.clone(),
            memory_eviction: eviction.get("memory.available").cloned(),
        }
    }
}
