//! What a cloud has to supply: reads, and raw writes. The order and the checks are in `write.rs`.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::Notify;

use super::{Change, Checked, CloudGroup, Discovered, WriteError};
use crate::kubernetes::rights::Right;

#[async_trait]
pub trait Provider: Send + Sync {
    /// All groups but those that it names as unread, or an error. What changes seldom, such as a group's labels, may be `max_age` old.
    async fn groups(&self, max_age: Duration) -> Result<Discovered>;

    /// The group as it is now, with all that the change depends on. `None` if it is gone, or no longer discovered.
    async fn read_live<'p>(&'p self, group: &str, change: Change<'_>) -> Result<Option<Box<dyn LiveGroup + 'p>>>;

    /// The part of a provider ID on which a Node and its instance are sure to agree.
    fn instance_id<'a>(&self, provider_id: &'a str) -> Cow<'a, str> {
        provider_id.into()
    }

    /// Waits for the prices that `groups` has begun to read in the background. Returns whether there were any.
    async fn await_prices(&self) -> bool {
        false
    }

    /// Receives the cloud's word that machines will end, and signals `news` when `groups` has more to tell. It may take
    /// messages from a queue, so only the leader runs it. It never returns, and is safe to cancel.
    async fn listen(&self, _news: &Notify) {
        std::future::pending().await
    }

    async fn rights(&self) -> Rights;
}

/// A group that was read a moment ago, and the writes to it. None of them may retry a request.
#[async_trait]
pub trait LiveGroup: Send + Sync {
    /// Its template may be left out.
    fn group(&self) -> &CloudGroup;

    /// Tests whether the write would be taken, as far as that can be known. It changes nothing.
    async fn rehearse(&self, _change: Checked<'_>) -> Result<(), WriteError> {
        Ok(())
    }

    /// Fails if the provider cannot make the change safely as things stand.
    fn work_left(&self, _change: Checked<'_>) -> Result<WorkLeft, WriteError> {
        Ok(WorkLeft::Write)
    }

    /// A write that ends no machine by itself, such as marking the one that is to go.
    async fn prepare(&self, _change: Checked<'_>) -> Result<(), WriteError> {
        Ok(())
    }

    async fn undo_preparation(&self, _change: Checked<'_>) -> Result<(), WriteError> {
        Ok(())
    }

    async fn write(&self, change: Checked<'_>) -> Result<Written, WriteError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkLeft {
    /// An earlier write has landed, and the cloud has yet to act on it.
    Nothing,
    Write,
    PrepareAndWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Done,
    /// Nothing was written, because the group has changed since it was read.
    Conflict,
}

/// What `--check` learns about a provider's rights.
#[derive(Debug, Default)]
pub struct Rights {
    pub missing: Vec<String>,
    /// Those that could not be tested without writing, and why.
    pub unknown: Vec<String>,
    /// Those to test in the management cluster.
    pub kubernetes: Vec<Right>,
}
