//! Reads Auto Scaling groups, and writes to them.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_sdk_autoscaling::types::AutoScalingGroup;
use futures::StreamExt;
use tokio::sync::Notify;

use super::clients::Clients;
use super::describe::Describer;
use super::interruptions::Interruptions;
use super::refreshes::Refreshes;
use super::rights::{self, RESIZE, Simulator, TERMINATE};
use super::{Discovery, error, group};
use crate::cloud::{
    AfterTerminate, Change, Checked, CloudGroup, Discovered, LiveGroup, Provider, Rights, WriteError, Written,
};
use crate::model::Time;
use crate::model::api::Options;

/// Groups whose details are read at once.
const CONCURRENCY: usize = 16;

pub struct Aws {
    describer: Describer,
    simulator: Simulator,
    interruptions: Option<Interruptions>,
}

impl Aws {
    pub async fn connect(discovery: Discovery, interruption_queue: Option<&str>, options: &Options) -> Result<Self> {
        let clients = Clients::connect().await?;
        Ok(Self {
            interruptions: interruption_queue.map(|queue| Interruptions::new(clients.query.clone(), queue.into())),
            describer: Describer::new(clients, discovery, Refreshes::new(options)),
            simulator: Simulator::default(),
        })
    }
}

#[async_trait]
impl Provider for Aws {
    async fn groups(&self, max_age: Duration) -> Result<Discovered> {
        let Describer { clients, discovery, .. } = &self.describer;
        let began = Time::now();
        let found = discovery.all(&clients.reader).await.context("cannot list the Auto Scaling groups")?;
        let missing = discovery.missing(&found);
        let described = futures::stream::iter(found).map(|asg| self.describer.describe(asg, max_age));
        let mut groups: Vec<_> = described.buffer_unordered(CONCURRENCY).collect().await;
        groups.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        if let Some(interruptions) = &self.interruptions {
            interruptions.mark(&mut groups, began);
        }
        Ok(Discovered { groups, missing, ..Discovered::default() })
    }

    async fn read_live<'p>(&'p self, name: &str, change: Change<'_>) -> Result<Option<Box<dyn LiveGroup + 'p>>> {
        let Describer { clients, discovery, .. } = &self.describer;
        let Some(asg) = discovery.named(&clients.reader, name).await? else { return Ok(None) };
        let mut group = group::outline(&asg, discovery.bounds(name));
        if matches!(change, Change::Terminate { .. })
            && let Ok(Some(managed)) = self.describer.managed_group(&asg, Duration::ZERO).await
        {
            group::block_while_updating(&managed, &mut group.spec);
        }
        Ok(Some(Box::new(LiveAsg { aws: self, asg, group })))
    }

    fn instance_id<'a>(&self, provider_id: &'a str) -> Cow<'a, str> {
        group::instance_id(provider_id).into()
    }

    async fn await_prices(&self) -> bool {
        self.describer.prices.settle().await
    }

    async fn listen(&self, news: &Notify) {
        match &self.interruptions {
            Some(interruptions) => interruptions.listen(news).await,
            None => std::future::pending().await,
        }
    }

    async fn rights(&self) -> Rights {
        let mut rights = rights::check(&self.describer).await;
        if let Some(interruptions) = &self.interruptions {
            interruptions.check(&mut rights).await;
        }
        rights
    }
}

struct LiveAsg<'p> {
    aws: &'p Aws,
    asg: AutoScalingGroup,
    group: CloudGroup,
}

#[async_trait]
impl LiveGroup for LiveAsg<'_> {
    fn group(&self) -> &CloudGroup {
        &self.group
    }

    async fn rehearse(&self, change: Checked<'_>) -> Result<(), WriteError> {
        let query = &self.aws.describer.clients.query;
        if matches!(change.change(), Change::Terminate { .. })
            && self.aws.simulator.denies_terminate(query, &self.asg).await
        {
            let message = format!("IAM's policy simulator denies {TERMINATE} on the group");
            return Err(WriteError::Refused { code: "AccessDenied".into(), message, lacks_right: true });
        }
        Ok(())
    }

    async fn write(&self, change: Checked<'_>) -> Result<Written, WriteError> {
        let writer = &self.aws.describer.clients.writer;
        match change.change() {
            Change::Resize { to, .. } => {
                let size = i32::try_from(to).map_err(|error| WriteError::Stale(error.to_string()))?;
                let request = writer.set_desired_capacity().auto_scaling_group_name(self.group.spec.name.as_str());
                let answer = request.desired_capacity(size).honor_cooldown(false).send().await;
                answer.map_err(|it| error::of_sdk(RESIZE, &it))?;
                Ok(Written::Done)
            }
            Change::Terminate { instance, after, .. } => {
                let request =
                    writer.terminate_instance_in_auto_scaling_group().instance_id(self.aws.instance_id(instance));
                let answer = request.should_decrement_desired_capacity(after == AfterTerminate::Shrink).send().await;
                match answer.map_err(|it| error::of_sdk(TERMINATE, &it)) {
                    Ok(_) => Ok(Written::Done),
                    Err(error) if error.is_final() && error.message.contains("No managed instance found") => {
                        Ok(Written::Done)
                    }
                    Err(error) if error.is_final() && error.message.contains("min size") => {
                        Err(WriteError::Stale(error.message))
                    }
                    Err(error) => Err(error.into()),
                }
            }
        }
    }
}
