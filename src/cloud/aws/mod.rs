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

use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_autoscaling::error::{DisplayErrorContext, ProvideErrorMetadata, SdkError};
use aws_sdk_autoscaling::types::AutoScalingGroup;
use futures::StreamExt;

pub use discovery::Discovery;

use super::{
    CloudGroup, Discovered, Permit, Provider, Rights, Target, WriteError, check_resize, check_terminate,
    failed_to_connect,
};
use crate::model::MINUTE;
use describe::Details;

/// Groups whose details are read at once.
const CONCURRENCY: usize = 16;
/// Auto Scaling refuses a request whose signature is older, as `RequestExpired`.
const SIGNATURE_LIFETIME: i64 = 15 * MINUTE;

pub struct Aws {
    discovery: Discovery,
    reader: aws_sdk_autoscaling::Client,
    /// Without retries: a repeated terminate could decrement twice, and a late resize could undo a newer one.
    writer: aws_sdk_autoscaling::Client,
    eks: aws_sdk_eks::Client,
    query: query::Query,
    details: Details,
    simulator: rights::Simulator,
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
            simulator: rights::Simulator::default(),
        })
    }

    /// The last read before a write. It also shows that the group is still one of ours.
    async fn read_again(&self, name: &str) -> Result<(AutoScalingGroup, CloudGroup), WriteError> {
        let found = self
            .discovery
            .named(&self.reader, name)
            .await
            .map_err(|error| WriteError::Unavailable(format!("{error:#}")))?;
        let asg = found.ok_or_else(|| WriteError::Stale("the group is gone, or no longer discovered".into()))?;
        match group::outline(&asg, self.discovery.bounds(name)) {
            CloudGroup { paused: Some(why), .. } => Err(WriteError::Stale(why.to_string())),
            group => Ok((asg, group)),
        }
    }

    /// The last read before a terminate.
    async fn read_with_status(&self, name: &str) -> Result<(AutoScalingGroup, CloudGroup), WriteError> {
        let (asg, mut group) = self.read_again(name).await?;
        if let Ok(Some(managed)) = self.managed_group(&asg, Duration::ZERO).await {
            group::block_while_updating(&managed, &mut group.spec);
        }
        Ok((asg, group))
    }
}

#[async_trait]
impl Provider for Aws {
    async fn groups(&self, patience: Duration) -> Result<Discovered> {
        let found = self.discovery.all(&self.reader).await.context("cannot list the Auto Scaling groups")?;
        let missing = self.discovery.missing(&found);
        let described = futures::stream::iter(found).map(|asg| self.describe(asg, patience));
        let mut groups: Vec<_> = described.buffer_unordered(CONCURRENCY).collect().await;
        groups.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        Ok(Discovered { groups, missing })
    }

    async fn resize(&self, group: &str, from: i64, to: i64, permit: &dyn Permit) -> Result<(), WriteError> {
        check_resize(&self.read_again(group).await?.1, from, to)?;
        let size = i32::try_from(to).map_err(|error| WriteError::Stale(error.to_string()))?;
        let request = self.writer.set_desired_capacity().auto_scaling_group_name(group).desired_capacity(size);
        permit.check().await?;
        request.honor_cooldown(false).send().await.map(drop).map_err(write_error)
    }

    async fn can_terminate(&self, group: &str, instance: &str) -> Result<(), WriteError> {
        let (asg, group) = self.read_with_status(group).await?;
        check_terminate(&group.spec, instance, Target::Decrement)?;
        if self.simulator.denies_terminate(self, &asg).await {
            let message = format!("IAM's policy simulator denies {} on the group", rights::TERMINATE);
            return Err(WriteError::Refused { code: "AccessDenied".into(), message });
        }
        Ok(())
    }

    async fn terminate(
        &self,
        group: &str,
        instance: &str,
        target: Target,
        permit: &dyn Permit,
    ) -> Result<(), WriteError> {
        if !check_terminate(&self.read_with_status(group).await?.1.spec, instance, target)? {
            return Ok(());
        }
        let request = self.writer.terminate_instance_in_auto_scaling_group().instance_id(self.machine_id(instance));
        permit.check().await?;
        match request.should_decrement_desired_capacity(target == Target::Decrement).send().await.map_err(write_error) {
            Err(WriteError::Refused { message, .. }) if message.contains("No managed instance found") => Ok(()),
            Err(WriteError::Refused { message, .. }) if message.contains("min size") => Err(WriteError::Stale(message)),
            result => result.map(drop),
        }
    }

    fn write_lifetime(&self) -> i64 {
        SIGNATURE_LIFETIME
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

    fn of<E: ProvideErrorMetadata + Error + 'static>(action: &'static str, error: &SdkError<E>) -> Self {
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

fn write_error<E: ProvideErrorMetadata + Error + 'static>(error: SdkError<E>) -> WriteError {
    let was_turned_away = error.raw_response().is_some_and(|answer| answer.status().is_client_error());
    // An error without a code may be a proxy's, which gave up while AWS is still at work.
    let is_from_aws = error.code().is_some();
    let lacks_credentials =
        std::iter::successors(error.source(), |it| (*it).source()).any(|it| it.is::<CredentialsError>());
    let was_never_sent =
        matches!(error, SdkError::ConstructionFailure(_)) || lacks_credentials || failed_to_connect(&error);
    let CallError { code, message, is_final, .. } = CallError::of("", &error);
    let words = format!("{code}: {message}");
    if is_final {
        WriteError::Refused { code, message }
    } else if was_turned_away || was_never_sent {
        WriteError::Unavailable(words)
    } else if is_from_aws {
        WriteError::Failed(words)
    } else {
        WriteError::Unknown(words)
    }
}
