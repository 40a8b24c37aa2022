//! What the filters see of a node.

use crate::fit::devices::Pool;
use crate::fit::{Amounts, DEVICES};
use crate::model::k8s::Taint;
use crate::model::{Counts, Labels, Quantity, Text};

/// The name of a node that does not exist yet, and the value of its hostname label. No real name is like it.
pub const NEW_NODE: &str = "(new node)";

/// All that does not change about a node when pods come and go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTraits {
    pub name: Text,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    pub volume_limits: Counts,
    /// By storage class: the bytes of the largest volume that can be made for it. Other classes can make any.
    pub largest_volumes: Counts,
    /// Its own devices for resource claims.
    pub pools: Vec<Pool>,
}

impl NodeTraits {
    pub fn with_pools(mut self, pools: Vec<Pool>) -> Self {
        let devices = pools.iter().map(|pool| pool.devices.len() as i64).sum();
        self.allocatable.set_quantity(DEVICES, Quantity::from_units(devices));
        Self { pools, ..self }
    }
}
