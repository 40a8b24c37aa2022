//! A group's next node, from its annotations and its infrastructure template.

use std::mem::take;
use std::sync::Arc;

use anyhow::Result;

use super::objects::Object;
use crate::groups::settings::{
    Spelling, TAINTS, apply_own_setting, parse_amount, parse_kubelet_taint, set_autoscaling_option,
};
use crate::model::api::{DeclareWith, DeclaredDevices, DeclaredTemplate, NodeGroup};
use crate::model::k8s::well_known::{ARCH, CPU, MEMORY, OS, PODS, STORAGE};
use crate::model::k8s::{Attribute, Taint};
use crate::model::{DeclaredQuantity, Text};
use crate::spelling::nearest;

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";
const SETTINGS: [&str; 10] = [
    "cpu",
    "memory",
    "ephemeral-disk",
    "maxPods",
    "gpu-count",
    "gpu-type",
    "dra-driver",
    "labels",
    "taints",
    "csi-driver",
];

pub fn describe(api_group: &str, object: &Object, infrastructure: Result<Arc<Object>>, spec: &mut NodeGroup) {
    spec.declare_with = DeclareWith {
        label: format!("add {{key}}={{value}} to the annotation {CAPACITY}/labels").into(),
        taint: format!("list them in the annotation {CAPACITY}/taints").into(),
        no_taints: format!("set the annotation {TAINTS} to none").into(),
        resource: format!("set the annotation {CAPACITY}/cpu, memory, ephemeral-disk, or gpu-type and gpu-count")
            .into(),
        ..DeclareWith::default()
    };
    spec.template = inherited(object, infrastructure.as_deref().ok());
    spec.template.revision = object.spec.template.spec.infrastructure_ref.name.as_str().into();
    for (key, value) in &object.metadata.annotations {
        let option = key.strip_prefix(api_group).and_then(|rest| rest.strip_prefix("/autoscaling-options-"));
        let applied = match (key.split_once('/'), option) {
            (Some((CAPACITY, setting)), _) => apply(setting, value.trim(), object, &mut spec.template),
            (Some((prefix, setting)), _) if nearest(prefix, [CAPACITY]).is_some() => {
                Err(format!("is not read. Did you mean {CAPACITY}/{setting}?"))
            }
            (_, Some(option)) => set_autoscaling_option(option, value.trim(), spec),
            _ => apply_own_setting(Spelling::Slashes, key, value.trim(), spec),
        };
        spec.warnings.extend(applied.err().map(|problem| format!("annotation {key}={value:.200} {problem}").into()));
    }
    let is_described = spec.template.allocatable.contains(CPU) && spec.template.allocatable.contains(MEMORY);
    if let (Err(error), false) = (infrastructure, is_described) {
        spec.warnings.push(format!("its infrastructure template cannot be read: {error:#}").into());
    }
}

fn inherited(object: &Object, infrastructure: Option<&Object>) -> DeclaredTemplate {
    let machine = &object.spec.template;
    let status = infrastructure.map(|it| it.status.clone()).unwrap_or_default();
    let or = |value: String, default: String| if value.is_empty() { default } else { value };
    let default_arch = std::env::var("CAPI_SCALE_ZERO_DEFAULT_ARCH").unwrap_or("amd64".into());
    let system = [
        (OS, or(status.node_info.operating_system, "linux".into())),
        (ARCH, or(status.node_info.architecture, default_arch)),
    ];
    let synced = machine
        .metadata
        .labels
        .iter()
        .filter(|(key, _)| reaches_the_node(key))
        .map(|(key, value)| (key.as_str(), value.clone()));
    // The bootstrap provider may add taints of its own, so these are never the whole list.
    let taints = |is_initial: bool| {
        let chosen = machine.spec.taints.iter().filter(|it| (it.propagation == "OnInitialization") == is_initial);
        chosen
            .map(|it| Taint { key: Text::new(&it.key), value: Text::new(&it.value), effect: it.effect.as_str().into() })
            .collect()
    };
    let amount = |value: &serde_json::Value| {
        DeclaredQuantity(value.as_str().map_or_else(|| value.to_string().into(), Text::new))
    };
    DeclaredTemplate {
        labels: synced.chain(system).map(|(key, value)| (key, value.into())).collect(),
        some_taints: taints(false),
        initial_taints: taints(true),
        allocatable: status.capacity.iter().map(|(name, value)| (name.as_str(), amount(value))).collect(),
        ..DeclaredTemplate::default()
    }
}

