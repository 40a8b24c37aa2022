//! What must hold for any snapshot. `SEEDS=5000 cargo test` tries more of them.

use std::collections::BTreeMap;

use scaleplan::Plan;
use serde_json::{Value, json};

use crate::naive::{bind, least_cost, objections};
use crate::random::{Cluster, Node, Pod, ZONES};
use crate::{applied, hard_seeds, outcomes, plan, resized, reversed, seeds};

#[test]
fn plans_are_valid_and_refusals_are_true() {
    let (mut placed, mut refused) = (0, 0);
    for (seed, mut rng) in seeds() {
        let cluster = Cluster::new(&mut rng);
        let found = plan(&cluster.snapshot());
        assert_eq!(outcomes(&found).len(), cluster.pending.len(), "seed {seed}");
        let pod =
            |key: &String| cluster.pending.iter().find(|pod| key == &format!("default/{}", pod.name)).unwrap().clone();
        let group = |name: &str| cluster.groups.iter().find(|group| group.template.name == name).unwrap();

        // Pods that fit today bind before any new node comes.
        let mut nodes = cluster.nodes.clone();
        let index = |name: &str| cluster.nodes.iter().position(|node| node.name == name).unwrap();
        let mut waiting =
            bind(&mut nodes, found.fits_existing.iter().map(|it| (index(&it.node), pod(&it.pod))).collect());
        for scale_up in &found.scale_ups {
            assert!(scale_up.to <= group(&scale_up.node_group).max, "seed {seed}");
            for new in &scale_up.nodes {
                assert!(!new.pods.is_empty(), "seed {seed}: an empty node");
                waiting.extend(new.pods.iter().map(|key| (nodes.len(), pod(key))));
                nodes
                    .push(Node { name: format!("new{}", nodes.len()), ..group(&scale_up.node_group).template.clone() });
            }
        }
        placed += waiting.len();
        let stuck = bind(&mut nodes, waiting);
        assert!(stuck.is_empty(), "seed {seed}: {stuck:?} cannot bind in {found:?}");
        let is_full = cluster.max_nodes.is_some_and(|most| nodes.len() >= most);
        assert!(found.scale_ups.is_empty() || cluster.max_nodes.is_none_or(|most| nodes.len() <= most), "seed {seed}");

        for (rejection, pod) in found
            .rejections
            .iter()
            .flat_map(|it| it.pods.iter().map(move |key| (it, key)))
            .map(|(it, key)| (it, pod(key)))
        {
            refused += 1;
            assert!(
                (0..nodes.len()).all(|node| !objections(&nodes, node, &pod).is_empty()),
                "seed {seed}: {pod:?} has room"
            );
            assert_eq!(rejection.node_groups.len(), cluster.groups.len(), "seed {seed}");
            for refusal in &rejection.node_groups {
                let group = group(&refusal.node_group);
                let grown = [nodes.clone(), vec![group.template.clone()]].concat();
                let mut expected = objections(&grown, nodes.len(), &pod);
                let size = found.scale_ups.iter().find(|it| it.node_group == refusal.node_group).map_or(0, |it| it.to);
                expected.extend((size == group.max).then_some("MaxSizeReached"));
                expected.extend(is_full.then_some("ClusterLimitReached"));
                let codes: Vec<_> = refusal.reasons.iter().map(|reason| reason.code.to_string()).collect();
                assert_eq!(expected, codes.iter().map(String::as_str).collect(), "seed {seed}: {pod:?} {refusal:?}");
            }
        }
    }
    assert!(placed > 500 && refused > 200, "the generator is lopsided: {placed} placed, {refused} refused");
}

#[test]
fn planning_again_adds_nothing_and_order_does_not_matter() {
    for (seed, mut rng) in seeds().chain(hard_seeds([321, 438, 752, 1636])) {
        let snapshot = Cluster::new(&mut rng).with_uncertainty(&mut rng).snapshot();
        let first = plan(&snapshot);
        assert_eq!(plan(&reversed(&snapshot)), first, "seed {seed}");
        let again = plan(&applied(&snapshot, &first));
        // A second search may find a place for a refused pod. Nothing is bought for the others again.
        let serves_more = again.summary.rejected_pods < first.summary.rejected_pods;
        assert!(again.summary.added_nodes == 0 || serves_more, "seed {seed}: {snapshot}");
        assert!(again.summary.rejected_pods <= first.summary.rejected_pods, "seed {seed}");
    }
}

#[test]
fn planning_again_without_the_state_adds_at_most_two_percent() {
    let (mut bought, mut bought_again) = (0.0, 0.0);
    for (_, mut rng) in seeds() {
        let snapshot = Cluster::new(&mut rng).with_uncertainty(&mut rng).snapshot();
        let first = plan(&snapshot);
        bought += first.summary.added_hourly_cost;
        bought_again += plan(&resized(&snapshot, &first)).summary.added_hourly_cost;
    }
    assert!(bought_again <= 0.02 * bought, "{bought_again} after {bought}");
}

/// The fewest of `added` nodes that a cloud which fills the emptiest zone can put in `zone`.
fn sure_to_land(mut sizes: [usize; 3], added: usize, zone: usize) -> usize {
    let before = sizes[zone];
    for _ in 0..added {
        let emptiest = (0..3).min_by_key(|other| (sizes[*other], *other == zone)).unwrap();
        sizes[emptiest] += 1;
    }
    sizes[zone] - before
}

