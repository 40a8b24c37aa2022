//! What EC2 tells about launch templates, instance types and images.

use serde::Deserialize;

use super::query::Query;
use crate::cloud::error::CallError;

pub const TEMPLATES: &str = "ec2:DescribeLaunchTemplateVersions";
pub const TYPES: &str = "ec2:DescribeInstanceTypes";
pub const IMAGES: &str = "ec2:DescribeImages";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Items<T> {
    #[serde(default = "Vec::new")]
    pub item: Vec<T>,
}

impl<T> Default for Items<T> {
    fn default() -> Self {
        Self { item: Vec::new() }
    }
}

replies! {
    struct Answer {
        launch_template_version_set: Items<TemplateVersion>,
        instance_type_set: Items<InstanceType>,
        images_set: Items<Image>,
    }

    struct TemplateVersion {
        launch_template_id: String,
        version_number: i64,
        launch_template_data: LaunchData,
    }
    struct LaunchData {
        image_id: String,
        instance_type: String,
        block_device_mapping_set: Items<Mapping>,
        cpu_options: CpuOptions,
        instance_market_options: Market,
        instance_requirements: Option<Requirements>,
    }
    struct Mapping {
        device_name: String,
        ebs: Option<Ebs>,
    }
    struct Ebs {
        volume_size: Option<i64>,
    }
    struct CpuOptions {
        core_count: Option<i64>,
        threads_per_core: Option<i64>,
    }
    struct Market {
        market_type: String,
    }
    struct Requirements {
        v_cpu_count: Range,
        memory_mi_b: Range,
        accelerator_count: Range,
        accelerator_type_set: Items<String>,
        accelerator_manufacturer_set: Items<String>,
    }
    struct Range {
        min: i64,
    }

    struct InstanceType {
        instance_type: String,
        v_cpu_info: CpuInfo,
        memory_info: MemoryInfo,
        processor_info: ProcessorInfo,
        gpu_info: GpuInfo,
        neuron_info: NeuronInfo,
        network_info: NetworkInfo,
        ebs_info: EbsInfo,
    }
    struct CpuInfo {
        default_v_cpus: i64,
    }
    struct MemoryInfo {
        size_in_mi_b: i64,
    }
    struct ProcessorInfo {
        supported_architectures: Items<String>,
    }
    struct GpuInfo {
        gpus: Items<Gpu>,
    }
    struct Gpu {
        name: String,
        manufacturer: String,
        count: i64,
        logical_gpu_count: i64,
    }
    struct NeuronInfo {
        neuron_devices: Items<NeuronDevice>,
    }
    struct NeuronDevice {
        count: i64,
        core_info: Count,
    }
    struct Count {
        count: i64,
    }
    struct NetworkInfo {
        maximum_network_interfaces: i64,
        default_network_card_index: i64,
        network_cards: Items<NetworkCard>,
        ipv4_addresses_per_interface: i64,
    }
    struct NetworkCard {
        network_card_index: i64,
        maximum_network_interfaces: i64,
    }
    struct EbsInfo {
        maximum_ebs_attachments: Option<i64>,
        attachment_limit_type: String,
    }

    struct Image {
        name: String,
        platform: String,
        architecture: String,
        root_device_name: String,
        block_device_mapping: Items<Mapping>,
    }
}

fn only<T>(action: &'static str, name: &str, items: Items<T>) -> Result<T, CallError> {
    items.item.into_iter().next().ok_or_else(|| CallError::not_found(action, name))
}

/// `template` is the name and value of the parameter that identifies it: AWS takes its ID or its name, never both.
pub async fn template_version(
    query: &Query,
    template: (&str, &str),
    version: &str,
) -> Result<TemplateVersion, CallError> {
    let answer: Answer = query.call(TEMPLATES, &[template, ("LaunchTemplateVersion.1", version)]).await?;
    only(TEMPLATES, &format!("version {version} of {}", template.1), answer.launch_template_version_set)
}

/// The ID of the image that a version names by a Systems Manager parameter.
pub async fn resolve_image(query: &Query, version: &TemplateVersion) -> Result<String, CallError> {
    let number = version.version_number.to_string();
    let parameters = [
        ("LaunchTemplateId", &*version.launch_template_id),
        ("LaunchTemplateVersion.1", &number),
        ("ResolveAlias", "true"),
    ];
    let answer: Answer = query.call(TEMPLATES, &parameters).await?;
    let alias = &version.launch_template_data.image_id;
    let image = only(TEMPLATES, alias, answer.launch_template_version_set)?.launch_template_data.image_id;
    if image.starts_with("ami-") { Ok(image) } else { Err(CallError::not_found(TEMPLATES, alias)) }
}

/// One at a time, since one unknown name fails a whole call.
pub async fn instance_type(query: &Query, name: &str) -> Result<InstanceType, CallError> {
    only(TYPES, name, query.call::<Answer>(TYPES, &[("InstanceType.1", name)]).await?.instance_type_set)
}

pub async fn image(query: &Query, id: &str) -> Result<Image, CallError> {
    only(IMAGES, id, query.call::<Answer>(IMAGES, &[("ImageId.1", id)]).await?.images_set)
}
