//! What the actuator must remember across a crash, kept in a ConfigMap. See `docs/actuator.md` for the format.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::kubernetes::{ConfigMap, Kubernetes};
use crate::model::api::ActionResult;
use crate::model::migration::journal::{from_format_1, from_format_2};
use crate::model::state::{Writes, stored};
use crate::model::{Text, Time};

pub const NAME: &str = "scaleplan-journal";
const KEY: &str = "journal";
const VERSION: u32 = 3;
/// What the API server allows in a ConfigMap.
const MOST_BYTES: usize = (1 << 20) - KEY.len();

stored! {
    struct Journal {
        version: u32,
        /// The last plan's. Only the service reads it.
        state: Text,
        /// Those that no plan has seen yet.
        results: Vec<ActionResult>,
        /// By group: what was sent to the cloud. With these a group has one write at a time, whatever the service says.
        writes: BTreeMap<Text, Writes>,
    }
}

/// The ConfigMap, as it was last read or written.
pub struct Store {
    saved: Journal,
    /// Without the journal.
    config_map: ConfigMap,
}

impl Store {
    /// A journal that cannot be read is left as it is: acting without it could repeat a write.
    pub async fn load(cluster: &dyn Kubernetes, now: Time) -> Result<(Self, Journal)> {
        let mut config_map = cluster.config_map(NAME).await.context("cannot read the journal")?.unwrap_or_default();
        let journal = match config_map.data.remove(KEY) {
            Some(text) => parse(&text, now).with_context(|| format!("cannot use the journal in ConfigMap {NAME}"))?,
            None => Journal { version: VERSION, ..Journal::default() },
        };
        Ok((Self { saved: journal.clone(), config_map }, journal))
    }

    /// Fails if anyone else has written it since. After a failure the store must be loaded again.
    pub async fn save(&mut self, cluster: &dyn Kubernetes, journal: Journal) -> Result<()> {
        if journal != self.saved {
            let mut config_map = self.config_map.clone();
            config_map.data.insert(KEY.into(), encode(&journal)?);
            let version = cluster.save_config_map(NAME, &config_map).await.context("cannot write the journal")?;
            self.config_map.version = Some(version);
            self.saved = journal;
        }
        Ok(())
    }
}

/// A journal that is too large is saved with only its writes, since a failed save stops all writes.
fn encode(journal: &Journal) -> Result<String> {
    let whole = serde_json::to_string(journal)?;
    if whole.len() <= MOST_BYTES {
        return Ok(whole);
    }
    tracing::warn!("the journal is too large for its ConfigMap, so a restart would start its timers anew");
    Ok(serde_json::to_string(&Journal { version: VERSION, writes: journal.writes.clone(), ..Journal::default() })?)
}

fn parse(text: &str, now: Time) -> Result<Journal> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let state = match serde_json::from_str::<Header>(text)?.version {
        1 => from_format_1(text, now)?,
        2 => from_format_2(text, now)?,
        VERSION => return Ok(serde_json::from_str(text)?),
        other => bail!("it has format {other}, and this release reads only up to {VERSION}; upgrade scaleplan"),
    };
    let writes = state.groups.iter().map(|(name, group)| (name.clone(), group.writes.clone())).collect();
    Ok(Journal { version: VERSION, state: state.encode(), results: Vec::new(), writes })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::state::{Digest, State};

    const FORMAT_1: &str = include_str!("../../tests/fixtures/formats/journal-1.json");
    const FORMAT_2: &str = include_str!("../../tests/fixtures/formats/journal-2.json");
    const FORMAT_3: &str = include_str!("../../tests/fixtures/formats/journal-3.json");
    const NOW: Time = Time::from_unix_millis(1_767_607_200_000);

    fn at(time: &str) -> String {
        format!("2026-01-05T{time}Z")
    }

    fn write(change: Value, life: &str, time: &str) -> Value {
        json!({"id": "", "change": change, "askedAt": at(time), "life": life, "since": at(time)})
    }

    fn terminate(keeps_target: bool) -> Value {
        json!({"terminate": {"instance": "aws:///us-east-1a/i-1", "from": 3, "keepsTarget": keeps_target, "hasNode": true}})
    }

    fn resize() -> Value {
        json!({"resize": {"from": 1, "to": 3}})
    }

    /// The state, whose writes must be the journal's own too.
    fn opened(text: &str) -> Value {
        let journal = parse(text, NOW).unwrap();
        let state = State::decode(&journal.state).unwrap();
        assert_eq!(journal.writes["spot"], state.groups["spot"].writes);
        json!(state)
    }

    /// What the two samples have in common.
    fn common(writes: Value) -> Value {
        let failure =
            json!({"code": "OutOfCapacity", "message": "no Spot capacity available", "at": at("09:57:20"), "count": 2});
        let seen = json!({"47fc433de986": 1_767_607_060_000_i64});
        let group = json!({
            "target": 3, "writes": writes, "unfilledSince": at("09:57:00"), "scaledUpAt": at("09:57:00"),
            "failure": failure, "givenUpAt": at("09:57:20"), "booting": seen, "late": seen,
        });
        json!({"groups": {"spot": group}, "unneededSince": {"c346d3879a21": 1_767_606_600_000_i64}, "removalsPausedUntil": at("10:01:00")})
    }

    #[test]
    fn format_1_opens_whole() {
        let writes = json!([write(terminate(false), "done", "09:56:30"), write(resize(), "shown", "09:57:00")]);
        assert_eq!(opened(FORMAT_1), common(writes));
    }

    #[test]
    fn format_2_opens_whole() {
        let stored: Value = serde_json::from_str(FORMAT_2).unwrap();
        let mut expected = common(json!([
            write(terminate(true), "done", "09:54:30"),
            write(resize(), "masked", "09:56:00"),
            write(resize(), "shown", "09:57:00"),
        ]));
        for field in ["joinFailedAt", "denial"] {
            expected["groups"]["spot"][field] = stored["groups"]["spot"][field].clone();
        }
        expected["groups"]["spot"]["lost"] =
            json!({Digest::of("aws:///us-east-1a/i-0").to_string(): NOW.unix_millis()});
        expected["returnedPods"] = json!(Digest::of("shop/pinned-5d9-x2k"));
        expected["boughtInVain"] = stored["boughtInVain"].clone();
        expected["boughtInVain"][0].as_object_mut().unwrap().remove("fingerprints");
        expected["unneededSince"][Digest::of("node-4").to_string()] = json!(1_767_606_000_000_i64);
        expected["disruptions"] = json!([
            {
                "old": ["node-4"], "new": [{"nodeGroup": "spot", "count": 1}], "hourlySaving": 0.25, "evictions": 7,
                "beganAt": at("09:57:00"), "movedAt": at("09:59:00"),
            },
            {"old": ["node-5"], "failures": 1, "stage": {"failed": {"until": at("10:20:00"), "why": "its drain was given back"}}},
        ]);
        assert_eq!(opened(FORMAT_2), expected);
    }

    #[test]
    fn format_3_opens_whole() {
        assert_eq!(json!(parse(FORMAT_3, NOW).unwrap()), serde_json::from_str::<Value>(FORMAT_3).unwrap());
    }

    #[test]
    fn one_that_is_too_large_is_saved_with_its_writes() {
        let journal = Journal { state: "x".repeat(MOST_BYTES).into(), ..parse(FORMAT_3, NOW).unwrap() };
        let saved = parse(&encode(&journal).unwrap(), NOW).unwrap();
        assert!(saved.state.is_empty() && !saved.writes.is_empty() && saved.writes == journal.writes);
    }
}
