//! From a launch template and an instance type to the node that the kubelet will report, by the EKS images' defaults.

use std::sync::Arc;

use super::ec2::{Image, InstanceType, LaunchData, Mapping, Requirements};
use crate::cloud::expected_node::{ExpectedNode, GIBIBYTE, MEBIBYTE, least_of, usual_reserved_millicores};
use crate::model::Quantity;
use crate::model::api::DeclaredTemplate;
use crate::model::k8s::well_known::{PODS, STORAGE};

/// With requirements in place of a type, the smallest type that has them decides, and this is what a `large` holds.
const FEWEST_PODS: i64 = 29;

/// One kind of machine that a group may launch.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub data: LaunchData,
    /// `None` when `data` has requirements instead.
    pub instance_type: Option<Arc<InstanceType>>,
    pub image: Option<Arc<Image>>,
}

/// What EKS adds about a managed group.
#[derive(Clone, Debug, Default)]
pub struct Managed {
    pub ami_type: String,
    pub disk_gibibytes: Option<i64>,
}

pub fn template(launches: &[Launch], managed: Option<&Managed>) -> DeclaredTemplate {
    least_of(launches.iter().map(|launch| expected(launch, managed)), "ebs.csi.aws.com")
}

fn expected(launch: &Launch, managed: Option<&Managed>) -> ExpectedNode {
    let data = &launch.data;
    let kind = launch.instance_type.as_deref();
    let image = launch.image.as_deref();
    let ami_type = managed.map_or("", |managed| &managed.ami_type);
    let is_windows = match ami_type {
        // Only Linux has a /dev/xvda. Where the signs disagree, the usual system is the safer guess.
        "" | "CUSTOM" => {
            image.is_some_and(|image| image.platform.eq_ignore_ascii_case("windows"))
                && data.block_device_mapping_set.item.iter().all(|disk| disk.device_name != "/dev/xvda")
        }
        _ => ami_type.starts_with("WINDOWS"),
    };
    let is_bottlerocket =
        ami_type.starts_with("BOTTLEROCKET") || image.is_some_and(|image| image.name.starts_with("bottlerocket"));
    let architectures = kind.map(|it| it.processor_info.supported_architectures.item.as_slice());
    let architectures = architectures.or(image.map(|it| std::slice::from_ref(&it.architecture))).unwrap_or_default();
    let arch = [("x86_64", "amd64"), ("arm64", "arm64")]
        .into_iter()
        .find(|(ec2, _)| architectures.iter().any(|it| it.starts_with(ec2)));

    let os = if is_windows { "windows" } else { "linux" };
    let mut expected = ExpectedNode::new(os, arch.map(|(_, name)| name), kind.map(|it| it.instance_type.as_str()));

    let least = data.instance_requirements.clone().unwrap_or_default();
    let set_cores =
        data.cpu_options.core_count.zip(data.cpu_options.threads_per_core).map(|(cores, threads)| cores * threads);
    let cores = set_cores.or(kind.map(|it| it.v_cpu_info.default_v_cpus)).unwrap_or(least.v_cpu_count.min);
    let mebibytes = kind.map_or(least.memory_mi_b.min, |it| it.memory_info.size_in_mi_b);
    let addressable = kind.map_or(FEWEST_PODS, |kind| addressable_pods(kind, is_windows));
    let is_capped = !matches!(ami_type, "" | "CUSTOM");
    let pods = addressable.min(if !is_capped {
        i64::MAX
    } else if cores < 30 {
        110
    } else {
        250
    });
    // The kernel keeps up to 7.5%. Amazon Linux reserves by the addressable pods even where fewer are allowed.
    let visible = (mebibytes - if arch.is_some_and(|(_, it)| it == "arm64") { 64 } else { 0 }) * 925 / 1000;
    let reserved = 255 + 11 * if is_bottlerocket { pods } else { addressable } + 100;
    expected.set_cpu(cores, usual_reserved_millicores(cores));
    expected.set_memory(mebibytes, visible - reserved);
    expected.offer(PODS, pods);
    if let Some(disk) = disk_gibibytes(launch, managed, is_bottlerocket) {
        // The file system takes about 2%, eviction keeps 10% free, and the kubelet reserves 1 GiB.
        let usable = disk * GIBIBYTE / 1000 * 882 - GIBIBYTE;
        expected.offer(STORAGE, usable / MEBIBYTE * MEBIBYTE);
    }
    if kind.is_none() {
        expected.allocatable.extend(required_device(&least).map(|(name, count)| (name, Quantity::from_units(count))));
    }
    if let Some(kind) = kind {
        expected.allocatable.extend(
            devices(kind).filter(|(_, count)| *count > 0).map(|(name, count)| (name, Quantity::from_units(count))),
        );
        let own_disks = data.block_device_mapping_set.item.iter().filter(|it| it.ebs.is_some()).count().max(1) as i64;
        let network_card = i64::from(kind.ebs_info.attachment_limit_type == "shared");
        expected.volumes = kind.ebs_info.maximum_ebs_attachments.map(|most| (most - own_disks - network_card).max(0));
    }
    expected.describe_gpus(kind.map_or("", |kind| &kind.instance_type));
    expected
}

