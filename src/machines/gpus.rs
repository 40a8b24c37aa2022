//! What a GPU's driver for resource claims will publish on a machine type, for a group that has no node to show it.

use crate::model::Quantity;
use crate::model::api::DeclaredDevices;
use crate::model::k8s::{Attribute, DeviceAmount};

struct Model {
    product: &'static str,
    architecture: &'static str,
    compute_capability: &'static str,
    mebibytes: i64,
    /// Patterns for EC2's instance types, Azure's sizes and Google Cloud's accelerator types. `*` stands for any text.
    found_in: &'static [&'static str],
}

macro_rules! models {
    ($($product:literal, $architecture:literal, $capability:literal, $mebibytes:literal: $found_in:expr;)*) => {
        &[$(Model {
            product: $product,
            architecture: $architecture,
            compute_capability: $capability,
            mebibytes: $mebibytes,
            found_in: &$found_in,
        }),*]
    };
}

/// The names and the memory are those that `nvidia-smi` reports.
const MODELS: &[Model] = models! {
    "Tesla T4", "Turing", "7.5.0", 15_360: ["g4dn.*", "standard_nc*_t4_v3", "nvidia-tesla-t4"];
    "NVIDIA T4G", "Turing", "7.5.0", 15_360: ["g5g.*"];
    "Tesla V100-SXM2-16GB", "Volta", "7.0.0", 16_384: ["p3.*", "nvidia-tesla-v100"];
    "NVIDIA A10G", "Ampere", "8.6.0", 23_028: ["g5.*"];
    "NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", 40_960: ["p4d.*", "standard_nd96asr_v4", "nvidia-tesla-a100"];
    "NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", 81_920: ["p4de.*", "standard_nd*_a100_v4", "nvidia-a100-80gb"];
    "NVIDIA A100 80GB PCIe", "Ampere", "8.0.0", 81_920: ["standard_nc*_a100_v4"];
    "NVIDIA L4", "Ada Lovelace", "8.9.0", 23_034: ["g6.*", "gr6.*", "nvidia-l4"];
    "NVIDIA L40S", "Ada Lovelace", "8.9.0", 46_068: ["g6e.*"];
    "NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", 81_559: ["p5.*", "standard_nd*_h100_v5", "nvidia-h100-*80gb"];
    "NVIDIA H100 NVL", "Hopper", "9.0.0", 95_830: ["standard_nc*_h100_v5"];
    "NVIDIA H200", "Hopper", "9.0.0", 143_771: ["p5e.*", "p5en.*", "standard_nd*_h200_v5", "nvidia-h200-141gb"];
    "NVIDIA B200", "Blackwell", "10.0.0", 183_359: ["p6-b200.*", "nvidia-b200"];
};

/// Whole GPUs of NVIDIA's. Of an unknown type, only that is declared.
pub fn nvidia(machine_type: &str, count: i64) -> DeclaredDevices {
    let name = machine_type.to_lowercase();
    let matches = |pattern: &&str| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == *pattern,
    };
    let model = MODELS.iter().find(|model| model.found_in.iter().any(matches));
    let attributes = model.into_iter().flat_map(|model| {
        [
            ("productName", Attribute::of_string(model.product)),
            ("architecture", Attribute::of_string(model.architecture)),
            ("cudaComputeCapability", Attribute::of_version(model.compute_capability)),
        ]
    });
    let memory = |model: &Model| DeviceAmount { value: Quantity::from_units(model.mebibytes << 20), policy: None };
    DeclaredDevices {
        driver: "gpu.nvidia.com".into(),
        count: count.try_into().unwrap_or(0),
        attributes: attributes.chain([("type", Attribute::of_string("gpu"))]).collect(),
        capacity: model.map(|model| ("memory", memory(model))).into_iter().collect(),
        resource: "nvidia.com/gpu".into(),
    }
}

/// What holds for either.
pub fn least_of_two(one: DeclaredDevices, other: &DeclaredDevices) -> DeclaredDevices {
    DeclaredDevices {
        count: one.count.min(other.count),
        attributes: one.attributes.entries().filter(|(name, it)| other.attributes.get(name) == Some(it)).collect(),
        capacity: one.capacity.entries().filter(|(name, it)| other.capacity.get(name) == Some(it)).collect(),
        ..one
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(devices: &DeclaredDevices) -> Option<&str> {
        devices.attributes.get("productName")?.string.as_deref()
    }

    #[test]
    fn each_cloud_s_name_tells_the_model() {
        for name in ["p5.48xlarge", "Standard_ND96isr_H100_v5", "nvidia-h100-mega-80gb"] {
            assert_eq!(product(&nvidia(name, 8)), Some("NVIDIA H100 80GB HBM3"), "{name}");
        }
        assert_eq!(product(&nvidia("g6e.xlarge", 1)), Some("NVIDIA L40S"));
        assert_eq!(product(&nvidia("g6f.large", 1)), None);
    }

    #[test]
    fn a_mix_promises_only_what_all_its_types_have() {
        let least = least_of_two(nvidia("g6.12xlarge", 4), &nvidia("g6e.xlarge", 1));
        assert_eq!((least.count, least.capacity.len()), (1, 0));
        assert_eq!(least.attributes.keys().collect::<Vec<_>>(), ["architecture", "cudaComputeCapability", "type"]);
    }
}
