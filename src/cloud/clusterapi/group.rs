//! From the management cluster's objects to groups and their members.

use std::sync::Arc;

use foldhash::HashMap;

use super::objects::Object;
use crate::cloud::CloudGroup;
use crate::groups::settings::{self, PAUSED};
use crate::model::api::{Instance, InstanceState, LaunchError, NodeGroup, Quirks};
use crate::model::{Text, Time};

const MIN_SIZE: &str = "cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE: &str = "cluster-api-autoscaler-node-group-max-size";
const MANAGED_BY: &str = "replicas-managed-by";
/// Providers retry by themselves, so an error counts only once it has lasted this many seconds.
const LASTING_ERROR_SECONDS: i64 = 120;
/// A pool's infrastructure provider picks the machine that goes, and only these are known to heed `delete-machine`.
const POOLS_THAT_HONOUR_MARKS: [&str; 3] = ["AzureMachinePool", "DockerMachinePool", "DevMachinePool"];

pub struct ClusterObjects {
    api_group: String,
    /// Deployments, pools and sets.
    pub owners: Vec<Arc<Object>>,
    /// Sets and Machines, by the ID of their owner.
    owned: HashMap<String, Vec<Arc<Object>>>,
    clusters: Vec<Arc<Object>>,
}

impl ClusterObjects {
    pub fn new(
        api_group: &str,
        owners: Vec<Arc<Object>>,
        machines: Vec<Arc<Object>>,
        clusters: Vec<Arc<Object>>,
    ) -> Self {
        let mut objects = Self { api_group: api_group.into(), owners, owned: HashMap::default(), clusters };
        objects.set_machines(machines);
        objects
    }

    pub fn set_machines(&mut self, machines: Vec<Arc<Object>>) {
        self.owned.clear();
        for object in self.owners.iter().cloned().chain(machines) {
            if let Some(owner) = object.owner_id() {
                self.owned.entry(owner).or_default().push(object);
            }
        }
    }

    /// A deployment copies its annotations to its sets, which are no groups of their own.
    pub fn is_group(&self, object: &Object) -> bool {
        object.owner_id().is_none() && object.annotation(&self.api_group, MAX_SIZE).is_some_and(|most| most != "0")
    }

