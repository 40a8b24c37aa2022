//! Keeps the objects of one kind in memory, and knows whether they are current.
//!
//! kube's reflector would not do. It goes on serving its objects while its watch is down, where acting on them could end
//! a node that has got pods. And while it lists anew, it holds a second copy of every object.

use std::fmt::Debug;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::fast::RandomState;
use futures::{Stream, StreamExt};
use indexmap::IndexMap;
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Backoff;
use crate::model::Text;

/// Nothing is scaled while a watch is down, so it is retried at least this often.
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// A watch resumes silently, so a retry counts as a success once it has not failed for longer than a connection may take.
const RECOVERY: Duration = Duration::from_secs(6);

/// The namespace and the name.
pub type Key = (Text, Text);
/// Mostly in the order in which they came. That keeps a workload's pods together, in memory and in a snapshot's text.
pub type Items<T> = IndexMap<Key, T, RandomState>;

/// An object as kube's watcher delivers it.
pub trait Storable: Resource + Clone + Debug + DeserializeOwned + Send + 'static {
    /// What is kept of it. An update that leaves this equal is no change.
    type Item: Clone + PartialEq + Send + 'static;

    fn into_item(self) -> (Key, Self::Item);
}

pub enum Change<'a, T> {
    /// A whole list has replaced the objects.
    Listed,
    Applied {
        before: Option<&'a T>,
        after: &'a T,
    },
    Deleted,
}

#[derive(Debug, thiserror::Error)]
pub enum NotCurrent {
    #[error("the list of {0} is not read yet")]
    Listing(Text),
    #[error("cannot watch {0}: {1}")]
    Failing(Text, String),
}

pub struct Store<T> {
    plural: Text,
    state: Arc<Mutex<State<T>>>,
    /// Dropping it ends the watch.
    _task: JoinSet<()>,
}

struct State<T> {
    items: Items<T>,
    /// The list that is being read, to replace `items` once it is whole.
    listing: Option<Items<T>>,
    failure: Option<Failure>,
}

struct Failure {
    error: String,
    is_over_at: Instant,
}

impl<T: Clone + PartialEq + Send + 'static> Store<T> {
    /// The watch runs for as long as the store lives.
    pub fn start<K: Storable<Item = T>>(
        api: Api<K>,
        config: Config,
        plural: &str,
        on_change: impl Fn(Change<T>) + Send + 'static,
    ) -> Self {
        let events = watcher::watcher(api, config);
        Self::follow(events.map(|event| event.map_err(|error| error.to_string())), K::into_item, plural, on_change)
    }

    fn follow<K: Send + 'static>(
        events: impl Stream<Item = Result<Event<K>, String>> + Send + 'static,
        into_item: fn(K) -> (Key, T),
        plural: &str,
        on_change: impl Fn(Change<T>) + Send + 'static,
    ) -> Self {
        let state =
            Arc::new(Mutex::new(State { items: Items::default(), listing: Some(Items::default()), failure: None }));
        let shared = state.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut events = events.boxed();
            let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => lock(&state).apply(event, into_item, &on_change),
                    Err(error) => {
                        let wait = lock(&state).fail(error, &mut backoff);
                        sleep(wait).await;
                    }
                }
            }
        });
        Self { plural: plural.into(), state: shared, _task: task }
    }

    pub fn read<R>(&self, read: impl FnOnce(&Items<T>) -> R) -> Result<R, NotCurrent> {
        let state = lock(&self.state);
        match state.present_failure() {
            Some(failure) => Err(NotCurrent::Failing(self.plural.clone(), failure.error.clone())),
            None if state.listing.is_some() => Err(NotCurrent::Listing(self.plural.clone())),
            None => Ok(read(&state.items)),
        }
    }
}

fn lock<T>(state: &Mutex<State<T>>) -> MutexGuard<'_, State<T>> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Clone + PartialEq> State<T> {
    fn present_failure(&self) -> Option<&Failure> {
        self.failure.as_ref().filter(|failure| Instant::now() < failure.is_over_at || self.listing.is_some())
    }

    /// Returns how long to wait before the next try.
    fn fail(&mut self, error: String, backoff: &mut Backoff) -> Duration {
        if self.present_failure().is_none() {
            backoff.reset();
        }
        let wait = backoff.next_wait();
        self.failure = Some(Failure { error, is_over_at: Instant::now() + wait + RECOVERY });
        wait
    }

    fn apply<K>(&mut self, event: Event<K>, into_item: fn(K) -> (Key, T), on_change: &impl Fn(Change<T>)) {
        // `Init` comes before the list is asked for, so it does not show that the API server is back.
        if !matches!(event, Event::Init) {
            self.failure = None;
        }
        match event {
            Event::Init => self.listing = Some(Items::default()),
            Event::InitApply(object) => {
                let (key, item) = into_item(object);
                // Most objects are as they were, and the two lists then share them.
                let item = self.items.get(&key).filter(|known| **known == item).cloned().unwrap_or(item);
                self.listing.get_or_insert_default().insert(key, item);
            }
            Event::InitDone => {
                self.items = self.listing.take().unwrap_or_default();
                on_change(Change::Listed);
            }
            Event::Apply(object) => {
                let (key, item) = into_item(object);
                let before = self.items.get(&key);
                if before != Some(&item) {
                    on_change(Change::Applied { before, after: &item });
                    self.items.insert(key, item);
                }
            }
            Event::Delete(object) => {
                self.items.swap_remove(&into_item(object).0);
                on_change(Change::Deleted);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::channel::mpsc::{UnboundedSender, unbounded};

    use super::*;

    type Events = UnboundedSender<Result<Event<&'static str>, String>>;

    async fn listed_store() -> (Store<&'static str>, Events) {
        let (events, stream) = unbounded();
        let store = Store::follow(stream, |name: &'static str| ((Text::default(), name.into()), name), "pods", |_| {});
        assert!(matches!(store.read(|_| ()), Err(NotCurrent::Listing(_))));
        [Event::Init, Event::InitApply("a"), Event::InitDone]
            .into_iter()
            .for_each(|it| events.unbounded_send(Ok(it)).unwrap());
        sleep(Duration::from_millis(1)).await;
        assert_eq!(store.read(Items::len).unwrap(), 1);
        (store, events)
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_watch_backs_off_and_is_never_current_between_its_tries() {
        let (store, events) = listed_store().await;
        (0..6).for_each(|_| events.unbounded_send(Err("no route".into())).unwrap());
        let began = Instant::now();
        sleep(Duration::from_millis(1)).await;
        while store.read(|_| ()).is_err() {
            sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(began.elapsed().as_secs(), 1 + 2 + 4 + 8 + 8 + 8 + RECOVERY.as_secs());
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_breaks_off_is_not_served() {
        let (store, events) = listed_store().await;
        for event in [Ok(Event::Init), Ok(Event::InitApply("b")), Err("no route".into())] {
            events.unbounded_send(event).unwrap();
        }
        sleep(Duration::from_secs(600)).await;
        assert!(matches!(store.read(|_| ()), Err(NotCurrent::Failing(..))));
    }
}
