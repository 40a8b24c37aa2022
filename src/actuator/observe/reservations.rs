//! Leaves in a snapshot the ProvisioningRequests and CapacityBuffers that are this actuator's to serve.

use std::sync::Arc;

use crate::actuator::flags::Demand;
use crate::model::api::Snapshot;
use crate::model::k8s::{BufferSpec, ProvisioningRequest};

pub fn keep_ours(snapshot: &mut Snapshot, flags: &Demand) {
    let instance = flags.check_capacity_processor_instance.as_str();
    snapshot.provisioning_requests.retain(|request| {
        let is_check = request.spec.class == ProvisioningRequest::CHECK_CAPACITY;
        let named = request.spec.parameters.get("processorInstance").filter(|_| is_check);
        request.is_open() && named.map_or("", |name| name) == instance
    });
    if !flags.capacity_buffer_controller_enabled {
        // Another controller works out their sizes.
        snapshot
            .capacity_buffers
            .retain(|buffer| buffer.status.conditions.iter().any(|it| it.kind == "ReadyForProvisioning" && it.holds()));
        for buffer in snapshot.capacity_buffers.iter_mut().map(Arc::make_mut) {
            let (strategy, template) = (buffer.spec.strategy.clone(), buffer.status.template.clone());
            buffer.spec = BufferSpec { strategy, template, replicas: buffer.status.replicas, ..BufferSpec::default() };
        }
    }
}