    fn owned_by(&self, owner: &Object) -> impl Iterator<Item = &Object> + Clone + use<'_> {
        self.owned.get(&owner.id()).into_iter().flatten().map(|object| &**object)
    }

    /// Each Machine, and whether it comes from an older revision.
    pub fn machines(&self, group: &Object) -> Vec<(&Object, bool)> {
        if group.kind != "MachineDeployment" {
            return self.owned_by(group).map(|machine| (machine, false)).collect();
        }
        let revision = |set: &Object| {
            let number =
                set.annotation("machinedeployment.clusters.x-k8s.io", "revision").and_then(|it| it.parse::<i64>().ok());
            (number, set.metadata.creation_timestamp)
        };
        let newest = self.owned_by(group).map(revision).max();
        self.owned_by(group)
            .flat_map(|set| self.owned_by(set).map(move |it| (it, Some(revision(set)) != newest)))
            .collect()
    }

    /// All but the template.
    pub fn outline(&self, object: &Object) -> CloudGroup {
        let mut spec = NodeGroup {
            name: object.id().into(),
            target_size: Some(object.spec.replicas.unwrap_or(0)),
            ..NodeGroup::default()
        };
        let bound = |name| {
            object
                .annotation(&self.api_group, name)
                .map_or(Ok(0), |it| it.parse().map_err(|_| format!("{name} is {it:?}, not a whole number")))
        };
        // Cluster API then sets `replicas` from the machines that it finds, which would undo our writes.
        let is_scaled_elsewhere = object.kind == "MachinePool"
            && object.annotation(&self.api_group, MANAGED_BY).is_some_and(|manager| manager != "false");
        match bound(MIN_SIZE).and_then(|least| Ok((least, bound(MAX_SIZE)?))) {
            _ if object.metadata.deletion_timestamp.is_some() => spec.unusable = "it is being deleted".into(),
            _ if object.unreadable == Some("spec") => spec.unusable = "its spec cannot be read".into(),
            _ if is_scaled_elsewhere => {
                spec.unusable =
                    format!("its annotation {}/{MANAGED_BY} hands its size to another autoscaler", self.api_group)
                        .into()
            }
            _ if object.spec.replicas.is_none() => spec.unusable = "it has no spec.replicas".into(),
            Ok(bounds) => (spec.min_size, spec.max_size) = bounds,
            Err(problem) => spec.unusable = problem.into(),
        }
        let machines = self.machines(object);
        for &(machine, outdated) in &machines {
            let id = Text::from(machine.instance_id());
            let is_going = machine.metadata.deletion_timestamp.is_some();
            let failure = failure(machine, Time::now()).filter(|_| !is_going);
            let state = match machine.status.node_ref {
                _ if is_going => InstanceState::Terminating,
                _ if failure.is_some() => InstanceState::Failed,
                Some(_) => InstanceState::Running,
                None => InstanceState::Pending,
            };
            spec.instances.push(Instance {
                state,
                node_name: machine.status.node_ref.as_ref().map_or("", |node| &node.name).into(),
                launched_at: machine.metadata.creation_timestamp,
                provider_id: id,
                outdated,
                ..Instance::default()
            });
            spec.launch_error = failure.or(spec.launch_error);
        }
        if machines.is_empty() && !object.spec.provider_ids.is_empty() {
            spec.instances = object
                .spec
                .provider_ids
                .iter()
                .map(|id| Instance { provider_id: Text::new(id), ..Instance::default() })
                .collect();
        }
        spec.scale_down.blocked = self.obstacle_to_shrinking(object, &machines).unwrap_or_default().into();
        spec.warnings.extend(self.read_problem(object, &machines).map(Text::from));
        // A set deletes a Machine without a Node before any healthy one, so a lower size could reach only a new one. The
        // write names the version that was read, so it fails once the object shows a new Machine.
        let can_lower_target = spec.alive().next().is_none()
            || (object.kind != "MachinePool" && machines.iter().all(|(machine, _)| self.is_deleted_last(machine)));
        spec.quirks = Quirks {
            // An API server gives up on a request after this long.
            write_seconds: Some(60),
            keeps_failed_target: Some(!can_lower_target),
            may_have_another_autoscaler: is_scaled_elsewhere,
            ..Quirks::default()
        };
        spec.paused = self.paused(object);
        CloudGroup { spec, ..CloudGroup::default() }
    }

    /// Why a lower size might end another Machine than the marked one.
    fn obstacle_to_shrinking(&self, object: &Object, machines: &[(&Object, bool)]) -> Option<String> {
        let infrastructure = object.spec.template.spec.infrastructure_ref.kind.as_str();
        let has_machines =
            |set: &&Object| set.kind == "MachineSet" && (set.spec.replicas > Some(0) || set.status.replicas > 0);
        if let Some(problem) = self.read_problem(object, machines) {
            Some(problem)
        } else if object.kind == "MachinePool" && !POOLS_THAT_HONOUR_MARKS.contains(&infrastructure) {
            Some(format!(
                "{infrastructure} is not known to honour delete-machine, so its provider might delete another node"
            ))
        } else if machines.is_empty() && !object.spec.provider_ids.is_empty() {
            Some("the pool has no Machines, so its provider would pick which node goes".into())
        } else if self.owned_by(object).filter(has_machines).count() > 1 {
            Some("a rollout is under way, so a lower size could reach another MachineSet".into())
        } else {
            None
        }
    }

    fn read_problem(&self, object: &Object, machines: &[(&Object, bool)]) -> Option<String> {
        let parts = self.owned_by(object).chain(machines.iter().map(|(machine, _)| *machine));
        parts.chain([object]).find_map(Object::read_problem)
    }

    /// Whether nothing moves the Machine up in its set's order of deletion.
    fn is_deleted_last(&self, machine: &Object) -> bool {
        let health = ["NodeHealthy", "HealthCheckSucceeded"];
        let is_healthy = machine.status.node_ref.is_some()
            && machine.status.conditions.iter().all(|it| !health.contains(&it.kind.as_str()) || it.status == "True");
        let is_singled_out = machine.annotation(&self.api_group, "delete-machine").is_some()
            || machine.metadata.annotations.keys().any(|key| key.ends_with("/update-in-progress"));
        is_healthy && !is_singled_out && machine.metadata.deletion_timestamp.is_none()
    }

    fn paused(&self, object: &Object) -> Text {
        let is_its_cluster = |it: &&Object| {
            it.metadata.namespace == object.metadata.namespace && it.metadata.name == object.spec.cluster_name
        };
        let is_paused = |it: &&Object| it.spec.paused || it.annotation(&self.api_group, "paused").is_some();
        let holder =
            [object].into_iter().chain(self.clusters.iter().map(|it| &**it).find(is_its_cluster)).find(is_paused);
        let by_annotation = settings::pause(
            &format!("annotation {PAUSED}"),
            object.metadata.annotations.get(PAUSED).map(String::as_str),
        );
        holder.map_or(by_annotation, |it| format!("{} {} is paused", it.kind, it.metadata.name).into())
    }
}

/// Only of a Machine that never got a Node, and so holds no pods.
fn failure(machine: &Object, now: Time) -> Option<LaunchError> {
    let status = Some(&machine.status).filter(|status| status.node_ref.is_none())?;
    let both = || [status].into_iter().chain(status.deprecated.v1beta1.as_deref());
    let fatal = both().find(|it| !it.failure_reason.is_empty() || !it.failure_message.is_empty());
    let stuck = both().flat_map(|it| &it.conditions).find(|it| {
        // v1beta2 has no severity, so there the reason's wording has to tell.
        let is_error = it.severity == "Error"
            || ["Fail", "Insufficient", "Invalid", "Quota"].iter().any(|word| it.reason.contains(word));
        it.kind == "InfrastructureReady"
            && it.status == "False"
            && is_error
            && it.last_transition_time.is_some_and(|at| now >= at.plus(LASTING_ERROR_SECONDS))
    });
    let (code, message) =
        fatal.map(|it| (&it.failure_reason, &it.failure_message)).or(stuck.map(|it| (&it.reason, &it.message)))?;
    let code = if code.is_empty() { "MachineFailed" } else { code };
    Some(LaunchError {
        code: code.into(),
        message: format!("Machine {}: {message}", machine.metadata.name).into(),
        ..LaunchError::default()
    })
}
