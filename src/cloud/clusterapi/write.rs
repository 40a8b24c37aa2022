//! Resizes through the scale subresource, and removes one node by marking its Machine.

use std::sync::Arc;
use std::time::Duration;

use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::json;
use tokio::time::timeout;

use super::ClusterApi;
use super::group::Inventory;
use super::objects::Object;
use crate::cloud::{CloudGroup, Permit, Target, WriteError, check_resize, check_terminate, failed_to_connect};
use crate::model::api::InstanceState;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The controllers write a group's status often, and each write is a conflict for ours.
const TRIES: usize = 4;
/// The value of our marks, which tells them from those that people set.
const MARK: &str = "scaleplan";

/// A group and its Machines, live from the API server.
struct Live {
    object: Object,
    inventory: Inventory,
    group: CloudGroup,
}

/// The writes that remove one Machine.
struct Removal<'a> {
    victim: &'a Object,
    /// Machines with a mark of ours that is left from a crash.
    stale_marks: Vec<&'a Object>,
}

fn unavailable(error: impl Into<anyhow::Error>) -> WriteError {
    WriteError::Unavailable(format!("{:#}", error.into()))
}

fn keeps_changing() -> WriteError {
    WriteError::Unavailable("the group keeps changing".into())
}

/// `Ok(false)` is a conflict.
async fn write<T>(request: impl Future<Output = kube::Result<T>>) -> Result<bool, WriteError> {
    match timeout(TIMEOUT, request).await {
        Ok(Ok(_)) => Ok(true),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => Ok(false),
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => Err(WriteError::Stale(status.message)),
        // The message about an invalid object repeats its values.
        Ok(Err(kube::Error::Api(status))) if status.code == 422 => {
            Err(WriteError::Refused { code: status.reason, message: "the API server rejects the change".into() })
        }
        Ok(Err(kube::Error::Api(status))) if [401, 429].contains(&status.code) => {
            Err(WriteError::Unavailable(status.message))
        }
        Ok(Err(kube::Error::Api(status))) if status.code < 500 => {
            Err(WriteError::Refused { code: status.reason, message: format!("{:.300}", status.message) })
        }
        Ok(Err(error)) if failed_to_connect(&error) => Err(unavailable(error)),
        Ok(Err(error)) => Err(WriteError::Unknown(error.to_string())),
        Err(late) => Err(WriteError::Unknown(late.to_string())),
    }
}

impl Live {
    /// The Machine to end, unless it is ending already.
    fn victim(&self, instance: &str, target: Target) -> Result<Option<&Object>, WriteError> {
        let mut spec = self.group.spec.clone();
        // A failed Machine is shown as terminating, but nothing is ending it yet.
        if self.group.failed.iter().any(|failed| failed == instance) {
            let failed = spec.instances.iter_mut().filter(|it| it.provider_id == instance);
            failed.for_each(|it| it.state = InstanceState::Running);
        }
        let is_there = check_terminate(&spec, instance, target)?;
        Ok(self.staying().find(|machine| is_there && machine.instance_id() == instance))
    }

    fn staying(&self) -> impl Iterator<Item = &Object> {
        let machines = self.inventory.machines(&self.object).into_iter().map(|(machine, _)| machine);
        machines.filter(|machine| machine.metadata.deletion_timestamp.is_none())
    }

    /// `None` if there is nothing left to write.
    fn removal(&self, api_group: &str, instance: &str) -> Result<Option<Removal<'_>>, WriteError> {
        let Some(victim) = self.victim(instance, Target::Decrement)? else { return Ok(None) };
        let mark_of = |machine: &Object| machine.annotation(api_group, "delete-machine").map(str::to_owned);
        let others: Vec<_> = self.staying().filter(|machine| machine.instance_id() != instance).collect();
        let (unmarked, replicas) =
            (others.iter().filter(|it| mark_of(it).is_none()).count() as i64, self.group.target());
        if unmarked == replicas && mark_of(victim).is_some() {
            // An earlier decrement has landed, and the controller has yet to act on it.
            return Ok(None);
        }
        let has_no_decrement_outstanding = others.len() as i64 + 1 == replicas;
        let is_stale = |machine: &&Object| has_no_decrement_outstanding && mark_of(machine).as_deref() == Some(MARK);
        let stale_marks: Vec<_> = others.into_iter().filter(is_stale).collect();
        // The mark is only a priority. It is sure to decide only if the unmarked are exactly those that should stay.
        if unmarked + stale_marks.len() as i64 != replicas - 1 {
            return Err(WriteError::Stale(
                "the group's Machines do not match its replicas, so another might go".into(),
            ));
        }
        Ok(Some(Removal { victim, stale_marks }))
    }
}

