//! Seeded fuzzing: no input may panic. `SEEDS=100000 cargo test fuzz` goes on for longer.

use std::panic::catch_unwind;

use fastrand::Rng;
use scaleplan::Snapshot;
use scaleplan::model::Quantity;
use serde_json::{Value, json};

use crate::random::Cluster;
use crate::seeds;

const SAMPLES: [&str; 3] = [
    include_str!("../fixtures/formats/snapshot-1.json"),
    include_str!("../fixtures/formats/snapshot-1-additions.json"),
    include_str!("../fixtures/formats/snapshot-1-paused.json"),
];

fn samples() -> [Value; 3] {
    SAMPLES.map(|text| serde_json::from_str(text).unwrap())
}

/// The paths of the schema's fields that none of the values has. Kubernetes' own objects are not looked into.
fn missing_fields(schemas: &Value, schema: &Value, values: &[&Value], path: &str) -> Vec<String> {
    if let Some(reference) = schema["$ref"].as_str() {
        return missing_fields(schemas, &schemas[reference.rsplit('/').next().unwrap()], values, path);
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        return choices.iter().flat_map(|choice| missing_fields(schemas, choice, values, path)).collect();
    }
    if schema["type"] == "array" {
        let items: Vec<_> = values.iter().filter_map(|value| value.as_array()).flatten().collect();
        return missing_fields(schemas, &schema["items"], &items, path);
    }
    let fields = schema["properties"].as_object().filter(|_| schema["additionalProperties"] == false);
    let of_field = |(name, schema): (&String, &Value)| {
        let path = format!("{path}/{name}");
        let present: Vec<_> = values.iter().filter_map(|value| value.get(name)).collect();
        if present.is_empty() { vec![path] } else { missing_fields(schemas, schema, &present, &path) }
    };
    fields.into_iter().flatten().flat_map(of_field).collect()
}

#[test]
fn the_samples_have_every_field_of_the_format() {
    let spec: Value = serde_json::from_str(include_str!("../../openapi/scaleplan.json")).unwrap();
    let schemas = &spec["components"]["schemas"];
    let missing = |values: &[&Value]| missing_fields(schemas, &schemas["Snapshot"], values, "");
    let [first, additions, paused] = samples();
    assert!(missing(&[&first]).contains(&"/nodeGroups/template/devices".into()));
    assert_eq!(missing(&[&first, &additions, &paused]), [""; 0]);
}

fn jumble(rng: &mut Rng, pieces: &str) -> String {
    let pieces: Vec<_> = pieces.split('|').collect();
    (0..rng.usize(1..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn a_quantity_prints_as_text_that_reads_the_same() {
    for (_, mut rng) in seeds() {
        for _ in 0..100 {
            let text = jumble(&mut rng, "0|1|7|999|9223372036854775807|00000000000000000000|.|-|+|e|E|Ei|Ki|n|m|k| |é");
            if let Ok(quantity) = text.parse::<Quantity>() {
                assert_eq!(quantity.to_string().parse::<Quantity>().ok(), Some(quantity), "{text}");
            }
        }
    }
}

/// Puts an extreme or misplaced value somewhere, mostly of the type that was there.
pub fn damage(rng: &mut Rng, value: &mut Value) {
    let is_deeper = rng.u8(..) > 15;
    let numbers =
        [json!(0), json!(-1), json!(i32::MAX), json!(i32::MIN), json!(u32::MAX), json!(i64::MAX), json!(1e308)];
    let times = ["0000-01-01T00:00:00Z", "9999-12-30T00:00:00Z", "1970-01-01T00:00:00Z"];
    let texts =
        ["", "0", "-1", "1n", "8Ei", "1e99", "9223372036854775807", "200%", "-5%", "é", "kubernetes.io/hostname"];
    match value {
        Value::Object(fields) if is_deeper && !fields.is_empty() => {
            let index = rng.usize(..fields.len());
            damage(rng, fields.values_mut().nth(index).unwrap());
        }
        Value::Array(items) if !items.is_empty() => {
            let index = rng.usize(..items.len());
            if is_deeper { damage(rng, &mut items[index]) } else { items.push(items[index].clone()) }
        }
        Value::Number(_) if is_deeper => *value = rng.choice(numbers).unwrap(),
        Value::String(text) if is_deeper && text.ends_with('Z') => *value = json!(rng.choice(times)),
        Value::String(_) if is_deeper => *value = json!(rng.choice(texts)),
        Value::Bool(flag) => *flag = !*flag,
        _ => *value = rng.choice([json!(null), json!({}), json!([]), json!([null])]).unwrap(),
    }
}

#[test]
fn a_damaged_snapshot_gets_a_plan_or_an_error() {
    let (mut planned, mut panics) = (0, Vec::new());
    for (seed, mut rng) in seeds() {
        let random = Cluster::new(&mut rng).with_uncertainty(&mut rng).snapshot();
        for mut snapshot in [random].into_iter().chain(samples()) {
            (0..rng.usize(1..5)).for_each(|_| damage(&mut rng, &mut snapshot));
            let mut bytes = snapshot.to_string().into_bytes();
            if rng.u8(..) < 30 {
                let index = rng.usize(..bytes.len());
                bytes[index] = rng.u8(..);
            }
            let is_planned = catch_unwind(|| {
                let Ok(mut snapshot) = Snapshot::from_json(&String::from_utf8_lossy(&bytes)) else { return false };
                snapshot.now = snapshot.now.or(crate::NOW.parse().ok());
                scaleplan::plan(&snapshot).is_ok()
            });
            is_planned.map_or_else(|_| panics.push(seed), |is_planned| planned += usize::from(is_planned));
        }
    }
    assert!(panics.is_empty(), "seeds {panics:?} panic");
    assert!(planned > seeds().count() / 2, "only {planned} got as far as a plan");
}

/// The pointers of the numbers in a value.
fn numbers_in(value: &Value, pointer: String) -> Vec<String> {
    let within = |(key, part): (String, &Value)| numbers_in(part, format!("{pointer}/{}", key.replace('/', "~1")));
    match value {
        Value::Number(_) => vec![pointer],
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, it)| within((index.to_string(), it))).collect()
        }
        Value::Object(fields) => fields.iter().flat_map(|(key, it)| within((key.clone(), it))).collect(),
        _ => Vec::new(),
    }
}

/// Chance alone would seldom hit the one count that is used as a length.
#[test]
fn each_number_in_turn_can_be_extreme() {
    let mut planned = 0;
    for sample in samples() {
        for pointer in numbers_in(&sample, String::new()) {
            for number in [0, -1, i64::from(i32::MAX), i64::from(u32::MAX), i64::MAX] {
                let mut snapshot = sample.clone();
                *snapshot.pointer_mut(&pointer).unwrap() = json!(number);
                let plan = || Snapshot::from_json(&snapshot.to_string()).is_ok_and(|it| scaleplan::plan(&it).is_ok());
                planned += usize::from(catch_unwind(plan).unwrap_or_else(|_| panic!("{number} at {pointer}")));
            }
        }
    }
    assert!(planned > 100, "only {planned} got as far as a plan");
}
