//! What one snapshot may hold. Each limit is above the needs of a 5,000-node cluster.

/// Node groups in a snapshot.
pub const GROUPS: usize = 5_000;
/// Zones of one group.
pub const ZONES: usize = 32;
/// Instance types of one group.
pub const INSTANCE_TYPES: usize = 100;
/// Pods in a snapshot, with `replicas` expanded.
pub const PODS: usize = 500_000;
/// Entries in any one array.
pub const ARRAY_LENGTH: usize = 500_000;
/// Pending pods that some rule can tell apart.
pub const PENDING_SHAPES: usize = 50_000;
/// Nodes that exist only in the plan: new and upcoming ones, and `fullNodes`.
pub const PLANNED_NODES: usize = 20_000;
/// Daemon sets, times the zones of all groups.
pub const DAEMONS: usize = 2_000_000;
/// Bytes of a plan that the service sends.
pub const PLAN_BYTES: usize = 256 << 20;
/// Pairs of a different affinity term or spread constraint, and a different set of labels that it selects.
pub const RULE_MATCHES: usize = 25_000_000;
/// Pods that all ProvisioningRequests and CapacityBuffers want room for. The largest that are past it are `Invalid`.
pub const PLACEHOLDERS: usize = 16_384;
/// Devices that one group declares.
pub const DECLARED_DEVICES: u64 = 512;
/// Bytes of the different device selectors of classes, claim templates and claims that are not allocated. Past it, the
/// longest of the namespaces that have the most are `Unsupported`.
pub const SELECTOR_BYTES: usize = 512 << 10;
/// Bytes of `state` once it is unpacked.
pub const STATE_BYTES: usize = 32 << 20;
/// JSON objects in `state`.
pub const STATE_OBJECTS: usize = 250_000;
/// Groups, writes, drains, replacements, failed replacements and nodes bought in vain, in `state`.
pub const STATE_RECORDS: usize = 15_000;
/// Pending pods whose places `state` keeps. Any more are packed afresh by each plan, and are not nominated.
pub const REMEMBERED_PODS: usize = 50_000;
/// Pods in `explain`.
pub const EXPLAINED_PODS: usize = 20;
/// Bytes of names in a plan: for each pod, with `replicas` expanded, its own and twice the longest of a node or group.
pub const NAME_BYTES: usize = 128 << 20;

/// The bytes that the objects of a JSON text may take once they are read. Real ones take at most twice the text.
#[inline]
pub fn memory(text_length: usize) -> usize {
    text_length.saturating_mul(2).max(256 << 20)
}
