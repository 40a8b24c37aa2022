//! Resizes through the scale subresource, and removes one node by marking its Machine.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::timeout;

use super::ClusterApi;
use super::group::Inventory;
use super::objects::Object;
use crate::cloud::{CloudGroup, Permit, WriteError, check_permit, check_resize, check_terminate};
use crate::model::InstanceState;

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

fn unavailable(error: impl Into<anyhow::Error>) -> WriteError {
    WriteError::Unavailable(format!("{:#}", error.into()))
}

/// `Ok(false)` is a conflict.
async fn write<T>(request: impl Future<Output = kube::Result<T>>) -> Result<bool, WriteError> {
    match timeout(TIMEOUT, request).await {
        Ok(Ok(_)) => Ok(true),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => Ok(false),
        Ok(Err(kube::Error::Api(status))) if status.code == 429 => Err(WriteError::Unavailable(status.message)),
        Ok(Err(kube::Error::Api(status))) if status.code < 500 => {
            Err(WriteError::Refused { code: status.reason, message: status.message })
        }
        Ok(Err(error)) => Err(WriteError::Unknown(error.to_string())),
        Err(late) => Err(WriteError::Unknown(late.to_string())),
    }
}

impl ClusterApi {
    /// `with_machines` reads those live too, as whatever lowers a size must.
    async fn read_live(&self, id: &str, with_machines: bool) -> Result<Live, WriteError> {
        let read = async {
            let mut inventory = self.inventory().await?;
            let Some(known) = inventory.owners.iter().find(|it| it.id() == id).cloned() else { return Ok(None) };
            let api = |kind| self.watches.api(&self.api_group, kind, &known.metadata.namespace);
            let object = Object::read(&known.kind, api(&known.kind).await?.get(&known.metadata.name).await?)?;
            if with_machines {
                let machines = api("Machine").await?.list(&Default::default()).await?.into_iter();
                inventory.set_machines(
                    machines.map(|it| Object::read("Machine", it).map(Arc::new)).collect::<Result<_, _>>()?,
                );
            }
            anyhow::Ok(Some(Live { group: inventory.outline(&object), object, inventory }))
        };
        let live = timeout(TIMEOUT, read).await.map_err(unavailable)?.map_err(unavailable)?;
        let live = live.filter(|it| self.is_ours(&it.object, &it.inventory));
        let live = live.ok_or_else(|| WriteError::Stale("the group is gone, or no longer discovered".into()))?;
        live.group.paused.clone().map_or(Ok(live), |why| Err(WriteError::Stale(why.to_string())))
    }

    /// Only if the object is still the version that was read.
    async fn scale(&self, object: &Object, replicas: i64, permit: Permit<'_>) -> Result<bool, WriteError> {
        let api =
            self.watches.api(&self.api_group, &object.kind, &object.metadata.namespace).await.map_err(unavailable)?;
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": object.metadata.resource_version}, "spec": {"replicas": replicas}}),
        );
        check_permit(permit)?;
        write(api.patch_scale(&object.metadata.name, &PatchParams::default(), &patch)).await
    }

    async fn set_mark(&self, machine: &Object, mark: Option<&str>) -> Result<(), WriteError> {
        let api =
            self.watches.api(&self.api_group, "Machine", &machine.metadata.namespace).await.map_err(unavailable)?;
        let patch =
            Patch::Merge(json!({"metadata": {"annotations": {format!("{}/delete-machine", self.api_group): mark}}}));
        // A mark alone ends nothing, so whatever became of it, the machine is still there.
        write(api.patch(&machine.metadata.name, &PatchParams::default(), &patch)).await.map(drop).map_err(|error| {
            match error {
                WriteError::Unknown(why) => WriteError::Unavailable(why),
                error => error,
            }
        })
    }

    pub(super) async fn set_replicas(
        &self,
        id: &str,
        from: i64,
        to: i64,
        permit: Permit<'_>,
    ) -> Result<(), WriteError> {
        for _ in 0..TRIES {
            let live = self.read_live(id, to < from).await?;
            check_resize(&live.group.spec, from, to)?;
            if self.scale(&live.object, to, permit).await? {
                return Ok(());
            }
        }
        Err(WriteError::Unavailable("the group keeps changing".into()))
    }

    pub(super) async fn remove_machine(&self, id: &str, instance: &str, permit: Permit<'_>) -> Result<(), WriteError> {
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
            self.set_mark(&machine, None).await?;
        }
        if result? { Ok(()) } else { Err(WriteError::Unavailable("the group keeps changing".into())) }
    }

    async fn try_to_remove(
        &self,
        id: &str,
        instance: &str,
        permit: Permit<'_>,
        marked: &mut Option<Object>,
    ) -> Result<bool, WriteError> {
        let Live { object, inventory, mut group } = self.read_live(id, true).await?;
        if group.failed.iter().any(|failed| failed == instance) {
            group
                .spec
                .instances
                .iter_mut()
                .filter(|it| it.provider_id == instance)
                .for_each(|it| it.state = InstanceState::Running);
        }
        if !check_terminate(&group.spec, instance)? {
            return Ok(true);
        }
        let staying = inventory
            .machines(&object)
            .into_iter()
            .map(|it| it.0)
            .filter(|it| it.metadata.deletion_timestamp.is_none());
        let (victims, others): (Vec<_>, Vec<_>) = staying.partition(|machine| machine.instance_id() == instance);
        let mark_of = |machine: &Object| machine.annotation(&self.api_group, "delete-machine").map(str::to_owned);
        let (Some(victim), replicas) = (victims.first(), group.target()) else { return Ok(true) };
        let mut unmarked = others.iter().filter(|machine| mark_of(machine).is_none()).count() as i64;
        if unmarked == replicas && mark_of(victim).is_some() {
            // An earlier decrement has landed, and the controller has yet to act on it.
            return Ok(true);
        }
        check_permit(permit)?;
        if others.len() as i64 + 1 == replicas {
            // No decrement is outstanding, so any mark of ours is left from a crash.
            for leftover in others.iter().filter(|machine| mark_of(machine).as_deref() == Some(MARK)) {
                self.set_mark(leftover, None).await?;
                unmarked += 1;
            }
        }
        // The mark is only a priority. It is sure to decide only if the unmarked are exactly those that should stay.
        if unmarked != replicas - 1 {
            return Err(WriteError::Stale(
                "the group's Machines do not match its replicas, so another might go".into(),
            ));
        }
        *marked = Some((*victim).clone());
        self.set_mark(victim, Some(MARK)).await?;
        self.scale(&object, replicas - 1, permit).await
    }
}
