//! ProvisioningRequests and CapacityBuffers.

use scaleplan::Plan;
use serde_json::{Value, json};

use crate::scale_down::with;
use crate::{added, ago, kept_for, merged, outcomes, plan, pod_of, seeds, small_group, small_node, stable_plan};

/// Its pod needs a node of its own.
fn cluster(most: i64, nodes: &[&str]) -> Value {
    let template = json!({"metadata": {"name": "unit"}, "template": {"spec": pod_of("", "3", "")["spec"]}});
    let nodes: Vec<_> = nodes.iter().map(|name| small_node(name, "a")).collect();
    json!({"nodeGroups": [small_group("a", most)], "nodes": nodes, "podTemplates": [template]})
}

fn request(name: &str, class: &str, count: u32) -> Value {
    let sets = json!([{"count": count, "podTemplateRef": {"name": "unit"}}]);
    json!({"metadata": {"name": name}, "spec": {"provisioningClassName": format!("{class}.autoscaling.x-k8s.io"), "podSets": sets}})
}

fn atomic(name: &str, count: u32) -> Value {
    request(name, "best-effort-atomic-scale-up", count)
}

fn provisioned(request: Value, at: &str) -> Value {
    merged(
        request,
        json!({"status": {"conditions": [{"type": "Provisioned", "status": "True", "lastTransitionTime": at}]}}),
    )
}

fn consumer(name: &str, node: &str) -> Value {
    let annotations = json!({"autoscaling.x-k8s.io/consume-provisioning-request": "job"});
    merged(pod_of(name, "3", node), json!({"metadata": {"annotations": annotations}}))
}

fn with_buffer(snapshot: Value, spec: Value) -> Value {
    merged(snapshot, json!({"capacityBuffers": [{"metadata": {"name": "spare"}, "spec": spec}]}))
}

fn units(count: u32) -> Value {
    json!({"podTemplateRef": {"name": "unit"}, "replicas": count})
}

fn codes(plan: &Plan) -> Vec<String> {
    plan.reservations.iter().map(|it| it.code.to_string()).collect()
}

#[test]
fn a_request_is_served_whole_across_groups_or_not_at_all() {
    let mut snapshot =
        merged(cluster(5, &[]), json!({"provisioningRequests": [atomic("a-large", 6), atomic("b-small", 4)]}));
    let plan = stable_plan(&snapshot);
    assert_eq!((added(&plan), codes(&plan)), (vec![("a", 4)], vec!["Short".into(), "Provisioning".into()]));
    assert!(plan.reservations[0].message.contains("needs room for 6 pods at once"), "{:?}", plan.reservations);
    assert_eq!(plan.reservations[0].node_groups[0].reasons[0].code.to_string(), "MaxSizeReached");
    assert_eq!((plan.summary.pending_pods, &plan.scale_ups[0].nodes[0].pods), (0, &vec![]));
    assert_eq!(plan.scale_ups[0].nodes[0].reserved_for, ["ProvisioningRequest default/b-small"]);
    snapshot["nodeGroups"] = json!([small_group("a", 5), small_group("b", 5)]);
    assert_eq!(added(&stable_plan(&snapshot)), [("a", 5), ("b", 5)]);
}

#[test]
fn a_check_adds_nothing_and_finds_no_room_that_is_booked() {
    let check = |requests| stable_plan(&merged(cluster(9, &["m", "n"]), json!({"provisioningRequests": requests})));
    assert_eq!(codes(&check(json!([request("check", "check-capacity", 2)]))), ["Ready"]);
    let too_many = check(json!([request("check", "check-capacity", 3)]));
    assert_eq!((codes(&too_many), added(&too_many), kept_for(&too_many, "m")), (vec!["Short".into()], vec![], None));
    let booking = provisioned(atomic("job", 1), "2026-01-05T09:55:00Z");
    assert_eq!(codes(&check(json!([request("check", "check-capacity", 2), booking]))), ["Short", "Booked"]);
    assert_eq!(codes(&check(json!([request("other", "queued-provisioning", 1)]))), [""; 0]);
}