#[test]
fn a_pod_that_needs_a_zone_gets_a_node_that_is_sure_to_land_there() {
    let mut zonal_nodes = 0;
    for (seed, mut rng) in seeds() {
        let mut cluster = Cluster { nodes: Vec::new(), max_nodes: None, ..Cluster::new(&mut rng) };
        let mut members = BTreeMap::new();
        for group in &mut cluster.groups {
            let sizes = ZONES.map(|_| rng.usize(..=1));
            for (zone, _) in ZONES.into_iter().zip(sizes).filter(|(_, size)| *size == 1) {
                let name = format!("{}-{zone}", group.template.name);
                let filler = Pod { name: format!("on-{name}"), app: 9, cpu: group.template.cpu, ..Pod::default() };
                cluster.nodes.push(Node { name, zone, pods: vec![filler], ..group.template.clone() });
                group.target += 1;
            }
            group.zones = ZONES.to_vec();
            group.max = 500;
            members.insert(group.template.name.clone(), sizes);
        }
        let mut snapshot = cluster.snapshot();
        for group in snapshot["nodeGroups"].as_array_mut().unwrap() {
            let own = cluster.nodes.iter().filter(|node| node.name.starts_with(group["name"].as_str().unwrap()));
            group["instances"] = own.map(|node| json!({"nodeName": node.name})).collect();
        }
        let found = plan(&snapshot);
        let pod = |key: &String| cluster.pending.iter().find(|pod| *key == format!("default/{}", pod.name)).unwrap();

        for scale_up in &found.scale_ups {
            for (index, zone) in ZONES.into_iter().enumerate() {
                let needs_zone = |key| pod(key).zone == Some(zone);
                let needed = scale_up.nodes.iter().filter(|node| node.pods.iter().any(needs_zone)).count();
                let sure = sure_to_land(members[scale_up.node_group.as_str()], scale_up.nodes.len(), index);
                assert!(needed <= sure, "seed {seed}: {scale_up:?}");
                zonal_nodes += needed;
            }
        }
        let is_avoided = |app| cluster.pending.iter().any(|pod| pod.avoids.is_some_and(|(other, _)| other == app));
        for refused in found.rejections.iter().flat_map(|rejection| &rejection.pods).map(pod) {
            let has_topology = refused.avoids.is_some() || refused.joins.is_some() || refused.spreads.is_some();
            let fits = |node: &Node| {
                node.cpu >= refused.cpu && node.memory >= refused.memory && (refused.tolerates || !node.tainted)
            };
            let has_group = cluster.groups.iter().any(|group| fits(&group.template));
            assert!(has_topology || is_avoided(refused.app) || !has_group, "seed {seed}: {refused:?} was refused");
        }
    }
    assert!(zonal_nodes > 50, "only {zonal_nodes} nodes had a pod that needs a zone");
}

#[test]
fn a_few_pods_get_the_cheapest_fleet() {
    for (seed, mut rng) in seeds() {
        let mut cluster = Cluster { nodes: Vec::new(), max_nodes: None, ..Cluster::new(&mut rng) };
        cluster.groups.iter_mut().for_each(|it| (it.max, it.priority, it.template.tainted) = (50, 0, false));
        let pod =
            |index| Pod { name: format!("p{index}"), cpu: rng.i64(1..=4), memory: rng.i64(1..=8), ..Pod::default() };
        cluster.pending = (0..7).map(pod).collect();
        let kinds: Vec<_> = cluster.groups.iter().map(|group| (group.template.clone(), group.cents)).collect();
        let cents = (plan(&cluster.snapshot()).summary.added_hourly_cost * 100.0).round() as i64;
        assert_eq!(cents, least_cost(&cluster.pending, &kinds), "seed {seed}");
    }
}

/// The same pods, groups and nodes for a team of its own, which only its own nodes and groups can serve.
fn of_team(team: &str, cluster: Cluster) -> Value {
    let text = Cluster { max_nodes: None, ..cluster }.snapshot().to_string();
    let mut snapshot: Value = serde_json::from_str(
        &text
            .replace(r#""name":""#, &format!(r#""name":"{team}-"#))
            .replace(r#""nodeName":"n"#, &format!(r#""nodeName":"{team}-n"#)),
    )
    .unwrap();
    for group in snapshot["nodeGroups"].as_array_mut().unwrap() {
        group["template"]["labels"] = json!({"team": team});
    }
    for node in snapshot["nodes"].as_array_mut().unwrap() {
        node["metadata"]["labels"]["team"] = json!(team);
    }
    for pod in snapshot["pods"].as_array_mut().unwrap() {
        (pod["metadata"]["namespace"], pod["spec"]["nodeSelector"]["team"]) = (json!(team), json!(team));
    }
    snapshot
}

#[test]
fn groups_and_pods_that_share_nothing_with_a_pod_change_nothing_for_it() {
    // Other teams' nodes could sway a repair, their groups the order of the zones, and their selectors the shapes.
    for (seed, mut rng) in seeds().chain(hard_seeds([555, 708, 1395, 1546, 5934])) {
        let mut team = |name| of_team(name, Cluster::new(&mut rng).into_burst().with_uncertainty(&mut rng));
        let (own, others) = (team("mine"), [team("another"), team("yours")]);
        let mut all = own.clone();
        for (list, other) in
            ["nodeGroups", "nodes", "pods"].into_iter().flat_map(|it| others.iter().map(move |other| (it, other)))
        {
            all[list].as_array_mut().unwrap().extend_from_slice(other[list].as_array().unwrap());
        }
        let own_part = |plan: Plan| {
            let sizes = plan.scale_ups.iter().filter(|it| it.node_group.starts_with("mine"));
            let pods = outcomes(&plan).into_iter().filter(|(pod, _)| pod.starts_with("mine"));
            (sizes.map(|it| (it.node_group.clone(), it.to)).collect::<Vec<_>>(), pods.collect::<Vec<_>>())
        };
        assert_eq!(own_part(plan(&all)), own_part(plan(&own)), "seed {seed}");
    }
}
