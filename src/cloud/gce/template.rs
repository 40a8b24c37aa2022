//! From an instance template and its machine types to the node that the kubelet will report.

use std::sync::Arc;

use super::api::{MachineType, Mig};
use super::discovery::Place;
use super::group::{described_settings, template_link};
use super::kube_env::{KubeEnv, LIST_NAMES};
use super::launch::Launch;
use crate::groups::settings::{
    Spelling, TAINTS, apply_own_setting, parse_amount, parse_kubelet_taint, set_autoscaling_option,
};
use crate::machines::expected_node::{ExpectedNode, add_labels, add_region, least_of};
use crate::machines::gce::{self, Setup};
use crate::model::api::{DeclareWith, NodeGroup};
use crate::model::k8s::well_known::{CPU, MEMORY, PODS, STORAGE};
use crate::spelling::nearest;

const RESOURCE_LABEL: &str = "clusterautoscaler-nodetemplate-resources.";

pub fn declare(place: &Place, mig: &Mig, launch: &Launch, types: &[Arc<MachineType>], spec: &mut NodeGroup) {
    let env = &launch.kube_env;
    spec.template = least_of(types.iter().map(|kind| expected(launch, kind)));
    spec.template.revision = template_link(mig).into();
    spec.declare_with = hints(launch);
    add_region(&mut spec.template, &place.region().location);
    add_labels(&mut spec.template, env.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())));

    let mut problems = Vec::new();
    let mut note =
        |what: String, result: Result<(), String>| problems.extend(result.err().map(|it| format!("{what} {it}")));
    let mut taints = Vec::new();
    for text in &env.taints {
        note(
            format!("kube-env's taint {text}"),
            parse_kubelet_taint(text).map(|it| taints.push(it)).map_err(String::from),
        );
    }
    // GKE lists all of a pool's taints there. Elsewhere the kubelet may get more.
    match launch.pool() {
        Some(_) => spec.template.taints = Some(taints),
        None => spec.template.some_taints = taints,
    }
    let by_label = env.labels.iter().filter_map(|(key, value)| Some((key.strip_prefix(RESOURCE_LABEL)?, value)));
    for (name, value) in env.resources.iter().map(|(name, value)| (name.as_str(), value)).chain(by_label) {
        note(format!("kube-env's resource {name}={value}"), set_resource(name, value, spec));
    }
    for (option, value) in &env.options {
        note(format!("kube-env's option {option}={value}"), set_autoscaling_option(option, value, spec));
    }
    for (name, meant) in env.names.iter().filter_map(|name| Some((name, nearest(name, LIST_NAMES)?))) {
        note(format!("kube-env's {name}"), Err(format!("is not read. Did you mean {meant}?")));
    }
    let labels = env.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    for (key, value) in labels.chain(described_settings(mig)) {
        note(format!("the setting {key}={value}"), apply_own_setting(Spelling::Slashes, key, value, spec));
    }
    if launch.has_broken_kube_env {
        problems.push("its template's kube-env is not a YAML map, so its labels and taints are unknown".into());
    }
    spec.warnings.extend(problems.into_iter().map(Into::into));
}

fn set_resource(name: &str, value: &str, spec: &mut NodeGroup) -> Result<(), String> {
    spec.template.set_allocatable(name, parse_amount(value)?);
    let meant = nearest(name, [CPU, MEMORY, STORAGE, PODS, "nvidia.com/gpu"]);
    meant.map_or(Ok(()), |meant| Err(format!("looks misspelt. Did you mean {meant}?")))
}

fn hints(launch: &Launch) -> DeclareWith {
    let add =
        |entry: &str, list: &str| format!("add {entry} to {list} in AUTOSCALER_ENV_VARS of its template's kube-env");
    let (label, taint, resource) = match launch.pool() {
        Some(pool) => (
            format!("add the node label {{key}}={{value}} to the GKE pool {pool}"),
            format!("change the node taints of the GKE pool {pool}"),
            format!("add the node label {RESOURCE_LABEL}{{key}}={{value}} to the GKE pool {pool}"),
        ),
        None => (
            add("{key}={value}", "node_labels"),
            add("each taint that they do get", "node_taints"),
            add("{key}={value}", "extended_resources"),
        ),
    };
    let no_taints = format!("add {TAINTS}=none to its description").into();
    DeclareWith {
        label: label.into(),
        taint: taint.into(),
        no_taints,
        resource: resource.into(),
        ..DeclareWith::default()
    }
}

