//! Resource claims.

use scaleplan::Plan;
use scaleplan::model::api::{ReasonCode, Rejection, limits};
use serde_json::{Value, json};

use crate::scale_down::with;
use crate::{
    added, applied, kept_for, merged, outcomes, plan, pod_of, refusal_codes, small_group, small_node, stable_plan,
};

const GPU: &str = "gpu.nvidia.com";

fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression.replace("IS", "device.attributes['gpu.nvidia.com']")}}])
}

/// Two share a PCIe root.
fn gpus(count: usize) -> Vec<Value> {
    let gpu = |index: usize| {
        let attributes = json!({"uuid": {"string": format!("GPU-{index}")}, "root": {"int": index / 2}});
        json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": {"memory": {"value": "40Gi"}}})
    };
    (0..count).map(gpu).collect()
}

fn slice(node: &str, devices: Vec<Value>) -> Value {
    json!({"metadata": {"name": node}, "spec": {"driver": GPU, "pool": {"name": node}, "nodeName": node, "devices": devices}})
}

fn exactly(name: &str, more: Value) -> Value {
    json!({"name": name, "exactly": merged(json!({"deviceClassName": GPU}), more)})
}

fn claimant(name: &str, node: &str, entry: Value) -> Value {
    merged(pod_of(name, "100m", node), json!({"spec": {"resourceClaims": [merged(json!({"name": "main"}), entry)]}}))
}

fn holder(name: &str, node: &str) -> Value {
    let status = json!({"status": {"resourceClaimStatuses": [{"name": "main", "resourceClaimName": name}]}});
    merged(claimant(name, node, json!({"resourceClaimTemplateName": "wish"})), status)
}

fn allocated(name: &str, node: &str, devices: &[usize]) -> Value {
    let results = devices.iter().map(|it| json!({"driver": GPU, "pool": node, "device": format!("gpu-{it}")}));
    let place =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});
    json!({"metadata": {"name": name}, "spec": {"devices": {"requests": [exactly("gpu", json!({}))]}},
           "status": {"allocation": {"devices": {"results": results.collect::<Vec<_>>()}, "nodeSelector": place}}})
}

/// One node with these devices, and pending pods that each claim `wish`.
fn cluster(devices: Vec<Value>, pods: usize, wish: Value) -> Value {
    json!({
        "nodeGroups": [small_group("gpu", 20)], "nodes": [small_node("a", "gpu")], "resourceSlices": [slice("a", devices)],
        "deviceClasses": [{"metadata": {"name": GPU}, "spec": {"selectors": selectors("device.driver == 'gpu.nvidia.com'")}}],
        "resourceClaimTemplates": [{"metadata": {"name": "wish"}, "spec": {"spec": {"devices": wish}}}],
        "pods": [merged(claimant("p", "", json!({"resourceClaimTemplateName": "wish"})), json!({"replicas": pods}))],
    })
}

fn wish(request: Value) -> Value {
    json!({"requests": [exactly("gpu", request)]})
}

fn push(snapshot: &mut Value, field: &str, object: Value) {
    let objects = snapshot.as_object_mut().unwrap().entry(field).or_insert(json!([]));
    objects.as_array_mut().unwrap().push(object);
}

/// The pods that fit the node, and the nodes that are added for the others.
fn fit_and_added(snapshot: &Value) -> (usize, usize) {
    let plan = stable_plan(snapshot);
    assert_eq!(plan.rejections, []);
    (plan.fits_existing.len(), plan.summary.added_nodes)
}

fn refusal(plan: &Plan) -> String {
    let reason = &plan.rejections[0].node_groups[0].reasons[0];
    format!("{}: {}", reason.code, reason.message)
}

