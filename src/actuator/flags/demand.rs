//! The switches for demand beyond plain pods.

use crate::kubernetes::Wanted;
use crate::model::go::parse_go_bool;

#[derive(Clone, Debug, clap::Args)]
pub struct Demand {
    /// Plan for pods with resource claims
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    pub enable_dynamic_resource_allocation: bool,
    /// Serve ProvisioningRequests, and write their conditions
    #[arg(long, value_parser = parse_go_bool)]
    pub enable_provisioning_requests: bool,
    /// Serve only the check-capacity requests with this parameter processorInstance, and no other requests
    #[arg(long, default_value = "")]
    pub check_capacity_processor_instance: String,
    /// Work out each CapacityBuffer's size, and write its status
    #[arg(long, value_parser = parse_go_bool)]
    pub capacity_buffer_controller_enabled: bool,
    /// Keep spare room for CapacityBuffers
    #[arg(long, value_parser = parse_go_bool)]
    pub capacity_buffer_pod_injection_enabled: bool,
}

impl Demand {
    pub fn wanted(&self) -> Wanted {
        Wanted {
            devices: self.enable_dynamic_resource_allocation,
            requests: self.enable_provisioning_requests,
            buffers: self.capacity_buffer_controller_enabled || self.capacity_buffer_pod_injection_enabled,
            writes_buffers: self.capacity_buffer_controller_enabled,
        }
    }
}
