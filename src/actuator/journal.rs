//! What the actuator must remember across a crash, kept in a ConfigMap. See `docs/actuator.md` for the format.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::cluster::{ConfigMap, Kubernetes};
use crate::model::{Text, Time};

pub const NAME: &str = "scaleplan-journal";
const KEY: &str = "journal";
const VERSION: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

macro_rules! records {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$field_meta])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)* }
    )*};
}

records! {
    struct Journal {
        version: u32,
        groups: BTreeMap<Text, GroupRecord>,
        /// By node.
        unneeded_since: BTreeMap<Text, Time>,
        removals_paused_until: Option<Time>,
    }

    /// Instances are named by their provider IDs.
    struct GroupRecord {
        /// The last target known.
        target: i64,
        /// The last resize, for as long as reads may lag behind it.
        write: Option<Write>,
        /// Since when the target has been unfilled.
        resized_at: Option<Time>,
        scaled_up_at: Option<Time>,
        failure: Option<FailureRecord>,
        /// When the unfilled target was first taken for lost.
        given_up_at: Option<Time>,
        /// When each instance without a Node was first seen.
        booting: BTreeMap<Text, Time>,
        /// Instances that came after `given_up_at`.
        late: BTreeSet<Text>,
        ending: BTreeMap<Text, Ending>,
    }

    struct Write {
        from: i64,
        to: i64,
        at: Time,
        /// A read has shown it.
        seen: bool,
    }

    struct FailureRecord {
        code: Text,
        message: Text,
        at: Time,
        count: u32,
        /// The `resized_at` of the last resize that `count` includes.
        resize: Option<Time>,
    }

    /// A terminate that was about to be sent.
    struct Ending {
        at: Time,
        /// The cloud is known to have taken it.
        accepted: bool,
    }
}

impl GroupRecord {
    /// The count rises once for each resize, however often the cloud retries it.
    pub fn fail(&mut self, code: &str, message: &str, at: Time) {
        let failure = self.failure.get_or_insert_default();
        if failure.count == 0 || failure.resize != self.resized_at || self.resized_at.is_none() {
            failure.count += 1;
        }
        (failure.code, failure.message) = (code.into(), format!("{message:.300}").into());
        (failure.at, failure.resize) = (at, self.resized_at);
    }
}

/// The journal, and what the ConfigMap held when it was last read or written.
pub struct Store {
    pub journal: Journal,
    saved: Journal,
    version: Option<String>,
}

impl Store {
    /// A journal that cannot be read is left as it is: acting without it could repeat a write.
    pub async fn load(cluster: &dyn Kubernetes) -> Result<Self> {
        let ConfigMap { version, data, .. } =
            cluster.config_map(NAME).await.context("cannot read the journal")?.unwrap_or_default();
        let journal = match data.get(KEY) {
            Some(text) => parse(text).with_context(|| format!("cannot use the journal in ConfigMap {NAME}"))?,
            None => Journal { version: VERSION, ..Journal::default() },
        };
        Ok(Self { saved: journal.clone(), journal, version })
    }

    /// Fails if anyone else has written it since. After a failure the store must be loaded again.
    pub async fn save(&mut self, cluster: &dyn Kubernetes) -> Result<()> {
        if self.journal != self.saved {
            let data = BTreeMap::from([(KEY.to_owned(), serde_json::to_string(&self.journal)?)]);
            let config_map = ConfigMap { version: self.version.clone(), data, ..ConfigMap::default() };
            self.version = Some(cluster.save_config_map(NAME, &config_map).await.context("cannot write the journal")?);
            self.saved.clone_from(&self.journal);
        }
        Ok(())
    }
}

fn parse(text: &str) -> Result<Journal> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    match serde_json::from_str::<Header>(text)?.version {
        VERSION => Ok(serde_json::from_str(text)?),
        other => bail!("it has format {other}, and this release reads only {VERSION}; upgrade scaleplan"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let text = include_str!("../../tests/fixtures/formats/journal-1.json");
        let written = serde_json::to_value(parse(text).unwrap()).unwrap();
        assert_eq!(written, serde_json::from_str::<serde_json::Value>(text).unwrap());
    }

    #[test]
    fn a_newer_format_is_not_guessed_at() {
        assert!(parse(r#"{"version": 2, "groups": []}"#).unwrap_err().to_string().contains("format 2"));
    }

    #[test]
    fn failures_count_resizes_not_retries() {
        let mut record = GroupRecord::default();
        for (resize, count) in [(1, 1), (1, 1), (2, 2)] {
            record.resized_at = Some(Time::from_unix_millis(resize));
            record.fail("OutOfCapacity", "", Time::now());
            assert_eq!(record.failure.as_ref().unwrap().count, count);
        }
    }
}
