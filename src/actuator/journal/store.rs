//! Reads the journal, in any of its formats, from its ConfigMap, and writes it back.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Digest, Journal, Timers, Unanswered};
use crate::kubernetes::{ConfigMap, Kubernetes};
use crate::model::Time;

pub const NAME: &str = "scaleplan-journal";
const KEY: &str = "journal";
const VERSION: u32 = 2;
/// What the API server allows in a ConfigMap.
const MOST_BYTES: usize = (1 << 20) - KEY.len();

/// The journal, and what the ConfigMap held when it was last read or written.
pub struct Store {
    pub journal: Journal,
    saved: Journal,
    /// As it was read or saved last, without the journal.
    config_map: ConfigMap,
}

impl Store {
    /// A journal that cannot be read is left as it is: acting without it could repeat a write.
    pub async fn load(cluster: &dyn Kubernetes) -> Result<Self> {
        let mut config_map = cluster.config_map(NAME).await.context("cannot read the journal")?.unwrap_or_default();
        let journal = match config_map.data.remove(KEY) {
            Some(text) => parse(&text).with_context(|| format!("cannot use the journal in ConfigMap {NAME}"))?,
            None => Journal { version: VERSION, ..Journal::default() },
        };
        Ok(Self { saved: journal.clone(), journal, config_map })
    }

    /// Fails if anyone else has written it since. After a failure the store must be loaded again.
    pub async fn save(&mut self, cluster: &dyn Kubernetes) -> Result<()> {
        if self.journal != self.saved {
            let mut config_map = self.config_map.clone();
            config_map.data.insert(KEY.into(), encode(&self.journal)?);
            let version = cluster.save_config_map(NAME, &config_map).await.context("cannot write the journal")?;
            self.config_map.version = Some(version);
            self.saved.clone_from(&self.journal);
        }
        Ok(())
    }
}

/// A journal that is too large is saved without what no write's safety rests on, since a failed save stops all writes.
fn encode(journal: &Journal) -> Result<String> {
    let whole = serde_json::to_string(journal)?;
    if whole.len() <= MOST_BYTES {
        return Ok(whole);
    }
    tracing::warn!("the journal is too large for its ConfigMap, so a restart would start its timers anew");
    let mut essential = Journal { unneeded_since: Timers::default(), bought_in_vain: Vec::new(), ..journal.clone() };
    essential.consolidation.since = Default::default();
    essential.consolidation.backoffs.clear();
    for record in essential.groups.values_mut() {
        (record.booting, record.found, record.lost, record.late) = Default::default();
        record.failure.iter_mut().for_each(|failure| failure.message = Default::default());
    }
    Ok(serde_json::to_string(&essential)?)
}

fn parse(text: &str) -> Result<Journal> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    match serde_json::from_str::<Header>(text)?.version {
        1 => from_format_1(serde_json::from_str(text)?),
        VERSION => from_format_2(serde_json::from_str(text)?),
        other => bail!("it has format {other}, and this release reads only up to {VERSION}; upgrade scaleplan"),
    }
}

/// An instance whose Node was deleted may be named in `formerNodes`, and then counts as booting too.
fn from_format_2(stored: Value) -> Result<Journal> {
    let mut journal = Journal::deserialize(&stored)?;
    for (name, record) in &mut journal.groups {
        for instance in stored["groups"][name.as_str()]["formerNodes"].as_object().into_iter().flat_map(Map::keys) {
            record.lost.insert(instance, record.booting.get(instance).unwrap_or(Time::UNIX_EPOCH));
            record.booting.remove(instance);
        }
    }
    Ok(journal)
}

