//! Seeded fuzzing: no input may panic. `SEEDS=100000 cargo test fuzz` goes on for longer.

use std::panic::catch_unwind;

use fastrand::Rng;
use scaleplan::Snapshot;
use scaleplan::model::Quantity;
use serde_json::{Value, json};

use crate::random::Cluster;
use crate::seeds;

/// It sets every field of the format.
const FULL_SNAPSHOT: &str = include_str!("../fixtures/formats/snapshot-1.json");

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
fn damage(rng: &mut Rng, value: &mut Value) {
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
        for mut snapshot in [random, serde_json::from_str(FULL_SNAPSHOT).unwrap()] {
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
    assert!(planned > 0);
}
