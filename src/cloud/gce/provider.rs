//! Reads MIGs, and writes to them. A group grows by naming new instances, since a stale size could be a decrease.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::TryFutureExt;
use futures::future::join_all;
use reqwest::Url;

use super::api::{self, Api, Mig};
use super::config::{self, Config, Login};
use super::describe::{Describer, Found};
use super::discovery::{Discovery, Place};
use super::names;
use super::prices::Prices;
use crate::cloud::cache::Cache;
use crate::cloud::error::CallError;
use crate::cloud::outages::{Outages, Unread};
use crate::cloud::rest::Credentials;
use crate::cloud::{
    Change, Checked, CloudGroup, Discovered, LiveGroup, Provider, Rights, WorkLeft, WriteError, Written,
};
use crate::model::{Text, Time};

const NEEDED_RIGHTS: [&str; 6] =
    [api::LIST, api::GET, api::UPDATE, api::TEMPLATES, api::MACHINE_TYPES, api::OPERATIONS];
/// Regional groups are listed only to say why they are refused.
const REGIONAL_AGE: Duration = Duration::from_secs(300);

pub struct Gce {
    describer: Describer,
    lists: Cache<Vec<Mig>>,
    outages: Outages,
    home_cluster: Text,
}

/// The MIGs of one place.
struct Listed<'a> {
    place: &'a Place,
    migs: Arc<Vec<Mig>>,
    /// Why they are from an earlier read.
    error: Option<CallError>,
}

impl Gce {
    /// With `regional`, prefixes are sought in all zones of the region.
    pub async fn connect(mut discovery: Discovery, config_file: Option<&Path>, regional: bool) -> Result<Self> {
        let config = config_file.map(Config::read).transpose()?.unwrap_or_default();
        let login: Arc<dyn Credentials> = Arc::new(Login::new()?);
        let api = Api::new(&login)?;
        let mut home_cluster = Text::default();
        if discovery.has_prefixes() {
            home_cluster = config::home_cluster().await;
            let home = config.home().await?;
            let zones = match regional || home.is_region() {
                true => api.zones(&home.region()).await.context("cannot list the region's zones")?,
                false => vec![home.clone()],
            };
            discovery.search_in(zones.into_iter().chain([home.region()]).collect());
        }
        Ok(Self {
            describer: Describer::new(api, discovery, Prices::new(&login)?),
            lists: Cache::for_lists(),
            outages: Outages::default(),
            home_cluster,
        })
    }

    /// One zone's outage must not stop the others' groups from growing, so its last list stands in.
    async fn list<'a>(&self, place: &'a Place) -> Result<Listed<'a>, Unread> {
        let max_age = if place.is_region() { REGIONAL_AGE } else { Duration::ZERO };
        match self.lists.get(api::LIST, &place.path(), max_age, self.describer.api.migs(place)).await {
            Ok(migs) => Ok(Listed { place, migs, error: None }),
            Err(miss) => match self.lists.last(&place.path()).await {
                None if !place.is_region() => Err((place.location.as_str().into(), miss.error)),
                last => Ok(Listed { place, migs: last.unwrap_or_default(), error: Some(miss.error) }),
            },
        }
    }

    fn found<'a>(&self, place: &'a Place, mig: &'a Mig) -> Option<Found<'a>> {
        Some(Found { place, mig, bounds: self.describer.discovery.bounds(place, &mig.name)? })
    }
}

#[async_trait]
impl Provider for Gce {
    async fn groups(&self, max_age: Duration) -> Result<Discovered> {
        let discovery = &self.describer.discovery;
        let mut lists = Vec::new();
        let mut unread = Vec::new();
        for answer in join_all(discovery.places().into_iter().map(|place| self.list(place))).await {
            match answer {
                Ok(listed) => lists.push(listed),
                Err(failure) => unread.push(failure),
            }
        }
        // Throttling, or a lost right, is not one zone's trouble.
        let mut zones = lists.iter().filter(|listed| !listed.place.is_region());
        if let Some(error) = zones.clone().find_map(|listed| listed.error.clone())
            && zones.all(|listed| listed.error.is_some())
        {
            return Err(error).context("cannot list the instance groups");
        }
        let mut names = Vec::new();
        let mut reads = Vec::new();
        for Listed { place, migs, error } in &lists {
            for found in migs.iter().filter_map(|mig| self.found(place, mig)) {
                names.push((found.place, found.mig.name.as_str()));
                let read = self.describer.describe(found, error.as_ref(), max_age);
                reads.push(read.map_err(move |error| (found.place.group_name(&found.mig.name), error)));
            }
        }
        let discovered = self.outages.gather(reads, unread, discovery.missing(&names)).await?;
        Ok(Discovered { home_cluster: self.home_cluster.clone(), ..discovered })
    }