#[test]
fn new_nodes_have_the_devices_of_the_live_ones_and_held_devices_are_taken() {
    let mut snapshot = cluster(gpus(4), 7, wish(json!({"count": 2})));
    assert_eq!(fit_and_added(&snapshot), (2, 3));
    push(&mut snapshot, "resourceClaims", allocated("nobody's", "a", &[1]));
    assert_eq!(fit_and_added(&snapshot), (1, 3));
    // Preemption frees no device.
    push(&mut snapshot, "resourceClaims", allocated("filler", "a", &[2]));
    push(&mut snapshot, "pods", merged(holder("filler", "a"), json!({"spec": {"priority": -100}})));
    snapshot["resourceClaims"][0] = allocated("nobody's", "a", &[0, 1]);
    assert_eq!(fit_and_added(&snapshot), (0, 4));
}

#[test]
fn requests_are_solved_together_and_not_greedily() {
    let picky = exactly("picky", json!({"selectors": selectors("IS.root == 0"), "count": 2}));
    assert_eq!(fit_and_added(&cluster(gpus(4), 1, json!({"requests": [exactly("any", json!({})), picky]}))), (1, 0));

    let pair = merged(wish(json!({"count": 2})), json!({"constraints": [{"matchAttribute": "gpu.nvidia.com/root"}]}));
    let mut snapshot = cluster(gpus(4), 1, pair);
    push(&mut snapshot, "resourceClaims", allocated("other", "a", &[0]));
    assert_eq!(fit_and_added(&snapshot), (1, 0));
    snapshot["resourceClaims"][0] = allocated("other", "a", &[0, 2]);
    assert_eq!(fit_and_added(&snapshot), (0, 1));

    let alternative = |name, count| json!({"name": name, "deviceClassName": GPU, "count": count});
    let either =
        json!({"requests": [{"name": "gpu", "firstAvailable": [alternative("many", 3), alternative("one", 1)]}]});
    assert_eq!(fit_and_added(&cluster(gpus(4), 3, either)), (2, 1));
}

#[test]
fn all_takes_every_match_and_admin_access_holds_none() {
    let mut snapshot = cluster(gpus(4), 2, wish(json!({"allocationMode": "All"})));
    assert_eq!(fit_and_added(&snapshot), (1, 1));
    push(&mut snapshot, "resourceClaims", allocated("other", "a", &[3]));
    assert_eq!(fit_and_added(&snapshot), (0, 2));
    snapshot["resourceClaimTemplates"][0]["spec"]["spec"]["devices"]["requests"][0]["exactly"]["adminAccess"] =
        json!(true);
    assert_eq!(fit_and_added(&snapshot), (2, 0));
}