#[test]
fn a_booking_keeps_its_nodes_until_its_pods_are_bound_or_its_time_is_over() {
    let booked = |at, pods| {
        stable_plan(&merged(
            cluster(9, &["m", "n"]),
            json!({"provisioningRequests": [provisioned(atomic("job", 2), at)], "pods": pods}),
        ))
    };
    let fresh = booked("2026-01-05T09:55:00Z", json!([]));
    assert_eq!((codes(&fresh), kept_for(&fresh, "m").unwrap()), (vec!["Booked".into()], "Reserved".into()));
    let half = booked("2026-01-05T09:55:00Z", json!([consumer("x", "m"), consumer("y", "")]));
    assert_eq!((half.reservations[0].pods, added(&half), half.fits_existing.len()), (0, vec![], 1));
    assert_eq!(
        codes(&booked("2026-01-05T09:55:00Z", json!([consumer("x", "m"), consumer("y", "n")]))),
        ["BookingExpired"]
    );
    let over = booked("2026-01-05T09:50:00Z", json!([]));
    assert_eq!((codes(&over), kept_for(&over, "m")), (vec!["BookingExpired".into()], None));
    // Others have taken its room, so its pod gets a node like any other.
    let late = booked("2026-01-05T09:55:00Z", json!([pod_of("v", "3", "m"), pod_of("w", "3", "n"), consumer("x", "")]));
    assert_eq!(added(&late), [("a", 1)]);
}

#[test]
fn pods_that_come_before_their_request_is_served_are_not_bought_for_twice() {
    let snapshot = json!({"provisioningRequests": [atomic("job", 2)], "pods": [consumer("x", ""), consumer("y", "")]});
    let plan = stable_plan(&merged(cluster(9, &[]), snapshot));
    assert_eq!((added(&plan), &outcomes(&plan)["default/x"]), (vec![("a", 2)], &"AwaitsProvisioning".to_owned()));
}

#[test]
fn a_senseless_request_or_buffer_stops_no_other() {
    let old = merged(atomic("old", 1), json!({"metadata": {"creationTimestamp": "2025-12-01T00:00:00Z"}}));
    let mut lost = atomic("lost", 1);
    lost["spec"]["podSets"][0]["podTemplateRef"]["name"] = json!("absent");
    let requests = json!({"provisioningRequests": [atomic("fine", 1), atomic("huge", u32::MAX), lost, old]});
    let plan =
        stable_plan(&with_buffer(merged(cluster(9, &[]), requests), json!({"podTemplateRef": {"name": "unit"}})));
    assert_eq!(codes(&plan), ["Invalid", "Provisioning", "Invalid", "Invalid", "Expired"]);
    assert_eq!(added(&plan), [("a", 1)]);
}

