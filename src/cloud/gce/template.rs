//! From an instance template and its machine types to the node that the kubelet will report.

use std::sync::Arc;

use super::api::{Accelerator, MachineType, Mig};
use super::discovery::Place;
use super::group::{described_settings, template_link};
use super::kube_env::{KubeEnv, LIST_NAMES};
use super::launch::Launch;
use crate::cloud::expected_node::{
    ExpectedNode, GIBIBYTE, MEBIBYTE, add_labels, add_region, least_of, usual_reserved_millicores,
};
use crate::cloud::settings::{Spelling, apply_own_setting, parse_amount, parse_kubelet_taint, set_autoscaling_option};
use crate::model::Quantity;
use crate::model::api::{DeclareWith, NodeGroup};
use crate::model::k8s::well_known::{CPU, MEMORY, PODS, STORAGE};
use crate::spelling::nearest;

const RESOURCE_LABEL: &str = "clusterautoscaler-nodetemplate-resources.";
const LOCAL_SSD_GIBIBYTES: i64 = 375;
const ARM_FAMILIES: [&str; 4] = ["t2a", "c4a", "n4a", "a4x"];

pub fn declare(place: &Place, mig: &Mig, launch: &Launch, types: &[Arc<MachineType>], spec: &mut NodeGroup) {
    let env = &launch.kube_env;
    spec.template = least_of(types.iter().map(|kind| expected(launch, kind)), "pd.csi.storage.gke.io");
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
    spec.template.allocatable = spec.template.allocatable.with([(name.into(), parse_amount(value)?.into())]);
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
    DeclareWith { label: label.into(), taint: taint.into(), resource: resource.into(), ..DeclareWith::default() }
}

/// Those of the machine type, or else the template's. GKE repeats the former in the template.
pub fn accelerators<'a>(launch: &'a Launch, kind: &'a MachineType) -> &'a [Accelerator] {
    if kind.accelerators.is_empty() { &launch.accelerators } else { &kind.accelerators }
}

pub fn family(kind: &MachineType) -> &str {
    kind.name.split('-').next().map_or("", |first| if first == "custom" { "n1" } else { first })
}

/// The cores that an E2 type with shared cores is billed for. It shows two.
pub fn shared_cores(kind: &MachineType) -> Option<f64> {
    let shares = [("micro", 0.25), ("small", 0.5), ("medium", 1.0)];
    shares.into_iter().find(|(size, _)| family(kind) == "e2" && kind.name.contains(size)).map(|(_, cores)| cores)
}

fn expected(launch: &Launch, kind: &MachineType) -> ExpectedNode {
    let env = &launch.kube_env;
    // kOps says amd64 for every machine.
    let is_arm = kind.architecture == "ARM64" || ARM_FAMILIES.contains(&family(kind)) || env.is_arm;
    let os = if env.is_windows { "windows" } else { "linux" };
    let mut node = ExpectedNode::new(os, Some(if is_arm { "arm64" } else { "amd64" }), Some(&kind.name));
    let cores = visible_cores(launch, kind, is_arm);
    let mebibytes = i64::from(kind.memory_mb);

    let gke_cpu = if shared_cores(kind).is_some() { 1060 } else { usual_reserved_millicores(cores) };
    node.set_cpu(cores, reserved(launch, CPU, Quantity::from_millis(gke_cpu)).millis());
    // The kernel and the firmware keep about 2%, and more of a small machine.
    let visible = (mebibytes * 975 / 1000 - 128) * MEBIBYTE;
    let reserved_memory = reserved(launch, MEMORY, Quantity::from_units(gke_reserved_mebibytes(mebibytes) * MEBIBYTE));
    let for_eviction = eviction(env, "memory.available", visible).unwrap_or(100 * MEBIBYTE);
    node.set_memory(
        mebibytes,
        visible.saturating_sub(reserved_memory.units()).saturating_sub(for_eviction).max(0) / MEBIBYTE,
    );
    let pods = env.labels.get("cloud.google.com/gke-max-pods-per-node").and_then(|count| count.parse().ok());
    node.offer(PODS, pods.unwrap_or(110));
    if let Some(bytes) = storage(launch) {
        node.offer(STORAGE, bytes / MEBIBYTE * MEBIBYTE);
    }
    let cards = accelerators(launch, kind).iter().filter(|it| it.accelerator_type.starts_with("nvidia-"));
    let whole_cards = cards.clone().next().filter(|_| shares_of_a_gpu(env) == 1);
    let cards: i64 = cards.map(|it| i64::from(it.accelerator_count)).sum();
    if cards > 0 {
        node.offer("nvidia.com/gpu", cards * shares_of_a_gpu(env));
    }
    whole_cards.into_iter().for_each(|card| node.describe_gpus(&card.accelerator_type));
    node.volumes = volumes(kind);
    node
}

