//! What keeps the repository honest.

use scaleplan::model::api::{ActionCode, EventCode, IgnoredCode, KeptCode, ReasonCode, TerminationCode, WarningCode};

use crate::in_project;

#[test]
fn the_committed_spec_is_current() {
    let committed = std::fs::read_to_string(in_project("openapi/scaleplan.json")).unwrap();
    let current = scaleplan::service::spec().to_pretty_json().unwrap();
    assert!(committed.trim_end() == current, "run: cargo run -- openapi > openapi/scaleplan.json");
}

#[test]
fn the_spec_names_fields_as_requests_do() {
    let spec = serde_json::to_value(scaleplan::service::spec()).unwrap();
    let schemas = spec["components"]["schemas"].as_object().unwrap();
    let fields: Vec<_> =
        schemas.values().filter_map(|it| it["properties"].as_object()).flat_map(|it| it.keys()).collect();
    assert!(fields.iter().any(|field| *field == "providerID"));
    assert_eq!(fields.iter().find(|field| field.contains('_')), None);
}

#[test]
fn every_code_is_documented() {
    let docs = std::fs::read_to_string(in_project("docs/runbook.md")).unwrap();
    let reasons = ReasonCode::ALL.iter().map(ToString::to_string);
    let others =
        IgnoredCode::ALL.iter().map(ToString::to_string).chain(WarningCode::ALL.iter().map(ToString::to_string));
    let removals =
        KeptCode::ALL.iter().map(ToString::to_string).chain(TerminationCode::ALL.iter().map(ToString::to_string));
    let steps = ActionCode::ALL.iter().map(ToString::to_string).chain(EventCode::ALL.iter().map(ToString::to_string));
    for code in reasons.chain(others).chain(removals).chain(steps) {
        assert!(docs.contains(&format!("`{code}`")), "{code} is not in the runbook");
    }
}

#[test]
fn a_stored_snapshot_opens_whole() {
    for (name, pending_pods) in [("snapshot-1", 2), ("snapshot-1-additions", 3), ("snapshot-1-paused", 1)] {
        let text = std::fs::read_to_string(in_project(&format!("tests/fixtures/formats/{name}.json"))).unwrap();
        let snapshot = scaleplan::Snapshot::from_json(&text).unwrap();
        assert_eq!(serde_json::to_value(&snapshot).unwrap(), serde_json::from_str::<serde_json::Value>(&text).unwrap());
        assert_eq!(scaleplan::plan(&snapshot).unwrap().summary.pending_pods, pending_pods);
    }
}

#[test]
fn every_alert_links_to_its_entry_in_the_runbook() {
    let runbook = std::fs::read_to_string(in_project("docs/runbook.md")).unwrap();
    let rules = std::fs::read_to_string(in_project("deploy/monitoring/alerts.yaml")).unwrap();
    let rules: serde_json::Value = serde_saphyr::from_str(&rules).unwrap();
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        let name = rule["alert"].as_str().unwrap();
        assert_eq!(rule["annotations"]["runbook_url"], format!("docs/runbook.md#{}", name.to_lowercase()));
        assert!(runbook.contains(&format!("### {name}\n")), "{name} is not in the runbook");
    }
}
