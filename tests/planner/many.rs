//! Snapshots with many tenants, links, volumes or faults, which take the planner's indexes. `benches/cliffs` times them.

use scaleplan::model::api::{KeptCode, ReasonCode, WarningCode};
use serde_json::{Value, json};

use crate::random::ZONE;
use crate::{NOW, plan};

const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const MANY: usize = 100;

fn pod(name: &str, app: usize, mut spec: Value) -> Value {
    spec["containers"] = json!([{"resources": {"requests": {"cpu": 1, "memory": format!("{}Mi", 100 + app)}}}]);
    let owners = json!([{"kind": "ReplicaSet", "name": "set", "controller": true}]);
    json!({"metadata": {"name": name, "labels": {"app": format!("t{app}")}, "ownerReferences": owners}, "spec": spec})
}

fn cluster(nodes: usize, pods: impl Iterator<Item = Value>) -> Value {
    let room = json!({"cpu": 8, "memory": "32Gi", "pods": 110});
    let node = |it| json!({"metadata": {"name": format!("n{it}"), "labels": {HOST: format!("n{it}"), ZONE: "a"}}, "status": {"allocatable": room}});
    let group = json!({"name": "g", "maxSize": 999, "zones": ["a"], "selector": {ZONE: "a"}, "template": {"allocatable": room}});
    json!({"now": NOW, "nodeGroups": [group], "nodes": (0..nodes).map(node).collect::<Value>(), "pods": pods.collect::<Value>()})
}

/// Against all apps but its own and `t999`.
fn alone(app: usize) -> Value {
    let others = json!([{"key": "app", "operator": "Exists"}, {"key": "app", "operator": "NotIn", "values": [format!("t{app}"), "t999"]}]);
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchExpressions": others}}]}}})
}

fn running_tenants() -> impl Iterator<Item = Value> {
    (0..MANY).map(|it| {
        let mut running = pod(&format!("old{it}"), it, alone(it));
        running["spec"]["nodeName"] = json!(format!("n{it}"));
        running
    })
}

#[test]
fn tenants_share_a_node_only_with_those_that_they_except() {
    let pending = [
        pod("own", 77, alone(77)),
        pod("own-without-a-rule", 88, json!({})),
        pod("excepted", 999, json!({})),
        pod("stranger", 500, json!({})),
        pod("new-tenant", 501, alone(501)),
    ];
    let found = plan(&cluster(MANY, running_tenants().chain(pending)));
    let places: Vec<_> = found.fits_existing.iter().map(|it| (&it.pod[8..], it.node.as_str())).collect();
    assert_eq!(places, [("excepted", "n0"), ("own", "n77"), ("own-without-a-rule", "n88")]);
    assert_eq!((found.summary.added_nodes, found.summary.rejected_pods), (2, 0));
}

#[test]
fn a_tenants_node_goes_only_if_the_tenant_has_another() {
    let mut second = pod("second", 42, alone(42));
    second["spec"]["nodeName"] = json!(format!("n{MANY}"));
    let found = plan(&cluster(MANY + 1, running_tenants().chain([second]))).scale_down;
    assert!(matches!(&found.unneeded[..], [one] if one.node == "n42" || one.node == "n100"), "{:?}", found.unneeded);
    assert_eq!(found.kept.iter().filter(|it| it.code == KeptCode::NoPlaceToMovePods).count(), MANY - 1);
}

#[test]
fn a_chain_of_affinities_is_placed_whole() {
    let link = |it: usize| {
        let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": format!("t{}", it.saturating_sub(1))}}});
        pod(&format!("p{it}"), it, json!({"affinity": {"podAffinity": {REQUIRED: [term]}}}))
    };
    let summary = plan(&cluster(0, (0..MANY).map(link))).summary;
    assert_eq!((summary.added_nodes, summary.rejected_pods), (MANY.div_ceil(8), 0));
}

#[test]
fn each_claim_gets_the_one_local_volume_that_is_left_for_it() {
    let mounting =
        |it| json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": format!("c{it}")}}]});
    let mut snapshot = cluster(MANY, (0..=MANY).map(|it| pod(&format!("p{it}"), it, mounting(it))));
    let size = |it: usize| json!({"storage": format!("{}Gi", 1 + it)});
    let volume = |it| {
        let here = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [format!("n{it}")]}]}]});
        json!({"metadata": {"name": format!("v{it}")}, "spec": {"storageClassName": "local", "capacity": size(it), "nodeAffinity": {"required": here}}})
    };
    let claim = |it| json!({"metadata": {"name": format!("c{it}")}, "spec": {"storageClassName": "local", "resources": {"requests": size(it)}}});
    snapshot["persistentVolumes"] = (0..MANY).map(volume).collect();
    snapshot["persistentVolumeClaims"] = (0..=MANY).map(claim).collect();
    snapshot["storageClasses"] = json!([{"metadata": {"name": "local"}, "volumeBindingMode": "WaitForFirstConsumer"}]);
    let found = plan(&snapshot);
    assert_eq!(found.fits_existing.len(), MANY);
    assert!(found.fits_existing.iter().all(|it| it.pod[9..] == it.node[1..]), "{:?}", found.fits_existing);
    assert_eq!(found.rejections[0].pods, ["default/p100"]);
}

#[test]
fn an_odd_pod_gets_a_short_refusal_and_holds_up_no_other() {
    let mut odd = pod("odd", 0, json!({}));
    odd["spec"]["containers"][0]["resources"]["requests"] =
        (0..MANY).map(|it| (format!("example.com/r{it}"), 1)).collect();
    let found = plan(&cluster(0, [odd, pod("web", 1, json!({}))].into_iter()));
    let codes: Vec<_> = found.rejections[0].node_groups[0].reasons.iter().map(|it| it.code).collect();
    assert_eq!(codes, [ReasonCode::InsufficientResource; 10]);
    assert_eq!(found.scale_ups[0].nodes[0].pods, ["default/web"]);
}

#[test]
fn a_search_that_stops_early_names_the_pods_that_it_left_and_serves_the_others() {
    let not_judged = |followers: usize| {
        let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "t0"}}});
        let follower = |it| pod(&format!("p{it}"), it, json!({"affinity": {"podAffinity": {REQUIRED: [term]}}}));
        let others = [pod("leader", 0, json!({})), pod("web", 999, json!({}))];
        let found = plan(&cluster(0, (1..=followers).map(follower).chain(others)));
        let refused: Vec<_> = found.rejections.iter().flat_map(|it| &it.pods).collect();
        assert_eq!(refused.len(), followers - 7);
        let warnings = found.warnings.iter().filter(|it| it.code == WarningCode::NotJudged);
        warnings.inspect(|it| assert!(refused.contains(&it.pod.as_ref().unwrap()))).count()
    };
    assert_eq!(not_judged(MANY), MANY - 7);
    assert_eq!(not_judged(10), 0);
}
