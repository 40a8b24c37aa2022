//! Many labels, taints, tolerations, ports, resources, containers and budgets.

use serde_json::{Value, json};

use crate::Row;
use crate::objects::*;
use crate::topology::with_odd_pod;

pub const ROWS: &[Row] = &[
    ("tenants by node selector, running", 5000, |n| snapshot(n, each(n, |it| running(it, own_pool(it))))),
    ("tenants by node selector, pending", 5000, |n| snapshot(n, each(n, |it| pod(it, own_pool(it))))),
    ("tenants by taint, running", 5000, |n| tainted(n, each(n, |it| running(it, own_taint(it))))),
    ("tenants by taint, pending", 5000, |n| tainted(n, each(n, |it| pod(it, own_taint(it))))),
    ("pods that no existing node suits", 10_000, |n| {
        snapshot(n / 2, each(n, |it| pod(it, node_terms(json!([one_of("os", "DoesNotExist", json!([]))])))))
    }),
    ("pods too large for any other node", 5000, |n| {
        let large = |it: usize| json!({"containers": [{"resources": {"requests": {"cpu": 1, "memory": format!("{}Mi", 33_000 + it)}}}]});
        let all = snapshot(n, each(n, |it| running(it, large(it)).with(json!({"replicas": 1}))));
        all.with(json!({"options": {"scaleDown": {"utilizationThreshold": 0.9}}}))
    }),
    ("one host port on every node", 5000, |n| {
        let spec = json!({"containers": [{"ports": [{"hostPort": 80}]}]});
        snapshot(n, each(n, |it| running(it, spec.clone()).with(json!({"replicas": 1}))))
    }),
    ("one host port, on pods that all differ", 5000, |n| {
        let spec = |it: usize| json!({"containers": [{"ports": [{"hostPort": 80}], "resources": {"requests": {"memory": 100_000_000 + it}}}]});
        snapshot(n, each(n, |it| running(it, spec(it)).with(json!({"replicas": 1}))))
    }),
    ("many host ports on one pod", 20_000, |n| {
        let spec = json!({"containers": [{"ports": each(n, |it| json!({"hostPort": 1 + it}))}]});
        snapshot(10, json!([pod(0, spec).with(json!({"replicas": 20}))]))
    }),
    ("many resources on one pod", 20_000, |n| {
        with_odd_pod(json!({"containers": [{"resources": {"requests": keys("example.com/r", n, "1")}}]}))
    }),
    ("many resources on one node", 20_000, |n| {
        let mut all = snapshot(1000, each(1100, |it| pod(it, json!({}))));
        all["nodes"][0] = node(0).with(json!({"status": {"allocatable": keys("example.com/r", n, "1")}}));
        all
    }),
    ("many containers, each with its resource", 20_000, |n| {
        with_odd_pod(json!({"containers": each(n, |it| json!({"resources": {"requests": {format!("r{it}"): 1}}}))}))
    }),
    ("many tolerations on one pod", 20_000, |n| {
        let spec = json!({"tolerations": each(n, |it| json!({"key": format!("k{it}"), "operator": "Exists"}))});
        tainted(1000, json!([pod(0, spec)]))
    }),
    ("many taints on one group", 10_000, |n| {
        let taints = each(n, |it| json!({"key": format!("k{it}"), "effect": "NoSchedule"}));
        let groups = json!([group("a", "a").with(json!({"template": {"taints": taints}}))]);
        snapshot(0, each(100, |it| pod(it, own_taint(it)))).with(json!({"nodeGroups": groups}))
    }),
    ("many node selector terms on one pod", 10_000, |n| {
        with_odd_pod(node_terms(each(n, |it| one_of(HOST, "In", json!([format!("gone{it}")])))))
    }),
    ("many node selector labels on one pod", 20_000, |n| with_odd_pod(json!({"nodeSelector": keys("k", n, "v")}))),
    ("pods that each exclude many nodes", 3000, |n| {
        let all_but = |own| each(n, |it| format!("n{}", if it == own { n } else { it }).into());
        snapshot(n, each(100, |it| pod(it, node_terms(json!([one_of(HOST, "NotIn", all_but(n - 1 - it))])))))
    }),
    ("many labels on every node and pod", 200, |n| {
        let labelled = |object: Value| object.with(json!({"metadata": {"labels": keys("example.com/k", n, "v")}}));
        let pods = each(2500, |it| labelled(if it < 2000 { running(it, json!({})) } else { pod(it, json!({})) }));
        snapshot(0, pods).with(json!({"nodes": each(2000, |it| labelled(node(it)))}))
    }),
    ("a budget for each app", 5000, |n| budgets(n, |it| app(it).with(json!({"matchLabels": {"tier": "web"}})))),
    ("a budget for each app, by expression", 5000, |n| budgets(n, |it| one_of("app", "In", json!([format!("t{it}")])))),
    ("budgets that all cover every pod", 5000, |n| budgets(n, |_| json!({}))),
    ("many pods on one node", 50_000, |n| {
        let huge =
            |it| node(it).with(json!({"status": {"allocatable": {"cpu": 4 * n, "memory": "900Ti", "pods": 2 * n}}}));
        let pods = each(n, |it| pod(it, json!({"nodeName": format!("n{}", it % 2)})));
        snapshot(0, pods).with(json!({"nodes": each(2, huge)}))
    }),
    ("many priorities", 10_000, |n| snapshot(n / 20, each(n, |it| pod(it, json!({"priority": it}))))),
    ("many draining nodes", 2500, |n| {
        let draining = json!({"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}});
        let nodes = each(2 * n, |it| if it < n { node(it).with(draining.clone()) } else { node(it) });
        snapshot(0, each(2 * n, |it| running(it, json!({})))).with(json!({"nodes": nodes}))
    }),
    ("many pods that came back", 20_000, |n| {
        let returned = each(n, |it| format!("default/gone{it}").into());
        snapshot(n / 4, each(n / 4, |it| running(it, json!({})))).with(json!({"returnedPods": returned}))
    }),
    ("many copies with many containers", 5000, |n| {
        let spec = json!({"containers": each(n / 10, |it| json!({"resources": {"requests": {format!("r{it}"): 1}}}))});
        snapshot(0, json!([pod(0, spec).with(json!({"replicas": n}))]))
    }),
    ("many copies with a long name", 10_000, |n| {
        snapshot(0, json!([pod(0, json!({})).with(json!({"metadata": {"name": "x".repeat(n)}, "replicas": 500_000}))]))
    }),
    ("many copies with a long reason", 1_000_000, |n| {
        let long = json!({"taints": [{"key": "k", "value": "x".repeat(n), "effect": "NoSchedule"}]});
        let groups = json!([group("a", "a").with(json!({"template": long}))]);
        let large = |it: usize| json!({"containers": [{"resources": {"requests": {"cpu": 100 + it}}}]});
        snapshot(0, each(1000, |it| pod(it, large(it)))).with(json!({"nodeGroups": groups}))
    }),
    ("many empty containers", 40, |n| {
        snapshot(0, each(n, |it| pod(it, json!({"containers": each(200_000, |_| json!({}))}))))
    }),
];

fn own_pool(tenant: usize) -> Value {
    json!({"nodeSelector": {"os": "linux", "tenant": format!("t{tenant}")}})
}

fn own_taint(tenant: usize) -> Value {
    json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}, {"key": "tenant", "value": format!("t{tenant}")}]})
}

fn tainted(nodes: usize, pods: Value) -> Value {
    let taint = |key: &str, value: String| json!({"key": key, "value": value, "effect": "NoSchedule"});
    let taints =
        |it| json!({"spec": {"taints": [taint("dedicated", String::new()), taint("tenant", format!("t{it}"))]}});
    snapshot(0, pods).with(json!({"nodes": each(nodes, |it| node(it).with(taints(it)))}))
}

fn node_terms(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

fn budgets(apps: usize, selector: fn(usize) -> Value) -> Value {
    let budget = |it| json!({"metadata": {"name": format!("b{it}")}, "spec": {"selector": selector(it)}, "status": {"disruptionsAllowed": 1}});
    snapshot(apps, each(apps, |it| running(it, json!({})))).with(json!({"podDisruptionBudgets": each(apps, budget)}))
}
