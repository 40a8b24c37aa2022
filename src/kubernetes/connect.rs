//! Makes a client for an API server, which reads its credentials again when they stop working.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::http::{Request, Response, StatusCode};
use kube::client::{AuthError, Body};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tokio::sync::Mutex;
use tokio::time::Instant;

/// While requests keep failing, the credentials are read this often.
const RELOAD_GAP: Duration = Duration::from_secs(3);

/// Without a file: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Client> {
    let client = load(kubeconfig).await?;
    let namespace = client.default_namespace().to_owned();
    let connection = Arc::new(Connection {
        kubeconfig: kubeconfig.map(Path::to_owned),
        current: Mutex::new(Loaded { client, at: Instant::now() }),
    });
    let service = tower::service_fn(move |request| {
        let connection = connection.clone();
        async move { connection.send(request).await }
    });
    Ok(Client::new(service, namespace))
}

struct Connection {
    kubeconfig: Option<PathBuf>,
    current: Mutex<Loaded>,
}

struct Loaded {
    client: Client,
    at: Instant,
}

impl Connection {
    /// The request that fails is not sent again. Its sender knows whether that would be safe.
    async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let client = self.current.lock().await.client.clone();
        let result = client.send(request).await;
        // A replaced token shows as 401. A replaced certificate, authority or address shows as no answer at all.
        if !result.as_ref().is_ok_and(|response| response.status() != StatusCode::UNAUTHORIZED) {
            self.reload().await;
        }
        result.map_err(without_secrets)
    }

    async fn reload(&self) {
        let mut current = self.current.lock().await;
        if current.at.elapsed() >= RELOAD_GAP {
            current.at = Instant::now();
            match load(self.kubeconfig.as_deref()).await {
                Ok(client) => current.client = client,
                Err(error) => tracing::warn!("cannot read the Kubernetes credentials again: {error:#}"),
            }
        }
    }
}

async fn load(kubeconfig: Option<&Path>) -> Result<Client> {
    let file = match kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    };
    let mut config = match (file, kubeconfig) {
        // The parser's own message quotes the file, which holds credentials.
        (Err(KubeconfigError::Parse(error)), _) => {
            let line = error.location().map(|place| format!(" at line {}", place.line())).unwrap_or_default();
            return Err(anyhow!("the kubeconfig is not valid{line}"));
        }
        (file, Some(path)) => {
            let file = file.with_context(|| format!("cannot read {}", path.display()))?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
        }
        (_, None) => Config::infer().await.context("found no Kubernetes cluster; pass --kubeconfig")?,
    };
    // A hidden retry could land after the Lease was lost, and would take a budget's 429 for overload.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    Client::try_from(config).map_err(without_secrets).context("cannot make a Kubernetes client")
}

/// kube's error about a credentials plugin quotes the plugin's output, which can hold a token.
fn without_secrets(error: kube::Error) -> kube::Error {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    match causes.find_map(|cause| cause.downcast_ref()) {
        Some(AuthError::AuthExecRun { .. } | AuthError::AuthExecParse(_)) => {
            kube::Error::Service("the kubeconfig's exec plugin gave no credentials; run it by hand to see why".into())
        }
        _ => error,
    }
}
