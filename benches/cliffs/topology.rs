//! Many selectors, terms, namespaces and spreads.

use serde_json::{Value, json};

use crate::Row;
use crate::objects::*;

pub const ROWS: &[Row] = &[
    ("tenants apart, running", 5000, |n| snapshot(n, each(n, |it| running(it, alone(it, HOST))))),
    ("tenants apart, pending", 2000, |n| {
        snapshot(0, each(n, |it| pod(it, alone(it, HOST)).with(json!({"replicas": 2}))))
    }),
    ("tenants apart by zone, refused", 2000, |n| snapshot(0, each(n, |it| pod(it, alone(it, ZONE))))),
    ("tenants apart, pending beside running ones", 2500, |n| {
        snapshot(
            2 * n,
            each(3 * n, |it| if it < 2 * n { running(it, alone(it, HOST)) } else { pod(it, alone(it, HOST)) }),
        )
    }),
    ("tenants apart by namespace", 5000, namespaces_apart),
    ("tenants that prefer to be apart", 5000, |n| {
        let spec = |it| json!({"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(HOST, others(it))}]}}});
        snapshot(n, each(n, |it| running(it, spec(it))))
    }),
    ("tenants beside any other", 3000, |n| {
        snapshot(n, each(n, |it| running(it, beside(json!([term(ZONE, others(it))])))))
    }),
    ("one app apart, running", 5000, |n| {
        snapshot(n, each(n, |it| running(it, apart(json!([term(HOST, web())]))).with(json!({"replicas": 1}))))
    }),
    ("one app spread by host, running", 5000, |n| {
        snapshot(n, each(n, |it| running(it, json!({"topologySpreadConstraints": [spread(HOST, web())]}))))
    }),
    ("the same app in many namespaces", 5000, |n| {
        let spec = || apart(json!([term(HOST, web())]));
        snapshot(n, each(n, |it| running(it, spec()).with(json!({"metadata": {"namespace": format!("t{it}")}}))))
    }),
    ("a chain of affinities by zone", 3000, |n| snapshot(0, chain(n, ZONE))),
    ("a chain of affinities by host", 3000, |n| snapshot(0, chain(n, HOST))),
    ("a chain of affinities, on existing nodes", 3000, |n| snapshot(n, chain(n, ZONE))),
    ("a chain of affinities, cut short by a limit", 3000, |n| {
        snapshot(0, chain(n, ZONE)).with(json!({"options": {"maxNodesTotal": n / 40}}))
    }),
    ("pods that each join a running one", 5000, |n| {
        let follower = |it| pod(it, beside(json!([term(HOST, app(it - n))])));
        snapshot(n, each(2 * n, |it| if it < n { running(it, json!({})) } else { follower(it) }))
    }),
    ("running pairs", 5000, |n| {
        let follower =
            |it| pod(it, beside(json!([term(HOST, app(it - n))])).with(json!({"nodeName": format!("n{}", it - n)})));
        snapshot(n, each(2 * n, |it| if it < n { running(it, json!({})) } else { follower(it) }))
    }),
    ("one app spread by zone and host", 15_000, |n| {
        let spec = json!({"topologySpreadConstraints": [spread(ZONE, web()), spread(HOST, web())]});
        snapshot(0, json!([pod(0, spec).with(json!({"replicas": n}))]))
    }),
    ("one app spread by zone and host, on existing nodes", 50_000, |n| {
        let spec = json!({"topologySpreadConstraints": [spread(ZONE, web()), spread(HOST, web())]});
        snapshot(n / 10, json!([pod(0, spec).with(json!({"replicas": n}))]))
    }),
    ("many apps spread by zone and host", 3000, |n| {
        let spec = |it| json!({"topologySpreadConstraints": [spread(ZONE, app(it)), spread(HOST, app(it))]});
        snapshot(0, each(n, |it| pod(it, spec(it)).with(json!({"replicas": 5}))))
    }),
    ("spreads, each within its own nodes", 5000, |n| {
        let pool = |it| json!({"nodeSelector": {"os": "linux", "tenant": format!("t{it}")}});
        snapshot(
            n,
            each(n, |it| running(it, pool(it).with(json!({"topologySpreadConstraints": [spread(HOST, app(it))]})))),
        )
    }),
    ("one pod with many affinity terms", 8000, |n| with_odd_pod(beside(each(n, |it| term(HOST, app(it)))))),
    ("one pod with many anti-affinity terms", 8000, |n| with_odd_pod(apart(each(n, |it| term(HOST, others(it)))))),
    ("one pod with many topology keys", 8000, |n| with_odd_pod(beside(each(n, |it| term(&format!("k{it}"), web()))))),
    ("one pod with many spreads", 8000, |n| {
        with_odd_pod(json!({"topologySpreadConstraints": each(n, |it| spread(&format!("k{it}"), web()))}))
    }),
    ("one term with many namespaces", 20_000, |n| {
        with_odd_pod(apart(json!([
            term(HOST, web()).with(json!({"namespaces": each(n, |it| format!("t{it}").into())}))
        ])))
    }),
];

/// In a cluster of 1,000 nodes, beside an ordinary pending pod. It is explained too.
pub fn with_odd_pod(spec: Value) -> Value {
    let pods = (0..1000).map(|it| running(it, json!({}))).chain([pod(1000, spec), pod(1001, json!({}))]);
    snapshot(1000, pods.collect()).with(json!({"explain": ["p1000"]}))
}

fn web() -> Value {
    json!({"matchLabels": {"tier": "web"}})
}

fn others(tenant: usize) -> Value {
    one_of("app", "NotIn", json!([format!("t{tenant}")])).with(web())
}

fn alone(tenant: usize, key: &str) -> Value {
    apart(json!([term(key, others(tenant))]))
}

/// Each node also runs a pod of a namespace that all tenants except.
fn namespaces_apart(tenants: usize) -> Value {
    let in_namespace = |pod: Value, name: &str| pod.with(json!({"metadata": {"namespace": name}}));
    let pods = (0..tenants).flat_map(|it| {
        let own = format!("t{it}");
        let name = "kubernetes.io/metadata.name";
        let others =
            json!([{"key": name, "operator": "Exists"}, {"key": name, "operator": "NotIn", "values": [own, "system"]}]);
        let term = term(HOST, json!({})).with(json!({"namespaceSelector": {"matchExpressions": others}}));
        [in_namespace(running(it, apart(json!([term]))), &own), in_namespace(running(it, json!({})), "system")]
    });
    snapshot(tenants, pods.collect())
}

fn chain(length: usize, key: &str) -> Value {
    // The last is the smallest, so that the largest first is the wrong order.
    each(length, |it| pod(it, beside(json!([term(key, app(it.saturating_sub(1)))]))))
}
