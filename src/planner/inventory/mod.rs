//! The snapshot in the form that the planner works on: pods as shapes, and a shape for every node that is or could be.

mod assembly;
mod existing;
mod offerings;
mod pending;
mod steering;

pub use assembly::Inventory;
pub use existing::{Availability, ExistingNode};
pub use offerings::{GroupId, Offering, OfferingId};
pub use pending::{PendingPod, PodId, SteeringTarget};
pub use steering::planned_node_name;
