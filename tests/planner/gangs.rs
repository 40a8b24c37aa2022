//! Gangs get room for all their members, or for none.

use serde_json::{Value, json};

use crate::scale_down::with;
use crate::{NOW, added, ago, kept_for, merged, outcomes, plan, pod_of, seeds, small_group, small_node, stable_plan};

/// Each needs a node of its own.
fn members(gang: &str, count: usize) -> Value {
    merged(pod_of(gang, "3", ""), json!({"replicas": count, "spec": {"schedulingGroup": {"podGroupName": gang}}}))
}

fn pod_group(name: &str, least: usize) -> Value {
    json!({"metadata": {"name": name}, "spec": {"schedulingPolicy": {"gang": {"minCount": least}}}})
}

fn cluster(most: i64, pods: usize, least: usize) -> Value {
    json!({"nodeGroups": [small_group("a", most)], "pods": [members("train", pods)], "podGroups": [pod_group("train", least)]})
}

#[test]
fn a_gang_is_bought_whole_across_groups_or_not_at_all() {
    let mut snapshot = cluster(5, 8, 8);
    snapshot["explain"] = json!(["train-0"]);
    let short = stable_plan(&snapshot);
    assert_eq!((added(&short), short.summary.rejected_pods), (vec![], 8));
    let said = &short.rejections[0];
    assert!(said.message.contains("default/train needs room for 8 pods at once, and there is room for 5"), "{said:?}");
    let codes: Vec<_> = said.node_groups[0].reasons.iter().map(|it| it.code.to_string()).collect();
    assert_eq!(codes, ["GangIncomplete", "MaxSizeReached"]);
    assert_eq!(short.explanations[0].message, said.message);

    snapshot["nodeGroups"] = json!([small_group("a", 5), small_group("b", 3)]);
    assert_eq!(added(&stable_plan(&snapshot)), [("a", 5), ("b", 3)]);
    snapshot["options"] = json!({"maxCoresTotal": 28});
    assert_eq!(added(&stable_plan(&snapshot)), []);
}

#[test]
fn bound_members_count_and_the_surplus_is_ordinary_demand() {
    assert_eq!(added(&stable_plan(&cluster(5, 8, 4))), [("a", 5)]);
    let mut snapshot = cluster(4, 3, 4);
    assert!(stable_plan(&snapshot).rejections[0].message.contains("needs 4 pods at once, and has 3 to schedule"));
    snapshot["nodes"] = json!([small_node("n", "a")]);
    let bound = merged(members("train", 1), json!({"metadata": {"name": "first"}, "spec": {"nodeName": "n"}}));
    snapshot["pods"].as_array_mut().unwrap().push(bound);
    assert_eq!(added(&stable_plan(&snapshot)), [("a", 3)]);
}

#[test]
fn a_missing_or_confined_group_buys_nothing_and_a_basic_one_is_no_gang() {
    let with_group = |groups| stable_plan(&merged(cluster(2, 3, 3), json!({"podGroups": groups})));
    assert!(with_group(json!([])).rejections[0].message.contains("its PodGroup default/train does not exist"));
    let confined =
        merged(pod_group("train", 2), json!({"spec": {"schedulingConstraints": {"topology": [{"key": "rack"}]}}}));
    assert!(with_group(json!([confined])).rejections[0].message.contains("one topology domain"));
    let basic = json!({"metadata": {"name": "train"}, "spec": {"schedulingPolicy": {"basic": {}}}});
    assert_eq!(added(&with_group(json!([basic]))), [("a", 2)]);
}

#[test]
fn other_schedulers_gangs_count_whole_once_one_member_is_refused() {
    let refused =
        json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    for (api, joins) in [
        ("scheduling.x-k8s.io/v1alpha1", json!({"labels": {"scheduling.x-k8s.io/pod-group": "train"}})),
        ("scheduling.volcano.sh/v1beta1", json!({"annotations": {"scheduling.k8s.io/group-name": "train"}})),
    ] {
        let member =
            |name| merged(pod_of(name, "3", ""), json!({"metadata": joins, "spec": {"schedulerName": "other"}}));
        let group = json!({"apiVersion": api, "metadata": {"name": "train"}, "spec": {"minMember": 3}});
        let mut snapshot = json!({"nodeGroups": [small_group("a", 3)], "podGroups": [group], "pods": [member("x"), member("y"), member("z")]});
        assert!(outcomes(&plan(&snapshot)).values().all(|outcome| outcome == "OtherScheduler"));
        snapshot["pods"][2] = merged(member("z"), refused.clone());
        assert_eq!(added(&stable_plan(&snapshot)), [("a", 3)]);
        snapshot["nodeGroups"][0]["maxSize"] = json!(2);
        assert_eq!(added(&stable_plan(&snapshot)), []);
    }
}

#[test]
fn each_of_volcano_s_tasks_needs_its_minimum_and_a_job_without_pods_is_named() {
    let member = |task, cpu, count| {
        let annotations = json!({"scheduling.k8s.io/group-name": "train", "volcano.sh/task-spec": task});
        merged(pod_of(task, cpu, ""), json!({"replicas": count, "metadata": {"annotations": annotations}}))
    };
    let group = json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "metadata": {"name": "train"},
                       "spec": {"minMember": 2, "minTaskMember": {"master": 1}}, "status": {"phase": "Pending"}});
    let mut snapshot = json!({"nodeGroups": [small_group("a", 9)], "podGroups": [group], "pods": [member("master", "8", 1), member("worker", "3", 4)]});
    assert!(
        stable_plan(&snapshot).rejections[0]
            .message
            .contains("1 pod of task \"master\" at once, and there is room for 0")
    );
    snapshot["pods"] = json!([]);
    assert_eq!(plan(&snapshot).warnings[0].code.to_string(), "GangWithoutPods");
}

