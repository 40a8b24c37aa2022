//! How often the cloud is read, and how old its details may be.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use crate::actuator::context::Context;
use crate::actuator::journal::Journal;
use crate::actuator::observe::controls::Controls;
use crate::actuator::observe::{Sources, gather};
use crate::cloud::Discovered;
use crate::model::Time;
use crate::model::api::Snapshot;

/// How old a group's labels and taints may be when a plan could act on them.
pub const BUSY_MAX_AGE: Duration = Duration::from_secs(15);
const IDLE_MAX_AGE: Duration = Duration::from_secs(300);
/// New pods can come every second. The cloud is not asked that often: each write reads its group again anyway.
const REUSE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct CloudRead {
    discovered: Arc<Discovered>,
    began_at: Time,
    began: Instant,
    max_age: Duration,
}

/// All that a snapshot needs beside the watches and the journal.
pub struct Reads {
    pub cloud: CloudRead,
    pub controls: Controls,
}

impl Reads {
    /// The view is taken after the cloud's read, so that an instance which has a Node is never seen without it.
    pub fn snapshot(&self, context: &Context, journal: &Journal) -> Result<Snapshot> {
        let sources = Sources {
            flags: &context.flags,
            provider: &*context.provider,
            controls: &self.controls,
            are_costs_denied: context.cost_denials().are_total(),
            cloud: &self.cloud.discovered,
            journal,
            read_at: self.cloud.began_at,
            now: context.now(),
        };
        let mut snapshot = gather(context.cluster.view()?, &sources);
        if context.flags.dry_run {
            snapshot.options.paused = "this is a dry run".into();
        }
        Ok(snapshot)
    }
}

#[derive(Default)]
pub struct CloudReads {
    last: Option<CloudRead>,
}

impl CloudReads {
    pub async fn read(&mut self, context: &Context, could_act: bool) -> Result<CloudRead> {
        let max_age = if could_act { BUSY_MAX_AGE } else { IDLE_MAX_AGE };
        let reuse = REUSE.min(context.flags.scan_interval / 2);
        let read = match self.last.take().filter(|read| read.began.elapsed() < reuse && read.max_age <= max_age) {
            Some(read) => read,
            None => {
                let began = Instant::now();
                let began_at = context.now();
                CloudRead { discovered: context.provider.groups(max_age).await?.into(), began_at, began, max_age }
            }
        };
        Ok(self.last.insert(read).clone())
    }

    /// Call after a write, or a notice.
    pub fn forget(&mut self) {
        self.last = None;
    }
}
