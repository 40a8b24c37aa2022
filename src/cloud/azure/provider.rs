//! Reads scale sets, and writes to them.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::TryFutureExt;

use super::api::{Api, STALE_ETAG, ScaleSet};
use super::config::Config;
use super::credentials::Login;
use super::describe::Describer;
use super::prices::Prices;
use super::{Discovery, rights};
use crate::cloud::members::{Condition, Listing};
use crate::cloud::outages::Outages;
use crate::cloud::rest::retry_after;
use crate::cloud::{
    Change, Checked, CloudGroup, Discovered, LiveGroup, Provider, Rights, WorkLeft, WriteError, Written,
};
use crate::model::Text;

pub struct Azure {
    describer: Describer,
    outages: Outages,
    force_delete: bool,
}

impl Azure {
    pub async fn connect(discovery: Discovery, config_file: Option<&Path>) -> Result<Self> {
        let Config { subscription, resource_group, cluster, force_delete, endpoints, identity } =
            Config::load(config_file).await?;
        let login = Arc::new(Login::new(identity, &endpoints)?);
        let api = Api::new(&endpoints.resource_manager, login, subscription, resource_group)?;
        let prices = Prices::new(endpoints.prices.as_deref())?;
        Ok(Self {
            describer: Describer::new(api, discovery, cluster, prices),
            outages: Outages::default(),
            force_delete,
        })
    }
}

#[async_trait]
impl Provider for Azure {
    async fn groups(&self, max_age: Duration) -> Result<Discovered> {
        let describer = &self.describer;
        let mut sets = describer.api.scale_sets().await.context("cannot list the scale sets")?;
        sets.retain(|set| describer.discovery.includes(set));
        describer.await_first_sizes(&sets).await;
        let missing = describer.discovery.missing(&sets);
        let read = |set: ScaleSet| {
            let name = Text::new(&set.name);
            describer.describe(set, max_age).map_err(|error| (name, error))
        };
        self.outages.gather(sets.into_iter().map(read).collect(), Vec::new(), missing).await
    }

    async fn read_live<'p>(&'p self, name: &str, _: Change<'_>) -> Result<Option<Box<dyn LiveGroup + 'p>>> {
        let set = self.describer.api.scale_set(name).await?;
        let Some(set) = set.filter(|set| self.describer.discovery.includes(set)) else { return Ok(None) };
        let (group, listing) = self.describer.describe_live(&set).await?;
        Ok(Some(Box::new(LiveSet { azure: self, set, group, listing })))
    }

    /// Resource IDs ignore case, and the last segment is unique only in its set.
    fn instance_id<'a>(&self, provider_id: &'a str) -> Cow<'a, str> {
        provider_id.to_ascii_lowercase().into()
    }

    async fn await_prices(&self) -> bool {
        self.describer.prices.meters.settle().await
    }

    async fn rights(&self) -> Rights {
        rights::check(&self.describer).await
    }
}

struct LiveSet<'p> {
    azure: &'p Azure,
    set: ScaleSet,
    group: CloudGroup,
    listing: Arc<Listing>,
}

impl LiveSet<'_> {
    /// A raise starts from the capacity or the VMs, whichever is more, so that no wrong read can make it a decrease.
    fn capacity_for(&self, from: i64, to: i64) -> i64 {
        let present = self.set.sku.capacity.unwrap_or(0).max(self.listing.counted());
        present + to - from
    }
}

#[async_trait]
impl LiveGroup for LiveSet<'_> {
    fn group(&self) -> &CloudGroup {
        &self.group
    }

    fn work_left(&self, change: Checked<'_>) -> Result<WorkLeft, WriteError> {
        let is_unclear =
            self.listing.count(&Condition::Ending) > 0 && self.set.sku.capacity > Some(self.listing.counted());
        if is_unclear && matches!(change.change(), Change::Resize { .. }) {
            // Adding to it could buy those VMs again, and writing less could end others.
            return Err(WriteError::Unavailable("its capacity may still count VMs that are being deleted".into()));
        }
        Ok(WorkLeft::Write)
    }

    async fn write(&self, change: Checked<'_>) -> Result<Written, WriteError> {
        let Describer { api, members, operations, .. } = &self.azure.describer;
        let answer = match change.change() {
            Change::Resize { from, to, .. } => api.resize(&self.set, self.capacity_for(from, to)).await,
            Change::Terminate { instance, .. } => {
                let number = instance.rsplit('/').next().unwrap_or_default();
                api.delete(&self.set.name, number, self.azure.force_delete).await
            }
        };
        members.note_write(&self.group.spec.name);
        match answer {
            Ok(reply) => {
                if let Some(operation) = api.operation_of(&reply) {
                    operations.follow(&self.group.spec.name, change.change(), operation, retry_after(&reply.headers));
                }
                Ok(Written::Done)
            }
            Err(error) if error.code == STALE_ETAG => Ok(Written::Conflict),
            Err(error)
                if error.is_final() && error.message.contains("is not an active Virtual Machine Scale Set VM") =>
            {
                Ok(Written::Done)
            }
            Err(error) if matches!(change.change(), Change::Resize { .. }) => Err(WriteError::of_resize(error)),
            Err(error) => Err(error.into()),
        }
    }
}
