//! The state as a stored text: its format, its size, and what is refused.

use scaleplan::Snapshot;
use scaleplan::model::state::{Digest, State};
use serde_json::{Value, json};

use crate::{NOW, ago, merged, plan, pod_of, small_group, small_node, state_of};

const FORMAT_1: &str = include_str!("../fixtures/formats/state-1.txt");
const FORMAT_1_CONTENT: &str = include_str!("../fixtures/formats/state-1.json");

#[test]
fn format_1_opens_whole() {
    let content: Value = serde_json::from_str(FORMAT_1_CONTENT).unwrap();
    assert_eq!(json!(State::decode(FORMAT_1).unwrap()), content);
}

#[test]
fn a_name_has_the_same_digest_in_every_release() {
    assert_eq!(Digest::of("node-7").to_string(), "c346d3879a21");
}

#[test]
fn a_pod_and_a_setup_have_the_same_fingerprints_in_every_release() {
    let node = merged(small_node("n", "g"), json!({"metadata": {"creationTimestamp": ago(20)}}));
    let too_small = merged(node, json!({"status": {"allocatable": {"cpu": 2}}}));
    let pod = merged(pod_of("web", "3", ""), json!({"metadata": {"creationTimestamp": ago(60)}}));
    let found = plan(&json!({"nodeGroups": [small_group("g", 9)], "nodes": [too_small], "pods": [pod]}));
    let record = json!(state_of(&found).bought_in_vain[0]);
    assert_eq!([&record["setup"], &record["pods"]], ["6a851b37dc8b", "c76eb89d95aa"]);
}

#[test]
fn one_that_cannot_be_read_is_refused_at_its_field() {
    let good = plan(&json!({"nodeGroups": [small_group("g", 9)]})).state.to_string();
    let middle = good.len() / 2;
    let flipped =
        format!("{}{}{}", &good[..middle], if &good[middle..=middle] == "A" { "B" } else { "A" }, &good[middle + 1..]);
    let mut huge = State::default();
    huge.groups.entry("g".into()).or_default().denial = "x".repeat(33 << 20).into();
    let crowded = State { bought_in_vain: vec![Default::default(); 15_001], ..State::default() }.encode();
    let mut swollen = State::default();
    swollen.packing.places = vec![Default::default(); 250_000];
    let swollen = swollen.encode();
    let texts = [
        &*swollen,
        &*crowded,
        "nonsense",
        "1.",
        "1.é",
        &good[..middle],
        &flipped,
        &good.replacen('1', "2", 1),
        &huge.encode(),
    ];
    for text in texts {
        let snapshot = Snapshot::from_json(&json!({"now": NOW, "state": text}).to_string()).unwrap();
        assert_eq!(scaleplan::plan(&snapshot).unwrap_err().pointer, "/state", "{text:.60}");
    }
}

#[test]
fn one_that_has_not_changed_keeps_its_text() {
    let snapshot = json!({"nodeGroups": [small_group("g", 9)], "nodes": [small_node("n", "g")], "pods": [pod_of("web", "3", "n")]});
    let first = plan(&snapshot);
    assert_eq!(plan(&merged(snapshot, json!({"state": first.state}))).state, first.state);
}

/// With `--nocapture` it prints the size.
#[test]
fn that_of_five_thousand_nodes_in_a_burst_of_ten_thousand_pods_fits_a_config_map() {
    let name =
        |index: usize| format!("ip-10-{}-{}-{}.eu-central-1.compute.internal", index % 7, index / 250, index % 250);
    let id = |index: usize| format!("aws:///eu-central-1a/i-{:017x}", index * 0x9e37_79b9);
    // Each is booting, and has two pods waiting for it, which is the most that a node can add to the state.
    let not_ready = json!([{"type": "Ready", "status": "False"}]);
    let nodes = (0..5000).map(|index| {
        let own = json!({"metadata": {"creationTimestamp": NOW}, "spec": {"providerID": id(index)}, "status": {"conditions": not_ready}});
        merged(small_node(&name(index), "g"), own)
    });
    let instances: Value = (0..5000).map(|index| json!({"providerID": id(index)})).collect();
    let snapshot = json!({
        "options": {"steers": true},
        "nodeGroups": [merged(small_group("g", 5000), json!({"instances": instances, "selector": null}))],
        "nodes": nodes.collect::<Value>(),
        "pods": [merged(pod_of("web", "2", ""), json!({"replicas": 10_000}))],
    });
    let found = plan(&snapshot);
    println!("{} bytes", found.state.len());
    assert_eq!(found.fits_upcoming.len(), 10_000);
    assert!(found.state.len() < 1 << 19, "{} bytes", found.state.len());
}
