//! Writes what a plan says of each ProvisioningRequest and CapacityBuffer into its status.

use foldhash::HashMap;
use serde::Serialize;
use serde_json::json;

use super::agenda::Agenda;
use crate::model::Time;
use crate::model::api::{ActionCode, Call, Plan, Reservation, ReservationCode};
use crate::model::k8s::{CapacityBuffer, Condition, Object, ProvisioningRequest, VersionedMetadata};
use crate::planner::inventory::Inventory;

pub fn update(plan: &Plan, inventory: &Inventory, agenda: &mut Agenda) {
    let snapshot = inventory.snapshot;
    let requests: HashMap<_, _> = snapshot.provisioning_requests.each().map(|it| (it.key(), it)).collect();
    let buffers: HashMap<_, _> = snapshot.capacity_buffers.each().map(|it| (it.key(), it)).collect();
    let templates: HashMap<_, _> = snapshot.pod_templates.each().map(|it| (it.id(), it)).collect();
    for reservation in &plan.reservations {
        let name = &reservation.name;
        if let Some(request) = requests.get(name).filter(|_| reservation.kind == ProvisioningRequest::KIND) {
            let updated = updated_request(request, reservation, inventory.now);
            if updated != **request {
                ask(reservation, &request.metadata, &updated.status, agenda);
            }
        } else if let Some(buffer) = buffers.get(name) {
            let mut updated = updated_buffer(buffer, reservation, inventory.now);
            let template = buffer.spec.template.as_ref().and_then(|it| templates.get(&(buffer.id().0, &*it.name)));
            updated.status.template_generation = template.map(|template| template.metadata.generation);
            if updated != **buffer {
                ask(reservation, &buffer.metadata, &updated.status, agenda);
            }
        }
    }
}

fn ask(reservation: &Reservation, metadata: &VersionedMetadata, status: &impl Serialize, agenda: &mut Agenda) {
    let Reservation { kind, name, message, .. } = reservation;
    let namespace = name.split('/').next();
    let metadata = json!({"name": metadata.name, "namespace": namespace, "resourceVersion": metadata.version});
    let object = json!({"kind": kind, "metadata": metadata, "status": status});
    agenda.add(Call::UpdateStatus { object }, ActionCode::Reservation, format!("{kind} {name}: {message}"));
}

/// With Cluster Autoscaler's reasons. Kueue admits a job on `Provisioned`, so that waits for the nodes to be Ready.
fn updated_request(request: &ProvisioningRequest, reservation: &Reservation, now: Time) -> ProvisioningRequest {
    let is_check = request.spec.class == ProvisioningRequest::CHECK_CAPACITY;
    let asks_once = is_check && request.spec.parameters.get("noRetry").is_some_and(|value| value == "true");
    let outcome = match reservation.code {
        ReservationCode::Ready if is_check => ("Provisioned", true, "CapacityIsFound"),
        ReservationCode::Ready => ("Provisioned", true, "CapacityIsProvisioned"),
        ReservationCode::Provisioning => ("Provisioned", false, "CapacityIsComing"),
        ReservationCode::Short if asks_once => ("Failed", true, "CapacityIsNotFound"),
        ReservationCode::Short => ("Provisioned", false, "CapacityIsNotFound"),
        // Its template may be about to be made.
        ReservationCode::Invalid if request.holding("Provisioned").is_none() => {
            ("Provisioned", false, "FailedToCreatePods")
        }
        ReservationCode::BookingExpired => ("BookingExpired", true, "CapacityReservationTimeExpired"),
        ReservationCode::Expired => ("Failed", true, "Expired"),
        _ => return request.clone(),
    };
    let mut updated = request.clone();
    set(&mut updated.status.conditions, ("Accepted", true, "Accepted"), "scaleplan plans for it.", now);
    set(&mut updated.status.conditions, outcome, &reservation.message, now);
    updated
}

fn updated_buffer(buffer: &CapacityBuffer, reservation: &Reservation, now: Time) -> CapacityBuffer {
    let mut updated = buffer.clone();
    let status = &mut updated.status;
    let is_valid = reservation.code != ReservationCode::Invalid;
    status.strategy = CapacityBuffer::ACTIVE_CAPACITY.into();
    status.template = buffer.spec.template.clone().filter(|_| is_valid);
    status.replicas = reservation.pods.try_into().ok().filter(|_| is_valid);
    let (reason, message) =
        if is_valid { ("AttributesSetSuccessfully", "Its size is known.") } else { ("Invalid", &*reservation.message) };
    set(&mut status.conditions, ("ReadyForProvisioning", is_valid, reason), message, now);
    let is_served = matches!(reservation.code, ReservationCode::Ready | ReservationCode::Provisioning);
    set(&mut status.conditions, ("Provisioning", is_served, &reservation.code.to_string()), &reservation.message, now);
    updated
}

fn set(conditions: &mut Vec<Condition>, (kind, holds, reason): (&str, bool, &str), message: &str, now: Time) {
    let status = if holds { "True" } else { "False" }.into();
    let wanted =
        Condition { kind: kind.into(), status, reason: reason.into(), message: message.into(), since: Some(now) };
    match conditions.iter_mut().find(|it| it.kind == kind) {
        Some(present) if present.holds() == holds => *present = Condition { since: present.since, ..wanted },
        Some(present) => *present = wanted,
        None => conditions.push(wanted),
    }
}
