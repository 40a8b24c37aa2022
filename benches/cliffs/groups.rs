//! Many groups, zones, daemon sets and instances.

use serde_json::{Value, json};

use crate::Row;
use crate::objects::*;

pub const ROWS: &[Row] = &[
    ("groups, each for its own tenant", 1000, |n| {
        let own = |it| json!({"tenant": format!("t{it}")});
        let groups = each(n, |it| group(&format!("g{it}"), "a").with(json!({"template": {"labels": own(it)}})));
        let pods = each(3 * n, |it| pod(it, json!({"nodeSelector": own(it / 3)})).with(json!({"replicas": 7})));
        snapshot(0, pods).with(json!({"nodeGroups": groups, "nodes": each(5 * n, |it| node(n + it))}))
    }),
    ("groups that all select the same nodes", 1000, |n| {
        let groups = each(n, |it| group(&format!("g{it}"), "a").with(json!({"selector": {"os": "linux"}})));
        snapshot(5 * n, json!([])).with(json!({"nodeGroups": groups}))
    }),
    ("groups that all refuse, with 20 pods explained", 1000, |n| {
        let pods = each(1000, |it| pod(it, json!({"nodeSelector": {"tenant": format!("t{it}")}})));
        let explain = each(20, |it| format!("p{it}").into());
        snapshot(1000, pods).with(json!({"nodes": [], "nodeGroups": plain_groups(n), "explain": explain}))
    }),
    ("groups, each at its own price", 1000, |n| {
        let groups = each(n, |it| group(&format!("g{it}"), ZONES[it % 3]).with(json!({"hourlyCost": 1000 + it})));
        snapshot(0, each(5000, |it| pod(it, json!({})))).with(json!({"nodeGroups": groups}))
    }),
    ("groups, each with its own priority and one node", 1000, |n| {
        let groups = each(n, |it| group(&format!("g{it}"), "a").with(json!({"priority": it, "maxSize": 1})));
        snapshot(0, each(5 * n, |it| pod(it, json!({})).with(json!({"replicas": 4}))))
            .with(json!({"nodeGroups": groups}))
    }),
    ("groups with a new idle node, and pods that none takes", 1000, |n| {
        let own = |it| json!({"tenant": format!("t{it}")});
        let groups = each(n, |it| group(&format!("g{it}"), ZONES[it % 3]).with(json!({"selector": own(it)})));
        let nodes = each(n, |it| node(it).with(json!({"metadata": {"creationTimestamp": "2026-01-05T09:00:00Z"}})));
        let pods = each(1000, |it| pod(it, json!({"nodeSelector": {"gone": "yes"}})));
        snapshot(0, pods).with(json!({"nodeGroups": groups, "nodes": nodes}))
    }),
    ("groups with 30 zones each", 300, |n| {
        let zones = each(30, |it| format!("z{it}").into());
        let groups = each(n, |it| group(&format!("g{it}"), "a").with(json!({"zones": zones})));
        snapshot(0, spread_apps(300)).with(json!({"nodeGroups": groups}))
    }),
    ("one group in three zones, and spread pods", 5000, |n| {
        snapshot(0, spread_apps(n)).with(json!({"nodeGroups": [group("all", "a").with(json!({"zones": ZONES}))]}))
    }),
    ("one group in three zones, and pods that need one", 3000, |n| {
        let pods = each(n, |it| pod(it, json!({"nodeSelector": {ZONE: ZONES[it % 3]}})).with(json!({"replicas": 10})));
        snapshot(0, pods).with(json!({"nodeGroups": [group("all", "a").with(json!({"zones": ZONES}))]}))
    }),
    ("one group that evens out its zones", 5000, |n| {
        let own = json!({"zones": ZONES, "selector": {"os": "linux"}, "scaleDown": {"rebalancesZones": true}});
        let nodes = each(n, |it| node(it).with(json!({"metadata": {"name": format!("{}{it}", ZONES[it % 3])}})));
        snapshot(0, json!([])).with(json!({"nodeGroups": [group("all", "a").with(own)], "nodes": nodes}))
    }),
    ("daemon sets", 1000, |n| {
        let set = |it| json!({"metadata": {"name": format!("d{it}")}, "spec": {"template": {"spec": {"containers": [{"ports": [{"hostPort": 1 + it}]}]}}}});
        let groups = each(100, |it| {
            group(&format!("g{it}"), "a")
                .with(json!({"hourlyCost": 100 + it, "template": {"allocatable": {"pods": 2000}}}))
        });
        snapshot(0, each(2000, |it| pod(it, json!({})))).with(json!({"nodeGroups": groups, "daemonSets": each(n, set)}))
    }),
    ("upcoming nodes", 10_000, |n| {
        let groups = ZONES.map(|zone| group(zone, zone).with(json!({"targetSize": n / 3})));
        snapshot(0, each(n, |it| pod(it, json!({})).with(json!({"replicas": 17})))).with(json!({"nodeGroups": groups}))
    }),
    ("instances that never joined", 5000, |n| {
        let instance = |it: usize| json!({"providerID": format!("aws:///{}/i-{it}", ZONES[it % 3]), "launchedAt": "2026-01-05T08:00:00Z"});
        let own = json!({"zones": ZONES, "instances": each(n, instance), "scaleDown": {"rebalancesZones": true}});
        let stranger = |it| {
            node(it)
                .with(json!({"spec": {"providerID": format!("aws:///x/j-{it}")}, "metadata": {"labels": {ZONE: "x"}}}))
        };
        snapshot(0, json!([])).with(json!({"nodeGroups": [group("all", "a").with(own)], "nodes": each(n, stranger)}))
    }),
];

fn plain_groups(count: usize) -> Value {
    each(count, |it| group(&format!("g{it}"), ZONES[it % 3]))
}

fn spread_apps(count: usize) -> Value {
    each(count, |it| {
        pod(it, json!({"topologySpreadConstraints": [spread(ZONE, app(it))]})).with(json!({"replicas": 6}))
    })
}
