//! Objects by which the API server changes a pod as it is created.

use super::{Metadata, Toleration};
use crate::model::{Labels, ResourceList, Text};

kubernetes! {
    struct LimitRange {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": LimitRangeSpec,
    }

    struct LimitRangeSpec {
        limits "limits": Vec<LimitRangeItem>,
    }

    struct LimitRangeItem {
        kind "type": Text,
        default_limits "default": ResourceList,
        default_requests "defaultRequest": ResourceList,
    }

    struct RuntimeClass {
        kind "kind": Text,
        metadata "metadata": Metadata,
        overhead "overhead": RuntimeOverhead,
        scheduling "scheduling": RuntimeScheduling,
    }

    struct RuntimeOverhead {
        per_pod "podFixed": ResourceList,
    }

    struct RuntimeScheduling {
        node_selector "nodeSelector": Labels,
        tolerations "tolerations": Vec<Toleration>,
    }
}

top_level!(LimitRange, LimitRanges, kind: "LimitRange", namespaced: true);
top_level!(RuntimeClass, RuntimeClasses, kind: "RuntimeClass", namespaced: false);
