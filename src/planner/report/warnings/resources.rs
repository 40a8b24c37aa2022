//! Slips in the name or the amount of a resource.

use crate::model::Quantity;
use crate::model::k8s::well_known::{CPU, MEMORY, PODS, STORAGE};
use crate::spelling::nearest;

/// A sentence to append, or nothing.
pub fn meant_resource(name: &str) -> String {
    let meant = match name.to_lowercase().as_str() {
        "gpu" | "gpus" => Some("nvidia.com/gpu"),
        "mem" | "ram" => Some(MEMORY),
        "storage" | "disk" => Some(STORAGE),
        "cores" | "vcpu" | "vcpus" => Some(CPU),
        _ => nearest(name, [CPU, MEMORY, STORAGE, PODS]),
    };
    meant.map(|meant| format!(" Did you mean {meant:?}?")).unwrap_or_default()
}

pub fn lacks_unit(memory: Quantity) -> bool {
    (1..1 << 20).contains(&memory.units())
}
