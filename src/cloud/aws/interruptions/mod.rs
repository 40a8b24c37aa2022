//! Spot interruptions, rebalance advice and scheduled events, which EventBridge puts on an SQS queue.
//!
//! The queue is the only lasting record of them. So a message is left there for as long as it matters, and comes again
//! every few seconds: to this process, or to the next leader.

mod event;
mod notices;
mod queue;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::query::Query;
use crate::cloud::error::CallError;
use crate::cloud::{CloudGroup, Rights};
use crate::model::Time;
use notices::Notices;
use queue::{Message, Queue};

/// Keeps an endpoint that answers at once with nothing from being asked without a pause.
const PAUSE_WHEN_EMPTY: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(3);
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(30);

pub struct Interruptions {
    queue: Queue,
    notices: Mutex<Notices>,
}

impl Interruptions {
    /// `queue` is a name or a URL.
    pub fn new(query: Arc<Query>, queue: String) -> Self {
        Self { queue: Queue::new(query, queue), notices: Mutex::default() }
    }

    /// Enters the notices in a complete read of the groups.
    pub fn mark(&self, groups: &mut [CloudGroup], read_began: Time) {
        self.notices().mark(groups, read_began);
    }

    /// Never returns.
    pub async fn listen(&self, news: &Notify) {
        let mut reading = Outage::new("cannot read the interruption queue, so machines may end without a drain");
        let mut deleting = Outage::new("cannot delete from the interruption queue, so old messages may delay new ones");
        loop {
            let received = self.queue.receive().await;
            reading.note(received.as_ref().err());
            match received {
                Err(error) => sleep(if error.is_final() { RETRY_AFTER_REFUSAL } else { RETRY }).await,
                Ok(messages) if messages.is_empty() => sleep(PAUSE_WHEN_EMPTY).await,
                Ok(messages) => {
                    let spent = self.take_in(messages, news);
                    let answers = join_all(spent.iter().map(|message| self.queue.delete(message))).await;
                    if !answers.is_empty() {
                        deleting.note(answers.iter().find_map(|answer| answer.as_ref().err()));
                    }
                }
            }
        }
    }

    /// Returns the messages that are of no more use.
    fn take_in(&self, mut messages: Vec<Message>, news: &Notify) -> Vec<Message> {
        let mut notices = self.notices();
        messages.retain(|message| {
            let told = event::parse(&message.body);
            for notice in &told {
                if notices.add(notice) {
                    tracing::info!(instance = notice.instance, "AWS gives notice: {}", notice.fate);
                    news.notify_one();
                }
            }
            !told.iter().any(|notice| notices.needs(notice))
        });
        messages
    }

    pub async fn check(&self, rights: &mut Rights) {
        if let Err(error) = self.queue.try_reading().await {
            rights.missing.push(format!("{} on {} ({})", error.action, self.queue.name, error.code));
        }
        rights.unknown.push(format!("{}: only a write can test it", queue::DELETE));
    }

    fn notices(&self) -> MutexGuard<'_, Notices> {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Warns once for each run of failures.
struct Outage {
    warning: &'static str,
    has_warned: bool,
}

impl Outage {
    fn new(warning: &'static str) -> Self {
        Self { warning, has_warned: false }
    }

    fn note(&mut self, error: Option<&CallError>) {
        match error {
            Some(error) if !self.has_warned => tracing::warn!(%error, "{}", self.warning),
            None if self.has_warned => tracing::info!("the interruption queue works again"),
            _ => {}
        }
        self.has_warned = error.is_some();
    }
}