    async fn read_live<'p>(&'p self, name: &str, _: Change<'_>) -> Result<Option<Box<dyn LiveGroup + 'p>>> {
        let Some((place, name)) = self.describer.discovery.resolve(name) else { return Ok(None) };
        let Some(mig) = self.describer.api.mig(place, name).await? else { return Ok(None) };
        let Some(found) = self.found(place, &mig) else { return Ok(None) };
        let group = self.describer.describe_live(found).await?;
        Ok(Some(Box::new(LiveMig { describer: &self.describer, place, mig, group })))
    }

    async fn await_prices(&self) -> bool {
        self.describer.prices.rates.settle().await
    }

    async fn rights(&self) -> Rights {
        let mut rights = Rights::default();
        let mut projects: Vec<_> = self.describer.discovery.places().into_iter().map(|place| &place.project).collect();
        projects.dedup();
        for project in projects {
            match self.describer.api.held(project, &NEEDED_RIGHTS).await {
                Ok(held) => {
                    let missing = NEEDED_RIGHTS.iter().filter(|right| !held.iter().any(|it| it == *right));
                    rights.missing.extend(missing.map(|right| format!("{right} on the project {project}")));
                }
                Err(error) => rights.unknown.push(format!("the rights on the project {project}: {error}")),
            }
        }
        rights
    }
}

struct LiveMig<'p> {
    describer: &'p Describer,
    place: &'p Place,
    mig: Mig,
    group: CloudGroup,
}

impl LiveMig<'_> {
    /// Returns the last operation.
    async fn grow(&self, count: usize, decided_at: Time) -> Result<Url, WriteError> {
        let mut operation = Err(WriteError::Stale("a MIG shrinks only by deleting named instances".into()));
        for batch in names::batches(&self.mig, &self.group, count, decided_at) {
            let answer = self.describer.api.create(self.place, &self.mig.name, &batch.names, batch.request_id).await;
            operation = match answer.map_err(WriteError::of_resize) {
                Ok(url) => Ok(url),
                // An earlier batch has raised the target.
                Err(error) if operation.is_ok() => return Err(WriteError::Unknown(error.to_string())),
                Err(error) => return Err(error),
            };
        }
        operation
    }
}

#[async_trait]
impl LiveGroup for LiveMig<'_> {
    fn group(&self) -> &CloudGroup {
        &self.group
    }

    /// A MIG has an instance for each unit of its size, so there is nothing to ask for again.
    fn work_left(&self, change: Checked<'_>) -> Result<WorkLeft, WriteError> {
        let is_same_size = matches!(change.change(), Change::Resize { from, to, .. } if from == to);
        Ok(if is_same_size { WorkLeft::Nothing } else { WorkLeft::Write })
    }

    async fn write(&self, change: Checked<'_>) -> Result<Written, WriteError> {
        let Describer { api, members, operations, .. } = self.describer;
        let operation = match change.change() {
            Change::Resize { from, to, decided_at } => {
                self.grow(usize::try_from(to - from).unwrap_or(0), decided_at).await
            }
            Change::Terminate { instance, .. } => {
                let name = instance.rsplit('/').next().unwrap_or_default();
                api.delete(self.place, &self.mig.name, name).await.map_err(WriteError::from)
            }
        };
        members.note_write(&self.group.spec.name);
        operations.follow(&self.group.spec.name, change.change(), operation?, None);
        Ok(Written::Done)
    }
}
