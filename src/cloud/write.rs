//! The sequence of every write to a cloud: read the group, check the change, ask the permit, write.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Change, Checked, LiveGroup, Provider, WorkLeft, WriteError, Written};

/// Controllers can write to a group often, and each of their writes is a conflict for ours.
const TRIES: usize = 4;

/// Asked at the last moment before a write.
#[async_trait]
pub trait Permit: Sync {
    async fn check(&self) -> Result<(), WriteError>;
}

/// Ending an instance that is ending already is a success. A write that may have been applied is never repeated.
pub async fn write(
    provider: &dyn Provider,
    group: &str,
    change: Change<'_>,
    permit: &dyn Permit,
) -> Result<(), WriteError> {
    let mut prepared = None;
    let result = try_until_no_conflict(provider, group, change, permit, &mut prepared).await;
    // A preparation that is left behind could steer a later write. But a write that may have landed needs it.
    if let Some(Prepared { live, change }) = prepared
        && !matches!(result, Ok(()) | Err(WriteError::Failed(_) | WriteError::Unknown(_)))
    {
        live.undo_preparation(change).await?;
    }
    result
}

/// The group as it was before the first preparation.
struct Prepared<'a> {
    live: Arc<dyn LiveGroup + 'a>,
    change: Checked<'a>,
}

/// A preparation stays in place between tries: the conflict may be another writer's decrement, which it then guides.
async fn try_until_no_conflict<'a>(
    provider: &'a dyn Provider,
    group: &str,
    change: Change<'a>,
    permit: &dyn Permit,
    prepared: &mut Option<Prepared<'a>>,
) -> Result<(), WriteError> {
    for _ in 0..TRIES {
        let live: Arc<dyn LiveGroup + 'a> = read_live(provider, group, change).await?.into();
        let Some(change) = Checked::new(change, live.group())? else { return Ok(()) };
        let work = live.work_left(change)?;
        if work == WorkLeft::Nothing {
            return Ok(());
        }
        if work == WorkLeft::PrepareAndWrite {
            permit.check().await?;
            prepared.get_or_insert_with(|| Prepared { live: live.clone(), change });
            live.prepare(change).await?;
        }
        permit.check().await?;
        if live.write(change).await? == Written::Done {
            return Ok(());
        }
    }
    Err(WriteError::Unavailable("the group keeps changing".into()))
}

/// Whether [`write()`] would succeed now, as far as that can be known. It changes nothing.
pub async fn rehearse(provider: &dyn Provider, group: &str, change: Change<'_>) -> Result<(), WriteError> {
    let live = read_live(provider, group, change).await?;
    match Checked::new(change, live.group())? {
        Some(checked) => live.rehearse(checked).await,
        None => Ok(()),
    }
}

async fn read_live<'p>(
    provider: &'p dyn Provider,
    group: &str,
    change: Change<'_>,
) -> Result<Box<dyn LiveGroup + 'p>, WriteError> {
    let live =
        provider.read_live(group, change).await.map_err(|error| WriteError::Unavailable(format!("{error:#}")))?;
    live.ok_or_else(|| WriteError::Stale("the group is gone, or no longer discovered".into()))
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::time::Duration;

    use super::*;
    use crate::cloud::{AfterTerminate, CloudGroup, Discovered, Rights};

    /// A provider, its one group and the permit, which answer as they are told and note each call.
    struct Script {
        group: CloudGroup,
        work: WorkLeft,
        answers: Mutex<Vec<Result<Written, WriteError>>>,
        calls: Mutex<Vec<&'static str>>,
    }

    impl Script {
        fn note(&self, call: &'static str) -> Result<(), WriteError> {
            self.calls.lock().unwrap().push(call);
            Ok(())
        }
    }

    #[async_trait]
    impl Provider for Script {
        async fn groups(&self, _: Duration) -> anyhow::Result<Discovered> {
            anyhow::bail!("a write reads only its own group")
        }

        async fn read_live<'p>(&'p self, _: &str, _: Change<'_>) -> anyhow::Result<Option<Box<dyn LiveGroup + 'p>>> {
            Ok(Some(Box::new(self)))
        }

        async fn rights(&self) -> Rights {
            Rights::default()
        }
    }

    #[async_trait]
    impl LiveGroup for &Script {
        fn group(&self) -> &CloudGroup {
            &self.group
        }

        async fn rehearse(&self, _: Checked<'_>) -> Result<(), WriteError> {
            self.note("rehearse")
        }

        fn work_left(&self, _: Checked<'_>) -> Result<WorkLeft, WriteError> {
            Ok(self.work)
        }

        async fn prepare(&self, _: Checked<'_>) -> Result<(), WriteError> {
            self.note("prepare")
        }

        async fn undo_preparation(&self, _: Checked<'_>) -> Result<(), WriteError> {
            self.note("undo")
        }

        async fn write(&self, _: Checked<'_>) -> Result<Written, WriteError> {
            self.note("write")?;
            self.answers.lock().unwrap().remove(0)
        }
    }

    #[async_trait]
    impl Permit for Script {
        async fn check(&self) -> Result<(), WriteError> {
            self.note("permit")
        }
    }

    /// Ends a member in the given state, and returns whether that succeeded, with the calls.
    async fn terminate(state: &str, unusable: &str, work: WorkLeft, answers: &[Result<Written, WriteError>]) -> String {
        let instances = serde_json::json!([{"providerID": "i", "state": state}]);
        let spec = serde_json::json!({"name": "g", "maxSize": 1, "targetSize": 1, "instances": instances});
        let mut group = CloudGroup { spec: serde_json::from_value(spec).unwrap(), ..CloudGroup::default() };
        group.spec.unusable = unusable.into();
        let script = Script { group, work, answers: Mutex::new(answers.to_vec()), calls: Mutex::default() };
        let change = Change::Terminate { instance: "i", node: None, after: AfterTerminate::Shrink };
        let result = write(&script, "g", change, &script).await;
        format!("{}: {}", if result.is_ok() { "done" } else { "failed" }, script.calls.lock().unwrap().join(" "))
    }

    #[tokio::test]
    async fn a_preparation_is_undone_only_once_no_write_can_land() {
        let one_try = "permit prepare permit write";
        let cases = [
            (vec![Ok(Written::Conflict), Ok(Written::Done)], format!("done: {one_try} {one_try}")),
            (vec![Ok(Written::Conflict); TRIES], format!("failed: {} undo", [one_try; TRIES].join(" "))),
            (vec![Err(WriteError::Unavailable(String::new()))], format!("failed: {one_try} undo")),
            (vec![Err(WriteError::Unknown(String::new()))], format!("failed: {one_try}")),
        ];
        for (answers, expected) in cases {
            assert_eq!(terminate("running", "", WorkLeft::PrepareAndWrite, &answers).await, expected);
        }
    }

    #[tokio::test]
    async fn what_is_under_way_already_needs_no_permit_and_no_usable_group() {
        assert_eq!(terminate("running", "", WorkLeft::Nothing, &[]).await, "done: ");
        assert_eq!(terminate("terminating", "being deleted", WorkLeft::Write, &[]).await, "done: ");
        assert_eq!(terminate("running", "being deleted", WorkLeft::Write, &[]).await, "failed: ");
    }
}
