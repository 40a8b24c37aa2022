//! Cluster Autoscaler's `node-template` tags, and scaleplan's own.

use super::settings::{Spelling, TAINTS, apply_own_setting, parse_amount, parse_taint, set_autoscaling_option};
use crate::model::api::{DeclareWith, NodeGroup};
use crate::model::k8s::well_known::{CPU, MEMORY, PODS, STORAGE};
use crate::spelling::nearest;

const TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template/";
const SECTIONS: [&str; 4] = ["label", "taint", "resources", "autoscaling-options"];

pub fn hints(spelling: Spelling) -> DeclareWith {
    let (key, escapes) = match spelling {
        Spelling::Slashes => ("{key}", &[][..]),
        Spelling::Underscores => ("{escapedKey}", &[("/", "_"), ("_", "~2")][..]),
    };
    let add =
        |section: &str| format!("add the tag {}={{value}}", spelling.write(&format!("{TEMPLATE}{section}/{key}")));
    DeclareWith {
        label: add("label").into(),
        taint: format!("{}:{{effect}} for each", add("taint")).into(),
        no_taints: format!("add the tag {}=none", spelling.write(TAINTS)).into(),
        resource: add("resources").into(),
        escapes: escapes.iter().map(|(character, escape)| (*character, (*escape).into())).collect(),
    }
}

/// Applies tags on top of what the group has. One that cannot be used gives a warning that names it.
pub fn apply<'a>(spelling: Spelling, tags: impl Iterator<Item = (&'a str, &'a str)>, group: &mut NodeGroup) {
    let mut tags: Vec<_> = tags.collect();
    tags.sort_unstable();
    for (key, value) in tags {
        if let Err(problem) = apply_one(spelling, &with_slashes(spelling, key), value.trim(), group) {
            group.warnings.push(format!("tag {key}={value} {problem}").into());
        }
    }
}

fn with_slashes(spelling: Spelling, key: &str) -> String {
    if spelling == Spelling::Slashes {
        return key.into();
    }
    // Azure ignores the case of a tag's name, so it matters only in the label, taint or resource that ends it.
    let key = key.replace('_', "/");
    let lower = key.to_ascii_lowercase();
    let name_start =
        |section: &str| lower.starts_with(&format!("{TEMPLATE}{section}/")).then_some(TEMPLATE.len() + section.len());
    match (name_start("label").or(name_start("taint")), name_start("resources")) {
        (Some(start), _) => lower[..start].to_owned() + &key[start..].replace("~2", "_"),
        (None, Some(start)) => lower[..start].to_owned() + &key[start..].replace("~2", "/"),
        (None, None) => lower,
    }
}

fn apply_one(spelling: Spelling, key: &str, value: &str, group: &mut NodeGroup) -> Result<(), String> {
    match (key.strip_prefix(TEMPLATE), near_miss(key)) {
        (Some(rest), _) => apply_template(spelling, rest, value, group),
        (None, Some(meant)) => Err(format!("is not read. Did you mean {}?", spelling.write(&meant))),
        (None, None) => apply_own_setting(spelling, key, value, group),
    }
}

fn near_miss(key: &str) -> Option<String> {
    // Where a section begins, whatever comes before it was meant to be the prefix.
    let start = SECTIONS.iter().filter_map(|section| key.find(&format!("/{section}/"))).min()? + 1;
    let is_meant = nearest(&key[..start], [TEMPLATE]).is_some() || key[..start].contains("cluster-autoscaler");
    is_meant.then(|| format!("{TEMPLATE}{}", &key[start..]))
}

