//! Reduces pods and nodes to what the filters see of them.

mod catalog;
mod counters;
mod exclusions;
mod free_volumes;
mod host_port;
mod label_sets;
mod likeness;
mod node_needs;
mod node_shape;
mod node_traits;
mod pod_matcher;
mod pod_shape;
mod pod_traits;
mod preferences;
pub mod requests;
mod rules;
mod selected_labels;
mod successor_requests;
mod volume_claims;
mod volume_needs;
mod volume_pools;

pub use catalog::Catalog;
pub use counters::TooManyMatches;
pub use host_port::HostPort;
pub use node_shape::{NodeDomain, NodeShape};
pub use node_traits::{NEW_NODE, NodeTraits};
pub use pod_matcher::{PodMatcher, spread_selector};
pub use pod_shape::{PodShape, ShapeId, Spread};
pub use pod_traits::PodTraits;
pub use rules::Rules;
pub use volume_needs::{
    Candidates, DelayedClaim, Provisioning, SiteId, VolumeId, VolumeNeeds, VolumePlace, ZONE_LABELS,
};
