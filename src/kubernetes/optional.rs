//! Watches a kind that a cluster may not serve, or may not let us read. It is looked for again from time to time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;
use serde::de::IgnoredAny;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::sleep;

use super::Activity;
use super::prune::Watchable;
use super::request::{Refusal, call, get};
use super::rights::{self, Right};
use super::slim::{Classifier, Endpoint, SlimStore};
use super::watch::NotCurrent;
use crate::model::api::UnreadableObject;
use crate::model::k8s::Objects;

const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// A kind whose API keeps failing, as with a dead conversion webhook, must not stop all scaling.
const MOST_REFUSALS: u32 = 15;

pub struct OptionalStore<T>(Receiver<State<T>>);

enum State<T> {
    /// The API server has not said yet. To plan without the objects could remove the nodes that they keep.
    Unknown(Option<String>),
    /// The cluster does not serve it, or it is not wanted.
    Absent,
    /// It may have objects, but we lack the right, or its API keeps failing.
    Unreadable,
    Watched(Arc<SlimStore<T>>, Endpoint),
}

impl<T: Watchable> OptionalStore<T> {
    pub fn switched_off() -> Self {
        Self(Sender::new(State::Absent).subscribe())
    }

    /// `versions` are those of the API group to try, the best first.
    pub fn start(
        client: &Client,
        activity: &Sender<Activity>,
        (group, versions): (&'static str, &'static [&'static str]),
        classify: Classifier<T>,
    ) -> Self {
        let state = Sender::new(State::<T>::Unknown(None));
        let store = Self(state.subscribe());
        let (client, activity) = (client.clone(), activity.clone());
        tokio::spawn(follow(state, Source { client, activity, group, versions, classify }));
        store
    }

    /// `None` if the kind cannot be had.
    pub fn objects(&self, unreadable: &mut Vec<UnreadableObject>) -> Result<Option<Objects<T>>> {
        match &*self.0.borrow() {
            State::Unknown(None) => Err(NotCurrent::Listing(T::PLURAL.into()).into()),
            State::Unknown(Some(error)) => Err(NotCurrent::Failing(T::PLURAL.into(), error.clone()).into()),
            State::Absent | State::Unreadable => Ok(None),
            State::Watched(store, _) => store.objects(unreadable).map(Some),
        }
    }

    /// The same for a kind whose objects keep nodes. If they cannot be read, the planner is told so.
    pub fn protecting_objects(&self, unreadable: &mut Vec<UnreadableObject>) -> Result<Objects<T>> {
        let objects = self.objects(unreadable)?;
        if objects.is_none() && !matches!(*self.0.borrow(), State::Absent) {
            unreadable.push(UnreadableObject { kind: T::KIND.into(), ..UnreadableObject::default() });
        }
        Ok(objects.unwrap_or_default())
    }

    pub fn endpoint(&self) -> Option<Endpoint> {
        if let State::Watched(_, endpoint) = &*self.0.borrow() { Some(*endpoint) } else { None }
    }
}

struct Source<T> {
    client: Client,
    activity: Sender<Activity>,
    group: &'static str,
    versions: &'static [&'static str],
    classify: Classifier<T>,
}

async fn follow<T: Watchable>(
    state: Sender<State<T>>,
    Source { client, activity, group, versions, classify }: Source<T>,
) {
    let mut refusals = 0_u32;
    loop {
        if matches!(&*state.borrow(), State::Watched(store, _) if store.is_current()) {
            sleep(LOOK_AGAIN_AFTER).await;
            continue;
        }
        let found = find::<T>(&client, group, versions).await;
        let wait = if found.is_ok() { LOOK_AGAIN_AFTER } else { RETRY_AFTER };
        refusals = if found.as_ref().is_err_and(|error| Refusal::of(error).is_some()) { refusals + 1 } else { 0 };
        state.send_modify(|state| match (found, &*state) {
            (Ok(Found::At(endpoint)), State::Watched(_, known)) if endpoint == *known => {}
            (Ok(Found::At(endpoint)), _) => {
                *state =
                    State::Watched(Arc::new(SlimStore::start_at(&client, &activity, endpoint, classify)), endpoint);
            }
            (Ok(Found::NotServed), _) => *state = State::Absent,
            (Ok(Found::Forbidden), _) => *state = State::Unreadable,
            (Err(error), _) if refusals == MOST_REFUSALS => {
                tracing::warn!("going on without {}.{group} until they can be read: {error:#}", T::PLURAL);
                *state = State::Unreadable;
            }
            (Err(error), State::Unknown(_)) => *state = State::Unknown(Some(format!("{error:#}"))),
            (Err(_), _) => {}
        });
        sleep(wait).await;
    }
}

enum Found {
    At(Endpoint),
    NotServed,
    Forbidden,
}

async fn find<T: Watchable>(client: &Client, group: &'static str, versions: &[&'static str]) -> Result<Found> {
    for &version in versions {
        let endpoint = Endpoint { group, version };
        match call::<IgnoredAny>(client, Method::GET, &format!("{}/{}?limit=1", endpoint.path(), T::PLURAL), None).await
        {
            Ok(_) => {
                let missing = rights::missing(client, &[Right::new(group, T::PLURAL, &["watch"])]).await?;
                return Ok(if missing.is_empty() { Found::At(endpoint) } else { Found::Forbidden });
            }
            Err(error) => match Refusal::of(&error).map(|refusal| refusal.code) {
                // The API server checks the right before it looks for the kind.
                Some(403) if is_served(client, endpoint, T::PLURAL).await? => return Ok(Found::Forbidden),
                Some(403 | 404) => {}
                _ => return Err(error),
            },
        }
    }
    Ok(Found::NotServed)
}

/// By discovery, which every user may read.
async fn is_served(client: &Client, endpoint: Endpoint, plural: &str) -> Result<bool> {
    let listed = get::<APIResourceList>(client, &endpoint.path()).await?;
    Ok(listed.is_some_and(|list| list.resources.iter().any(|resource| resource.name == plural)))
}