#[test]
fn a_gang_whose_group_runs_dry_is_completed_elsewhere_or_lets_its_nodes_go() {
    let dry = merged(small_group("a", 9), json!({"targetSize": 4, "failure": {"code": "NoCapacity", "at": NOW}}));
    let mut snapshot =
        merged(cluster(9, 4, 4), json!({"nodeGroups": [dry], "nodes": [small_node("m", "a"), small_node("n", "a")]}));
    let stuck = plan(&snapshot);
    assert_eq!((stuck.summary.rejected_pods, kept_for(&stuck, "m"), kept_for(&stuck, "n")), (4, None, None));
    snapshot["nodeGroups"].as_array_mut().unwrap().push(small_group("b", 9));
    let completed = stable_plan(&snapshot);
    assert_eq!((added(&completed), completed.fits_existing.len()), (vec![("b", 2)], 2));
}

#[test]
fn a_running_member_is_not_evicted() {
    let member = merged(pod_of("member", "1", "m"), json!({"spec": {"schedulingGroup": {"podGroupName": "train"}}}));
    let nodes = json!([small_node("m", "a"), small_node("n", "a")]);
    let snapshot = merged(cluster(9, 0, 2), json!({"nodes": nodes, "pods": [member, pod_of("web", "2500m", "n")]}));
    assert_eq!(kept_for(&plan(&snapshot), "m").unwrap(), "BlockedByPod");
}

#[test]
fn no_gang_is_left_half_served_and_none_is_refused_that_would_still_fit() {
    for (seed, mut rng) in seeds() {
        let most = rng.i64(1..25);
        let sizes: Vec<_> = (0..rng.usize(1..8)).map(|_| rng.usize(2..10)).collect();
        let name = |index| format!("g{index}");
        let pods = sizes.iter().enumerate().map(|(index, size)| {
            let requests = json!({"cpu": format!("{}m", rng.u32(2100..4000))});
            let spec = json!({"priority": rng.i32(0..2), "containers": [{"resources": {"requests": requests}}]});
            merged(members(&name(index), *size), json!({"spec": spec}))
        });
        let groups: Vec<_> = sizes.iter().enumerate().map(|(index, size)| pod_group(&name(index), *size)).collect();
        let snapshot =
            json!({"nodeGroups": [small_group("a", most)], "pods": pods.collect::<Vec<_>>(), "podGroups": groups});
        let plan = stable_plan(&snapshot);
        let outcomes = outcomes(&plan);
        for (index, size) in sizes.iter().enumerate() {
            let served = (0..*size).filter(|pod| outcomes[&format!("default/g{index}-{pod}")] == "scaleUp").count();
            let has_no_room = served == 0 && plan.summary.added_nodes + size > most as usize;
            assert!(
                served == *size || has_no_room,
                "seed {seed}: {served} of gang {index} in {sizes:?}, of at most {most}"
            );
        }
    }
}

#[test]
fn the_older_gang_goes_first_and_a_hopeless_one_hinders_none() {
    let created = |group, at| merged(group, json!({"metadata": {"creationTimestamp": at}}));
    let larger =
        merged(members("newer", 4), json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "3500m"}}}]}}));
    let groups = [created(pod_group("older", 4), "2026-01-05T09:00:00Z"), created(pod_group("newer", 4), NOW)];
    let plan =
        stable_plan(&merged(cluster(4, 0, 0), json!({"pods": [members("older", 4), larger], "podGroups": groups})));
    assert_eq!(outcomes(&plan)["default/older-0"], "scaleUp");

    let picky = merged(members("y", 2), json!({"spec": {"nodeSelector": {"group": "a"}}}));
    let hopeless = merged(members("z", 9), json!({"spec": {"priority": 9}}));
    let snapshot = json!({
        "nodeGroups": [small_group("a", 2), merged(small_group("b", 2), json!({"hourlyCost": 2}))],
        "pods": [members("x", 2), picky, hopeless], "podGroups": [pod_group("x", 2), pod_group("y", 2), pod_group("z", 9)],
    });
    assert_eq!(added(&stable_plan(&snapshot)), [("a", 2), ("b", 2)]);
}

#[test]
fn after_a_failed_join_a_gang_gets_one_node_to_prove_the_group_and_then_the_rest() {
    let after_a_failure = |most| with(cluster(most, 4, 4), &[("nodeGroups|0|joinFailedAt", ago(120))]);
    let trial = stable_plan(&after_a_failure(9));
    assert_eq!((added(&trial), trial.summary.rejected_pods), (vec![("a", 1)], 4));
    let joined = merged(small_node("n", "a"), json!({"metadata": {"creationTimestamp": ago(1)}}));
    assert_eq!(added(&stable_plan(&with(after_a_failure(9), &[("nodes", json!([joined]))]))), [("a", 3)]);
    assert_eq!(added(&stable_plan(&after_a_failure(3))), []);
}

#[test]
fn an_elastic_volcano_job_needs_only_its_own_minimum() {
    let annotations = json!({"scheduling.k8s.io/group-name": "train", "volcano.sh/task-spec": "worker"});
    let workers = merged(pod_of("worker", "3", ""), json!({"replicas": 8, "metadata": {"annotations": annotations}}));
    let with_minimum = |least| {
        let spec = json!({"minMember": least, "minTaskMember": {"worker": 8}});
        let group = json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "metadata": {"name": "train"}, "spec": spec});
        let snapshot = json!({"nodeGroups": [small_group("a", 4)], "podGroups": [group], "pods": [workers]});
        stable_plan(&snapshot).summary.added_nodes
    };
    assert_eq!([with_minimum(2), with_minimum(8)], [4, 0]);
}
