//! Resizes through the scale subresource, and removes one node by marking its Machine.

use std::time::Duration;

use async_trait::async_trait;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::json;
use tokio::time::timeout;

use super::group::ClusterObjects;
use super::objects::Object;
use crate::cloud::error::{CallError, ErrorClass};
use crate::cloud::{AfterTerminate, Change, Checked, CloudGroup, LiveGroup, WorkLeft, WriteError, Written};
use crate::kubernetes::Refusal;

pub const TIMEOUT: Duration = Duration::from_secs(10);
/// The value of our marks, which tells them from those that people set.
const MARK: &str = "scaleplan";

/// A group and its Machines, as the API server had them a moment ago.
pub struct LiveObjects {
    api_group: String,
    object: Object,
    group: CloudGroup,
    /// Those that are not being deleted.
    machines: Vec<Object>,
    group_api: Api<Object>,
    machine_api: Api<Object>,
}

/// The marks to write so that a decrement takes one Machine and no other.
struct Marking<'a> {
    victim: &'a Object,
    /// Machines with a mark of ours that is left from a crash.
    stale: Vec<&'a Object>,
}

impl LiveObjects {
    pub fn new(
        api_group: &str,
        object: Object,
        objects: &ClusterObjects,
        group_api: Api<Object>,
        machine_api: Api<Object>,
    ) -> Self {
        let machines = objects.machines(&object).into_iter().map(|(machine, _)| machine);
        let machines = machines.filter(|machine| machine.metadata.deletion_timestamp.is_none()).cloned().collect();
        Self { api_group: api_group.into(), group: objects.outline(&object), object, machines, group_api, machine_api }
    }

    fn machine(&self, instance: &str) -> Option<&Object> {
        self.machines.iter().find(|machine| machine.instance_id() == instance)
    }

    /// `None` if the change needs no marks, or if there is nothing left to write.
    fn marking(&self, change: Checked) -> Result<Option<Marking<'_>>, WriteError> {
        let Change::Terminate { instance, after: AfterTerminate::Shrink, .. } = change.change() else {
            return Ok(None);
        };
        let Some(victim) = self.machine(instance) else { return Ok(None) };
        let mark_of = |machine: &Object| machine.annotation(&self.api_group, "delete-machine").map(str::to_owned);
        let others: Vec<_> = self.machines.iter().filter(|machine| machine.instance_id() != instance).collect();
        let unmarked = others.iter().filter(|machine| mark_of(machine).is_none()).count() as i64;
        let replicas = self.group.target();
        if unmarked == replicas && mark_of(victim).is_some() {
            // An earlier decrement has landed, and the controller has yet to act on it.
            return Ok(None);
        }
        let has_no_decrement_outstanding = others.len() as i64 + 1 == replicas;
        let is_stale = |machine: &&Object| has_no_decrement_outstanding && mark_of(machine).as_deref() == Some(MARK);
        let stale: Vec<_> = others.into_iter().filter(is_stale).collect();
        // The mark is only a priority. It is sure to decide only if the unmarked are exactly those that should stay.
        if unmarked + stale.len() as i64 != replicas - 1 {
            return Err(WriteError::Stale(
                "the group's Machines do not match its replicas, so another might go".into(),
            ));
        }
        Ok(Some(Marking { victim, stale }))
    }

    /// Only if the object is still the version that was read.
    async fn scale(&self, replicas: i64, params: &PatchParams) -> Result<Written, WriteError> {
        let metadata = &self.object.metadata;
        let patch = json!({"metadata": {"resourceVersion": metadata.resource_version}, "spec": {"replicas": replicas}});
        send(self.group_api.patch_scale(&metadata.name, params, &Patch::Merge(patch))).await
    }

    async fn set_mark(&self, machine: &Object, mark: Option<&str>, params: &PatchParams) -> Result<(), WriteError> {
        let patch = json!({"metadata": {"annotations": {format!("{}/delete-machine", self.api_group): mark}}});
        match send(self.machine_api.patch(&machine.metadata.name, params, &Patch::Merge(patch))).await? {
            Written::Done => Ok(()),
            Written::Conflict => Err(WriteError::Unavailable("the Machine keeps changing".into())),
        }
    }

    /// Its set makes another. It is deleted only as it was read, so a Node that joins meanwhile is a conflict.
    async fn delete(&self, machine: &Object) -> Result<Written, WriteError> {
        let metadata = &machine.metadata;
        let as_read = Preconditions {
            uid: Some(metadata.uid.clone()),
            resource_version: Some(metadata.resource_version.clone()),
        };
        send(self.machine_api.delete(&metadata.name, &DeleteParams::default().preconditions(as_read))).await
    }
}

