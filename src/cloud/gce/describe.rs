//! Gathers a MIG's members, template, machine types, pool, failures and price.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use super::api::{self, Api, MachineType, Mig, NodePool};
use super::discovery::{Discovery, Place, cluster_id};
use super::launch::Launch;
use super::prices::Prices;
use super::{group, template};
use crate::cloud::CloudGroup;
use crate::cloud::bounds::Bounds;
use crate::cloud::cache::{Cache, Trouble};
use crate::cloud::error::CallError;
use crate::cloud::members::{Member, Members, Question};
use crate::cloud::operations::Operations;
use crate::model::Text;

/// A template cannot be edited, but one can be made again under the same name.
const TEMPLATE_AGE: Duration = Duration::from_secs(3600);
/// How old a pool's state may be for a plan, and before a write. Many MIGs are read, and few are written to.
const POOL_AGE: Duration = Duration::from_secs(60);
const LIVE_POOL_AGE: Duration = Duration::from_secs(5);

pub struct Describer {
    pub api: Api,
    pub discovery: Discovery,
    pub members: Members,
    pub operations: Operations,
    pub prices: Prices,
    launches: Cache<Launch>,
    types: Cache<MachineType>,
    /// A refusal is kept like an answer, since the right is optional.
    pools: Cache<Result<NodePool, CallError>>,
}

/// A MIG that is ours.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub place: &'a Place,
    pub mig: &'a Mig,
    pub bounds: Bounds,
}

impl Describer {
    pub fn new(api: Api, discovery: Discovery, prices: Prices) -> Self {
        Self {
            api,
            discovery,
            members: Members::default(),
            operations: Operations::default(),
            prices,
            launches: Cache::default(),
            types: Cache::default(),
            pools: Cache::default(),
        }
    }

    /// With `zone_error`, the MIG is from an earlier read, and its zone is asked nothing more.
    pub async fn describe(
        &self,
        found: Found<'_>,
        zone_error: Option<&CallError>,
        max_age: Duration,
    ) -> Result<CloudGroup, CallError> {
        let Found { place, mig, bounds } = found;
        let mut group = group::outline(place, mig, bounds);
        let name = group.spec.name.clone();
        let fetch = async {
            zone_error.cloned().map_or(Ok(()), Err)?;
            self.list_members(found).await
        };
        let listing = self.members.read(question(mig, &name), max_age, fetch, &mut group).await?;
        group::apply_members(&listing, &mut group);
        match zone_error {
            Some(error) => {
                group.spec.paused = format!("its zone's groups cannot be listed: {}", error.warning()).into()
            }
            None => self.operations.poll(&mut group, |operation| self.api.progress(operation)).await,
        }

        let mut trouble = Trouble::default();
        if let Some(launch) = self.apply_owners(found, POOL_AGE.max(max_age), &mut group, &mut trouble).await {
            let types = self.machine_types(found, &launch, &mut trouble).await.unwrap_or_default();
            template::declare(place, mig, &launch, &types, &mut group.spec);
            if group.spec.hourly_cost.is_none() {
                self.prices.declare(&place.region().location, &launch, &types, &mut group.spec);
            }
            if !self.discovery.names(&name) && !launch.cluster.is_empty() {
                group.cluster = cluster_id(&launch.cluster_location, &launch.cluster);
            }
        } else {
            group.spec.scale_down.blocked = "its template cannot be read, so it may be another cluster's".into();
            group.spec.quirks.may_have_another_autoscaler = true;
        }
        group.spec.template.incomplete = trouble.leaves_a_gap;
        trouble.report(&mut group.spec);
        Ok(group)
    }

    /// Without the template.
    pub async fn describe_live(&self, found: Found<'_>) -> Result<CloudGroup, CallError> {
        let mut group = group::outline(found.place, found.mig, found.bounds);
        let name = group.spec.name.clone();
        self.apply_owners(found, LIVE_POOL_AGE, &mut group, &mut Trouble::default()).await;
        let listing = self.members.read_live(question(found.mig, &name), self.list_members(found), &mut group).await?;
        group::apply_members(&listing, &mut group);
        Ok(group)
    }

    async fn list_members(&self, Found { place, mig, .. }: Found<'_>) -> Result<Vec<Member>, CallError> {
        let instances = self.api.managed_instances(place, &mig.name).await?;
        Ok(instances.iter().map(|instance| group::member(place, mig, instance)).collect())
    }

    /// Enters whether a label pauses the group or GKE is changing it, and returns its template.
    async fn apply_owners(
        &self,
        Found { place, mig, .. }: Found<'_>,
        pool_age: Duration,
        group: &mut CloudGroup,
        trouble: &mut Trouble,
    ) -> Option<Arc<Launch>> {
        let link = group::template_link(mig);
        let overrides = &mig.all_instances_config.properties.metadata;
        let key = format!("{link} {}", foldhash::quality::FixedState::default().hash_one(overrides));
        let fetch = async { Ok(Launch::of(self.api.template(link).await?, overrides)) };
        let launch = trouble.settle(self.launches.get(api::TEMPLATES, &key, TEMPLATE_AGE, fetch).await)?;
        group::apply_launch(&launch, group);
        if let Some(path) = launch.pool_path(&place.project) {
            let fetch = async {
                match self.api.node_pool(&path).await {
                    Err(error) if !error.is_final() => Err(error),
                    answer => Ok(answer),
                }
            };
            let mut own_trouble = Trouble::default();
            let answer = self.pools.get(api::POOLS, &path, pool_age, fetch).await;
            // A raise goes on, so that an outage of GKE's own API leaves no pod pending.
            if answer.is_err() {
                group.spec.scale_down.blocked = "GKE cannot be asked whether it is changing the pool".into();
            }
            group.spec.quirks.may_have_another_autoscaler |= !answer.as_ref().is_ok_and(|pool| pool.is_ok());
            match own_trouble.settle(answer).as_deref() {
                Some(Ok(pool)) => group::apply_pool_state(pool, group),
                Some(Err(refusal)) => own_trouble.errors.push(refusal.clone()),
                None => {}
            }
            own_trouble.report(&mut group.spec);
        }
        Some(launch)
    }

    /// Each type that the group may launch. `None` unless all are known.
    async fn machine_types(
        &self,
        Found { place, mig, .. }: Found<'_>,
        launch: &Launch,
        trouble: &mut Trouble,
    ) -> Option<Vec<Arc<MachineType>>> {
        let selections = mig.instance_flexibility_policy.instance_selections.values();
        let flexible: Vec<_> = selections.flat_map(|selection| &selection.machine_types).collect();
        let names = if flexible.is_empty() { vec![&launch.machine_type] } else { flexible };
        let mut types = Vec::new();
        for name in names.into_iter().filter(|_| !place.is_region()) {
            let name = name.rsplit('/').next().unwrap_or(name);
            let key = format!("{}/{name}", place.location);
            let fetch = self.api.machine_type(place, name);
            types.push(trouble.settle(self.types.get(api::MACHINE_TYPES, &key, Duration::MAX, fetch).await)?);
        }
        Some(types)
    }
}

fn question<'a>(mig: &Mig, group: &'a Text) -> Question<'a> {
    Question { action: api::LIST, group, size: mig.target_size, fingerprint: group::fingerprint(mig) }
}
