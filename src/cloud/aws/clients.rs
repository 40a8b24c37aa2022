//! The clients for AWS's services, set up by the SDK's usual variables and files.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;

use super::query::Query;

pub struct Clients {
    pub reader: aws_sdk_autoscaling::Client,
    /// Without retries: a repeated terminate could decrement twice, and a late resize could undo a newer one.
    pub writer: aws_sdk_autoscaling::Client,
    pub eks: aws_sdk_eks::Client,
    pub query: Arc<Query>,
}

impl Clients {
    pub async fn connect() -> Result<Self> {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(10));
        let config = aws_config::defaults(aws_config::BehaviorVersion::latest())
            .timeout_config(timeouts.operation_timeout(Duration::from_secs(20)).build())
            .load()
            .await;
        let writer = aws_sdk_autoscaling::config::Builder::from(&config).retry_config(RetryConfig::disabled());
        Ok(Self {
            query: Arc::new(Query::new(&config).await?),
            reader: aws_sdk_autoscaling::Client::new(&config),
            writer: aws_sdk_autoscaling::Client::from_conf(writer.build()),
            eks: aws_sdk_eks::Client::new(&config),
        })
    }
}