#[async_trait]
impl LiveGroup for LiveObjects {
    fn group(&self) -> &CloudGroup {
        &self.group
    }

    /// Makes both writes of a removal as dry runs, which pass through RBAC and the admission webhooks.
    async fn rehearse(&self, change: Checked<'_>) -> Result<(), WriteError> {
        let Some(Marking { victim, .. }) = self.marking(change)? else { return Ok(()) };
        let dry_run = PatchParams::default().dry_run();
        let writes = async {
            self.set_mark(victim, Some(MARK), &dry_run).await?;
            self.scale(self.group.target() - 1, &dry_run).await.map(drop)
        };
        match writes.await {
            // A webhook that has side effects refuses every dry run, which says nothing about the real write.
            Err(WriteError::Refused { message, .. }) if message.contains("does not support dry run") => Ok(()),
            result => result,
        }
    }

    fn work_left(&self, change: Checked<'_>) -> Result<WorkLeft, WriteError> {
        Ok(match change.change() {
            Change::Terminate { instance, .. } if self.machine(instance).is_none() => WorkLeft::Nothing,
            Change::Terminate { after: AfterTerminate::Shrink, .. } => match self.marking(change)? {
                Some(_) => WorkLeft::PrepareAndWrite,
                None => WorkLeft::Nothing,
            },
            _ => WorkLeft::Write,
        })
    }

    async fn prepare(&self, change: Checked<'_>) -> Result<(), WriteError> {
        let Some(Marking { victim, stale }) = self.marking(change)? else { return Ok(()) };
        for machine in stale {
            self.set_mark(machine, None, &PatchParams::default()).await?;
        }
        self.set_mark(victim, Some(MARK), &PatchParams::default()).await
    }

    async fn undo_preparation(&self, change: Checked<'_>) -> Result<(), WriteError> {
        let Some(Marking { victim, .. }) = self.marking(change)? else { return Ok(()) };
        let persons_mark = victim.annotation(&self.api_group, "delete-machine").filter(|mark| *mark != MARK);
        self.set_mark(victim, persons_mark, &PatchParams::default()).await
    }

    async fn write(&self, change: Checked<'_>) -> Result<Written, WriteError> {
        match change.change() {
            Change::Resize { to, .. } => self.scale(to, &PatchParams::default()).await,
            Change::Terminate { after: AfterTerminate::Shrink, .. } => {
                self.scale(self.group.target() - 1, &PatchParams::default()).await
            }
            Change::Terminate { instance, after: AfterTerminate::Replace, .. } => match self.machine(instance) {
                Some(machine) => self.delete(machine).await,
                None => Ok(Written::Done),
            },
        }
    }
}

async fn send<T>(request: impl Future<Output = kube::Result<T>>) -> Result<Written, WriteError> {
    const ACTION: &str = "write";
    let error = match timeout(TIMEOUT, request).await {
        Ok(Ok(_)) => return Ok(Written::Done),
        Ok(Err(kube::Error::Api(status))) => {
            let Refusal { code, reason, message, .. } = Refusal::from_status(*status);
            let class = match code {
                409 => return Ok(Written::Conflict),
                404 => return Err(WriteError::Stale(message)),
                // The credentials are read again after it.
                401 => ErrorClass::Unavailable,
                // A 403 is no `Denied`: it may be a webhook's, or for `delete` alone, which no drain needs.
                _ => ErrorClass::of_status(code),
            };
            CallError { action: ACTION, code: reason, message: format!("{message:.300}"), class }
        }
        Ok(Err(error)) => CallError { class: ErrorClass::of_silence(&error), ..CallError::unanswered(ACTION, error) },
        Err(late) => CallError::unanswered(ACTION, late),
    };
    Err(error.into())
}
