//! What the plans for seeded bursts cost, and how long they take. It is the measure for `src/planner/tuning.rs`.
//!
//! `cargo bench --no-default-features --bench cost` runs all rows; with `-- WORD`, those whose name has the word.

mod workloads;

use std::error::Error;
use std::time::{Duration, Instant};

use scaleplan::model::Time;
use scaleplan::model::state::{Digest, Place, State};
use scaleplan::{Plan, Snapshot};
use workloads::{Rules, Workload};

const SEEDS: u32 = 8;

/// What is done to a snapshot before the plan that is measured.
type Preparation = fn(&mut Snapshot, &Plan);

fn grow(snapshot: &mut Snapshot, plan: &Plan) {
    for group in &mut snapshot.node_groups {
        group.target_size = plan.scale_ups.iter().find(|it| it.node_group == group.name).map(|it| it.to);
    }
}

/// The plan is applied and steered, but one pod in five has been nominated to its neighbour's node instead.
fn grow_and_steer_badly(snapshot: &mut Snapshot, plan: &Plan) {
    grow(snapshot, plan);
    let nodes: Vec<_> = plan.scale_ups.iter().flat_map(|scale_up| &scale_up.nodes).collect();
    let mut places = vec![Vec::new(); nodes.len()];
    let pods = nodes.iter().enumerate().flat_map(|(index, node)| node.pods.iter().map(move |pod| (index, pod)));
    for (count, (index, pod)) in pods.enumerate() {
        places[(index + usize::from(count % 5 == 0)) % nodes.len()].push(Digest::of(pod));
    }
    let mut state = State::default();
    for (node, pods) in nodes.iter().zip(places) {
        let name = node.planned_node.clone();
        state.packing.places.push(Place { name, has_room_since: None, pods: pods.into_iter().collect() });
    }
    snapshot.state = state.encode();
}

fn measure(name: &str, workload: Workload, preparation: Option<Preparation>) -> Result<(), Box<dyn Error>> {
    let mut cost = 0.0;
    let mut refused = 0;
    let mut time = Duration::ZERO;
    for seed in 0..SEEDS {
        let mut snapshot = Snapshot::from_json(&Workload { seed: seed.into(), ..workload }.snapshot())?;
        snapshot.now = Some(Time::now());
        if let Some(prepare) = preparation {
            let first = scaleplan::plan(&snapshot)?;
            cost += first.summary.added_hourly_cost;
            prepare(&mut snapshot, &first);
        }
        let began = Instant::now();
        let summary = scaleplan::plan(&snapshot)?.summary;
        time += began.elapsed();
        cost += summary.added_hourly_cost;
        refused += summary.rejected_pods;
    }
    println!("| {name} | {:.2} | {refused} | {:.1} |", cost / f64::from(SEEDS), (time / SEEDS).as_secs_f64() * 1000.0);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let services = |pending| Workload { pending, groups: 9, rules: Rules::None, ..Workload::default() };
    let zonal = Workload { groups: 27, rules: Rules::Mixed, ..services(1000) };
    let different = |pending| Workload { all_differ: true, ..services(pending) };
    let rows: [(&str, Workload, Option<Preparation>); 12] = [
        ("tiny", different(10), None),
        ("small", services(100), None),
        ("services", services(2000), None),
        ("zonal", zonal, None),
        ("gpus", Workload { rules: Rules::Gpus, ..zonal }, None),
        ("pairs", Workload { rules: Rules::Pairs, ..services(300) }, None),
        ("different", different(3000), None),
        ("very many", different(20_000), None),
        ("many prices", Workload { groups: 300, ..different(1000) }, None),
        ("all apart", Workload { rules: Rules::AllApart, ..different(2000) }, None),
        ("planned again", zonal, Some(grow)),
        ("steered badly", services(2000), Some(grow_and_steer_badly)),
    ];
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("| Burst | Mean cost, $/h | Refused pods | Mean plan, ms |\n| --- | --- | --- | --- |");
    for (name, workload, preparation) in rows.into_iter().filter(|(name, ..)| name.contains(&word)) {
        measure(name, workload, preparation)?;
    }
    Ok(())
}
