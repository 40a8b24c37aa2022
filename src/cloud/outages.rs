//! Groups and zones of which no read has ever worked, as after a restart during an outage.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use futures::StreamExt;
use tokio::time::Instant;

use super::error::CallError;
use super::{CloudGroup, Discovered};
use crate::model::Text;

const CONCURRENT_READS: usize = 16;
/// Without a group, its pods get nodes elsewhere. That is worse than a short wait, and better than a long one.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A group or a zone, with why it cannot be read.
pub type Unread = (Text, CallError);

/// Since when each has failed.
#[derive(Default)]
pub struct Outages(Mutex<HashMap<Text, Instant>>);

impl Outages {
    /// Runs the reads. One that fails is an error at first, and is left out once it has failed for a while.
    pub async fn gather(
        &self,
        reads: Vec<impl Future<Output = Result<CloudGroup, Unread>>>,
        mut unread: Vec<Unread>,
        missing: Vec<Text>,
    ) -> Result<Discovered> {
        let mut groups = Vec::new();
        for answer in futures::stream::iter(reads).buffer_unordered(CONCURRENT_READS).collect::<Vec<_>>().await {
            match answer {
                Ok(group) => groups.push(group),
                Err(failure) => unread.push(failure),
            }
        }
        groups.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        let mut since = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *since = unread
            .iter()
            .map(|(name, _)| (name.clone(), since.get(name).copied().unwrap_or_else(Instant::now)))
            .collect();
        let is_awaited =
            |name: &Text| groups.is_empty() || since.get(name).is_some_and(|at| at.elapsed() < LONGEST_WAIT);
        if let Some((name, error)) = unread.iter().find(|(name, _)| is_awaited(name)) {
            return Err(anyhow::Error::new(error.clone()).context(format!("cannot list what is in {name}")));
        }
        let mut unread: Vec<_> =
            unread.into_iter().map(|(name, error)| format!("{name} ({})", error.warning()).into()).collect();
        unread.sort();
        Ok(Discovered { groups, missing, unread, ..Discovered::default() })
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_group_that_was_never_read_stops_the_others_only_for_a_while() {
        let outages = Outages::default();
        let broken = || ready(Err(("broken".into(), CallError::unanswered("list", "down"))));
        let both = || vec![broken(), ready(Ok(CloudGroup::default()))];
        assert!(outages.gather(both(), Vec::new(), Vec::new()).await.is_err());
        tokio::time::sleep(LONGEST_WAIT).await;
        let found = outages.gather(both(), Vec::new(), Vec::new()).await.unwrap();
        assert_eq!((found.groups.len(), found.unread.len()), (1, 1));
        assert!(outages.gather(vec![broken()], Vec::new(), Vec::new()).await.is_err());
    }
}
