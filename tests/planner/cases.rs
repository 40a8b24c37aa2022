//! Runs the cases in `tests/fixtures/`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::{applied, outcomes, plan, reversed};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    about: String,
    expect: Expect,
    snapshot: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expect {
    added: Option<BTreeMap<String, i64>>,
    pods: BTreeMap<String, String>,
    reasons: BTreeMap<String, BTreeSet<String>>,
    warnings: Option<BTreeSet<String>>,
    mentions: Vec<String>,
    omits: Vec<String>,
    nearest: Option<String>,
}

fn check(case: &Case) {
    let (expect, found) = (&case.expect, plan(&case.snapshot));
    let context = format!("{} ({}): {}", case.name, case.about, serde_json::to_string(&found).unwrap());
    let added = found.scale_ups.iter().map(|it| (it.node_group.to_string(), it.to - it.from)).collect();
    assert!(expect.added.as_ref().is_none_or(|expected| *expected == added), "added in {context}");
    let outcomes = outcomes(&found);
    for (pod, outcome) in &expect.pods {
        assert_eq!(outcomes.get(pod), Some(outcome), "{context}");
    }
    for (group, expected) in &expect.reasons {
        let refusals = found.rejections.iter().flat_map(|it| &it.node_groups).filter(|it| it.node_group == **group);
        let codes: BTreeSet<_> = refusals.flat_map(|it| &it.reasons).map(|it| it.code.to_string()).collect();
        assert_eq!(&codes, expected, "{context}");
    }
    let warnings = found.warnings.iter().map(|warning| warning.code.to_string()).collect();
    assert!(expect.warnings.as_ref().is_none_or(|expected| *expected == warnings), "warnings in {context}");
    let said = serde_json::to_string(&(&found.rejections, &found.warnings)).unwrap();
    for words in &expect.mentions {
        assert!(said.contains(words), "no {words:?} in {context}");
    }
    for words in &expect.omits {
        assert!(!said.contains(words), "{words:?} in {context}");
    }
    if let Some(group) = &expect.nearest {
        assert_eq!(found.rejections[0].node_groups[0].node_group, **group, "{context}");
    }
    assert_eq!(plan(&reversed(&case.snapshot)), found, "the order matters in {context}");
    assert_eq!(plan(&applied(&case.snapshot, &found)).summary.added_nodes, 0, "planning again adds to {context}");
}

fn run(folder: &str) {
    let mut count = 0;
    for file in std::fs::read_dir(format!("{}/tests/fixtures/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let cases: Vec<Case> =
            serde_saphyr::from_multiple_with_options(&text, serde_saphyr::options! { strict_booleans: true }).unwrap();
        cases.iter().for_each(check);
        count += cases.len();
    }
    assert!(count > 10, "only {count} cases in {folder}");
}

#[test]
fn reported_situations_get_the_right_plan() {
    run("reports");
}

#[test]
fn every_rule_holds() {
    run("rules");
}

#[test]
fn filters_agree_with_the_real_scheduler() {
    run("verdicts");
}
