//! Gathers a group's details from EC2, EKS and its scaling activities.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_autoscaling::types::{AutoScalingGroup, InstanceRequirements, LaunchTemplateSpecification};
use aws_sdk_eks::types::{CapacityTypes, Nodegroup};

use super::clients::Clients;
use super::ec2::{self, Ebs, Image, InstanceType, LaunchData, Mapping, TemplateVersion};
use super::prices::{self, Prices};
use super::refreshes::Refreshes;
use super::template::{self, Launch, Managed};
use super::{Discovery, error, group, tags};
use crate::cloud::CloudGroup;
use crate::cloud::cache::{Cache, CacheMiss, Trouble};
use crate::cloud::error::CallError;
use crate::groups::settings::Spelling;
use crate::groups::tags::apply as apply_tags;
use crate::machines::expected_node::{add_labels, add_region};
use crate::model::Text;
use crate::model::api::{LaunchError, NodeGroup};

pub const ACTIVITIES: &str = "autoscaling:DescribeScalingActivities";
pub const CONFIGURATIONS: &str = "autoscaling:DescribeLaunchConfigurations";
pub const NODEGROUPS: &str = "eks:DescribeNodegroup";
/// EC2 reads the parameter behind an image's alias with the caller's rights.
const PARAMETERS: &str = "ssm:GetParameters";
const ALIAS_AGE: Duration = Duration::from_secs(600);
const FOREVER: Duration = Duration::MAX;

pub struct Describer {
    pub clients: Clients,
    pub discovery: Discovery,
    details: Details,
    pub prices: Prices,
    pub refreshes: Refreshes,
}

#[derive(Default)]
struct Details {
    templates: Cache<TemplateVersion>,
    configurations: Cache<LaunchData>,
    types: Cache<InstanceType>,
    /// The images' IDs.
    aliases: Cache<String>,
    images: Cache<Image>,
    managed: Cache<Nodegroup>,
    failures: Cache<Option<LaunchError>>,
}

impl Describer {
    pub fn new(clients: Clients, discovery: Discovery, refreshes: Refreshes) -> Self {
        Self { prices: Prices::new(clients.query.clone()), clients, discovery, refreshes, details: Details::default() }
    }

    pub async fn describe(&self, asg: AutoScalingGroup, max_age: Duration) -> CloudGroup {
        let mut found = group::outline(&asg, self.discovery.bounds(asg.auto_scaling_group_name().unwrap_or_default()));
        if self.discovery.names(&found.spec.name, &found.cluster) {
            found.cluster = Text::default();
        }
        let spec = &mut found.spec;
        let mut trouble = Trouble::default();
        let managed = self.managed_group(&asg, max_age).await.transpose().and_then(|answer| trouble.settle(answer));
        let launches = self.launches(&asg, max_age, &mut trouble).await;
        mark_outdated(&asg, launches.as_deref().unwrap_or_default(), spec);
        let revision = revision(&asg, launches.as_deref().unwrap_or_default());
        let launches: Vec<_> = launches.into_iter().flatten().map(|(launch, _)| launch).collect();
        self.set_template(&asg, &launches, managed.as_deref(), spec);
        spec.template.revision = revision;
        spec.template.incomplete = trouble.leaves_a_gap;

        if spec.unfilled() > 0 {
            spec.launch_error =
                trouble.settle(self.launch_failure(&spec.name).await).and_then(|failure| (*failure).clone());
        }
        if !group::tries_other_zones(&asg) {
            spec.launch_error.iter_mut().for_each(|error| error.zones.clear());
        }
        self.refreshes.mark(&self.clients.reader, max_age, spec).await;
        trouble.report(spec);
        found
    }

    fn set_template(
        &self,
        asg: &AutoScalingGroup,
        launches: &[Launch],
        managed: Option<&Nodegroup>,
        spec: &mut NodeGroup,
    ) {
        let facts = managed.map(|it| Managed {
            ami_type: it.ami_type().map_or("", |ami| ami.as_str()).into(),
            disk_gibibytes: it.disk_size().map(i64::from),
        });
        spec.template = template::template(launches, facts.as_ref());
        add_region(&mut spec.template, self.clients.query.region());
        let zone_id = Some(asg.availability_zone_ids())
            .filter(|ids| ids.len() == 1)
            .map(|ids| ("topology.k8s.aws/zone-id", ids[0].as_str()));
        add_labels(&mut spec.template, zone_id);
        apply_tags(Spelling::Slashes, tags::all(asg), spec);
        if let Some(managed) = managed {
            // EKS does not copy a node group's tags to its Auto Scaling group.
            apply_tags(
                Spelling::Slashes,
                managed.tags().into_iter().flatten().map(|(key, value)| (key.as_str(), value.as_str())),
                spec,
            );
            group::apply_managed(managed, spec);
        }
        if spec.hourly_cost.is_none() {
            let is_spot = managed.and_then(|it| it.capacity_type()) == Some(&CapacityTypes::Spot);
            self.prices.declare(launches, if is_spot { 1.0 } else { prices::spot_share(asg, launches) }, spec);
        }
    }