#[test]
fn a_buffer_is_sized_by_replicas_share_and_limits() {
    let web =
        merged(cluster(99, &[]), json!({"pods": [merged(pod_of("web", "1", "elsewhere"), json!({"replicas": 11}))]}));
    let size = |spec| plan(&with_buffer(web.clone(), spec)).reservations[0].pods;
    let share = json!({"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}, "percentage": 20});
    assert_eq!(size(share.clone()), 3);
    assert_eq!(size(merged(share.clone(), json!({"replicas": 5}))), 5);
    assert_eq!(size(merged(share, json!({"replicas": 5, "limits": {"cpu": "2500m"}}))), 2);
    assert_eq!(size(json!({"podTemplateRef": {"name": "unit"}, "limits": {"cpu": 10, "memory": "1Gi"}})), 3);
    assert_eq!(size(merged(units(2), json!({"limits": {"cpu": 0}}))), 0);
}

#[test]
fn headroom_is_bought_kept_and_bought_again_when_pods_take_it() {
    assert_eq!(added(&stable_plan(&with_buffer(cluster(9, &[]), units(2)))), [("a", 2)]);
    let mut snapshot = with_buffer(cluster(9, &["m", "n", "o"]), units(2));
    snapshot["options"] = json!({"consolidation": {"enabled": true}});
    let kept = stable_plan(&snapshot);
    assert_eq!(["m", "n", "o"].map(|node| kept_for(&kept, node).unwrap_or_default()), ["Reserved", "Reserved", ""]);
    assert_eq!((codes(&kept), &kept.consolidation.savings), (vec!["Ready".into()], &vec![]));

    snapshot["pods"] = json!([merged(pod_of("web", "3", ""), json!({"replicas": 2}))]);
    let taken = stable_plan(&snapshot);
    assert_eq!((taken.fits_existing.len(), added(&taken)), (2, vec![("a", 1)]));
    snapshot["options"]["keepsHeadroom"] = json!(false);
    let off = stable_plan(&snapshot);
    assert_eq!((codes(&off), off.reservations[0].pods, added(&off)), (vec!["Inactive".into()], 2, vec![]));
}

#[test]
fn headroom_keeps_no_empty_node_while_a_busy_one_has_room() {
    let snapshot = merged(cluster(9, &["empty", "used"]), json!({"pods": [pod_of("web", "1", "used")]}));
    assert_eq!(kept_for(&stable_plan(&with_buffer(snapshot, units(1))), "empty"), None);
}

#[test]
fn real_pods_come_first_at_any_limit() {
    let lowly = merged(pod_of("web", "3500m", ""), json!({"replicas": 2, "spec": {"priority": -10}}));
    let plan = stable_plan(&with_buffer(merged(cluster(3, &[]), json!({"pods": [lowly]})), units(3)));
    assert_eq!((plan.summary.rejected_pods, codes(&plan), plan.reservations[0].coming), (0, vec!["Short".into()], 1));

    // The pod needs a node of another group, which the spare node's going would allow.
    let picky = merged(pod_of("web", "1", ""), json!({"spec": {"nodeSelector": {"group": "b"}}}));
    let more = json!({"pods": [picky], "options": {"maxNodesTotal": 1}, "nodeGroups": [small_group("a", 9), small_group("b", 9)]});
    let plan = stable_plan(&with_buffer(merged(cluster(9, &["m"]), more), units(1)));
    assert_eq!((codes(&plan), kept_for(&plan, "m")), (vec!["Short".into()], None));
}

#[test]
fn headroom_gives_way_only_where_that_helps() {
    let spare = with_buffer(merged(cluster(9, &["m"]), json!({"options": {"maxNodesTotal": 1}})), units(1));
    let verdict = |more| kept_for(&stable_plan(&merged(spare.clone(), more)), "m");
    let other_group =
        json!([small_group("a", 9), merged(small_group("b", 9), json!({"template": {"allocatable": {"cpu": 64}}}))]);
    let large = json!({"nodeGroups": other_group, "pods": [pod_of("large", "60", "")]});
    assert_eq!(verdict(large.clone()), None);
    assert_eq!(verdict(merged(large, json!({"options": {"maxCoresTotal": 32}}))).unwrap(), "Reserved");

    let unit = json!({"metadata": {"name": "unit"}, "template": {"metadata": {"labels": {"app": "db"}}}});
    let term = json!({"topologyKey": "group", "labelSelector": {"matchLabels": {"app": "db"}}});
    let avoids = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let pods = [pod_of("filler", "3", "m"), merged(pod_of("web", "3", ""), json!({"spec": {"affinity": avoids}}))];
    let snapshot = with_buffer(merged(cluster(9, &["m"]), json!({"podTemplates": [unit], "pods": pods})), units(1));
    assert_eq!(added(&plan(&snapshot)), [("a", 1)]);
}

#[test]
fn large_buffers_take_no_booking_s_room() {
    let buffers: Vec<_> =
        (0..9).map(|it| json!({"metadata": {"name": format!("b{it}")}, "spec": units(16_384)})).collect();
    let booking = provisioned(atomic("job", 1), "2026-01-05T09:55:00Z");
    let plan =
        plan(&merged(cluster(9, &["m"]), json!({"capacityBuffers": buffers, "provisioningRequests": [booking]})));
    assert_eq!((plan.reservations[9].ready, &codes(&plan)[0]), (1, &"Invalid".to_owned()));
}

#[test]
fn the_nodes_that_were_bought_for_a_request_hold_it_once_they_are_ready() {
    for (seed, mut rng) in seeds().take(60) {
        let sizes: Vec<_> = (0..3).map(|_| (format!("{}m", 100 * rng.u32(5..24)), rng.u32(3..9))).collect();
        let templates = sizes.iter().zip(["x", "y", "z"]).map(
            |((cpu, _), name)| json!({"metadata": {"name": name}, "template": {"spec": pod_of("", cpu, "")["spec"]}}),
        );
        let sets = sizes
            .iter()
            .zip(["x", "y", "z"])
            .map(|((_, count), name)| json!({"count": count, "podTemplateRef": {"name": name}}));
        let request = merged(atomic("job", 0), json!({"spec": {"podSets": sets.collect::<Vec<_>>()}}));
        let objects = json!({"podTemplates": templates.collect::<Vec<_>>(), "provisioningRequests": [request]});
        let bought = plan(&merged(cluster(99, &[]), objects.clone())).summary.added_nodes;
        let names: Vec<_> = (0..bought).map(|node| format!("n{node}")).collect();
        let ready = merged(cluster(99, &names.iter().map(String::as_str).collect::<Vec<_>>()), objects);
        assert_eq!(codes(&plan(&ready)), ["Ready"], "seed {seed}: {sizes:?} on {bought} nodes");
    }
}

#[test]
fn the_pods_of_an_earlier_request_of_the_same_name_are_no_room_for_this_one() {
    let made = |object, minutes| merged(object, json!({"metadata": {"creationTimestamp": ago(minutes)}}));
    let ending = merged(consumer("old", "n"), json!({"metadata": {"deletionTimestamp": ago(-600)}}));
    for earlier in [made(consumer("old", "n"), 60), made(ending, 0)] {
        let objects = json!({"provisioningRequests": [made(atomic("job", 1), 1)], "pods": [earlier]});
        let plan = stable_plan(&merged(cluster(9, &["n"]), objects));
        assert_eq!((added(&plan), codes(&plan)), (vec![("a", 1)], vec!["Provisioning".into()]));
    }
}

#[test]
fn a_pod_template_gets_what_admission_adds_to_a_pod() {
    let asking = |changes: &[(&str, Value)]| {
        let snapshot = merged(cluster(9, &[]), json!({"provisioningRequests": [atomic("job", 2)]}));
        stable_plan(&with(snapshot, changes)).summary.added_nodes
    };
    let resources = "podTemplates|0|template|spec|containers|0|resources";
    let taint = |key| ("nodeGroups|0|template|taints", json!([{"key": key, "value": "yes", "effect": "NoSchedule"}]));
    let gpus = ("nodeGroups|0|template|allocatable|nvidia.com/gpu", json!(1));
    assert_eq!(asking(&[(resources, json!({"limits": {"nvidia.com/gpu": 1}})), gpus, taint("nvidia.com/gpu")]), 2);

    let range =
        json!({"metadata": {"name": "r"}, "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 3}}]}});
    assert_eq!(asking(&[(resources, json!({}))]), 1);
    assert_eq!(asking(&[(resources, json!({})), ("limitRanges", json!([range]))]), 2);

    let scheduling = json!({"tolerations": [{"key": "sandbox", "operator": "Exists"}]});
    let class = json!({"metadata": {"name": "gvisor"}, "overhead": {"podFixed": {"cpu": 2}}, "scheduling": scheduling});
    let named = ("podTemplates|0|template|spec|runtimeClassName", json!("gvisor"));
    let small = (resources, json!({"requests": {"cpu": 1}}));
    assert_eq!(asking(&[small, named, ("runtimeClasses", json!([class])), taint("sandbox")]), 2);
}
