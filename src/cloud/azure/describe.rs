//! Gathers a scale set's members, pool, size, failures and price.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::timeout;

use super::api::{self, Api, Pool, ScaleSet};
use super::prices::Prices;
use super::sizes::{self, Sizes};
use super::{Discovery, group, template};
use crate::cloud::CloudGroup;
use crate::cloud::background::{BackgroundCache, Lookup};
use crate::cloud::cache::{Cache, CacheMiss, Trouble};
use crate::cloud::error::CallError;
use crate::cloud::members::{Listing, Member, Members, Question};
use crate::cloud::operations::Operations;
use crate::cloud::prices::DAILY;
use crate::machines::azure::{self, Size};
use crate::model::Text;
use crate::model::api::LaunchError;

/// For the first list of sizes, which is large. After that the built-in table stands in.
const LONGEST_WAIT_FOR_SIZES: Duration = Duration::from_secs(5);
const AUTOSCALE_AGE: Duration = Duration::from_secs(300);
/// How old a pool's state may be before a write.
const POOL_AGE: Duration = Duration::from_secs(5);
/// A set's status counts against the same limit as the lists of its VMs.
const STATUS_AGE: Duration = Duration::from_secs(600);

pub struct Describer {
    pub api: Arc<Api>,
    pub discovery: Discovery,
    pub members: Members,
    pub operations: Operations,
    pub prices: Prices,
    /// The AKS cluster's resource ID, if the settings name it.
    cluster: Option<String>,
    owners: Cache<String>,
    pools: Cache<Vec<Pool>>,
    /// The IDs of the resources that Azure's autoscale drives, in lower case.
    autoscaled: Cache<HashSet<String>>,
    failures: Cache<Option<LaunchError>>,
    sizes: BackgroundCache<Arc<Sizes>>,
}

impl Describer {
    pub fn new(api: Api, discovery: Discovery, cluster: Option<String>, prices: Prices) -> Self {
        Self {
            api: Arc::new(api),
            discovery,
            members: Members::default(),
            operations: Operations::default(),
            prices,
            cluster,
            owners: Cache::default(),
            pools: Cache::for_lists(),
            autoscaled: Cache::default(),
            failures: Cache::default(),
            sizes: BackgroundCache::new(DAILY),
        }
    }

    pub async fn describe(&self, set: ScaleSet, max_age: Duration) -> Result<CloudGroup, CallError> {
        let mut found = group::outline(&set, &self.discovery);
        let mut trouble = Trouble::default();
        if !set.is_flexible() {
            let name = found.spec.name.clone();
            let listing =
                self.members.read(question(&set, &name), max_age, self.list_members(&set), &mut found).await?;
            group::apply_members(&set, &listing, &mut found);
        }
        let pool = self.apply_owners(&set, max_age, &mut found, &mut trouble).await;
        let size = self.size(&set);
        template::declare(&set, size.as_ref(), pool.as_ref(), &self.api.resource_group, &mut found.spec);
        found.spec.template.incomplete = trouble.leaves_a_gap;
        if size.is_none() {
            let warning =
                format!("its size {} is unknown; allow Microsoft.Compute/skus/read on the subscription", set.sku.name);
            found.spec.warnings.push(warning.into());
        }
        if found.spec.hourly_cost.is_none() {
            self.prices.declare(&set, &mut found.spec);
        }

        self.operations.poll(&mut found, |operation| self.api.progress(operation)).await;
        // The operation is unknown after a restart.
        if found.spec.launch_error.is_none() && set.properties.provisioning_state == "Failed" {
            let fetch = async { Ok(group::failure(&self.api.status(&set.name).await?)) };
            let key = format!("{} {}", set.name, group::fingerprint(&set));
            let failure = trouble.settle(self.failures.get(api::STATUS, &key, STATUS_AGE, fetch).await);
            found.spec.launch_error = failure.and_then(|failure| (*failure).clone());
        }
        trouble.report(&mut found.spec);
        Ok(found)
    }

    /// Without the template.
    pub async fn describe_live(&self, set: &ScaleSet) -> Result<(CloudGroup, Arc<Listing>), CallError> {
        let mut found = group::outline(set, &self.discovery);
        let name = found.spec.name.clone();
        self.apply_owners(set, POOL_AGE, &mut found, &mut Trouble::default()).await;
        let listing = self.members.read_live(question(set, &name), self.list_members(set), &mut found).await?;
        group::apply_members(set, &listing, &mut found);
        Ok((found, listing))
    }