fn visible_cores(launch: &Launch, kind: &MachineType, is_arm: bool) -> i64 {
    let usual_threads = if is_arm || family(kind) == "t2d" || kind.guest_cpus == 1 { 1 } else { 2 };
    let or = |set: u16, usual: u16| i64::from(if set > 0 { set } else { usual });
    or(launch.features.visible_core_count, kind.guest_cpus / usual_threads)
        * or(launch.features.threads_per_core, usual_threads)
}

/// What `kube-env` declares. Without that, GKE's rule holds in a pool, and elsewhere nothing is known to be reserved.
fn reserved(launch: &Launch, resource: &str, by_gke: Quantity) -> Quantity {
    let declared = launch.kube_env.reserved.as_ref().and_then(|all| parse_amount(all.get(resource)?).ok());
    declared.or(launch.pool().map(|_| by_gke)).unwrap_or_default()
}

fn gke_reserved_mebibytes(mebibytes: i64) -> i64 {
    let steps = [(0, 4, 25), (4, 8, 20), (8, 16, 10), (16, 128, 6), (128, 1 << 30, 2)];
    steps
        .map(|(from, to, percent)| (mebibytes.clamp(from * 1024, to * 1024) - from * 1024) * percent / 100)
        .iter()
        .sum()
}

/// In bytes, from a quantity or a percentage of `total`.
fn eviction(env: &KubeEnv, signal: &str, total: i64) -> Option<i64> {
    let threshold = env.eviction.get(signal)?;
    match threshold.strip_suffix('%') {
        Some(percent) => {
            percent.parse().ok().map(|percent: f64| (total as f64 * percent.clamp(0.0, 100.0) / 100.0) as i64)
        }
        None => parse_amount(threshold).ok().map(Quantity::units),
    }
}

/// In bytes.
fn storage(launch: &Launch) -> Option<i64> {
    let env = &launch.kube_env;
    let (usable, by_gke) = if env.local_ssds > 0 {
        (env.local_ssds * LOCAL_SSD_GIBIBYTES * GIBIBYTE / 100 * 97, (25 + 25 * env.local_ssds).min(100))
    } else {
        let disk = launch.boot_disk_gibibytes.filter(|_| !env.blocks_boot_disk)?;
        // The system's partitions, and the file system's own share.
        let (mebibytes, per_mille) = if env.is_ubuntu { (280, 31) } else { (4352, 16) };
        (
            disk * GIBIBYTE / 1000 * (1000 - per_mille) - mebibytes * MEBIBYTE,
            (disk / 2).min(disk * 35 / 100 + 6).min(100),
        )
    };
    let reserved = reserved(launch, STORAGE, Quantity::from_units(by_gke * GIBIBYTE)).units();
    Some(
        usable
            .saturating_sub(reserved)
            .saturating_sub(eviction(env, "nodefs.available", usable).unwrap_or(usable / 10)),
    )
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

/// The CSI driver allows the newer families fewer than the type says.
fn volumes(kind: &MachineType) -> Option<i64> {
    let is_newer = family(kind).chars().nth(1).is_some_and(|generation| generation >= '4');
    let by_driver = match kind.guest_cpus {
        _ if !is_newer => i64::MAX,
        ..=2 => 7,
        _ => 15,
    };
    (kind.maximum_persistent_disks > 0).then(|| (i64::from(kind.maximum_persistent_disks) - 1).min(by_driver))
}

#[cfg(test)]
mod tests {
    use super::*;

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
