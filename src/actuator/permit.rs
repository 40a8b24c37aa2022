//! What is checked at the last moment before a write to the cloud.

use async_trait::async_trait;

use super::Context;
use super::observe::SENDING;
use crate::cloud::{Permit, WriteError};
use crate::model::{Text, Time};

pub struct WritePermit<'a> {
    pub context: &'a Context,
    pub term: u64,
    pub group: &'a Text,
    pub journalled_at: Time,
}

#[async_trait]
impl Permit for WritePermit<'_> {
    async fn check(&self) -> Result<(), WriteError> {
        if !self.context.has_charge_of(self.term, self.group) {
            Err(WriteError::Stale("the Lease is lost, or scaling is paused".into()))
        } else if self.context.pulse().is_stalled {
            Err(WriteError::Unavailable("the last loop made no plan".into()))
        } else if (self.context.clock)() >= self.journalled_at.plus(SENDING) {
            // The journal would take it for lost while it could still land.
            Err(WriteError::Unavailable("the reads before it took too long".into()))
        } else {
            Ok(())
        }
    }
}
