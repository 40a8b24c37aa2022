//! Resource claims, gangs, requests and headroom.

use serde_json::{Value, json};

use crate::Row;

const GPU: &str = "gpu.nvidia.com";
const DEVICES_OF_A_NODE: usize = 8;

pub const ROWS: &[Row] = &[
    ("nodes of 8 devices, with two pending claims each", 1000, |nodes| claims(nodes, 7, |_| by_memory(20))),
    ("nodes of 8 devices, with claims that all differ", 1000, |nodes| claims(nodes, 7, by_memory)),
    ("nodes of 8 free devices, with claims that match none", 1000, |nodes| {
        claims(nodes, 0, |it| by_memory(99_000 + it % 20))
    }),
    ("nodes of 8 devices, a quarter of them held", 1000, |nodes| claims(nodes, 2, |_| by_memory(20))),
    ("nodes of 8 free devices, with a costly pattern", 1000, |nodes| {
        claims(nodes, 0, |_| format!(r"device.attributes['{GPU}'].uuid.matches('^(\\w{{1,60}}){{1,8}}$')"))
    }),
    ("nodes of 8 devices, with selectors of 10 KiB that all differ", 100, |nodes| {
        claims(nodes, 7, |it| format!("device.driver == '{it}'") + &" || device.driver == 'a'".repeat(400))
    }),
    ("tasks of one Volcano job", 5000, tasks),
    ("gangs of 8, with room for half of them", 1000, gangs),
    ("requests for 8 pods, with room for half of them", 1000, requests),
    ("buffers of 8 pods", 1000, buffers),
];

fn with(mut snapshot: Value, field: &str, value: Value) -> Value {
    snapshot[field] = value;
    snapshot
}

fn by_memory(mebibytes: usize) -> String {
    let model = format!("device.attributes['{GPU}'].productName.lowerAscii().matches('^.*h100.*$')");
    format!("{model} && device.capacity['{GPU}'].memory.isGreaterThan(quantity('{mebibytes}Mi'))")
}

fn cluster(most: usize) -> Value {
    let template = json!({"allocatable": {"cpu": 96, "memory": "1Ti"}});
    json!({"nodeGroups": [{"name": "gpu", "maxSize": most, "selector": {"pool": "gpu"}, "template": template}]})
}

fn spec(cpu: usize) -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]})
}

fn wish(selector: &str) -> Value {
    let request = json!({"deviceClassName": GPU, "selectors": [{"cel": {"expression": selector}}]});
    json!({"devices": {"requests": [{"name": "gpu", "exactly": request}]}})
}

/// A pod and its claim, which was made from the template `any`.
fn claimant(name: &str, node: &str, selector: &str) -> (Value, Value) {
    let spec = with(spec(4), "resourceClaims", json!([{"name": "gpu", "resourceClaimTemplateName": "any"}]));
    let pod = json!({
        "metadata": {"name": name, "ownerReferences": [{"kind": "ReplicaSet", "name": "serve", "controller": true}]},
        "spec": with(spec, "nodeName", json!(node)),
        "status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]},
    });
    (pod, json!({"metadata": {"name": name}, "spec": wish(selector)}))
}

/// On each node, pods hold `held` devices.
fn claims(nodes: usize, held: usize, selector: fn(usize) -> String) -> Value {
    let names: Vec<_> = (0..nodes).map(|node| format!("node-{node}")).collect();
    let slices = names.iter().map(|node| {
        let devices = (0..DEVICES_OF_A_NODE).map(|index| {
            let attributes =
                json!({"uuid": {"string": format!("{node}-{index}")}, "productName": {"string": "NVIDIA H100"}});
            json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}})
        });
        let spec =
            json!({"driver": GPU, "pool": {"name": node}, "nodeName": node, "devices": devices.collect::<Vec<_>>()});
        json!({"metadata": {"name": node}, "spec": spec})
    });
    let running = names.iter().flat_map(|node| (0..held).map(move |index| (node, index))).map(|(node, index)| {
        let (pod, claim) = claimant(&format!("{node}-{index}"), node, &by_memory(20));
        let results = json!([{"driver": GPU, "pool": node, "device": format!("gpu-{index}")}]);
        (pod, with(claim, "status", json!({"allocation": {"devices": {"results": results}}})))
    });
    let pending = (0..2 * nodes).map(|index| claimant(&format!("pending-{index}"), "", &selector(index)));
    let (pods, claims): (Vec<_>, Vec<_>) = running.chain(pending).unzip();
    let room = json!({"allocatable": {"cpu": 96, "memory": "1Ti", "pods": 110}});
    let nodes = names.iter().map(|name| json!({"metadata": {"name": name, "labels": {"pool": "gpu"}}, "status": room}));
    let class = json!({"selectors": [{"cel": {"expression": format!("device.driver == '{GPU}'")}}]});
    json!({
        "nodeGroups": cluster(5000)["nodeGroups"], "nodes": nodes.collect::<Vec<_>>(), "pods": pods, "resourceClaims": claims,
        "resourceSlices": slices.collect::<Vec<_>>(), "deviceClasses": [{"metadata": {"name": GPU}, "spec": class}],
        "resourceClaimTemplates": [{"metadata": {"name": "any"}, "spec": {"spec": wish(&by_memory(20))}}],
    })
}

fn named(count: usize, spec: impl Fn(usize) -> Value) -> Value {
    (0..count).map(|index| json!({"metadata": {"name": format!("set-{index}")}, "spec": spec(index)})).collect()
}

fn gangs(count: usize) -> Value {
    let mut pods =
        named(count, |it| with(spec(40 + it % 8), "schedulingGroup", json!({"podGroupName": format!("set-{it}")})));
    pods.as_array_mut().into_iter().flatten().for_each(|pod| pod["replicas"] = json!(8));
    let groups = named(count, |_| json!({"schedulingPolicy": {"gang": {"minCount": 8}}}));
    with(with(cluster(2 * count + 1), "pods", pods), "podGroups", groups)
}

fn tasks(count: usize) -> Value {
    let mut pods = named(count, |_| spec(1));
    for pod in pods.as_array_mut().into_iter().flatten() {
        let task = pod["metadata"]["name"].clone();
        pod["metadata"]["annotations"] = json!({"scheduling.k8s.io/group-name": "job", "volcano.sh/task-spec": task});
    }
    let minimums: Value = (0..count).map(|it| (format!("set-{it}"), 1)).collect();
    let spec = json!({"minMember": count, "minTaskMember": minimums});
    let group = json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "metadata": {"name": "job"}, "spec": spec});
    with(with(cluster(5000), "pods", pods), "podGroups", json!([group]))
}

fn with_unit(snapshot: Value) -> Value {
    with(snapshot, "podTemplates", json!([{"metadata": {"name": "unit"}, "template": {"spec": spec(40)}}]))
}

fn requests(count: usize) -> Value {
    let sets = json!([{"count": 8, "podTemplateRef": {"name": "unit"}}]);
    let spec = json!({"provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io", "podSets": sets});
    with(with_unit(cluster(2 * count + 1)), "provisioningRequests", named(count, |_| spec.clone()))
}

fn buffers(count: usize) -> Value {
    with(
        with_unit(cluster(5000)),
        "capacityBuffers",
        named(count, |_| json!({"podTemplateRef": {"name": "unit"}, "replicas": 8})),
    )
}