fn addressable_pods(kind: &InstanceType, is_windows: bool) -> i64 {
    let network = &kind.network_info;
    let card =
        network.network_cards.item.iter().find(|card| card.network_card_index == network.default_network_card_index);
    let interfaces = card.map_or(network.maximum_network_interfaces, |card| card.maximum_network_interfaces);
    let per_interface = (network.ipv4_addresses_per_interface - 1).max(0);
    if is_windows { per_interface } else { interfaces * per_interface + 2 }
}

fn devices(kind: &InstanceType) -> impl Iterator<Item = (&'static str, i64)> {
    let gpus = kind.gpu_info.gpus.item.iter().filter_map(|gpu| {
        let name = match gpu.manufacturer.to_lowercase().as_str() {
            "nvidia" => "nvidia.com/gpu",
            "amd" => "amd.com/gpu",
            "habana" => "habana.ai/gaudi",
            _ => return None,
        };
        // A share of a GPU has a count of 0, and shows as one.
        Some((name, if gpu.count > 0 { gpu.count } else { gpu.logical_gpu_count }))
    });
    let neurons = kind.neuron_info.neuron_devices.item.iter();
    gpus.chain(neurons.flat_map(|it| {
        [("aws.amazon.com/neuron", it.count), ("aws.amazon.com/neuroncore", it.count * it.core_info.count)]
    }))
}

/// The device that every type with these requirements has. Unless they say otherwise, it is taken to be NVIDIA's GPU.
fn required_device(requirements: &Requirements) -> Option<(&'static str, i64)> {
    let types: Vec<_> = requirements.accelerator_type_set.item.iter().map(String::as_str).collect();
    let makers: Vec<_> = requirements.accelerator_manufacturer_set.item.iter().map(String::as_str).collect();
    let name = match (&makers[..], &types[..]) {
        (["nvidia"], _) | ([], [] | ["gpu"]) => "nvidia.com/gpu",
        (["amd"], ["gpu"] | []) => "amd.com/gpu",
        (["amazon-web-services"], _) | ([], ["inference"]) => "aws.amazon.com/neuron",
        _ => return None,
    };
    let count = requirements.accelerator_count.min.max(i64::from(!types.is_empty() || !makers.is_empty()));
    (count > 0).then_some((name, count))
}

