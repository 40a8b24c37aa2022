//! AWS Auto Scaling groups, and the EKS managed node groups on top of them.

mod cache;
mod describe;
mod discovery;
mod ec2;
mod group;
mod machine;
mod query;
mod rights;
mod tags;

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_autoscaling::error::{DisplayErrorContext, ProvideErrorMetadata, SdkError};
use futures::StreamExt;

pub use discovery::Discovery;

use super::{CloudGroup, Permit, Provider, Rights, WriteError, check_permit, check_resize, check_terminate};
use crate::model::NodeGroup;
use describe::Details;

/// Groups whose details are read at once.
const CONCURRENCY: usize = 16;

pub struct Aws {
    discovery: Discovery,
    reader: aws_sdk_autoscaling::Client,
    /// Without retries: a repeated terminate could decrement twice, and a late resize could undo a newer one.
    writer: aws_sdk_autoscaling::Client,
    eks: aws_sdk_eks::Client,
    query: query::Query,
    details: Details,
}

impl Aws {
    pub async fn connect(discovery: Discovery) -> Result<Self> {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(10));
        let config = aws_config::defaults(aws_config::BehaviorVersion::latest())
            .timeout_config(timeouts.operation_timeout(Duration::from_secs(20)).build())
            .load()
            .await;
        let writer = aws_sdk_autoscaling::config::Builder::from(&config).retry_config(RetryConfig::disabled());
        Ok(Self {
            discovery,
            query: query::Query::new(&config).await?,
            reader: aws_sdk_autoscaling::Client::new(&config),
            writer: aws_sdk_autoscaling::Client::from_conf(writer.build()),
            eks: aws_sdk_eks::Client::new(&config),
            details: Details::default(),
        })
    }

    /// The last read before a write. It also shows that the group is still one of ours.
    async fn read_again(
        &self,
        name: &str,
    ) -> Result<(aws_sdk_autoscaling::types::AutoScalingGroup, NodeGroup), WriteError> {
        let found = self
            .discovery
            .named(&self.reader, name)
            .await
            .map_err(|error| WriteError::Unavailable(format!("{error:#}")))?;
        let asg = found.ok_or_else(|| WriteError::Stale("the group is gone, or no longer discovered".into()))?;
        match group::outline(&asg, self.discovery.bounds(name)) {
            CloudGroup { paused: Some(why), .. } => Err(WriteError::Stale(why.to_string())),
            CloudGroup { spec, .. } => Ok((asg, spec)),
        }
    }
}

#[async_trait]
impl Provider for Aws {
    async fn groups(&self, patience: Duration) -> Result<Vec<CloudGroup>> {
        let found = self.discovery.all(&self.reader).await.context("cannot list the Auto Scaling groups")?;
        Ok(futures::stream::iter(found).map(|asg| self.describe(asg, patience)).buffered(CONCURRENCY).collect().await)
    }

    async fn resize(&self, group: &str, from: i64, to: i64, permit: Permit<'_>) -> Result<(), WriteError> {
        check_resize(&self.read_again(group).await?.1, from, to)?;
        let size = i32::try_from(to).map_err(|error| WriteError::Stale(error.to_string()))?;
        let request = self.writer.set_desired_capacity().auto_scaling_group_name(group).desired_capacity(size);
        check_permit(permit)?;
        request.honor_cooldown(false).send().await.map(drop).map_err(write_error)
    }

    async fn terminate(&self, group: &str, instance: &str, permit: Permit<'_>) -> Result<(), WriteError> {
        let (asg, mut spec) = self.read_again(group).await?;
        if let Ok(Some(managed)) = self.managed_group(&asg, Duration::ZERO).await {
            group::block_while_updating(&managed, &mut spec);
        }
        if !check_terminate(&spec, instance)? {
            return Ok(());
        }
        let request = self.writer.terminate_instance_in_auto_scaling_group().instance_id(self.machine_id(instance));
        check_permit(permit)?;
        match request.should_decrement_desired_capacity(true).send().await.map_err(write_error) {
            Err(WriteError::Refused { message, .. }) if message.contains("No managed instance found") => Ok(()),
            result => result.map(drop),
        }
    }

    /// Kubelets differ in how they write the zone, but not the instance ID.
    fn machine_id<'a>(&self, provider_id: &'a str) -> &'a str {
        provider_id.rsplit('/').next().filter(|id| id.starts_with("i-")).unwrap_or(provider_id)
    }

    async fn rights(&self) -> Rights {
        rights::check(self).await
    }
}

/// What AWS answered to a call, or why it did not.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{action}: {code}: {message}")]
struct CallError {
    action: &'static str,
    code: String,
    message: String,
    /// AWS said no, and would again.
    is_final: bool,
}

impl CallError {
    fn answered(action: &'static str, status: u16, code: &str, message: &str) -> Self {
        let is_passing = ["Throttl", "RequestLimitExceeded", "TooManyRequests", "InProgress", "Expired"]
            .iter()
            .any(|it| code.contains(it));
        Self {
            action,
            code: code.into(),
            message: message.into(),
            is_final: (400..500).contains(&status) && status != 429 && !is_passing,
        }
    }

    fn unanswered(action: &'static str, cause: impl std::fmt::Display) -> Self {
        Self { action, code: "NoAnswer".into(), message: format!("{:.300}", cause.to_string()), is_final: false }
    }

    fn of<E: ProvideErrorMetadata + std::error::Error + 'static>(action: &'static str, error: &SdkError<E>) -> Self {
        match (error, error.code()) {
            (SdkError::ServiceError(answer), code) => Self::answered(
                action,
                answer.raw().status().as_u16(),
                code.unwrap_or("Error"),
                error.message().unwrap_or_default(),
            ),
            _ => Self::unanswered(action, DisplayErrorContext(error)),
        }
    }

    fn is_denial(&self) -> bool {
        self.code.starts_with("AccessDenied") || self.code == "UnauthorizedOperation"
    }
}

fn write_error<E: ProvideErrorMetadata + std::error::Error + 'static>(error: SdkError<E>) -> WriteError {
    let was_turned_away = error.raw_response().is_some_and(|answer| answer.status().is_client_error());
    match CallError::of("", &error) {
        CallError { code, message, is_final: true, .. } => WriteError::Refused { code, message },
        CallError { code, message, .. } if was_turned_away => WriteError::Unavailable(format!("{code}: {message}")),
        CallError { code, message, .. } => WriteError::Unknown(format!("{code}: {message}")),
    }
}
