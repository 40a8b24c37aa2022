//! Watches kinds of the management cluster from when they are first asked for, in whatever version it serves them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::api::ApiResource;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use super::objects::Object;
use crate::kubernetes::watch::{Items, Key, NotCurrent, Storable, Store};

const FIRST_LIST: Duration = Duration::from_secs(10);
/// How long a kind that is not served, or could not be looked up, is left alone.
const LOOKUP_AGE: Duration = Duration::from_secs(30);

type Lookup = Result<Option<Arc<Watch>>, String>;

pub struct Watches {
    client: Client,
    namespace: Option<String>,
    /// An API group whose version is not left to discovery.
    pinned: Option<(String, String)>,
    /// By API group and kind.
    kinds: tokio::sync::Mutex<BTreeMap<(String, String), (Instant, Lookup)>>,
}

struct Watch {
    resource: ApiResource,
    began: Instant,
    store: Store<Arc<Object>>,
}

impl Watches {
    pub fn new(client: Client, namespace: Option<String>, pinned: Option<(String, String)>) -> Self {
        Self { client, namespace, pinned, kinds: Default::default() }
    }

    /// In the order of their names. `None` if the kind is not served.
    pub async fn objects(&self, group: &str, kind: &str) -> Result<Option<Vec<Arc<Object>>>> {
        let Some(watch) = self.watch(group, kind).await? else { return Ok(None) };
        let mut objects: Vec<_> = watch.read(|items| items.values().cloned().collect()).await?;
        objects.sort_unstable_by(|a, b| {
            (&a.metadata.namespace, &a.metadata.name).cmp(&(&b.metadata.namespace, &b.metadata.name))
        });
        Ok(Some(objects))
    }

    /// A group's infrastructure template.
    pub async fn referenced(&self, group: &Object) -> Result<Arc<Object>> {
        let reference = &group.spec.template.spec.infrastructure_ref;
        let api_group = reference.api_version.split_once('/').map_or(reference.api_group.as_str(), |(group, _)| group);
        let missing = || format!("{} {} does not exist", reference.kind, reference.name);
        let watch = self.watch(api_group, &reference.kind).await?.with_context(missing)?;
        let key = (group.metadata.namespace.as_str().into(), reference.name.as_str().into());
        let template = watch.read(|items| items.get(&key).cloned()).await?.with_context(missing)?;
        template.read_problem().map_or(Ok(template), |problem| Err(anyhow!(problem)))
    }

    pub async fn api(&self, group: &str, kind: &str, namespace: &str) -> Result<Api<Object>> {
        let watch = self.watch(group, kind).await?.with_context(|| format!("{kind} is not served"))?;
        Ok(Api::namespaced_with(self.client.clone(), namespace, &watch.resource))
    }

    async fn watch(&self, group: &str, kind: &str) -> Result<Option<Arc<Watch>>> {
        let mut kinds = self.kinds.lock().await;
        let key = (group.to_owned(), kind.to_owned());
        if kinds.get(&key).is_none_or(|(at, found)| !matches!(found, Ok(Some(_))) && at.elapsed() > LOOKUP_AGE) {
            let found = timeout(FIRST_LIST, self.discover(group, kind)).await.unwrap_or_else(|late| Err(late.into()));
            let found = found.map(|resource| resource.map(|it| self.start(it)));
            kinds.insert(
                key.clone(),
                (Instant::now(), found.map_err(|error| format!("cannot look up {kind}.{group}: {error:#}"))),
            );
        }
        kinds[&key].1.clone().map_err(|error| anyhow!(error))
    }

    /// A kind need not be in its group's preferred version, so the others are tried after that.
    async fn discover(&self, group: &str, kind: &str) -> Result<Option<ApiResource>> {
        let groups = self.client.list_api_groups().await?.groups;
        let Some(found) = groups.into_iter().find(|found| found.name == group) else { return Ok(None) };
        let pinned = self.pinned.iter().filter(|(pinned, _)| pinned == group).map(|(_, version)| version.clone());
        for version in pinned.chain(found.preferred_version.into_iter().chain(found.versions).map(|it| it.version)) {
            let resources = self.client.list_api_group_resources(&format!("{group}/{version}")).await?.resources;
            if let Some(resource) = resources.iter().find(|it| it.kind == kind && !it.name.contains('/')) {
                let name = kube::core::GroupVersionKind::gvk(group, &version, kind);
                return Ok(Some(ApiResource::from_gvk_with_plural(&name, &resource.name)));
            }
        }
        Ok(None)
    }

    fn start(&self, resource: ApiResource) -> Arc<Watch> {
        let api: Api<Object> = match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let store = Store::start(api, Default::default(), &resource.plural, |_| {});
        Arc::new(Watch { resource, began: Instant::now(), store })
    }
}

impl Watch {
    /// A watch is started by the first read of its kind, so that read waits for the list.
    async fn read<T>(&self, read: impl Fn(&Items<Arc<Object>>) -> T) -> Result<T> {
        loop {
            match self.store.read(&read) {
                Err(NotCurrent::Listing(_)) if self.began.elapsed() <= FIRST_LIST => {}
                result => return Ok(result?),
            }
            sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Storable for Object {
    type Item = Arc<Self>;

    fn into_item(self) -> (Key, Arc<Self>) {
        ((self.metadata.namespace.as_str().into(), self.metadata.name.as_str().into()), Arc::new(self))
    }
}
