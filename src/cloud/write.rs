//! The sequence of every write to a cloud: read the group, check the change, ask the permit, write.

use async_trait::async_trait;

use super::{Change, Checked, LiveGroup, Provider, WriteError, Written};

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
    for _ in 0..TRIES {
        let live = read_live(provider, group, change).await?;
        let Some(checked) = Checked::new(change, live.group())? else { return Ok(()) };
        permit.check().await?;
        let written = if live.needs_preparation(checked) {
            prepare_and_write(&*live, checked, permit).await
        } else {
            live.write(checked).await
        };
        if written? == Written::Done {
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

async fn prepare_and_write(
    live: &dyn LiveGroup,
    change: Checked<'_>,
    permit: &dyn Permit,
) -> Result<Written, WriteError> {
    let steps = async {
        live.prepare(change).await?;
        permit.check().await?;
        live.write(change).await
    };
    let written = steps.await;
    // A preparation that is left behind could steer a later write. But a write that may have landed needs it.
    if !matches!(written, Ok(Written::Done) | Err(WriteError::Failed(_) | WriteError::Unknown(_))) {
        live.undo_preparation(change).await?;
    }
    written
}
