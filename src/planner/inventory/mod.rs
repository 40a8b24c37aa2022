//! The snapshot in the form that the planner works on: pods as shapes, and a shape for every node that is or could be.

mod assembly;
mod awaited_daemons;
mod existing;
mod gangs;
mod leaving;
mod offerings;
mod pending;
pub mod placeholders;
mod platforms;
mod pod_set;
mod shared_disks;
mod steering;

pub use assembly::Inventory;
pub use awaited_daemons::ShutOutDaemon;
pub use existing::{Availability, ExistingNode, named_upcoming};
pub use gangs::named_by_metadata;
pub use leaving::cordons;
pub use offerings::{GroupId, Offering, OfferingId};
pub use pending::{PendingPod, PodId, SteeringTarget};
pub use pod_set::{PodSet, PodSetId, Purpose, Verdict};
pub use steering::{is_planned_node, planned_node_name};
