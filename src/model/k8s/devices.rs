//! The devices that drivers publish for dynamic resource allocation, and their classes.

use std::sync::Arc;

use super::{Metadata, NodeSelector, Taint};
use crate::model::{List, Map, Quantity, Text};

kubernetes! {
    struct DeviceClass {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": DeviceClassSpec,
    }

    struct DeviceClassSpec {
        selectors "selectors": Vec<DeviceSelector>,
        extended_resource "extendedResourceName": Text,
    }

    struct DeviceSelector misplaced ["expression"] {
        cel "cel": CelSelector,
    }

    struct CelSelector {
        expression "expression": Text,
    }

    struct ResourceSlice {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": SliceSpec,
    }

    struct SliceSpec {
        driver "driver": Text,
        pool "pool": SlicePool,
        node_name "nodeName": Text,
        node_selector "nodeSelector": Option<NodeSelector>,
        all_nodes "allNodes": bool,
        devices "devices": Vec<Device>,
        shared_counters "sharedCounters": Vec<CounterSet>,
    }

    struct SlicePool {
        name "name": Text,
        generation "generation": i64,
        /// When absent, the pool is complete.
        slices "resourceSliceCount": i64,
    }

    struct Device misplaced ["basic"] {
        name "name": Text,
        #[schema(value_type = BTreeMap<String, Attribute>)]
        attributes "attributes": Map<Attribute>,
        #[schema(value_type = BTreeMap<String, DeviceAmount>)]
        capacity "capacity": Map<DeviceAmount>,
        #[schema(value_type = Vec<CounterConsumption>)]
        consumes "consumesCounters": List<CounterConsumption>,
        #[schema(value_type = Vec<Taint>)]
        taints "taints": List<Taint>,
        is_shareable "allowMultipleAllocations": bool,
        node_name "nodeName": Text,
        node_selector "nodeSelector": Option<NodeSelector>,
        all_nodes "allNodes": bool,
    }

    /// One of the fields is set.
    struct Attribute {
        int "int": Option<i64>,
        flag "bool": Option<bool>,
        string "string": Option<Text>,
        version "version": Option<Text>,
    }

    struct DeviceAmount {
        value "value": Quantity,
        policy "requestPolicy": Option<Arc<CapacityPolicy>>,
    }

    struct CapacityPolicy {
        default "default": Option<Quantity>,
        values "validValues": Vec<Quantity>,
        range "validRange": Option<CapacityRange>,
    }

    struct CapacityRange {
        min "min": Quantity,
        max "max": Option<Quantity>,
        step "step": Option<Quantity>,
    }

    struct CounterSet {
        name "name": Text,
        #[schema(value_type = BTreeMap<String, DeviceCounter>)]
        counters "counters": Map<DeviceCounter>,
    }

    struct CounterConsumption {
        set "counterSet": Text,
        #[schema(value_type = BTreeMap<String, DeviceCounter>)]
        counters "counters": Map<DeviceCounter>,
    }

    struct DeviceCounter {
        value "value": Quantity,
    }

    struct DeviceTaintRule {
        kind "kind": Text,
        metadata "metadata": Metadata,
        spec "spec": DeviceTaintRuleSpec,
    }

    struct DeviceTaintRuleSpec {
        /// When absent, no device is selected.
        selector "deviceSelector": Option<DeviceTaintSelector>,
        taint "taint": DeviceTaint,
    }

    /// A field that is absent selects any.
    struct DeviceTaintSelector {
        driver "driver": Text,
        pool "pool": Text,
        device "device": Text,
    }

    struct DeviceTaint {
        key "key": Text,
        value "value": Text,
        /// Only `NoSchedule` and `NoExecute` keep claims off a device.
        effect "effect": Text,
    }
}

top_level!(DeviceClass, DeviceClasses, kind: "DeviceClass", namespaced: false);
top_level!(ResourceSlice, ResourceSlices, kind: "ResourceSlice", namespaced: false);
top_level!(DeviceTaintRule, DeviceTaintRules, kind: "DeviceTaintRule", namespaced: false);

impl Attribute {
    pub fn of_string(text: &str) -> Self {
        Self { string: Some(text.into()), ..Self::default() }
    }

    pub fn of_version(text: &str) -> Self {
        Self { version: Some(text.into()), ..Self::default() }
    }
}

impl DeviceAmount {
    /// What a request for `asked` takes of a shareable device, in thousandths. `None` if the policy forbids it.
    pub(crate) fn taken_by(&self, asked: Option<Quantity>) -> Option<i64> {
        let (Some(asked), Some(policy)) = (asked, &self.policy) else {
            let default = self.policy.as_ref().and_then(|policy| policy.default);
            return Some(asked.or(default).unwrap_or(self.value).millis());
        };
        match &policy.range {
            Some(CapacityRange { min, max, step }) => {
                let above = (asked.millis() - min.millis()).max(0).unsigned_abs();
                let step = step.map_or(1, |step| step.millis().max(1)).unsigned_abs();
                let taken = min.millis().checked_add_unsigned(above.checked_next_multiple_of(step)?)?;
                max.is_none_or(|max| taken <= max.millis()).then_some(taken)
            }
            None if policy.values.is_empty() => Some(asked.millis()),
            None => policy.values.iter().filter(|valid| **valid >= asked).min().map(|valid| valid.millis()),
        }
    }
}