#[test]
fn a_refusal_names_the_request_and_what_failed() {
    let constrained = |count, constraint| merged(wish(json!({"count": count})), json!({"constraints": [constraint]}));
    let halves = json!({"requests": [exactly("a", json!({"count": 17})), exactly("b", json!({"count": 14}))]});
    for (wish, expected) in [
        (
            wish(json!({"count": 31})),
            r#"DeviceMismatch: request "gpu" of its claim "main" needs 31 devices; group "gpu" has 30 devices"#,
        ),
        (wish(json!({"selectors": selectors("IS.root == 99")})), ".root == 99; group"),
        (wish(json!({"selectors": selectors("IS.index == 0")})), r#"fails on group "gpu": the device has no index"#),
        (wish(json!({"selectors": selectors("IS.uuid.find('x') == ''")})), "Unsupported: "),
        (
            wish(json!({"deviceClassName": "nvidia.com"})),
            r#"DeviceUnavailable: its request "gpu" names the DeviceClass"#,
        ),
        (wish(json!({"capacity": {"requests": {"memory": "80Gi"}}})), "30 of them too small or tainted"),
        (constrained(3, json!({"matchAttribute": "gpu.nvidia.com/root"})), "a constraint on gpu.nvidia.com/root"),
        (constrained(16, json!({"distinctAttribute": "gpu.nvidia.com/root"})), "Unsupported: there are too many ways"),
        (halves, "can each be served, but not together"),
    ] {
        let said = refusal(&stable_plan(&cluster(gpus(30), 1, wish)));
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn no_new_node_has_the_identity_or_the_allocation_of_an_old_one() {
    let plan = stable_plan(&cluster(gpus(2), 2, wish(json!({"selectors": selectors("IS.uuid == 'GPU-1'")}))));
    assert_eq!((plan.fits_existing.len(), added(&plan), plan.summary.rejected_pods), (1, vec![], 1));

    let mut snapshot = cluster(gpus(2), 0, wish(json!({})));
    push(&mut snapshot, "resourceClaims", allocated("shared", "a", &[0]));
    let sharer = |name, node| claimant(name, node, json!({"resourceClaimName": "shared"}));
    snapshot["pods"] = json!([sharer("first", "a"), sharer("second", "")]);
    assert_eq!(fit_and_added(&snapshot), (1, 0));
    push(&mut snapshot, "pods", pod_of("filler", "3900m", "a"));
    assert!(
        refusal(&stable_plan(&snapshot)).starts_with(r#"DeviceUnavailable: its ResourceClaim "shared" is allocated"#)
    );
    // With no other user, the scheduler frees it and tries again.
    snapshot["pods"][0] = pod_of("first", "100m", "a");
    assert_eq!(fit_and_added(&snapshot), (0, 1));
}

#[test]
fn pods_that_share_a_new_claim_follow_the_first() {
    let mut snapshot = cluster(gpus(1), 0, wish(json!({})));
    snapshot["resourceClaims"] = json!([{"metadata": {"name": "shared"}, "spec": {"devices": wish(json!({}))}}]);
    let large = json!({"replicas": 5, "spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}});
    snapshot["pods"] = json!([merged(claimant("p", "", json!({"resourceClaimName": "shared"})), large)]);
    let plan = stable_plan(&snapshot);
    assert_eq!((plan.fits_existing.len(), added(&plan), plan.summary.rejected_pods), (4, vec![], 1));
}

#[test]
fn devices_on_the_network_are_not_copied() {
    let mut snapshot = cluster(gpus(3), 5, wish(json!({})));
    snapshot["resourceSlices"][0] =
        merged(slice("fabric", gpus(3)), json!({"spec": {"nodeName": "", "allNodes": true}}));
    snapshot["pods"][0]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!(3);
    let plan = stable_plan(&snapshot);
    assert_eq!((plan.fits_existing.len(), added(&plan), plan.summary.rejected_pods), (1, vec![("gpu", 2)], 2));
}

#[test]
fn only_a_complete_pool_of_the_newest_generation_counts() {
    let mut snapshot = cluster(gpus(8), 4, wish(json!({})));
    let newer = json!({"metadata": {"name": "newer"}, "spec": {"pool": {"generation": 2, "resourceSliceCount": 1}}});
    push(&mut snapshot, "resourceSlices", merged(slice("a", gpus(2)), newer));
    assert_eq!(fit_and_added(&snapshot), (2, 1));
    snapshot["resourceSlices"][1]["spec"]["pool"]["resourceSliceCount"] = json!(2);
    assert_eq!(stable_plan(&snapshot).summary.rejected_pods, 4);
}

#[test]
fn counters_taints_and_shared_capacity_limit_what_can_be_had() {
    let each = |more: Value| gpus(4).into_iter().map(|it| merged(it, more.clone())).collect::<Vec<_>>();
    let counters = |amount| json!({"memory": {"value": amount}});
    let parts = each(json!({"consumesCounters": [{"counterSet": "card", "counters": counters("20Gi")}]}));
    let mut snapshot = cluster(parts, 4, wish(json!({})));
    snapshot["resourceSlices"][0]["spec"]["sharedCounters"] = json!([{"name": "card", "counters": counters("40Gi")}]);
    assert_eq!(fit_and_added(&snapshot), (2, 1));

    // A taint tells one device's health, so a new node's have none.
    let tainted = each(json!({"taints": [{"key": "hot", "effect": "NoSchedule"}]}));
    assert_eq!(fit_and_added(&cluster(tainted.clone(), 4, wish(json!({})))), (0, 1));
    let tolerant = wish(json!({"tolerations": [{"key": "hot", "operator": "Exists"}]}));
    assert_eq!(fit_and_added(&cluster(tainted, 4, tolerant)), (4, 0));

    let policy = json!({"default": "40Gi", "validRange": {"min": "10Gi", "step": "10Gi"}});
    let shareable = each(json!({"allowMultipleAllocations": true, "capacity": {"memory": {"requestPolicy": policy}}}));
    let asking = |amount| wish(json!({"capacity": {"requests": {"memory": amount}}}));
    assert_eq!(fit_and_added(&cluster(shareable.clone(), 20, asking("1Gi"))), (16, 1));
    assert_eq!(fit_and_added(&cluster(shareable.clone(), 20, asking("11Gi"))), (8, 2));
    assert_eq!(fit_and_added(&cluster(shareable, 20, wish(json!({})))), (4, 4));
}

#[test]
fn an_extended_resource_and_a_claim_compete_for_the_same_devices() {
    let mut snapshot = cluster(gpus(4), 3, wish(json!({})));
    snapshot["deviceClasses"][0]["spec"]["extendedResourceName"] = json!("nvidia.com/gpu");
    for (name, resource) in
        [("plain", "nvidia.com/gpu"), ("by-class", "deviceclass.resource.kubernetes.io/gpu.nvidia.com")]
    {
        let spec = json!({"containers": [{"resources": {"limits": {resource: 1}}}]});
        push(&mut snapshot, "pods", json!({"metadata": {"name": name}, "replicas": 3, "spec": spec}));
    }
    assert_eq!(fit_and_added(&snapshot), (4, 2));
}

fn declared(pods: usize) -> Value {
    let devices = json!([{"driver": GPU, "count": 2, "resource": "nvidia.com/gpu"}]);
    let group =
        merged(small_group("gpu", 20), json!({"template": {"allocatable": {"nvidia.com/gpu": 2}, "devices": devices}}));
    let groups = json!([group, merged(small_group("cpu", 20), json!({"hourlyCost": 0.1}))]);
    merged(cluster(vec![], pods, wish(json!({}))), json!({"nodeGroups": groups, "nodes": [], "resourceSlices": []}))
}

#[test]
fn a_group_at_zero_offers_its_declared_cards_once() {
    let mut snapshot = declared(3);
    assert_eq!(added(&stable_plan(&snapshot)), [("gpu", 2)]);
    let spec = json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    push(&mut snapshot, "pods", json!({"metadata": {"name": "plain"}, "replicas": 3, "spec": spec}));
    assert_eq!(added(&stable_plan(&snapshot)), [("gpu", 3)]);
}

#[test]
fn a_node_without_its_slices_is_starting_and_one_that_never_gets_them_is_not_bought_again() {
    let mut snapshot = declared(2);
    let joined = |at| json!([merged(small_node("a", "gpu"), json!({"metadata": {"creationTimestamp": at}}))]);
    snapshot["nodes"] = joined("2026-01-05T09:52:00Z");
    let waiting = stable_plan(&snapshot);
    assert_eq!((added(&waiting), waiting.fits_upcoming.len()), (vec![], 2));

    // It does not go on waiting for a device plugin.
    let mut published = merged(snapshot.clone(), json!({"resourceSlices": [slice("a", gpus(2))]}));
    assert_eq!(fit_and_added(&published), (2, 0));
    published["options"] = json!({"maxGpusTotal": 3});
    published["pods"][0]["replicas"] = json!(3);
    assert!(refusal(&stable_plan(&published)).contains("the cluster has 2 GPUs of at most 3"));

    for allocatable in [json!({}), json!({"nvidia.com/gpu": 2})] {
        snapshot["nodes"] = joined("2026-01-05T09:30:00Z");
        snapshot["nodes"][0] = merged(snapshot["nodes"][0].take(), json!({"status": {"allocatable": allocatable}}));
        let in_vain = stable_plan(&snapshot);
        let later = merged(snapshot.clone(), json!({"nodes": [], "state": in_vain.state}));
        assert_eq!((added(&in_vain), added(&plan(&later))), (vec![], vec![]));
    }
}

#[test]
fn a_daemon_s_claim_is_made_on_each_new_node() {
    let mut snapshot = declared(2);
    let spec = json!({"resourceClaims": [{"name": "main", "resourceClaimTemplateName": "wish"}]});
    snapshot["daemonSets"] = json!([{"metadata": {"name": "agent"}, "spec": {"template": {"spec": spec}}}]);
    assert_eq!(added(&stable_plan(&snapshot)), [("gpu", 2)]);
}

#[test]
fn a_selector_that_fails_in_the_scheduler_buys_nothing() {
    let mut snapshot = declared(1);
    let message =
        "running \"DynamicResources\" filter plugin: claim a/b: selector #0: CEL runtime error: no such key: mtu";
    snapshot["pods"][0]["status"] = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulerError", "message": message}]});
    assert!(refusal(&stable_plan(&snapshot)).ends_with("stops the pod on all nodes: no such key: mtu"));
}

#[test]
fn scale_down_counts_held_devices_and_moves_only_pods_whose_claims_can_follow() {
    let mut snapshot = cluster(gpus(4), 0, wish(json!({})));
    push(&mut snapshot, "nodes", small_node("b", "gpu"));
    push(&mut snapshot, "resourceSlices", slice("b", gpus(4)));
    snapshot["pods"] = json!([holder("small", "a"), holder("large", "b")]);
    snapshot["resourceClaims"] = json!([allocated("small", "a", &[0]), allocated("large", "b", &[0, 1, 2])]);
    let verdicts = |snapshot: &Value| ["a", "b"].map(|node| kept_for(&stable_plan(snapshot), node).unwrap_or_default());
    assert_eq!(verdicts(&snapshot), ["", "NotUnderutilized"]);

    let mut full = snapshot.clone();
    full["resourceClaims"][1] = allocated("large", "b", &[0, 1, 2, 3]);
    assert_eq!(verdicts(&full)[0], "NoPlaceToMovePods");

    push(&mut snapshot, "pods", claimant("sharer", "a", json!({"resourceClaimName": "small"})));
    snapshot["pods"][0] = claimant("small", "a", json!({"resourceClaimName": "small"}));
    assert_eq!(verdicts(&snapshot)[0], "NoPlaceToMovePods");
}

#[test]
fn claims_get_the_cheapest_mix_of_nodes() {
    let group = |name, count, cost| {
        merged(
            small_group(name, 50),
            json!({"hourlyCost": cost, "template": {"devices": [{"driver": GPU, "count": count}]}}),
        )
    };
    let snapshot = merged(declared(19), json!({"nodeGroups": [group("eight", 8, 6), group("one", 1, 1)]}));
    let plan = stable_plan(&snapshot);
    assert_eq!(added(&plan), [("eight", 2), ("one", 3)]);
    assert!(outcomes(&plan).values().all(|outcome| outcome == "scaleUp"));
}

#[test]
fn a_device_that_is_reserved_for_a_pending_pod_is_not_free() {
    let mut snapshot = cluster(gpus(1), 1, wish(json!({})));
    let reserved = json!({"status": {"reservedFor": [{"resource": "pods", "name": "binding"}]}});
    push(&mut snapshot, "resourceClaims", merged(allocated("binding", "a", &[0]), reserved));
    push(&mut snapshot, "pods", holder("binding", ""));
    assert_eq!(fit_and_added(&snapshot), (1, 1));
    snapshot["pods"][1]["spec"]["priority"] = json!(-100);
    assert_eq!(fit_and_added(&snapshot), (0, 1));
}

#[test]
fn a_plugin_s_shares_of_a_card_are_not_taken_for_cards() {
    let mut snapshot = declared(0);
    snapshot["nodeGroups"][0]["template"]["allocatable"]["nvidia.com/gpu"] = json!(8);
    let spec = json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    snapshot["pods"] = json!([{"metadata": {"name": "plain"}, "replicas": 8, "spec": spec}]);
    assert_eq!(added(&stable_plan(&snapshot)), [("gpu", 1)]);
}

#[test]
fn held_or_sick_devices_on_one_idle_node_say_nothing_against_its_group() {
    let mut snapshot = cluster(gpus(1), 1, wish(json!({})));
    snapshot["nodes"][0]["metadata"]["creationTimestamp"] = json!("2026-01-05T09:30:00Z");
    let held = merged(snapshot.clone(), json!({"resourceClaims": [allocated("other", "a", &[0])]}));
    snapshot["resourceSlices"][0]["spec"]["devices"][0]["taints"] = json!([{"key": "hot", "effect": "NoSchedule"}]);
    assert_eq!([fit_and_added(&held), fit_and_added(&snapshot)], [(0, 1); 2]);
}

#[test]
fn each_shared_claim_gets_a_node_with_room_for_all_its_pods() {
    let names = ["u", "v", "w", "x", "y", "z"];
    let large = json!({"replicas": 3, "spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}});
    let pods = names.map(|name| merged(claimant(name, "", json!({"resourceClaimName": name})), large.clone()));
    let claims = names.map(|name| json!({"metadata": {"name": name}, "spec": {"devices": wish(json!({}))}}));
    assert_eq!(fit_and_added(&merged(declared(0), json!({"pods": pods, "resourceClaims": claims}))), (0, 6));
}

#[test]
fn a_young_node_is_expected_to_publish_what_most_of_its_group_have() {
    let mut snapshot = cluster(gpus(2), 8, wish(json!({})));
    let second = json!({"metadata": {"name": "second"}, "spec": {"pool": {"name": "second"}}});
    push(&mut snapshot, "resourceSlices", merged(slice("a", gpus(2)), second));
    let young = json!({"metadata": {"creationTimestamp": "2026-01-05T09:57:00Z"}});
    push(&mut snapshot, "nodes", merged(small_node("b", "gpu"), young));
    push(&mut snapshot, "resourceSlices", slice("b", gpus(2)));
    assert_eq!(fit_and_added(&snapshot), (4, 0));

    let mut snapshot = cluster(gpus(7), 11, wish(json!({})));
    for node in ["b", "c"] {
        push(&mut snapshot, "nodes", small_node(node, "gpu"));
        push(&mut snapshot, "resourceSlices", slice(node, gpus(1)));
    }
    assert_eq!(fit_and_added(&snapshot), (9, 2));
}

#[test]
fn a_taint_rule_keeps_pods_off_the_devices_that_it_selects() {
    let with_rule = |mut snapshot: Value, selector: Value| {
        let spec = json!({"deviceSelector": selector, "taint": {"key": "repair", "effect": "NoSchedule"}});
        push(&mut snapshot, "deviceTaintRules", json!({"metadata": {"name": "rule"}, "spec": spec}));
        snapshot
    };
    let waiting = || cluster(gpus(2), 2, wish(json!({})));
    assert_eq!(fit_and_added(&with_rule(waiting(), json!({"pool": "a", "device": "gpu-0"}))), (1, 1));
    assert_eq!(fit_and_added(&with_rule(waiting(), json!({"driver": "other.example.com"}))), (2, 0));
    assert_eq!(stable_plan(&with_rule(waiting(), json!({"driver": GPU}))).summary.rejected_pods, 2);

    let mut running = cluster(gpus(4), 0, wish(json!({})));
    push(&mut running, "nodes", small_node("b", "gpu"));
    push(&mut running, "resourceSlices", slice("b", gpus(4)));
    running["pods"] = json!([holder("small", "a"), holder("large", "b")]);
    running["resourceClaims"] = json!([allocated("small", "a", &[0]), allocated("large", "b", &[0, 1, 2])]);
    let plan = stable_plan(&with_rule(running, json!({"pool": "b"})));
    assert_eq!(kept_for(&plan, "a").unwrap(), "NoPlaceToMovePods");
}

#[test]
fn an_absurd_device_count_rejects_its_group_alone() {
    let mut snapshot = declared(1);
    snapshot["nodeGroups"][0]["template"]["devices"][0]["count"] = json!(u32::MAX);
    push(&mut snapshot, "pods", pod_of("web", "1", ""));
    let plan = stable_plan(&snapshot);
    assert_eq!(added(&plan), [("cpu", 1)]);
    assert!(refusal_codes(&plan).contains(&"InvalidNodeGroup".into()));
}

#[test]
fn a_costly_selector_refuses_its_own_pod_and_holds_up_no_other() {
    let with_selectors = |expressions: Vec<String>| {
        // The longest of all, and the only one of its namespace.
        let own = format!(r"IS.uuid.matches('^GPU-\\d$') || device.driver == '{:0>10100}'", 0);
        let mut snapshot = cluster(gpus(8), 1, wish(json!({"selectors": selectors(&own)})));
        for (index, expression) in expressions.iter().enumerate() {
            let name = format!("costly-{index}");
            let devices = wish(json!({"selectors": selectors(expression)}));
            let metadata = json!({"metadata": {"name": name, "namespace": "greedy"}});
            push(&mut snapshot, "resourceClaims", merged(json!({"spec": {"devices": devices}}), metadata.clone()));
            push(&mut snapshot, "pods", merged(claimant(&name, "", json!({"resourceClaimName": name})), metadata));
        }
        let plan = plan(&snapshot);
        assert_eq!(outcomes(&plan)["default/p-0"], "fitsExisting");
        let is_unsupported = |it: &&Rejection| it.node_groups[0].reasons[0].code == ReasonCode::Unsupported;
        plan.rejections.iter().filter(is_unsupported).map(|it| it.pods.len()).sum::<usize>()
    };
    assert_eq!(with_selectors(vec!["IS.uuid.matches('((a{100}){100}){100}')".into()]), 1);
    let long = |index| format!("device.driver == '{index:0>10000}'");
    assert_eq!(with_selectors((0..60).map(long).collect()), 61 - limits::SELECTOR_BYTES / long(0).len());
}

/// No nomination holds a device, so the scheduler may do this.
#[test]
fn a_pod_whose_device_was_taken_as_its_node_opened_swaps_nodes_with_the_taker() {
    let pending = |name, template| claimant(name, "", json!({"resourceClaimTemplateName": template}));
    let mut snapshot = with(cluster(gpus(2), 0, wish(json!({}))), &[("options", json!({"steers": true}))]);
    let both = json!({"metadata": {"name": "both"}, "spec": {"spec": {"devices": wish(json!({"count": 2}))}}});
    push(&mut snapshot, "resourceClaimTemplates", both);
    snapshot["pods"] = json!([pending("large", "both"), pending("small", "wish"), pending("taker", "wish")]);
    let first = plan(&snapshot);
    assert_eq!((&*first.fits_existing[0].pod, added(&first)), ("default/large", vec![("gpu", 1)]));

    let mut snapshot = with(applied(&snapshot, &first), &[("pods|2", holder("taker", "a"))]);
    push(&mut snapshot, "resourceClaims", allocated("taker", "a", &[0]));
    let next = plan(&snapshot);
    assert_eq!((&*next.fits_existing[0].pod, &*next.fits_upcoming[0].pod), ("default/small", "default/large"));
    assert_eq!(added(&next), []);
}
