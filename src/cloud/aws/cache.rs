//! Remembers answers from AWS, whose request allowance is shared by the whole account.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, timeout};

use super::CallError;

/// One group's slow detail must not hold up the others for long.
const LONGEST_CALL: Duration = Duration::from_secs(3);
/// How long an error is remembered, so that a missing right or a hanging call is not met again by every group.
const ERROR_AGE: Duration = Duration::from_secs(5);
const UNUSED_AGE: Duration = Duration::from_secs(24 * 3600);

/// Each entry with when it was last used.
pub struct Cache<T>(Mutex<HashMap<String, (Instant, Shared<T>)>>);

/// Locked during a call, so that groups which need the same answer share one.
type Shared<T> = Arc<tokio::sync::Mutex<Entry<T>>>;

struct Entry<T> {
    value: Option<(Instant, Arc<T>)>,
    error: Option<(Instant, CallError)>,
}

/// A call failed. An older answer may still be of use.
pub struct Miss<T> {
    pub error: CallError,
    pub older: Option<Arc<T>>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Cache<T> {
    pub async fn get(
        &self,
        action: &'static str,
        key: &str,
        patience: Duration,
        fetch: impl Future<Output = Result<T, CallError>>,
    ) -> Result<Arc<T>, Miss<T>> {
        let entry = self.entry(key);
        let mut entry = entry.lock().await;
        if let Some((_, value)) = entry.value.as_ref().filter(|(at, _)| at.elapsed() < patience) {
            return Ok(value.clone());
        }
        let error = match entry.error.as_ref().filter(|(at, _)| at.elapsed() < ERROR_AGE) {
            Some((_, error)) => error.clone(),
            None => {
                match timeout(LONGEST_CALL, fetch).await.unwrap_or_else(|late| Err(CallError::unanswered(action, late)))
                {
                    Ok(value) => return Ok(entry.value.insert((Instant::now(), Arc::new(value))).1.clone()),
                    Err(error) => entry.error.insert((Instant::now(), error)).1.clone(),
                }
            }
        };
        Err(Miss { error, older: entry.value.as_ref().map(|(_, value)| value.clone()) })
    }

    fn entry(&self, key: &str) -> Shared<T> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !entries.contains_key(key) {
            entries.retain(|_, (used, _)| used.elapsed() < UNUSED_AGE);
        }
        let fresh = || (Instant::now(), Arc::new(Entry { value: None, error: None }.into()));
        let (used, entry) = entries.entry(key.into()).or_insert_with(fresh);
        *used = Instant::now();
        entry.clone()
    }
}
