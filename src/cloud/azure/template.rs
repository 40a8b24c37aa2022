//! From a scale set, its size and its pool to the node that the kubelet will report, by AKS's defaults.

use super::api::{Pool, ScaleSet, entries};
use super::group::DISK_ZONE;
use super::sizes::Size;
use crate::cloud::expected_node::{ExpectedNode, MEBIBYTE, add_labels, add_region, least_of};
use crate::cloud::settings::{Spelling, parse_kubelet_taint};
use crate::cloud::tags;
use crate::model::api::NodeGroup;
use crate::model::k8s::well_known::{PODS, STORAGE, ZONE};
use crate::model::k8s::{Effect, Taint};

const USUAL_PODS: i64 = 110;
const SPOT: &str = "kubernetes.azure.com/scalesetpriority";

pub fn declare(set: &ScaleSet, size: Option<&Size>, pool: Option<&Pool>, resource_group: &str, spec: &mut NodeGroup) {
    spec.template = least_of(size.map(|size| expected(set, size, pool)), "disk.csi.azure.com");
    let image = &set.properties.virtual_machine_profile.storage_profile.image_reference;
    spec.template.revision = format!("{} {} {}", set.sku.name, image.id, image.version).trim().into();
    spec.declare_with = tags::hints(Spelling::Underscores);
    add_region(&mut spec.template, &set.location.to_lowercase());
    if set.zones.is_empty() {
        // Such a node's zone is its fault domain.
        let zone = (set.properties.platform_fault_domain_count == 1).then_some((ZONE, "0"));
        add_labels(&mut spec.template, [(DISK_ZONE, "")].into_iter().chain(zone));
    }
    if let Some(name) = set.pool_name() {
        add_what_aks_sets(set, name, resource_group, spec);
    }
    tags::apply(Spelling::Underscores, entries(&set.tags), spec);
    if let Some(pool) = pool {
        add_pool(pool, spec);
    }
}

fn expected(set: &ScaleSet, size: &Size, pool: Option<&Pool>) -> ExpectedNode {
    let os = if set.is_windows() { "windows" } else { "linux" };
    let mut node = ExpectedNode::new(os, Some(if size.is_arm { "arm64" } else { "amd64" }), Some(&set.sku.name));
    let pods = pool.and_then(|pool| pool.properties.max_pods).unwrap_or(USUAL_PODS).clamp(0, 10_000);
    let for_windows = if set.is_windows() { 2048 } else { 0 };
    let reserved = (20 * pods + 50).min(size.mebibytes / 4) + 100 + for_windows;
    node.set_cpu(size.cores, reserved_millicores(size.cores));
    // Real nodes show 2 to 4% less than the size has.
    node.set_memory(size.mebibytes, size.mebibytes * 95 / 100 - reserved);
    node.offer(PODS, pods);
    if let Some(gibibytes) = set.properties.virtual_machine_profile.storage_profile.os_disk.gibibytes {
        node.offer(STORAGE, gibibytes.clamp(0, 1 << 20) * 1024 * 86 / 100 * MEBIBYTE);
    }
    if let Some(resource) = gpu_resource(&set.sku.name).filter(|_| size.accelerators > 0) {
        node.offer(resource, size.accelerators);
        node.describe_gpus(&set.sku.name);
    }
    node.volumes = size.data_disks;
    node
}

/// 60m of the first core, 40m of the second, 20m of the next two, and 10m of each other.
fn reserved_millicores(cores: i64) -> i64 {
    60 + 40 * (cores - 1).clamp(0, 1) + 20 * (cores - 2).clamp(0, 2) + 10 * (cores - 4).max(0)
}

/// Azure counts every accelerator as a GPU, and tells the maker only in the name.
fn gpu_resource(size: &str) -> Option<&'static str> {
    let name = size.to_uppercase();
    let series = name.strip_prefix("STANDARD_")?.get(..2)?;
    let is_amd = name.contains("_MI") || name.contains("_V710") || (series == "NV" && name.ends_with("AS_V4"));
    match series {
        "NG" => Some("amd.com/gpu"),
        "NC" | "ND" | "NV" => Some(if is_amd { "amd.com/gpu" } else { "nvidia.com/gpu" }),
        _ => None,
    }
}

fn add_what_aks_sets(set: &ScaleSet, pool: &str, resource_group: &str, spec: &mut NodeGroup) {
    let template = &mut spec.template;
    let labels =
        [("agentpool", pool), ("kubernetes.azure.com/agentpool", pool), ("kubernetes.azure.com/role", "agent")];
    add_labels(template, labels);
    // AKS shortens a name that is too long for a label.
    add_labels(template, (resource_group.len() <= 63).then_some(("kubernetes.azure.com/cluster", resource_group)));
    if template.allocatable.contains("nvidia.com/gpu") {
        add_labels(template, [("kubernetes.azure.com/accelerator", "nvidia")]);
    }
    if set.is_spot() {
        add_labels(template, [(SPOT, "spot"), ("kubernetes.azure.com/priority", "spot")]);
        template.some_taints.push(Taint { key: SPOT.into(), value: "spot".into(), effect: Effect::NoSchedule });
    }
}

/// Where a tag and the pool speak of one label or taint, the pool is right.
fn add_pool(pool: &Pool, spec: &mut NodeGroup) {
    let Pool { name, properties } = pool;
    let mode = properties.mode.to_lowercase();
    let own = [("kubernetes.azure.com/mode", mode.as_str()), ("kubernetes.azure.com/os-sku", &properties.os_sku)];
    add_labels(&mut spec.template, own.into_iter().filter(|(_, value)| !value.is_empty()));
    add_labels(&mut spec.template, entries(&properties.node_labels));
    let taints = spec.template.taints.get_or_insert_default();
    let mut own_taints = Vec::new();
    for text in &properties.node_taints {
        match parse_kubelet_taint(text) {
            Ok(taint) => own_taints.push(taint),
            Err(problem) => spec.warnings.push(format!("the pool's taint {text} {problem}").into()),
        }
    }
    taints.retain(|tagged| own_taints.iter().all(|own| own.key != tagged.key));
    taints.extend(own_taints);
    spec.declare_with.label = format!("add the label {{key}}={{value}} to the AKS pool {name}").into();
    spec.declare_with.taint = format!("change the taints of the AKS pool {name}").into();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_tells_whose_accelerator_a_size_has() {
        let sizes = ["NC4as_T4_v3", "NV6ads_A10_v5", "NV4as_v4", "ND96isr_MI300X_v5", "NP10s", "D4s_v5"];
        let makers = sizes.map(|size| gpu_resource(&format!("Standard_{size}")).and_then(|it| it.split('.').next()));
        assert_eq!(makers, [Some("nvidia"), Some("nvidia"), Some("amd"), Some("amd"), None, None]);
        assert_eq!([1, 2, 4, 8, 64].map(reserved_millicores), [60, 100, 140, 180, 740]);
    }
}
