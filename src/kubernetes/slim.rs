//! Watches one of the kinds in a snapshot, and keeps its objects as the model's slim types.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, Client, Resource};
use serde_json::value::RawValue;
use tokio::sync::watch::Sender;

use super::Activity;
use super::prune::Watchable;
use super::salvage::Salvaged;
use super::watch::{Change, Key, Storable, Store};
use crate::model::Text;
use crate::model::api::UnreadableObject;
use crate::model::k8s::Objects;

/// Counts what a change from the first object to the second means for the loop.
pub type Classifier<T> = fn(Option<&T>, &T, &mut Activity);

pub struct SlimStore<T>(Store<Item<T>>);

/// Where a kind is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub group: &'static str,
    pub version: &'static str,
}

impl Endpoint {
    pub fn path(self) -> String {
        let Self { group, version } = self;
        if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Item<T> {
    object: Arc<T>,
    problem: Option<Box<UnreadableObject>>,
}

impl<T: Watchable> SlimStore<T> {
    pub fn start(client: &Client, activity: &Sender<Activity>, classify: Classifier<T>) -> Self {
        Self::start_at(client, activity, Endpoint { group: T::GROUP, version: "v1" }, classify)
    }

    pub fn start_at(client: &Client, activity: &Sender<Activity>, endpoint: Endpoint, classify: Classifier<T>) -> Self {
        let activity = activity.clone();
        let count = move |change: Change<Item<T>>| {
            activity.send_modify(|activity| {
                activity.changes += 1;
                match change {
                    // The new list may hold pods that were refused while the watch was down.
                    Change::Listed => activity.refusals += 1,
                    Change::Applied { before, after } => {
                        classify(before.map(|it| &*it.object), &after.object, activity)
                    }
                    Change::Deleted => {}
                }
            })
        };
        Self(Store::start(
            Api::<Watched<T>>::all_with(client.clone(), &endpoint),
            Config::default().fields(T::FIELDS),
            T::PLURAL,
            count,
        ))
    }

    pub fn is_current(&self) -> bool {
        self.0.read(|_| ()).is_ok()
    }

    /// Those that could be read only in part are also added to `unreadable`.
    pub fn objects(&self, unreadable: &mut Vec<UnreadableObject>) -> Result<Objects<T>> {
        Ok(self.0.read(|items| {
            unreadable.extend(items.values().filter_map(|item| item.problem.as_deref()).cloned());
            items.values().map(|item| item.object.clone()).collect()
        })?)
    }

    /// Those that `is_wanted` accepts, and those with the keys.
    pub fn some_objects(&self, is_wanted: fn(&T) -> bool, keys: &[Key]) -> Result<Objects<T>> {
        Ok(self.0.read(|items| {
            let named = keys.iter().filter_map(|key| items.get(key)).filter(|item| !is_wanted(&item.object));
            items.values().filter(|item| is_wanted(&item.object)).chain(named).map(|item| item.object.clone()).collect()
        })?)
    }
}

impl<T: Watchable> Storable for Watched<T> {
    type Item = Item<T>;

    fn into_item(self) -> (Key, Item<T>) {
        let (namespace, name) = self.object.id();
        let key = (Text::new(namespace), Text::new(name));
        (key, Item { object: Arc::new(self.object), problem: self.problem })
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
        let problem = salvaged.problem().map(Box::new);
        let mut object = salvaged.object;
        let resource_version = Some(object.prune().to_string());
        object.mark_own_fields(json.get());
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, object, problem })
    }
}

impl<T: Watchable> Resource for Watched<T> {
    type DynamicType = Endpoint;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(_: &Endpoint) -> Cow<'_, str> {
        T::KIND.into()
    }

    fn group(endpoint: &Endpoint) -> Cow<'_, str> {
        endpoint.group.into()
    }

    fn version(endpoint: &Endpoint) -> Cow<'_, str> {
        endpoint.version.into()
    }

    fn plural(_: &Endpoint) -> Cow<'_, str> {
        T::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
