//! Calls to the server. Nothing is retried.

use std::error::Error;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use prost::Message;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Code, ConnectError, Request, Status};
use tonic_prost::ProstCodec;

use super::config::{Config, Credentials};
use crate::cloud::error::{CallError, ErrorClass};

const SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

pub struct Client {
    config: Config,
    connection: Mutex<(Channel, Option<Credentials>)>,
}

impl Client {
    /// It connects at the first call, since the server may start later.
    pub fn new(config: Config) -> Result<Self> {
        let credentials = config.credentials()?;
        let channel = config.endpoint(credentials.as_ref())?.connect_lazy();
        Ok(Self { config, connection: Mutex::new((channel, credentials)) })
    }

    /// Takes up certificates that have been renewed.
    pub fn reload_credentials(&self) -> Result<()> {
        let credentials = self.config.credentials()?;
        if credentials != self.connection().1 {
            *self.connection() = (self.config.endpoint(credentials.as_ref())?.connect_lazy(), credentials);
        }
        Ok(())
    }

    pub async fn call<Answer: Message + Default + 'static>(
        &self,
        method: &'static str,
        message: impl Message + 'static,
    ) -> Result<Answer, CallError> {
        let mut grpc = Grpc::new(self.connection().0.clone());
        let mut request = Request::new(message);
        request.set_timeout(self.config.timeout);
        let exchange = async {
            let path = format!("/{SERVICE}/{method}").parse().map_err(|error| Status::from_error(Box::new(error)))?;
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            grpc.unary(request, path, ProstCodec::default()).await
        };
        match timeout(self.config.timeout, exchange).await {
            Ok(answer) => answer.map(tonic::Response::into_inner).map_err(|status| error_of(method, &status)),
            Err(late) => Err(CallError::unanswered(method, late)),
        }
    }

    /// `None` if the server does not have the method.
    pub async fn call_optional<Answer: Message + Default + 'static>(
        &self,
        method: &'static str,
        message: impl Message + 'static,
    ) -> Result<Option<Answer>, CallError> {
        match self.call(method, message).await {
            Err(error) if error.code == name_of(Code::Unimplemented) => Ok(None),
            answer => answer.map(Some),
        }
    }

    fn connection(&self) -> MutexGuard<'_, (Channel, Option<Credentials>)> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn name_of(code: Code) -> String {
    format!("{code:?}")
}

/// Most servers give every error the code `Unknown` or `Internal`. What counts is whether their handler has ended.
fn error_of(method: &'static str, status: &Status) -> CallError {
    let causes: Vec<_> = std::iter::successors(status.source(), |cause| (*cause).source()).collect();
    // tonic makes a status up for an answer that has none, as a proxy's may.
    let is_the_servers_word = causes.is_empty() && !status.message().contains("grpc-status");
    let class = match status.code() {
        _ if causes.iter().any(|cause| cause.is::<ConnectError>()) => ErrorClass::Unavailable,
        _ if !is_the_servers_word => ErrorClass::Unknown,
        // A proxy has given up, or the server has stopped waiting for its cloud.
        Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled => ErrorClass::Unknown,
        Code::PermissionDenied | Code::Unauthenticated => ErrorClass::Denied,
        _ => ErrorClass::Refused,
    };
    let message = causes.last().map_or(status.message().into(), ToString::to_string);
    CallError { action: method, code: name_of(status.code()), message: format!("{message:.500}"), class }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn only_the_servers_own_no_rules_out_that_a_write_lands() {
        let broken = || Box::new(io::Error::from(io::ErrorKind::ConnectionReset));
        let cases = [
            (Status::unknown("size increase too large"), ErrorClass::Refused),
            (Status::internal("no stock"), ErrorClass::Refused),
            (Status::permission_denied("no"), ErrorClass::Denied),
            (Status::from_error(Box::new(ConnectError(broken()))), ErrorClass::Unavailable),
            (Status::from_error(broken()), ErrorClass::Unknown),
            (Status::unavailable("upstream reset"), ErrorClass::Unknown),
            (Status::deadline_exceeded("the cloud is slow"), ErrorClass::Unknown),
        ];
        for (status, class) in cases {
            assert_eq!(error_of("NodeGroupIncreaseSize", &status).class, class, "{status:?}");
        }
    }
}
