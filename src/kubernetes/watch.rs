//! Keeps the objects of one kind in memory, pruned, and knows whether they are current.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use foldhash::HashMap;
use futures::StreamExt;
use kube::api::ObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde_json::value::RawValue;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep};

use super::Activity;
use super::prune::Watchable;
use super::salvage::Salvaged;
use crate::model::Text;
use crate::model::api::UnreadableObject;
use crate::model::k8s::Objects;

const RETRY: Duration = Duration::from_secs(1);
/// A watch resumes silently, so it counts as mended once it has gone this long without failing again.
const RECOVERY: Duration = Duration::from_secs(7);

#[derive(Debug, thiserror::Error)]
#[error("the list of {0} is not read yet")]
pub struct Syncing(&'static str);

/// By namespace and name.
type Items<T> = HashMap<(Text, Text), Item<T>>;

struct Item<T> {
    object: Arc<T>,
    problem: Option<Box<UnreadableObject>>,
}

/// Counts what a change from the first object to the second means for the loop.
pub type Classifier<T> = fn(Option<&T>, &T, &mut Activity);

pub struct Store<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    items: Items<T>,
    /// The list that is being read, to replace `items` once it is whole.
    listing: Option<Items<T>>,
    failure: Option<(Instant, String)>,
}

impl<T: Watchable> Store<T> {
    pub fn start(client: &Client, activity: &Sender<Activity>, classify: Classifier<T>) -> Self {
        let state = State { items: Items::default(), listing: Some(Items::default()), failure: None };
        let store = Self(Arc::new(Mutex::new(state)));
        let config = watcher::Config::default().fields(T::FIELDS);
        let mut events = watcher::watcher(Api::<Watched<T>>::all(client.clone()), config).boxed();
        let (writer, activity) = (Self(store.0.clone()), activity.clone());
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => writer.apply(event, &activity, classify),
                    Err(error) => {
                        writer.state().failure = Some((Instant::now(), error.to_string()));
                        sleep(RETRY).await;
                    }
                }
            }
        });
        store
    }

    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn apply(&self, event: Event<Watched<T>>, activity: &Sender<Activity>, classify: Classifier<T>) {
        let state = &mut *self.state();
        state.failure = None;
        let key = |object: &T| (Text::new(object.id().0), Text::new(object.id().1));
        match event {
            Event::Init => state.listing = Some(Items::default()),
            Event::InitApply(Watched { object, problem, .. }) => {
                let key = key(&object);
                let known = state.items.get(&key).map(|known| &known.object).filter(|known| ***known == object);
                let object = known.cloned().unwrap_or_else(|| Arc::new(object));
                state.listing.get_or_insert_default().insert(key, Item { object, problem });
            }
            Event::InitDone => {
                state.items = state.listing.take().unwrap_or_default();
                activity.send_modify(|it| (it.changes, it.refusals) = (it.changes + 1, it.refusals + 1));
            }
            Event::Apply(Watched { object, problem, .. }) => {
                let key = key(&object);
                let before = state.items.get(&key);
                if before.is_none_or(|known| *known.object != object || known.problem != problem) {
                    activity.send_modify(|activity| {
                        activity.changes += 1;
                        classify(before.map(|known| &*known.object), &object, activity);
                    });
                    state.items.insert(key, Item { object: Arc::new(object), problem });
                }
            }
            Event::Delete(Watched { object, .. }) => {
                state.items.remove(&key(&object));
                activity.send_modify(|activity| activity.changes += 1);
            }
        }
    }

    /// Those that could be read only in part are also added to `unreadable`.
    pub fn objects(&self, unreadable: &mut Vec<UnreadableObject>) -> Result<Objects<T>> {
        let state = self.state();
        match &state.failure {
            Some((at, error)) if at.elapsed() < RECOVERY || state.listing.is_some() => {
                bail!("cannot watch {}: {error}", T::PLURAL)
            }
            _ if state.listing.is_some() => bail!(Syncing(T::PLURAL)),
            _ => {
                unreadable.extend(state.items.values().filter_map(|item| item.problem.as_deref()).cloned());
                Ok(state.items.values().map(|item| item.object.clone()).collect())
            }
        }
    }
}

/// Lets kube's watcher carry a slim type.
#[derive(Clone, Debug)]
struct Watched<T> {
    metadata: ObjectMeta,
    object: T,
    problem: Option<Box<UnreadableObject>>,
}

impl<'de, T: Watchable> serde::Deserialize<'de> for Watched<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?;
        let salvaged = Salvaged::<T>::from_raw::<D::Error>(json)?;
        let (problem, mut object) = (salvaged.problem().map(Box::new), salvaged.object);
        let resource_version = Some(object.prune().to_string());
        object.mark_own_fields(json.get());
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, object, problem })
    }
}

impl<T: Watchable> Resource for Watched<T> {
    type DynamicType = ();
    type Scope = kube::core::DynamicResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        T::KIND.into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        T::GROUP.into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        T::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