/// Cluster API copies only these of a Machine's labels to its Node.
fn reaches_the_node(key: &str) -> bool {
    let domain = key.split('/').next().unwrap_or_default();
    let is_within =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    domain == "node-role.kubernetes.io"
        || is_within("node-restriction.kubernetes.io")
        || is_within("node.cluster.x-k8s.io")
}

fn apply(setting: &str, value: &str, object: &Object, template: &mut DeclaredTemplate) -> Result<(), String> {
    let resource = match setting {
        "cpu" => CPU,
        "memory" => MEMORY,
        "ephemeral-disk" => STORAGE,
        "maxPods" => PODS,
        "gpu-type" | "dra-driver" => return Ok(()),
        "gpu-count" if let Some(driver) = object.annotation(CAPACITY, "dra-driver") => {
            let count = value.trim().parse().map_err(|_| "is not a whole number")?;
            let attributes = [("type", Attribute::of_string("gpu"))].into_iter().collect();
            let devices = DeclaredDevices { driver: driver.into(), count, attributes, ..DeclaredDevices::default() };
            template.devices.extend((count > 0).then_some(devices));
            return Ok(());
        }
        "gpu-count" => {
            object.annotation(CAPACITY, "gpu-type").ok_or("needs gpu-type, such as nvidia.com/gpu, beside it")?
        }
        "labels" => {
            let (labels, outcome) = parse_list(value, |item| item.split_once('=').ok_or("is not KEY=VALUE"));
            template.labels = template.labels.with(labels.into_iter().map(|(key, value)| (key.into(), value.into())));
            return outcome;
        }
        "csi-driver" => {
            let (limits, outcome) = parse_list(value, |item| {
                let limit = item.split_once('=').and_then(|(driver, limit)| Some((driver, limit.parse::<i64>().ok()?)));
                limit.ok_or("is not DRIVER=LIMIT")
            });
            template.volume_limits = limits.into_iter().filter(|(_, limit)| *limit > 0).collect();
            return outcome;
        }
        "taints" => {
            let (own, outcome) = parse_list(value, parse_kubelet_taint);
            let mut taints = [take(&mut template.some_taints), take(&mut template.initial_taints)].concat();
            taints.retain(|taint| !own.iter().any(|it| it.key == taint.key && it.effect == taint.effect));
            taints.extend(own);
            // With an item missing, the list is not the whole.
            match outcome {
                Ok(()) => template.taints = Some(taints),
                Err(_) => template.some_taints = taints,
            }
            return outcome;
        }
        _ => {
            return Err(format!(
                "is not read.{}",
                nearest(setting, SETTINGS).map(|it| format!(" Did you mean {CAPACITY}/{it}?")).unwrap_or_default()
            ));
        }
    };
    let amount = parse_amount(value)?;
    template.set_allocatable(resource, amount);
    Ok(())
}

