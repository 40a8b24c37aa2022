//! Seeded services without scheduling rules, and nine kinds of node in each zone.

use fastrand::Rng;
use serde_json::{Value, json};

/// Gibibytes and dollars an hour for each core, near those of three families on AWS.
const FAMILIES: [(&str, usize, f64); 3] = [("compute", 2, 0.0425), ("general", 4, 0.048), ("memory", 8, 0.063)];

pub fn snapshot(pods: usize, zones: usize, seed: u64) -> Value {
    let kinds = FAMILIES.into_iter().flat_map(|family| [4, 8, 16].map(|cores| (family, cores)));
    let groups = kinds.flat_map(|((family, gibibytes, price), cores)| {
        (0..zones).map(move |zone| {
            let allocatable =
                json!({"cpu": format!("{}m", 1000 * cores - 300), "memory": format!("{}Mi", 920 * gibibytes * cores - 600), "pods": "110"});
            json!({
                "name": format!("{family}-{cores}-{zone}"), "maxSize": 1000, "hourlyCost": price * cores as f64,
                "template": {"labels": {"topology.kubernetes.io/zone": format!("zone-{zone}")}, "allocatable": allocatable},
            })
        })
    });
    let mut dice = Rng::with_seed(seed);
    let mut all = Vec::new();
    while all.len() < pods {
        let app = format!("app-{}", all.len());
        let cpu = [100, 250, 250, 500, 500, 1000, 1000, 2000][dice.usize(..8)];
        let requests =
            json!({"cpu": format!("{cpu}m"), "memory": format!("{}Mi", cpu * [1, 2, 4, 8][dice.usize(..4)])});
        let pod = json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"resources": {"requests": requests}}]}});
        all.extend(std::iter::repeat_n(pod, dice.usize(2..40).min(pods - all.len())));
    }
    json!({"nodeGroups": groups.collect::<Vec<_>>(), "pods": all})
}
