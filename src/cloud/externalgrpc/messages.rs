//! The protocol's messages, with only the fields that are used here.
//!
//! Cluster Autoscaler 1.35 gave the fields that held Kubernetes types new numbers. Servers of both kinds are in use, and
//! each skips the numbers that it does not know, so those fields are here twice. The earlier ones end in `_until_1_34`.

use std::collections::BTreeMap;

macro_rules! messages {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $($(#[$field_meta])* pub $field: $type,)* }
    )*};
}

pub const CREATING: i32 = 2;
pub const DELETING: i32 = 3;
pub const OUT_OF_RESOURCES: i32 = 1;

messages! {
    struct GroupsResponse {
        #[prost(message, repeated, tag = "1")] groups: Vec<Group>,
    }

    struct Group {
        #[prost(string, tag = "1")] id: String,
        #[prost(int32, tag = "2")] min_size: i32,
        #[prost(int32, tag = "3")] max_size: i32,
    }

    /// Of `NodeGroupTargetSize`, `NodeGroupNodes` and `NodeGroupTemplateNodeInfo`.
    struct GroupRequest {
        #[prost(string, tag = "1")] id: String,
    }

    struct TargetSizeResponse {
        #[prost(int32, tag = "1")] target_size: i32,
    }

    /// Of `NodeGroupIncreaseSize` and, with a negative delta, `NodeGroupDecreaseTargetSize`.
    struct ResizeRequest {
        #[prost(int32, tag = "1")] delta: i32,
        #[prost(string, tag = "2")] id: String,
    }

    struct DeleteNodesRequest {
        #[prost(message, repeated, tag = "1")] nodes: Vec<NodeIdentity>,
        #[prost(string, tag = "2")] id: String,
    }

    struct GroupForNodeRequest {
        #[prost(message, optional, tag = "1")] node: Option<NodeIdentity>,
    }

    struct GroupForNodeResponse {
        #[prost(message, optional, tag = "1")] group: Option<Group>,
    }

    /// The protocol's `ExternalGrpcNode`.
    struct NodeIdentity {
        #[prost(string, tag = "1")] provider_id: String,
        #[prost(string, tag = "2")] name: String,
        #[prost(btree_map = "string, string", tag = "3")] labels: BTreeMap<String, String>,
        #[prost(btree_map = "string, string", tag = "4")] annotations: BTreeMap<String, String>,
    }

    struct NodesResponse {
        #[prost(message, repeated, tag = "1")] instances: Vec<Instance>,
    }

    struct Instance {
        #[prost(string, tag = "1")] id: String,
        #[prost(message, optional, tag = "2")] status: Option<InstanceStatus>,
    }

    struct InstanceStatus {
        #[prost(int32, tag = "1")] state: i32,
        #[prost(message, optional, tag = "2")] error: Option<InstanceError>,
    }

    struct InstanceError {
        #[prost(string, tag = "1")] code: String,
        #[prost(string, tag = "2")] message: String,
        #[prost(int32, tag = "3")] class: i32,
    }

    /// On the wire, a message and its bytes are the same.
    struct TemplateResponse {
        #[prost(message, optional, tag = "1")] node_until_1_34: Option<Node>,
        #[prost(message, optional, tag = "2")] node: Option<Node>,
    }

    struct PriceRequest {
        #[prost(message, optional, tag = "1")] node: Option<NodeIdentity>,
        #[prost(message, optional, tag = "2")] start_until_1_34: Option<Seconds>,
        #[prost(message, optional, tag = "3")] end_until_1_34: Option<Seconds>,
        #[prost(message, optional, tag = "4")] start: Option<Seconds>,
        #[prost(message, optional, tag = "5")] end: Option<Seconds>,
    }

    struct PriceResponse {
        #[prost(double, tag = "1")] price: f64,
    }

    struct OptionsRequest {
        #[prost(string, tag = "1")] id: String,
        #[prost(message, optional, tag = "2")] defaults: Option<Options>,
    }

    struct OptionsResponse {
        #[prost(message, optional, tag = "1")] options: Option<Options>,
    }

    struct Options {
        #[prost(double, tag = "1")] utilization_threshold: f64,
        #[prost(double, tag = "2")] gpu_utilization_threshold: f64,
        #[prost(message, optional, tag = "3")] unneeded_until_1_34: Option<Nanoseconds>,
        #[prost(message, optional, tag = "4")] unready_until_1_34: Option<Nanoseconds>,
        #[prost(message, optional, tag = "5")] provision_until_1_34: Option<Nanoseconds>,
        #[prost(bool, tag = "6")] scales_as_a_whole: bool,
        #[prost(bool, tag = "7")] ignores_daemon_sets: bool,
        #[prost(message, optional, tag = "8")] unneeded: Option<Seconds>,
        #[prost(message, optional, tag = "9")] unready: Option<Seconds>,
        #[prost(message, optional, tag = "10")] provision: Option<Seconds>,
    }

    /// Protobuf's `Duration` and `Timestamp`, and Kubernetes' `Time`.
    struct Seconds {
        #[prost(int64, tag = "1")] seconds: i64,
    }

    /// Kubernetes' `Duration`.
    struct Nanoseconds {
        #[prost(int64, tag = "1")] nanoseconds: i64,
    }

    /// This and the rest are Kubernetes' own.
    struct Node {
        #[prost(message, optional, tag = "1")] metadata: Option<Metadata>,
        #[prost(message, optional, tag = "2")] spec: Option<NodeSpec>,
        #[prost(message, optional, tag = "3")] status: Option<NodeStatus>,
    }

    struct Metadata {
        #[prost(string, tag = "1")] name: String,
        #[prost(btree_map = "string, string", tag = "11")] labels: BTreeMap<String, String>,
        #[prost(btree_map = "string, string", tag = "12")] annotations: BTreeMap<String, String>,
    }

    struct NodeSpec {
        #[prost(string, tag = "3")] provider_id: String,
        #[prost(message, repeated, tag = "5")] taints: Vec<Taint>,
    }

    struct Taint {
        #[prost(string, tag = "1")] key: String,
        #[prost(string, tag = "2")] value: String,
        #[prost(string, tag = "3")] effect: String,
    }

    struct NodeStatus {
        #[prost(btree_map = "string, message", tag = "1")] capacity: BTreeMap<String, Quantity>,
        #[prost(btree_map = "string, message", tag = "2")] allocatable: BTreeMap<String, Quantity>,
    }

    struct Quantity {
        #[prost(string, tag = "1")] text: String,
    }
}