    pub async fn managed_group(
        &self,
        asg: &AutoScalingGroup,
        max_age: Duration,
    ) -> Result<Option<Arc<Nodegroup>>, CacheMiss<Nodegroup>> {
        let Some((cluster, name)) = tags::get(asg, "eks:cluster-name").zip(tags::get(asg, "eks:nodegroup-name")) else {
            return Ok(None);
        };
        let fetch = async {
            let answer = self.clients.eks.describe_nodegroup().cluster_name(cluster).nodegroup_name(name).send().await;
            let answer = answer.map_err(|it| error::of_sdk(NODEGROUPS, &it))?;
            answer.nodegroup.ok_or_else(|| CallError::unanswered(NODEGROUPS, "the answer is empty"))
        };
        self.details.managed.get(NODEGROUPS, &format!("{cluster}/{name}"), max_age, fetch).await.map(Some)
    }

    pub async fn launch_failure(
        &self,
        group: &str,
    ) -> Result<Arc<Option<LaunchError>>, CacheMiss<Option<LaunchError>>> {
        let fetch = async {
            let answer = self
                .clients
                .reader
                .describe_scaling_activities()
                .auto_scaling_group_name(group)
                .max_records(100)
                .send()
                .await;
            Ok(group::launch_failure(answer.map_err(|it| error::of_sdk(ACTIVITIES, &it))?.activities()))
        };
        self.details.failures.get(ACTIVITIES, group, Duration::ZERO, fetch).await
    }

    /// Each kind of machine that the group may launch, with its template. `None` unless all are known.
    async fn launches(
        &self,
        asg: &AutoScalingGroup,
        max_age: Duration,
        trouble: &mut Trouble,
    ) -> Option<Vec<(Launch, Option<Arc<TemplateVersion>>)>> {
        let mut sources = Vec::new();
        let mixed = asg.mixed_instances_policy().and_then(|policy| policy.launch_template());
        match mixed.and_then(|it| it.launch_template_specification()).or(asg.launch_template()) {
            None => sources
                .push(((*trouble.settle(self.configuration(asg.launch_configuration_name()?).await)?).clone(), None)),
            Some(base) => {
                let overrides: Vec<_> = mixed.iter().flat_map(|it| it.overrides()).map(Some).collect();
                for changes in if overrides.is_empty() { vec![None] } else { overrides } {
                    let own = changes.and_then(|it| it.launch_template_specification());
                    let version = trouble.settle(self.template_version(own.unwrap_or(base), max_age).await)?;
                    let mut data = version.launch_template_data.clone();
                    if let Some(wanted) = changes.and_then(|it| it.instance_requirements()) {
                        data.instance_type = String::new();
                        data.instance_requirements = Some(requirements(wanted));
                    }
                    data.instance_type = changes.and_then(|it| it.instance_type.clone()).unwrap_or(data.instance_type);
                    sources.push((data, Some(version)));
                }
            }
        }
        let mut launches = Vec::new();
        for (data, version) in sources {
            let name = &data.instance_type;
            let instance_type = match name.is_empty() {
                true => data.instance_requirements.as_ref().map(|_| None)?,
                false => Some(
                    trouble.settle(
                        self.details
                            .types
                            .get(ec2::TYPES, name, FOREVER, ec2::instance_type(&self.clients.query, name))
                            .await,
                    )?,
                ),
            };
            let image = self.image(&data.image_id, version.as_deref(), trouble).await;
            launches.push((Launch { data, instance_type, image }, version));
        }
        Some(launches)
    }

    /// The image only refines the guess at the system and the disk, and old ones get deregistered.
    async fn image(&self, id: &str, version: Option<&TemplateVersion>, trouble: &mut Trouble) -> Option<Arc<Image>> {
        let query = &self.clients.query;
        let resolved;
        let id = if id.starts_with("resolve:ssm:") {
            let answer = self.details.aliases.get(PARAMETERS, id, ALIAS_AGE, ec2::resolve_image(query, version?)).await;
            resolved = trouble.settle(answer.map_err(|mut miss| {
                miss.error.action = PARAMETERS;
                miss
            }))?;
            &resolved
        } else {
            Some(id).filter(|id| id.starts_with("ami-"))?
        };
        self.details.images.get(ec2::IMAGES, id, FOREVER, ec2::image(query, id)).await.ok()
    }