fn expected(launch: &Launch, kind: &MachineType) -> ExpectedNode {
    let env = &launch.kube_env;
    let if_set = |count: u16| (count > 0).then_some(i64::from(count));
    let reserved = env.reserved.iter().flatten();
    let setup = Setup {
        is_pool: launch.pool().is_some(),
        is_windows: env.is_windows,
        is_ubuntu: env.is_ubuntu,
        visible_cores: if_set(launch.features.visible_core_count),
        threads_per_core: if_set(launch.features.threads_per_core),
        max_pods: env.labels.get("cloud.google.com/gke-max-pods-per-node").and_then(|count| count.parse().ok()),
        reserved: reserved.filter_map(|(name, amount)| Some((name.clone(), parse_amount(amount).ok()?))).collect(),
        eviction: env.eviction.clone(),
        boot_disk_gibibytes: launch.boot_disk_gibibytes.filter(|_| !env.blocks_boot_disk),
        local_ssds: env.local_ssds,
        shares_of_a_gpu: Some(shares_of_a_gpu(env)).filter(|shares| *shares > 1),
    };
    gce::expected(&launch.machine(kind), &setup)
}

/// How many `nvidia.com/gpu` GKE makes of one card.
fn shares_of_a_gpu(env: &KubeEnv) -> i64 {
    let label = |name: &str| env.labels.get(&format!("cloud.google.com/gke-{name}"));
    let clients = label("max-shared-clients-per-gpu").and_then(|count| count.parse::<u8>().ok()).map_or(1, i64::from);
    // A card has seven slices, of which a partition such as `2g.10gb` takes two. Its memory may allow fewer partitions.
    let partitions = label("gpu-partition-size").map_or(1, |size| match size.split_once("g.") {
        Some(("1", "20gb" | "35gb" | "45gb" | "47gb")) => 4,
        Some(("1", _)) => 7,
        Some(("2", _)) => 3,
        Some(("3", _)) => 2,
        _ => 1,
    });
    clients.max(1) * partitions
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::gce::api::Accelerator;

    fn room(kube_env: &str, name: &str, guest_cpus: u16, memory_mb: u32) -> [String; 4] {
        let kube_env = KubeEnv::parse(&format!("AUTOSCALER_ENV_VARS: {kube_env}")).unwrap();
        let mut launch = Launch { kube_env, boot_disk_gibibytes: Some(100), ..Launch::default() };
        let card = Accelerator { accelerator_type: "nvidia-l4".into(), accelerator_count: 1 };
        launch.accelerators = Vec::from_iter(name.starts_with("g2").then_some(card));
        let accelerators = launch.accelerators.clone();
        let kind = MachineType { name: name.into(), guest_cpus, memory_mb, accelerators, ..MachineType::default() };
        let node = expected(&launch, &kind);
        [CPU, MEMORY, STORAGE, "nvidia.com/gpu"]
            .map(|it| node.allocatable.get(it).map(ToString::to_string).unwrap_or_default())
    }

    #[test]
    fn estimates_stay_just_below_real_nodes() {
        let pool = "node_labels=cloud.google.com/gke-nodepool=a";
        // GKE's sample node has 3920m, 13182Mi and 44880Mi.
        assert_eq!(room(pool, "n2-standard-4", 4, 16384), ["3920m", "13084Mi", "44784Mi", ""]);
        assert_eq!(room(pool, "e2-medium", 2, 4096)[0], "940m");
        let shared = format!("{pool},cloud.google.com/gke-max-shared-clients-per-gpu=3");
        assert_eq!(
            [room(pool, "g2-standard-4", 4, 16384), room(&shared, "g2-standard-4", 4, 16384)].map(|it| it[3].clone()),
            ["1", "3"]
        );
        let own = "kube_reserved=cpu=1,memory=1Gi;evictionHard=memory.available=1Gi,nodefs.available=0%";
        assert_eq!(room(own, "n2-standard-4", 4, 16384), ["3", "13798Mi", "96409Mi", ""]);
    }
}