impl ClusterApi {
    /// `with_machines` reads those live too, as whatever lowers a size must.
    async fn read_live(&self, id: &str, with_machines: bool) -> Result<Live, WriteError> {
        let read = async {
            let mut inventory = self.inventory().await?;
            let Some(known) = inventory.owners.iter().find(|it| it.id() == id).cloned() else { return Ok(None) };
            let api = |kind| self.watches.api(&self.api_group, kind, &known.metadata.namespace);
            let object = api(&known.kind).await?.get(&known.metadata.name).await?;
            if with_machines {
                let machines = api("Machine").await?.list(&Default::default()).await?;
                inventory.set_machines(machines.into_iter().map(Arc::new).collect());
            }
            anyhow::Ok(Some(Live { group: inventory.outline(&object), object, inventory }))
        };
        let live = timeout(TIMEOUT, read).await.map_err(unavailable)?.map_err(unavailable)?;
        let live = live.filter(|it| self.is_ours(&it.object, &it.inventory));
        let live = live.ok_or_else(|| WriteError::Stale("the group is gone, or no longer discovered".into()))?;
        live.group.paused.clone().map_or(Ok(live), |why| Err(WriteError::Stale(why.to_string())))
    }

    async fn api_of(&self, object: &Object) -> Result<Api<Object>, WriteError> {
        self.watches.api(&self.api_group, &object.kind, &object.metadata.namespace).await.map_err(unavailable)
    }

    /// Only if the object is still the version that was read.
    async fn scale(&self, object: &Object, replicas: i64, params: &PatchParams) -> Result<bool, WriteError> {
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": object.metadata.resource_version}, "spec": {"replicas": replicas}}),
        );
        write(self.api_of(object).await?.patch_scale(&object.metadata.name, params, &patch)).await
    }

    async fn set_mark(&self, machine: &Object, mark: Option<&str>, params: &PatchParams) -> Result<(), WriteError> {
        let patch =
            Patch::Merge(json!({"metadata": {"annotations": {format!("{}/delete-machine", self.api_group): mark}}}));
        let is_set = write(self.api_of(machine).await?.patch(&machine.metadata.name, params, &patch)).await?;
        if is_set { Ok(()) } else { Err(keeps_changing()) }
    }

    pub(super) async fn set_replicas(
        &self,
        id: &str,
        from: i64,
        to: i64,
        permit: &dyn Permit,
    ) -> Result<(), WriteError> {
        for _ in 0..TRIES {
            let live = self.read_live(id, to < from).await?;
            check_resize(&live.group, from, to)?;
            permit.check().await?;
            if self.scale(&live.object, to, &PatchParams::default()).await? {
                return Ok(());
            }
        }
        Err(keeps_changing())
    }

    /// Makes both writes of a removal as dry runs, which pass through RBAC and the admission webhooks.
    pub(super) async fn rehearse_removal(&self, id: &str, instance: &str) -> Result<(), WriteError> {
        let (live, dry_run) = (self.read_live(id, true).await?, PatchParams::default().dry_run());
        let Some(removal) = live.removal(&self.api_group, instance)? else { return Ok(()) };
        let writes = async {
            self.set_mark(removal.victim, Some(MARK), &dry_run).await?;
            self.scale(&live.object, live.group.target() - 1, &dry_run).await.map(drop)
        };
        match writes.await {
            // A webhook that has side effects refuses every dry run, which says nothing about the real write.
            Err(WriteError::Refused { message, .. }) if message.contains("does not support dry run") => Ok(()),
            result => result,
        }
    }

    pub(super) async fn remove_machine(&self, id: &str, instance: &str, permit: &dyn Permit) -> Result<(), WriteError> {
        let mut marked = None;
        let mut result = Ok(false);
        for _ in 0..TRIES {
            result = self.try_to_remove(id, instance, permit, &mut marked).await;
            if result != Ok(false) {
                break;
            }
        }
        // A mark left behind would take the next decrement. But if ours may have landed, the mark must guide it.
        if let Some(machine) = marked.filter(|_| !matches!(result, Ok(true) | Err(WriteError::Unknown(_)))) {
            self.set_mark(&machine, None, &PatchParams::default()).await?;
        }
        if result? { Ok(()) } else { Err(keeps_changing()) }
    }

    async fn try_to_remove(
        &self,
        id: &str,
        instance: &str,
        permit: &dyn Permit,
        marked: &mut Option<Object>,
    ) -> Result<bool, WriteError> {
        let (live, params) = (self.read_live(id, true).await?, PatchParams::default());
        let Some(Removal { victim, stale_marks }) = live.removal(&self.api_group, instance)? else { return Ok(true) };
        permit.check().await?;
        for machine in stale_marks {
            self.set_mark(machine, None, &params).await?;
        }
        *marked = Some(victim.clone());
        self.set_mark(victim, Some(MARK), &params).await?;
        permit.check().await?;
        self.scale(&live.object, live.group.target() - 1, &params).await
    }

    /// Its set makes another. It is deleted only as it was read, so not if it has got a Node since.
    pub(super) async fn delete_machine(&self, id: &str, instance: &str, permit: &dyn Permit) -> Result<(), WriteError> {
        let live = self.read_live(id, true).await?;
        let Some(victim) = live.victim(instance, Target::Keep)? else { return Ok(()) };
        let (api, metadata) = (self.api_of(victim).await?, &victim.metadata);
        let as_read = Preconditions {
            uid: Some(metadata.uid.clone()),
            resource_version: Some(metadata.resource_version.clone()),
        };
        permit.check().await?;
        let was_deleted = write(api.delete(&metadata.name, &DeleteParams::default().preconditions(as_read))).await?;
        if was_deleted { Ok(()) } else { Err(keeps_changing()) }
    }
}