/// Format 1 has whole names where format 2 has digests, and does not tell whether a resize was answered.
fn from_format_1(mut stored: Value) -> Result<Journal> {
    let digest_timers = |timers: &mut Value| {
        let named: BTreeMap<String, Time> = serde_json::from_value(timers.take())?;
        serde_json::to_value(named.into_iter().collect::<Timers>()).map(|digested| *timers = digested)
    };
    stored.get_mut("unneededSince").map(digest_timers).transpose()?;
    for group in stored.get_mut("groups").and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut()) {
        group.get_mut("booting").map(digest_timers).transpose()?;
        if let Some(late) = group.get_mut("late") {
            let names: Vec<String> = serde_json::from_value(late.take())?;
            *late = serde_json::to_value(names.iter().map(|name| Digest::of(name)).collect::<Vec<_>>())?;
        }
    }
    let mut journal = Journal { version: VERSION, ..serde_json::from_value(stored)? };
    for record in journal.groups.values_mut() {
        let unseen = record.write.as_ref().filter(|write| !write.seen);
        record.unanswered = unseen.map(|write| Unanswered { size: write.to, at: write.at, repeated: false });
    }
    Ok(journal)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FORMAT_1: &str = include_str!("../../../tests/fixtures/formats/journal-1.json");
    const FORMAT_2: &str = include_str!("../../../tests/fixtures/formats/journal-2.json");

    #[test]
    fn format_1_opens_whole() {
        let millis = |time: &str| time.parse::<Time>().unwrap().unix_millis();
        let mut expected: Value = serde_json::from_str(FORMAT_1).unwrap();
        expected["version"] = json!(2);
        expected["unneededSince"] = json!({"c346d3879a21": millis("2026-01-05T09:50:00Z")});
        expected["groups"]["spot"]["booting"] = json!({"47fc433de986": millis("2026-01-05T09:57:40Z")});
        expected["groups"]["spot"]["late"] = json!(["47fc433de986"]);
        let journal = parse(FORMAT_1).unwrap();
        assert_eq!(serde_json::to_value(&journal).unwrap(), expected);
        assert_eq!(journal.unneeded_since.get("node-7"), "2026-01-05T09:50:00Z".parse().ok());
    }

    #[test]
    fn a_resize_that_format_1_had_not_seen_may_still_land() {
        let journal = parse(&FORMAT_1.replace(r#", "seen": true"#, "")).unwrap();
        assert_eq!(journal.groups["spot"].unanswered.as_ref().map(|resize| resize.size), Some(3));
    }

    #[test]
    fn format_2_opens_whole() {
        let journal = parse(FORMAT_2).unwrap();
        let mut expected: Value = serde_json::from_str(FORMAT_2).unwrap();
        let group = expected["groups"]["spot"].as_object_mut().unwrap();
        let former_nodes = group.remove("formerNodes").unwrap();
        let lost = former_nodes.as_object().unwrap().keys().map(|instance| (instance, Time::UNIX_EPOCH));
        group.insert("lost".into(), json!(lost.collect::<Timers>()));
        assert_eq!(serde_json::to_value(&journal).unwrap(), expected);
        assert_eq!(parse(&encode(&journal).unwrap()).unwrap(), journal);
    }

    #[test]
    fn a_newer_format_is_not_guessed_at() {
        assert!(parse(r#"{"version": 3, "groups": []}"#).unwrap_err().to_string().contains("format 3"));
    }

    /// Each node has the longest name allowed, a time of its own, and came late. Half are unneeded and half booting.
    fn crowded(nodes: i64) -> Journal {
        let mut journal = parse(FORMAT_2).unwrap();
        let sample = journal.groups["spot"].clone();
        for node in 0..nodes {
            let name = format!("{node:n>253}");
            let time = Time::now().plus(node);
            let record = journal.groups.entry(format!("{:g>255}", node % 200).into()).or_insert_with(|| sample.clone());
            record.late.insert(Digest::of(&name));
            if node % 2 == 0 { &mut record.booting } else { &mut journal.unneeded_since }.insert(&name, time);
        }
        journal
    }

    #[test]
    fn fifteen_thousand_nodes_fit_whole() {
        let journal = crowded(15_000);
        let text = encode(&journal).unwrap();
        assert!(text.len() <= MOST_BYTES && parse(&text).unwrap() == journal, "{} bytes", text.len());
    }

    #[test]
    fn a_larger_journal_is_saved_with_its_writes() {
        let journal = crowded(40_000);
        let text = encode(&journal).unwrap();
        let writes = |journal: &Journal| -> Vec<_> {
            journal.groups.values().map(|it| (it.write.clone(), it.unanswered.clone(), it.ending.clone())).collect()
        };
        assert!(text.len() <= MOST_BYTES && writes(&parse(&text).unwrap()) == writes(&journal));
    }
}
