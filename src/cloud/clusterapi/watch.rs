//! Watches kinds of the management cluster from when they are first asked for, in whatever version it serves them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::StreamExt;
use kube::api::ApiResource;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use super::objects::Object;

const FIRST_LIST: Duration = Duration::from_secs(10);
/// A watch resumes silently, so it counts as mended once it has gone this long without failing again.
const RECOVERY: Duration = Duration::from_secs(7);
/// How long a kind that is not served, or could not be looked up, is left alone.
const LOOKUP_AGE: Duration = Duration::from_secs(30);

/// By namespace and name.
type Items = BTreeMap<(String, String), Arc<Object>>;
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
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while a list is being read.
    items: Option<Items>,
    failure: Option<(Instant, String)>,
}

impl Watches {
    pub fn new(client: Client, namespace: Option<String>, pinned: Option<(String, String)>) -> Self {
        Self { client, namespace, pinned, kinds: Default::default() }
    }

    /// `None` if the kind is not served.
    pub async fn objects(&self, group: &str, kind: &str) -> Result<Option<Vec<Arc<Object>>>> {
        let Some(watch) = self.watch(group, kind).await? else { return Ok(None) };
        watch.read(|items| items.values().cloned().collect()).await.map(Some)
    }

    /// A group's infrastructure template.
    pub async fn referenced(&self, group: &Object) -> Result<Arc<Object>> {
        let reference = &group.spec.template.spec.infrastructure_ref;
        let api_group = reference.api_version.split_once('/').map_or(reference.api_group.as_str(), |(group, _)| group);
        let missing = || format!("{} {} does not exist", reference.kind, reference.name);
        let watch = self.watch(api_group, &reference.kind).await?.with_context(missing)?;
        let key = (group.metadata.namespace.clone(), reference.name.clone());
        let template = watch.read(|items| items.get(&key).cloned()).await?.with_context(missing)?;
        template.read_problem().map_or(Ok(template), |problem| Err(anyhow!(problem)))
    }

    pub async fn api(&self, group: &str, kind: &str, namespace: &str) -> Result<Api<Object>> {
        let watch = self.watch(group, kind).await?.with_context(|| format!("{kind} is not served"))?;
        Ok(Api::namespaced_with(self.client.clone(), namespace, &watch.resource))
    }

    async fn watch(&self, group: &str, kind: &str) -> Result<Option<Arc<Watch>>> {
        let (mut kinds, key) = (self.kinds.lock().await, (group.to_owned(), kind.to_owned()));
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
        let api = match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let watch = Arc::new(Watch { resource, began: Instant::now(), state: Mutex::default() });
        tokio::spawn(watch.clone().follow(api));
        watch
    }
}

impl Watch {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read<T>(&self, read: impl Fn(&Items) -> T) -> Result<T> {
        loop {
            match &*self.state() {
                State { failure: Some((at, error)), items } if at.elapsed() < RECOVERY || items.is_none() => {
                    bail!("cannot watch {}: {error}", self.resource.plural)
                }
                State { items: Some(items), .. } => return Ok(read(items)),
                _ if self.began.elapsed() > FIRST_LIST => bail!("the list of {} is not read yet", self.resource.plural),
                _ => {}
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn follow(self: Arc<Self>, api: Api<Object>) {
        let (mut events, mut listing) = (watcher::watcher(api, Default::default()).boxed(), Items::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => self.apply(event, &mut listing),
                Err(error) => {
                    self.state().failure = Some((Instant::now(), error.to_string()));
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    fn apply(&self, event: Event<Object>, listing: &mut Items) {
        let key = |object: &Object| (object.metadata.namespace.clone(), object.metadata.name.clone());
        let State { items, failure } = &mut *self.state();
        *failure = None;
        match event {
            Event::Init => (*items, *listing) = (None, Items::new()),
            Event::InitApply(object) => drop(listing.insert(key(&object), Arc::new(object))),
            Event::InitDone => *items = Some(std::mem::take(listing)),
            Event::Apply(object) => drop(items.get_or_insert_default().insert(key(&object), Arc::new(object))),
            Event::Delete(object) => drop(items.get_or_insert_default().remove(&key(&object))),
        }
    }
}