    /// `$Latest` and `$Default` can change under the group. A numbered version never does.
    async fn template_version(
        &self,
        spec: &LaunchTemplateSpecification,
        max_age: Duration,
    ) -> Result<Arc<TemplateVersion>, CacheMiss<TemplateVersion>> {
        let template = match spec.launch_template_id() {
            Some(id) => ("LaunchTemplateId", id),
            None => ("LaunchTemplateName", spec.launch_template_name().unwrap_or_default()),
        };
        let version = spec.version().filter(|version| !version.is_empty()).unwrap_or("$Default");
        let max_age = if version.starts_with('$') { max_age } else { FOREVER };
        let fetch = ec2::template_version(&self.clients.query, template, version);
        self.details.templates.get(ec2::TEMPLATES, &format!("{} {version}", template.1), max_age, fetch).await
    }

    pub async fn configuration(&self, name: &str) -> Result<Arc<LaunchData>, CacheMiss<LaunchData>> {
        let fetch = async {
            let answer =
                self.clients.reader.describe_launch_configurations().launch_configuration_names(name).send().await;
            let answer = answer.map_err(|it| error::of_sdk(CONFIGURATIONS, &it))?;
            let missing = || CallError::not_found(CONFIGURATIONS, name);
            let found = answer.launch_configurations().first().ok_or_else(missing)?;
            let disks = found.block_device_mappings().iter().map(|it| Mapping {
                device_name: it.device_name().unwrap_or_default().into(),
                ebs: it.ebs().map(|ebs| Ebs { volume_size: ebs.volume_size.map(i64::from) }),
            });
            let is_spot = found.spot_price().is_some_and(|price| !price.is_empty());
            Ok(LaunchData {
                image_id: found.image_id().unwrap_or_default().into(),
                instance_type: found.instance_type().unwrap_or_default().into(),
                block_device_mapping_set: ec2::Items { item: disks.collect() },
                instance_market_options: ec2::Market { market_type: if is_spot { "spot" } else { "" }.into() },
                ..LaunchData::default()
            })
        };
        // A configuration never changes, but its name can be used again.
        self.details.configurations.get(CONFIGURATIONS, name, Duration::from_secs(600), fetch).await
    }
}

/// Auto Scaling's form of the requirements, in EC2's.
fn requirements(wanted: &InstanceRequirements) -> ec2::Requirements {
    let least = |min: Option<i32>| ec2::Range { min: min.unwrap_or_default().into() };
    let types = wanted.accelerator_types().iter().map(|it| it.as_str().to_owned());
    let manufacturers = wanted.accelerator_manufacturers().iter().map(|it| it.as_str().to_owned());
    ec2::Requirements {
        v_cpu_count: least(wanted.v_cpu_count().and_then(|range| range.min)),
        memory_mi_b: least(wanted.memory_mib().and_then(|range| range.min)),
        accelerator_count: least(wanted.accelerator_count().and_then(|range| range.min)),
        accelerator_type_set: ec2::Items { item: types.collect() },
        accelerator_manufacturer_set: ec2::Items { item: manufacturers.collect() },
    }
}

/// It changes with the launch template's version, and so with the user data and the image.
fn revision(asg: &AutoScalingGroup, launches: &[(Launch, Option<Arc<TemplateVersion>>)]) -> Text {
    let versions = launches.iter().filter_map(|(_, version)| version.as_ref());
    let versions = versions.map(|it| format!("{} {}", it.launch_template_id, it.version_number));
    let mut sources: Vec<_> = versions.chain(asg.launch_configuration_name.clone()).collect();
    sources.dedup();
    sources.join(", ").into()
}

fn mark_outdated(asg: &AutoScalingGroup, launches: &[(Launch, Option<Arc<TemplateVersion>>)], spec: &mut NodeGroup) {
    for instance in asg.instances().iter().filter(|_| !launches.is_empty()) {
        let is_current = launches.iter().any(|(launch, version)| {
            let has_type = launch.instance_type.is_none()
                || instance.instance_type().is_none_or(|it| it == launch.data.instance_type);
            has_type
                && match (version, instance.launch_template()) {
                    (Some(version), Some(own)) => {
                        own.launch_template_id().is_none_or(|id| id == version.launch_template_id)
                            && own
                                .version()
                                .and_then(|it| it.parse().ok())
                                .is_none_or(|it: i64| it == version.version_number)
                    }
                    (None, Some(_)) => false,
                    (_, None) => instance.launch_configuration_name() == asg.launch_configuration_name(),
                }
        });
        let id = group::provider_id(instance);
        if let Ok(index) = spec.instances.binary_search_by(|member| member.provider_id.cmp(&id)) {
            spec.instances[index].outdated = !is_current;
        }
    }
}