    async fn list_members(&self, set: &ScaleSet) -> Result<Vec<Member>, CallError> {
        let vms = self.api.vms(&set.name).await?;
        Ok(vms.iter().map(|vm| group::member(set, vm, self.api.provider_id(&set.name, &vm.instance_id))).collect())
    }

    /// Enters whether AKS or Azure's autoscale is changing the set, and returns its pool.
    async fn apply_owners(
        &self,
        set: &ScaleSet,
        max_age: Duration,
        found: &mut CloudGroup,
        trouble: &mut Trouble,
    ) -> Option<Pool> {
        let Some(name) = set.pool_name() else {
            let autoscaled = self.autoscaled.get(api::AUTOSCALE, "", AUTOSCALE_AGE, self.list_autoscaled()).await;
            if autoscaled.map_or_else(|miss| miss.older, Some).is_some_and(|ids| ids.contains(&set.id.to_lowercase())) {
                found.leave_to_another_autoscaler("an autoscale setting of Azure Monitor drives it; disable that");
            }
            return None;
        };
        let pools = self.pools(max_age).await;
        // A raise goes on, so that an outage of AKS's own API leaves no pod pending.
        if pools.as_ref().is_err_and(|miss| !miss.error.is_final()) {
            found.spec.scale_down.blocked = "AKS cannot be asked whether it is changing the pool".into();
        }
        let pools = trouble.settle(pools);
        let pool = pools.and_then(|pools| pools.iter().find(|pool| pool.name == name).cloned());
        found.spec.quirks.may_have_another_autoscaler |= pool.is_none();
        pool.inspect(|pool| group::apply_pool_state(pool, found))
    }

    pub async fn pools(&self, max_age: Duration) -> Result<Arc<Vec<Pool>>, CacheMiss<Vec<Pool>>> {
        let fetch = async {
            let cluster = match &self.cluster {
                Some(cluster) => cluster.clone(),
                None => {
                    let owner = self.owners.get(api::RESOURCE_GROUP, "", Duration::MAX, self.api.owner()).await;
                    owner.map_err(|miss| miss.error)?.to_string()
                }
            };
            self.api.pools(&cluster).await
        };
        self.pools.get(api::POOLS, "", max_age, fetch).await
    }

    /// The right is optional, so a refusal is kept like an answer.
    async fn list_autoscaled(&self) -> Result<HashSet<String>, CallError> {
        let settings = match self.api.autoscale_settings().await {
            Err(error) if error.is_final() => Vec::new(),
            answer => answer?,
        };
        let enabled = settings.into_iter().filter(|setting| setting.properties.enabled);
        Ok(enabled.map(|setting| setting.properties.target_resource_uri.to_lowercase()).collect())
    }

    fn listed_sizes(&self, set: &ScaleSet) -> Lookup<Arc<Sizes>> {
        let (api, location) = (self.api.clone(), set.location.to_lowercase());
        let key = format!("the VM sizes of {location}");
        self.sizes.get(&key, async move { Ok(Arc::new(sizes::of_skus(&api.skus(&location).await?))) })
    }

    pub async fn await_first_sizes(&self, sets: &[ScaleSet]) {
        if sets.iter().any(|set| self.listed_sizes(set) == Lookup::Awaited) {
            _ = timeout(LONGEST_WAIT_FOR_SIZES, self.sizes.settle()).await;
        }
    }

    fn size(&self, set: &ScaleSet) -> Option<Size> {
        let listed = match self.listed_sizes(set) {
            Lookup::Found(sizes, _) => sizes.get(&set.sku.name.to_lowercase()).cloned(),
            Lookup::Awaited | Lookup::Unavailable => None,
        };
        listed.or_else(|| azure::built_in(&set.sku.name))
    }
}

fn question<'a>(set: &ScaleSet, group: &'a Text) -> Question<'a> {
    Question { action: api::MEMBERS, group, size: set.sku.capacity.unwrap_or(0), fingerprint: group::fingerprint(set) }
}
