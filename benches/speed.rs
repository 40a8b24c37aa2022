//! Times whole HTTP requests against the built service, and reads its peak memory. Linux only.
//!
//! `cargo bench --bench speed` runs all workloads; `cargo bench --bench speed -- WORD` those whose name has the word.

mod service;
mod workloads;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use service::Service;
use workloads::{Rules, Workload};

fn median_milliseconds(mut run: impl FnMut() -> Result<Duration>) -> Result<f64> {
    let mut times = (0..5).map(|_| run()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[2].as_secs_f64() * 1000.0)
}

fn alone(name: &str, body: &str) -> Result<()> {
    let service = Service::start()?;
    let request = median_milliseconds(|| {
        let (status, took) = service.request("POST /v1/plan", body)?;
        ensure!(status == 200, "{name} was refused");
        // The service frees a snapshot after it has answered.
        std::thread::sleep(took / 2);
        Ok(took)
    })?;
    let pass = median_milliseconds(|| {
        let began = Instant::now();
        serde_json::from_str::<serde::de::IgnoredAny>(body)?;
        Ok(began.elapsed())
    })?;
    let size = body.len() as f64 / f64::from(1 << 20);
    println!("| {name} | {size:.1} | {request:.1} | {pass:.1} | {} |", service.peak_mebibytes()?);
    Ok(())
}

fn together(name: &str, body: &str, clients: usize) -> Result<()> {
    let service = Service::start()?;
    let began = Instant::now();
    std::thread::scope(|scope| {
        let requests: Vec<_> = (0..clients).map(|_| scope.spawn(|| service.request("POST /v1/plan", body))).collect();
        let mut slowest = Duration::ZERO;
        while !requests.iter().all(|request| request.is_finished()) {
            slowest = slowest.max(service.request("GET /healthz", "")?.1);
            std::thread::sleep(Duration::from_millis(5));
        }
        let served = requests
            .into_iter()
            .filter_map(|request| request.join().ok()?.ok())
            .filter(|answer| answer.0 == 200)
            .count();
        let took = began.elapsed();
        let peak = service.peak_mebibytes()?;
        println!("{name}: {served} of {clients} served in {took:.1?}, {peak} MiB, slowest /healthz {slowest:.0?}");
        Ok(())
    })
}

fn main() -> Result<()> {
    let cluster = |nodes| Workload { nodes, pods_per_node: 30, pending: 2 * nodes, groups: 108, ..Workload::default() };
    let burst = Workload { pending: 10_000, groups: 27, all_differ: true, ..Workload::default() };
    let idle = Workload { pods_per_node: 10, pending: 0, ..cluster(5000) };
    let workloads = [
        ("100 nodes, 5 pods pending, 9 groups", Workload { pending: 5, groups: 9, ..cluster(100) }),
        ("100 nodes", cluster(100)),
        ("500 nodes", cluster(500)),
        ("2,000 nodes", cluster(2000)),
        ("2,000 nodes, as kubectl prints them", Workload { verbose: true, ..cluster(2000) }),
        ("5,000 nodes", cluster(5000)),
        ("5,000 nodes a third full", idle),
        ("The same without scale-down", Workload { skip_scale_down: true, ..idle }),
        ("5,000 nodes two thirds full", Workload { pods_per_node: 20, ..idle }),
        ("The same with consolidation on", Workload { pods_per_node: 20, consolidate: true, ..idle }),
        ("1,000 pods that all differ", Workload { pending: 1000, ..burst }),
        ("10,000 pods that all differ", burst),
        ("The 10,000 with one zone spread", Workload { rules: Rules::AllSpread, ..burst }),
        ("The 10,000, all avoiding each other", Workload { rules: Rules::AllApart, ..burst }),
        ("The 10,000 on 500 groups", Workload { groups: 500, ..burst }),
        ("The 10,000, refused by 500 groups", Workload { groups: 500, too_large: true, ..burst }),
    ];
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("| Snapshot | MiB | Request, ms | Bare serde_json pass, ms | Peak MiB |\n| --- | --- | --- | --- | --- |");
    for (name, workload) in workloads.iter().filter(|(name, _)| name.contains(&word)) {
        alone(name, &workload.snapshot())?;
    }
    for (name, nodes, clients) in [("100 nodes at once", 100, 50), ("5,000 nodes at once", 5000, 10)] {
        if name.contains(&word) {
            together(name, &cluster(nodes).snapshot(), clients)?;
        }
    }
    Ok(())
}
