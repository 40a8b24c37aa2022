//! Slow and optional answers, such as prices. They are fetched in the background, so that no read of the groups waits for one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::error::CallError;
use crate::model::Time;

const RETRY: Duration = Duration::from_secs(300);
/// A denied call shows in the account's audit log, and the right is optional.
const RETRY_AFTER_DENIAL: Duration = Duration::from_secs(6 * 3600);

pub struct BackgroundCache<T> {
    refresh: Duration,
    state: Arc<Mutex<State<T>>>,
    /// One call at a time, since price lists allow few. It holds the last denial.
    turn: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

type State<T> = HashMap<String, Entry<T>>;

struct Entry<T> {
    lookup: Lookup<T>,
    /// `None` while a task fetches it.
    due: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup<T> {
    /// The first answer is yet to come.
    Awaited,
    Unavailable,
    /// With when it was read. It stays until a later call succeeds.
    Found(T, Time),
}

impl<T: Clone + Send + 'static> BackgroundCache<T> {
    pub fn new(refresh: Duration) -> Self {
        Self { refresh, state: Arc::default(), turn: Arc::default() }
    }

    /// What is known now. If that is due to be read again, `fetch` is run in a task of its own.
    pub fn get(&self, key: &str, fetch: impl Future<Output = Result<T, CallError>> + Send + 'static) -> Lookup<T> {
        let mut state = lock(&self.state);
        let entry = state.entry(key.into()).or_insert(Entry { lookup: Lookup::Awaited, due: Some(Instant::now()) });
        if entry.due.take_if(|due| *due <= Instant::now()).is_some() {
            tokio::spawn(self.update(key.into(), fetch));
        }
        entry.lookup.clone()
    }

    /// Waits until nothing is being read. Returns whether anything was ever asked for.
    pub async fn settle(&self) -> bool {
        while lock(&self.state).values().any(|entry| entry.due.is_none()) {
            tokio::task::yield_now().await;
            drop(self.turn.lock().await);
        }
        !lock(&self.state).is_empty()
    }

    fn update<F: Future<Output = Result<T, CallError>>>(
        &self,
        key: String,
        fetch: F,
    ) -> impl Future<Output = ()> + use<T, F> {
        let refresh = self.refresh;
        let state = self.state.clone();
        let turn = self.turn.clone();
        async move {
            let mut denied_at = turn.lock().await;
            let is_denied = denied_at.is_some_and(|at| at.elapsed() < RETRY_AFTER_DENIAL);
            let answer = if is_denied { None } else { Some(fetch.await) };
            if let Some(Err(error)) = &answer {
                *denied_at = error.is_denial().then(Instant::now);
            }
            let mut state = lock(&state);
            let Some(entry) = state.get_mut(&key) else { return };
            let is_final =
                matches!(&answer, Some(Ok(_))) || matches!(&answer, Some(Err(it)) if it.is_final() && !it.is_denial());
            entry.due = Some(Instant::now() + if is_final { refresh } else { RETRY });
            match answer {
                Some(Ok(value)) => entry.lookup = Lookup::Found(value, Time::now()),
                Some(Err(error)) if matches!(entry.lookup, Lookup::Awaited) => {
                    tracing::info!(%error, "cannot read {key} from the cloud, so built-in figures are used");
                    entry.lookup = Lookup::Unavailable;
                }
                None if matches!(entry.lookup, Lookup::Awaited) => entry.lookup = Lookup::Unavailable,
                _ => {}
            }
        }
    }
}

fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use tokio::time::sleep;

    use super::*;
    use crate::cloud::error::ErrorClass;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test(start_paused = true)]
    async fn a_price_is_never_waited_for_and_outlasts_a_failed_refresh() {
        let cache = BackgroundCache::new(HOUR);
        let slow = |answer| async move {
            sleep(Duration::from_secs(9)).await;
            answer
        };
        assert_eq!([cache.get("a", slow(Ok(1))), cache.get("a", slow(Ok(2)))], [Lookup::Awaited, Lookup::Awaited]);
        for answer in [Err(CallError::unanswered("read", "down")), Ok(3)] {
            sleep(2 * HOUR).await;
            assert!(matches!(cache.get("a", slow(answer)), Lookup::Found(1, _)));
        }
        sleep(RETRY).await;
        assert!(matches!(cache.get("a", slow(Ok(4))), Lookup::Found(3, _)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_missing_right_is_met_once_for_all_prices() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let cache = BackgroundCache::<u8>::new(HOUR);
        let denied = || async {
            CALLS.fetch_add(1, Relaxed);
            Err(CallError { class: ErrorClass::Denied, ..CallError::unanswered("read", "no") })
        };
        for expected in [Lookup::Awaited, Lookup::Unavailable, Lookup::Unavailable] {
            assert_eq!(["a", "b"].map(|key| cache.get(key, denied())), [expected.clone(), expected]);
            sleep(HOUR).await;
        }
        assert_eq!(CALLS.load(Relaxed), 1);
    }
}
