//! Follows writes that a cloud has accepted as operations, which can still fail.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use reqwest::Url;
use tokio::time::{Instant, timeout};

use super::error::{CallError, launch_failure};
use super::{Change, CloudGroup};
use crate::model::api::LaunchError;
use crate::model::{Text, Time};

const LONGEST_POLL: Duration = Duration::from_secs(3);
/// By then the members tell what has become of a write.
const LONGEST_OPERATION: Duration = Duration::from_secs(30 * 60);

pub enum Progress {
    /// With how long the cloud asks us to wait.
    UnderWay(Option<Duration>),
    /// It has worked, or a later write has taken its place.
    Over,
    Failed {
        code: String,
        message: String,
    },
}

#[derive(Clone)]
struct Operation {
    url: Url,
    /// The instance that it ends. `None` for a resize.
    victim: Option<Text>,
    began: Instant,
    next_poll: Instant,
}

#[derive(Default)]
struct Record {
    /// The latest resize and the latest terminate.
    open: Vec<Operation>,
    failed_resize: Option<LaunchError>,
    /// The instance, and the cloud's words.
    failed_terminate: Option<(Text, String)>,
}

/// A restart forgets them. The journal then notices a write that does not show.
#[derive(Default)]
pub struct Operations(Mutex<HashMap<Text, Record>>);

impl Operations {
    pub fn follow(&self, group: &Text, change: Change, url: Url, wait: Option<Duration>) {
        let mut records = self.records();
        let record = records.entry(group.clone()).or_default();
        let victim = match change {
            Change::Terminate { instance, .. } => Some(instance.into()),
            Change::Resize { .. } => {
                record.failed_resize = None;
                None
            }
        };
        record.open.retain(|earlier| earlier.victim.is_some() != victim.is_some());
        let now = Instant::now();
        record.open.push(Operation { url, victim, began: now, next_poll: now + wait.unwrap_or_default() });
    }

    /// Asks about the group's operations that are due, and enters their failures in it. It must have its members.
    pub async fn poll<F>(&self, group: &mut CloudGroup, ask: impl Fn(Url) -> F)
    where
        F: Future<Output = Result<Progress, CallError>>,
    {
        let name = group.spec.name.clone();
        let open = self.records().get(&name).map(|record| record.open.clone()).unwrap_or_default();
        for operation in open.into_iter().filter(|operation| operation.next_poll <= Instant::now()) {
            let progress = match timeout(LONGEST_POLL, ask(operation.url.clone())).await {
                Ok(Ok(progress)) => progress,
                Ok(Err(error)) if error.is_final() => {
                    group.spec.warnings.push(error.warning().into());
                    Progress::Over
                }
                _ => Progress::UnderWay(None),
            };
            self.records().entry(name.clone()).or_default().enter(&operation.url, progress);
        }
        let records = self.records();
        let Some(record) = records.get(&name) else { return };
        record.failed_resize.iter().for_each(|failure| group.note_launch_error(failure.clone()));
        if let Some((victim, words)) = &record.failed_terminate
            && group.spec.alive().any(|instance| instance.provider_id == *victim)
        {
            let why = Text::from(format!(
                "the cloud failed to terminate an instance ({words:.300}), so only empty nodes are tried"
            ));
            group.spec.warnings.push(why.clone());
            group.spec.scale_down.empty_only = why;
        }
    }

    fn records(&self) -> MutexGuard<'_, HashMap<Text, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Record {
    fn enter(&mut self, url: &Url, progress: Progress) {
        let Some(index) = self.open.iter().position(|operation| operation.url == *url) else { return };
        let operation = self.open.remove(index);
        match (progress, &operation.victim) {
            (Progress::UnderWay(wait), _) if operation.began.elapsed() < LONGEST_OPERATION => {
                self.open.push(Operation { next_poll: Instant::now() + wait.unwrap_or_default(), ..operation })
            }
            (Progress::Failed { code, message }, None) => {
                self.failed_resize = Some(launch_failure(&code, &message, Some(Time::now())))
            }
            (Progress::Failed { code, message }, Some(victim)) => {
                self.failed_terminate = Some((victim.clone(), format!("{code}: {message}")))
            }
            (Progress::Over, Some(_)) => self.failed_terminate = None,
            _ => {}
        }
    }
}
