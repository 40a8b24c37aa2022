//! Remembers answers from a cloud, whose request allowance is often shared by a whole account.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, timeout};

use super::error::CallError;
use crate::model::api::NodeGroup;

/// One group's slow detail must not hold up the others for long.
const LONGEST_CALL: Duration = Duration::from_secs(3);
const LONGEST_LIST: Duration = Duration::from_secs(30);
/// How long an error is remembered, so that a missing right or a hanging call is not met again by every group.
const ERROR_AGE: Duration = Duration::from_secs(5);
/// After a call that hung, none of its kind is made for this long: each group would wait for its own in turn.
const PAUSE_AFTER_HANG: Duration = Duration::from_secs(15);
/// How long past its time an answer stands in for one that cannot be had. After that it could mislead.
const STAND_IN_AGE: Duration = Duration::from_secs(15 * 60);
const UNUSED_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct Cache<T> {
    /// Each with when it was last used.
    entries: Mutex<HashMap<String, (Instant, Shared<T>)>>,
    last_hang: Mutex<Option<(Instant, CallError)>>,
    is_for_lists: bool,
}

/// Locked during a call, so that groups which need the same answer share one.
type Shared<T> = Arc<tokio::sync::Mutex<Entry<T>>>;

struct Entry<T> {
    value: Option<(Instant, Arc<T>)>,
    /// With until when it is remembered.
    error: Option<(Instant, CallError)>,
}

/// A call failed. An older answer may still be of use.
pub struct CacheMiss<T> {
    pub error: CallError,
    pub older: Option<Arc<T>>,
}

/// What went wrong while one group was read.
#[derive(Default)]
pub struct Trouble {
    pub errors: Vec<CallError>,
    /// A call that may yet work has left a detail unknown.
    pub leaves_a_gap: bool,
}

impl Trouble {
    /// The last answer stands in for a while, so that throttling changes nothing.
    pub fn settle<T>(&mut self, answer: Result<Arc<T>, CacheMiss<T>>) -> Option<Arc<T>> {
        answer.map(Some).unwrap_or_else(|miss| {
            self.leaves_a_gap |= miss.older.is_none() && !miss.error.is_final();
            self.errors.push(miss.error);
            miss.older
        })
    }

    pub fn report(self, spec: &mut NodeGroup) {
        spec.warnings.extend(self.errors.iter().map(|error| error.warning().into()));
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: Mutex::default(), last_hang: Mutex::default(), is_for_lists: false }
    }
}

impl<T> Cache<T> {
    /// For answers that may take several pages. One that hangs says nothing about the others.
    pub fn for_lists() -> Self {
        Self { is_for_lists: true, ..Self::default() }
    }

    /// The last answer, however old.
    pub async fn last(&self, key: &str) -> Option<Arc<T>> {
        self.entry(key).lock().await.value.as_ref().map(|(_, value)| value.clone())
    }

    pub async fn get(
        &self,
        action: &'static str,
        key: &str,
        max_age: Duration,
        fetch: impl Future<Output = Result<T, CallError>>,
    ) -> Result<Arc<T>, CacheMiss<T>> {
        let entry = self.entry(key);
        let mut entry = entry.lock().await;
        if let Some((_, value)) = entry.value.as_ref().filter(|(at, _)| at.elapsed() < max_age) {
            return Ok(value.clone());
        }
        let began = Instant::now();
        let error = match entry.error.as_ref().filter(|(until, _)| began < *until) {
            Some((_, error)) => error.clone(),
            None => match self.call(action, fetch).await {
                Ok(value) => return Ok(entry.value.insert((Instant::now(), Arc::new(value))).1.clone()),
                Err(error) => {
                    // A slow failure is remembered longer, so that waiting for it takes a small part of the loop's time.
                    let until = Instant::now() + ERROR_AGE.max(4 * began.elapsed());
                    entry.error.insert((until, error)).1.clone()
                }
            },
        };
        let older = entry.value.as_ref().filter(|(at, _)| at.elapsed() < max_age.saturating_add(STAND_IN_AGE));
        Err(CacheMiss { error, older: older.map(|(_, value)| value.clone()) })
    }

    async fn call(
        &self,
        action: &'static str,
        fetch: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        if self.is_for_lists {
            return timeout(LONGEST_LIST, fetch).await.unwrap_or_else(|late| Err(CallError::unanswered(action, late)));
        }
        let last_hang = || self.last_hang.lock().unwrap_or_else(PoisonError::into_inner);
        let recent_hang = last_hang().clone().filter(|(at, _)| at.elapsed() < PAUSE_AFTER_HANG);
        if let Some((_, error)) = recent_hang {
            return Err(error);
        }
        timeout(LONGEST_CALL, fetch).await.unwrap_or_else(|late| {
            Err(last_hang().insert((Instant::now(), CallError::unanswered(action, late))).1.clone())
        })
    }

    fn entry(&self, key: &str) -> Shared<T> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        if !entries.contains_key(key) {
            entries.retain(|_, (used, _)| used.elapsed() < UNUSED_AGE);
        }
        let fresh = || (Instant::now(), Arc::new(Entry { value: None, error: None }.into()));
        let (used, entry) = entries.entry(key.into()).or_insert_with(fresh);
        *used = Instant::now();
        entry.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_service_is_waited_for_once_and_its_last_answer_stands_in_for_a_while() {
        let cache = Cache::default();
        let hanging = async |key| cache.get("read", key, Duration::ZERO, std::future::pending()).await.err().unwrap();
        assert!(cache.get("read", "known", Duration::ZERO, async { Ok(7) }).await.is_ok());

        let began = Instant::now();
        assert_eq!((hanging("known").await.older, hanging("other").await.older), (Some(Arc::new(7)), None));
        assert_eq!(began.elapsed(), LONGEST_CALL);
        tokio::time::sleep(STAND_IN_AGE).await;
        assert_eq!(hanging("known").await.older, None);
    }
}