/// The items that can be read, and what is wrong with the first that cannot.
fn parse_list<'t, T>(
    text: &'t str,
    parse: impl Fn(&'t str) -> Result<T, &'static str>,
) -> (Vec<T>, Result<(), String>) {
    let mut items = Vec::new();
    let mut outcome = Ok(());
    for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        match parse(item) {
            Ok(parsed) => items.push(parsed),
            Err(problem) => outcome = outcome.and(Err(format!("is read without {item:.100}, which {problem}"))),
        }
    }
    (items, outcome)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn described(annotations: serde_json::Value, taints: serde_json::Value) -> NodeGroup {
        let object = json!({"kind": "MachineSet", "metadata": {"annotations": annotations}, "spec": {"template": {"spec": {"taints": taints}}}});
        let mut spec = NodeGroup::default();
        let object = serde_json::from_str(&object.to_string()).unwrap();
        describe("cluster.x-k8s.io", &object, Ok(Arc::new(Object::clone(&object))), &mut spec);
        spec
    }

    fn keys(taints: &[Taint]) -> Vec<&str> {
        taints.iter().map(|taint| taint.key.as_str()).collect()
    }

    #[test]
    fn the_specs_taints_are_only_some_of_a_nodes() {
        let taint = |key, propagation| json!({"key": key, "effect": "NoSchedule", "propagation": propagation});
        let template = described(json!({}), json!([taint("a", "Always"), taint("b", "OnInitialization")])).template;
        assert_eq!(
            (&template.taints, keys(&template.some_taints), keys(&template.initial_taints)),
            (&None, vec!["a"], vec!["b"])
        );
    }

    #[test]
    fn one_bad_item_leaves_the_others() {
        let annotations = json!({
            format!("{CAPACITY}/labels"): "a=1,oops,b=2", format!("{CAPACITY}/taints"): "t:NoSchedule,u:Never",
            format!("{CAPACITY}/csi-driver"): "x=many,y=3",
        });
        let NodeGroup { template, warnings, .. } = described(annotations, json!([]));
        assert!(template.labels.contains("a") && template.labels.contains("b") && template.volume_limits.contains("y"));
        assert_eq!((&template.taints, keys(&template.some_taints)), (&None, vec!["t"]));
        for item in ["without oops", "without u:Never", "without x=many"] {
            assert!(warnings.iter().any(|warning| warning.contains(item)), "{warnings:?}");
        }
    }

    #[test]
    fn annotations_beat_what_is_inherited() {
        let object = json!({
            "kind": "MachineDeployment",
            "metadata": {"annotations": {
                format!("{CAPACITY}/memory"): "15Gi", format!("{CAPACITY}/gpu-count"): "2", format!("{CAPACITY}/gpu-type"): "nvidia.com/gpu",
                format!("{CAPACITY}/taints"): "a=new:NoSchedule, b:NoExecute", format!("{CAPACITY}/csi-driver"): "x=3,y=0",
                format!("{CAPACITY}/maxpods"): "9", "cluster.x-k8s.io/autoscaling-options-scaledownunneededtime": "1m",
            }},
            "spec": {"template": {
                "metadata": {"labels": {"team": "a", "x.node.cluster.x-k8s.io/pool": "b"}},
                "spec": {"taints": [
                    {"key": "a", "value": "old", "effect": "NoSchedule"}, {"key": "c", "effect": "NoSchedule", "propagation": "OnInitialization"},
                ]},
            }},
        });
        let infrastructure = json!({"kind": "Template", "metadata": {}, "status": {"capacity": {"cpu": 4, "memory": "16Gi"}, "nodeInfo": {"architecture": "arm64"}}});
        let mut spec = NodeGroup::default();
        let infrastructure = Ok(Arc::new(serde_json::from_str(&infrastructure.to_string()).unwrap()));
        describe("cluster.x-k8s.io", &serde_json::from_str(&object.to_string()).unwrap(), infrastructure, &mut spec);
        let expected = json!({
            "labels": {OS: "linux", ARCH: "arm64", "x.node.cluster.x-k8s.io/pool": "b"},
            "taints": [{"key": "c", "effect": "NoSchedule"}, {"key": "a", "value": "new", "effect": "NoSchedule"}, {"key": "b", "effect": "NoExecute"}],
            "allocatable": {"cpu": "4", "memory": "15Gi", "nvidia.com/gpu": "2"}, "volumeLimits": {"x": 3},
        });
        assert_eq!(
            (serde_json::to_value(&spec.template).unwrap(), spec.scale_down.unneeded_seconds),
            (expected, Some(60))
        );
        assert!(matches!(&spec.warnings[..], [only] if only.contains("/maxPods?")), "{:?}", spec.warnings);
    }
}
