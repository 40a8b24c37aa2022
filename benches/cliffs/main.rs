//! Stretches one dimension of a snapshot at a time, and times a request at a tenth of the size and at all of it.
//!
//! `cargo bench --bench cliffs` runs all rows; with `-- WORD...`, those whose name has one of the words. With `KEEP=FOLDER`
//! it also saves the larger snapshots, for a profiler.

mod demand;
mod groups;
mod objects;
mod pods;
#[path = "../service.rs"]
mod service;
mod topology;
mod volumes;

use anyhow::Result;
use serde_json::Value;
use service::Service;

/// A name, the larger size, and the snapshot for a size.
pub type Row = (&'static str, usize, fn(usize) -> Value);

/// The milliseconds, with the status unless that is 200, and the peak memory.
fn measure(body: &str) -> Result<(String, u64)> {
    let service = Service::start()?;
    let outcome = match service.request("POST /v1/plan", body) {
        Ok((200, took)) => took.as_millis().to_string(),
        Ok((status, took)) => format!("{} ({status})", took.as_millis()),
        Err(_) => "no answer".into(),
    };
    Ok((outcome, service.peak_mebibytes()?))
}

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let rows = [topology::ROWS, pods::ROWS, volumes::ROWS, groups::ROWS, demand::ROWS].concat();
    println!("| Snapshot | Size | At a tenth, ms | At that size, ms | Peak MiB |\n| --- | --- | --- | --- | --- |");
    for (name, size, snapshot) in rows {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            let (small, _) = measure(&snapshot(size / 10).to_string())?;
            let body = snapshot(size).to_string();
            if let Ok(folder) = std::env::var("KEEP") {
                std::fs::write(format!("{folder}/{}.json", name.replace([' ', ','], "-")), &body)?;
            }
            let (large, peak) = measure(&body)?;
            println!("| {name} | {size} | {small} | {large} | {peak} |");
        }
    }
    Ok(())
}
