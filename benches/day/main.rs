//! The bill, the evictions and the waits on a cluster whose load moves, in pretend time.
//!
//! `cargo bench --no-default-features --bench day` plays seeded services. With `-- FILE...` it plays those snapshots,
//! whose pending pods are the load at its peak.

mod services;
mod stories;
mod world;

use std::error::Error;

use serde_json::Value;
use stories::Figures;

const SEEDS: u64 = 2;

fn main() -> Result<(), Box<dyn Error>> {
    let mut fleets = Vec::new();
    for file in std::env::args().skip(1).filter(|argument| argument != "--bench") {
        let snapshot: Value = serde_json::from_str(&std::fs::read_to_string(&file)?)?;
        fleets.push((file, vec![snapshot]));
    }
    if fleets.is_empty() {
        for (name, zones) in [("500 pods", 1), ("500 pods in 3 zones", 3)] {
            fleets.push((name.into(), (0..3).map(|seed| services::snapshot(500, zones, seed)).collect()));
        }
    }
    println!(
        "| Load | Consolidates | Times the bound | Evictions | Pod-seconds without a node | Cost writes | Settled after |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    for (name, snapshots) in &fleets {
        for (story, play) in [("a day", stories::tide as stories::Story), ("one fall", stories::ebb)] {
            for consolidates in [false, true] {
                let runs = snapshots
                    .iter()
                    .flat_map(|snapshot| (0..SEEDS).map(move |seed| play(snapshot, consolidates, seed)));
                let runs = runs.collect::<Result<Vec<_>, _>>()?;
                let mean = |figure: fn(&Figures) -> f64| runs.iter().map(figure).sum::<f64>() / runs.len() as f64;
                println!(
                    "| {name}, {story} | {} | {:.2} | {:.0} | {:.0} | {:.0} | {:.0} s |",
                    if consolidates { "yes" } else { "no" },
                    mean(|it| it.times_bound),
                    mean(|it| it.evictions),
                    mean(|it| it.pod_seconds_waited),
                    mean(|it| it.cost_writes),
                    mean(|it| it.seconds_to_settle),
                );
            }
        }
    }
    Ok(())
}