/// The disk that holds pods' files: the root, except on Bottlerocket.
fn disk_gibibytes(launch: &Launch, managed: Option<&Managed>, is_bottlerocket: bool) -> Option<i64> {
    let size = |mappings: &[Mapping], device: &str| {
        mappings.iter().find(|it| it.device_name == device)?.ebs.as_ref()?.volume_size
    };
    let own = &launch.data.block_device_mapping_set.item;
    let image = launch.image.as_deref();
    let root = image.map(|image| image.root_device_name.as_str());
    // Either name means the first disk.
    let devices =
        if is_bottlerocket { vec!["/dev/xvdb"] } else { root.into_iter().chain(["/dev/xvda", "/dev/sda1"]).collect() };
    let from_image = || size(&image?.block_device_mapping.item, devices[0]);
    devices.iter().find_map(|device| size(own, device)).or(managed.and_then(|it| it.disk_gibibytes)).or_else(from_image)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::k8s::well_known::{ARCH, CPU, INSTANCE_TYPE, MEMORY, OS};

    fn launch(name: &str, cores: i64, mebibytes: i64, interfaces: i64, addresses: i64, extra: &str) -> Launch {
        let kind = format!(
            "<item><instanceType>{name}</instanceType><vCpuInfo><defaultVCpus>{cores}</defaultVCpus></vCpuInfo>
             <memoryInfo><sizeInMiB>{mebibytes}</sizeInMiB></memoryInfo>
             <processorInfo><supportedArchitectures><item>i386</item><item>x86_64</item></supportedArchitectures></processorInfo>
             <networkInfo><maximumNetworkInterfaces>64</maximumNetworkInterfaces>
               <networkCards><item><maximumNetworkInterfaces>{interfaces}</maximumNetworkInterfaces></item></networkCards>
               <ipv4AddressesPerInterface>{addresses}</ipv4AddressesPerInterface></networkInfo>{extra}</item>"
        );
        let disks = "<data><blockDeviceMappingSet>
            <item><deviceName>/dev/xvda</deviceName><ebs><volumeSize>50</volumeSize></ebs></item>
            <item><deviceName>/dev/xvdb</deviceName><ebs><volumeSize>200</volumeSize></ebs></item>
            </blockDeviceMappingSet></data>";
        let instance_type = Some(Arc::new(quick_xml::de::from_str(&kind).unwrap()));
        Launch { data: quick_xml::de::from_str(disks).unwrap(), instance_type, image: None }
    }

    fn amounts<const N: usize>(template: &DeclaredTemplate, names: [&str; N]) -> [String; N] {
        names.map(|name| template.allocatable.get(name).map(|it| it.0.to_string()).unwrap_or_default())
    }

    #[test]
    fn estimates_stay_just_below_real_nodes() {
        // Real nodes report 7078Mi and 124409Mi, and 44987Mi of storage for 50 GiB.
        let small = template(&[launch("t3.large", 2, 8192, 3, 12, "")], None);
        assert_eq!(amounts(&small, [CPU, MEMORY, PODS, STORAGE]), ["1930m", "6837Mi", "35", "44134Mi"]);
        assert_eq!((small.labels.get(ARCH).unwrap().as_str(), small.mixed), ("amd64", false));
        let managed = Managed { ami_type: "AL2023_x86_64_STANDARD".into(), ..Managed::default() };
        let large = template(&[launch("r5.4xlarge", 16, 131_072, 8, 30, "")], Some(&managed));
        assert_eq!(amounts(&large, [CPU, MEMORY, PODS]), ["15890m", "118312Mi", "110"]);
    }

    #[test]
    fn bottlerocket_keeps_pods_on_its_second_disk() {
        let managed = Managed { ami_type: "BOTTLEROCKET_x86_64".into(), ..Managed::default() };
        assert_eq!(
            amounts(&template(&[launch("t3.large", 2, 8192, 3, 12, "")], Some(&managed)), [STORAGE]),
            ["179609Mi"]
        );
    }

    #[test]
    fn requirements_promise_the_accelerators_that_they_ask_for() {
        let count = "<acceleratorCount><min>4</min></acceleratorCount>";
        let gpu = "<acceleratorTypeSet><item>gpu</item></acceleratorTypeSet>";
        let maker = |names: &str| format!("<acceleratorManufacturerSet>{names}</acceleratorManufacturerSet>");
        let cases = [
            (String::new(), ["", ""]),
            (format!("{count}{gpu}{}", maker("<item>nvidia</item>")), ["4", ""]),
            (count.to_owned(), ["4", ""]),
            (format!("{gpu}{}", maker("<item>amd</item>")), ["", "1"]),
            (format!("{count}{}", maker("<item>amd</item><item>nvidia</item>")), ["", ""]),
        ];
        for (wanted, expected) in cases {
            let data =
                quick_xml::de::from_str(&format!("<data><instanceRequirements>{wanted}</instanceRequirements></data>"));
            let template = template(&[Launch { data: data.unwrap(), ..Launch::default() }], None);
            assert_eq!(amounts(&template, ["nvidia.com/gpu", "amd.com/gpu"]), expected, "{wanted}");
        }
    }

    #[test]
    fn a_mix_promises_only_what_all_types_have() {
        let share = "<gpuInfo><gpus><item><manufacturer>NVIDIA</manufacturer><count>0</count><logicalGpuCount>1</logicalGpuCount></item></gpus></gpuInfo>";
        let gpu = launch("g6f.large", 2, 8192, 2, 10, share);
        assert_eq!(amounts(&template(std::slice::from_ref(&gpu), None), ["nvidia.com/gpu"]), ["1"]);
        let mix = template(&[launch("c5.xlarge", 4, 8192, 4, 15, ""), gpu], None);
        assert_eq!(amounts(&mix, [CPU, MEMORY, PODS, "nvidia.com/gpu"]), ["1930m", "6584Mi", "20", ""]);
        assert!(mix.mixed && !mix.labels.contains(INSTANCE_TYPE) && mix.labels.contains(OS));
    }
}
