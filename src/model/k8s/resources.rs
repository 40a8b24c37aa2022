//! What a container, a pod or a claim asks for.

use crate::model::ResourceList;

kubernetes! {
    struct Resources misplaced ["cpu", "memory", "ephemeral-storage", "nvidia.com/gpu", "storage"] {
        requests "requests": ResourceList,
        limits "limits": ResourceList,
    }
}
