//! Groups for every instance type of a cloud.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::plan;

/// One generation of types: three families in six sizes.
fn generation(name: usize, markup: f64) -> impl Iterator<Item = Value> {
    let families = [("c", 2, 0.0425), ("m", 4, 0.048), ("r", 8, 0.063)];
    families.into_iter().flat_map(move |(family, gib_per_core, core_price)| {
        [2, 4, 8, 16, 32, 64].map(|cores| {
            let allocatable = json!({
                "cpu": format!("{}m", 1000 * cores - 300), "memory": format!("{}Gi", gib_per_core * cores - 1), "pods": 110,
            });
            json!({
                "name": format!("{family}{name}-{cores}"), "maxSize": 500, "template": {"allocatable": allocatable},
                "hourlyCost": core_price * f64::from(cores) * markup,
            })
        })
    })
}

fn services(rng: &mut Rng) -> Vec<Value> {
    let mut pods = Vec::new();
    while pods.len() < 2000 {
        let millicores = 250 << rng.u8(..4);
        let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{}Mi", millicores * rng.i32(1..=6))});
        for _ in 0..rng.u8(1..60) {
            let containers = json!([{"name": "main", "resources": {"requests": requests}}]);
            pods.push(json!({"metadata": {"name": format!("p{}", pods.len())}, "spec": {"containers": containers}}));
        }
    }
    pods
}

#[test]
fn dearer_generations_of_the_same_types_do_not_raise_the_cost() {
    for seed in 0..4 {
        let pods = services(&mut Rng::with_seed(seed));
        let cost = |generations: usize| {
            let groups = (0..generations).flat_map(|name| generation(name, 1.0 + 0.03 * name as f64));
            plan(&json!({"nodeGroups": groups.collect::<Vec<_>>(), "pods": pods})).summary.added_hourly_cost
        };
        let (few, many) = (cost(1), cost(20));
        assert!(many <= few * 1.005, "seed {seed}: {many} with every generation, and {few} with the cheapest");
    }
}