fn apply_template(spelling: Spelling, rest: &str, value: &str, group: &mut NodeGroup) -> Result<(), String> {
    let ask = |section: &str, name: &str| {
        format!(" Did you mean {}?", spelling.write(&format!("{TEMPLATE}{section}/{name}")))
    };
    let template = &mut group.template;
    match rest
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .ok_or("names no label, taint, resource or option")?
    {
        ("label", key) => template.labels = template.labels.with([(key.into(), value.into())]),
        ("taint", key) => {
            let (value, effect) =
                value.rsplit_once(':').ok_or("is not VALUE:EFFECT; with no value, write :NoSchedule")?;
            let taint = parse_taint(key, value, effect)?;
            template.taints.get_or_insert_default().push(taint);
        }
        ("resources", name) => {
            template.set_allocatable(name, parse_amount(value)?);
            if let Some(meant) = nearest(name, [CPU, MEMORY, STORAGE, PODS, "nvidia.com/gpu"]) {
                return Err(format!("looks misspelt.{}", ask("resources", meant)));
            }
        }
        ("autoscaling-options", option) => set_autoscaling_option(option, value, group)?,
        (section, name) => {
            let meant = nearest(section, SECTIONS).map(|meant| ask(meant, name));
            return Err(format!("is not read.{}", meant.unwrap_or_default()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tagged(tags: &[(&str, &str)]) -> NodeGroup {
        let mut group = NodeGroup::default();
        let keys = tags.iter().map(|tag| tag.0.replace("T/", TEMPLATE)).collect::<Vec<_>>();
        apply(Spelling::Slashes, keys.iter().zip(tags).map(|(key, tag)| (key.as_str(), tag.1)), &mut group);
        group
    }

    #[test]
    fn reads_every_section() {
        let group = tagged(&[
            ("T/label/example.com/pool", "ci"),
            ("T/taint/example.com/ci", ":NoSchedule"),
            ("T/resources/nvidia.com/gpu", " 2 "),
            ("T/autoscaling-options/scaledownunneededtime", "1h30m"),
            ("scaleplan/hourly-cost", "0.07"),
            ("k8s.io/cluster-autoscaler/enabled", "true"),
            ("team/label/owner", "x"),
        ]);
        let template = serde_json::to_value(&group.template).unwrap();
        let expected = serde_json::json!({
            "labels": {"example.com/pool": "ci"}, "allocatable": {"nvidia.com/gpu": "2"},
            "taints": [{"key": "example.com/ci", "effect": "NoSchedule"}],
        });
        assert_eq!(
            (template, group.scale_down.unneeded_seconds, group.hourly_cost),
            (expected, Some(5400), Some(0.07))
        );
        assert_eq!(group.warnings, Vec::<crate::model::Text>::new());
    }

    #[test]
    fn a_group_can_declare_that_it_has_no_taints() {
        assert_eq!(tagged(&[("scaleplan/taints", "none")]).template.taints, Some(Vec::new()));
        let contradictory = tagged(&[("scaleplan/taints", "none"), ("T/taint/ci", ":NoSchedule")]);
        assert_eq!((contradictory.template.taints.unwrap().len(), contradictory.warnings.len()), (1, 1));
        let mistyped = tagged(&[("scaleplan/taints", "ci")]);
        assert_eq!((mistyped.template.taints, mistyped.warnings.len()), (None, 1));
    }

    #[test]
    fn without_slashes_a_key_is_escaped_and_only_its_end_has_a_case() {
        let tags = [
            ("K8s.io_Cluster-Autoscaler_node-template_Label_example.com_My~2Key", "a"),
            ("k8s.io_cluster-autoscaler_node-template_resources_nvidia.com~2gpu", "2"),
            ("k8s.io_cluster-autoscaler_node-template_labels_a", "b"),
            ("Scaleplan_Priority", "3"),
            ("scaleplan-hourly-cost", "1"),
        ];
        let mut group = NodeGroup::default();
        apply(Spelling::Underscores, tags.into_iter(), &mut group);
        assert!(
            group.template.labels.contains("example.com/My_Key")
                && group.template.allocatable.contains("nvidia.com/gpu")
        );
        assert_eq!(group.priority, 3);
        let meant: Vec<_> = group.warnings.iter().filter_map(|warning| warning.rsplit(' ').next()).collect();
        assert_eq!(meant, ["k8s.io_cluster-autoscaler_node-template_label_a?", "scaleplan_hourly-cost?"]);
    }

    /// Each kind of tag with values that are right, nearly right, or meant for another kind.
    #[test]
    fn a_tag_either_warns_or_takes_effect_and_never_spoils_its_group() {
        let keys = [
            "T/label/a",
            "T/taint/a",
            "T/resources/a.io/b",
            "T/autoscaling-options/scaledownunneededtime",
            "T/autoscaling-options/scaledownutilizationthreshold",
            "T/autoscaling-options/maxnodeprovisiontime",
            "scaleplan/hourly-cost",
            "scaleplan/priority",
        ];
        let values = ["0.5", "7", "3Gi", "90s", "1h", ":NoSchedule", "a:NoExecute", "a:b:PreferNoSchedule"];
        let slips = ["", "-", ".", "e999", "9223372036854775807", "NaN", "inf", ":", "é", "h", "Ei"];
        let size = [("T/resources/cpu", "4"), ("T/resources/memory", "8Gi")];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut taken = [0; 8];
        let mut refused = [0; 8];
        for _ in 0..20 * std::env::var("SEEDS").map_or(150, |count| count.parse().unwrap()) {
            let kind = rng.usize(..keys.len());
            let mut slip = || if rng.u8(..3) == 0 { rng.choice(slips).unwrap() } else { "" };
            let value = [slip(), slip()].join(rng.choice(values).unwrap());
            let group = tagged(&[size[0], size[1], (keys[kind], &value)]);
            let has_warned = !group.warnings.is_empty();
            let has_effect = NodeGroup { warnings: Vec::new(), ..group.clone() } != tagged(&size);
            assert_ne!(has_warned, has_effect, "{}={value}", keys[kind]);
            if has_warned {
                refused[kind] += 1
            } else {
                taken[kind] += 1
            }

            let group = NodeGroup { name: "g".into(), ..group };
            let json = serde_json::json!({"now": "2026-01-05T10:00:00Z", "nodeGroups": [group]}).to_string();
            let plan = crate::plan(&crate::Snapshot::from_json(&json).unwrap()).unwrap();
            assert!(plan.node_groups[0].template.is_some(), "{}={value}: {:?}", keys[kind], plan.warnings);
        }
        // A label can have any value.
        assert!(taken.iter().chain(&refused[1..]).all(|count| *count >= 10), "taken {taken:?}, refused {refused:?}");
    }

    #[test]
    fn a_bad_tag_is_named_and_leaves_taints_unknown() {
        let cases = [
            ("T/taint/ci", "NoSchedule", "write :NoSchedule"),
            ("T/taint/ci", "true:NO_SCHEDULE", "needs the effect"),
            ("T/labels/a", "b", "node-template/label/a?"),
            ("T/resources/ephemeral-storge", "80Gi", "resources/ephemeral-storage?"),
            ("T/resources/memory", "16GB", "not a quantity"),
            ("T/autoscaling-options/scaledownunneededtime", "10", "not a duration"),
            ("k8s.io/cluster-autoscaler/node-templates/label/a", "b", "node-template/label/a?"),
            ("kubernetes.io/cluster-autoscaler/node-template/taint/a", ":NoSchedule", "Did you mean k8s.io/"),
            ("scaleplan/hourly-costs", "1", "scaleplan/hourly-cost?"),
        ];
        for (key, value, words) in cases {
            let group = tagged(&[(key, value)]);
            assert!(
                group.warnings[0].contains(&key.replace("T/", TEMPLATE)) && group.warnings[0].contains(words),
                "{group:?}"
            );
            assert_eq!(group.template.taints, None);
        }
    }
}
