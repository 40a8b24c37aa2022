//! What one snapshot may hold. Each limit is above the needs of a 5,000-node cluster.

/// Node groups in a snapshot.
pub const GROUPS: usize = 1_000;
/// Zones of one group.
pub const ZONES: usize = 32;
/// Pods in a snapshot, with `replicas` expanded.
pub const PODS: usize = 500_000;
/// Entries in any one array.
pub const ARRAY_LENGTH: usize = 500_000;
/// Pending pods that some rule can tell apart.
pub const PENDING_SHAPES: usize = 50_000;
/// Nodes that exist only in the plan: new and upcoming ones, and `fullNodes`.
pub const PLANNED_NODES: usize = 20_000;
/// Pods in `explain`.
pub const EXPLAINED_PODS: usize = 20;
