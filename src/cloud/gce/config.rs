//! Cluster Autoscaler's cloud config, the metadata server, and the credentials.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use configparser::ini::Ini;
use google_cloud_auth::credentials::{AccessTokenCredentials, Builder};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::discovery::{Place, cluster_id};
use crate::cloud::environment::{metadata, read_text, variable};
use crate::cloud::rest::Credentials;
use crate::model::Text;

const LOGIN_GAP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Config {
    project: Option<String>,
    /// A zone, or a region.
    location: Option<String>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = Ini::new();
        file.read(read_text(path)?).map_err(|error| anyhow!("{} is not an INI file: {error}", path.display()))?;
        let get = |key| file.get("global", key).map(|it| it.trim_matches('"').to_owned()).filter(|it| !it.is_empty());
        if get("token-url").is_some_and(|url| url != "nil") {
            bail!(
                "token-url in {} is not supported: use the metadata server, or GOOGLE_APPLICATION_CREDENTIALS",
                path.display()
            );
        }
        Ok(Self { project: get("project-id"), location: get("local-zone") })
    }

    /// Where discovery looks: this machine's project and zone, unless the file says otherwise.
    pub async fn home(self) -> Result<Place> {
        let project = or_ask(self.project, "project/project-id", "project-id").await?;
        Ok(Place { project, location: or_ask(self.location, "instance/zone", "local-zone").await? })
    }
}

/// The GKE cluster that this machine is a node of. Empty anywhere else.
pub async fn home_cluster() -> Text {
    let attributes =
        tokio::try_join!(ask("instance/attributes/cluster-location"), ask("instance/attributes/cluster-name"));
    attributes.map(|(location, name)| cluster_id(&location, &name)).unwrap_or_default()
}

async fn or_ask(configured: Option<String>, path: &str, key: &str) -> Result<String> {
    match configured {
        Some(value) => Ok(value),
        None => ask(path)
            .await
            .with_context(|| format!("no metadata server answers, so set {key} in the file of --cloud-config")),
    }
}

async fn ask(path: &str) -> Result<String> {
    let host = variable("GCE_METADATA_HOST").unwrap_or_else(|| "metadata.google.internal".into());
    let answer = metadata(&format!("http://{host}/computeMetadata/v1/{path}"), ("Metadata-Flavor", "Google")).await?;
    Ok(answer.rsplit('/').next().unwrap_or_default().into())
}

/// With when they were made.
pub struct Login(Mutex<(AccessTokenCredentials, Instant)>);

impl Login {
    pub fn new() -> Result<Self> {
        Ok(Self(Mutex::new((default_credentials()?, Instant::now()))))
    }
}

fn default_credentials() -> Result<AccessTokenCredentials> {
    let credentials = Builder::default().with_scopes(["https://www.googleapis.com/auth/cloud-platform"]);
    // The library's own message could quote the key.
    credentials.build_access_token_credentials().map_err(|error| {
        let problem = if error.is_loading() { "cannot be read" } else { "is not one of Google's credential files" };
        anyhow!("the file in GOOGLE_APPLICATION_CREDENTIALS {problem}")
    })
}

#[async_trait]
impl Credentials for Login {
    async fn token(&self) -> Result<String> {
        let (credentials, made_at) = &mut *self.0.lock().await;
        let answer = credentials.access_token().await;
        // After a refusal the library never asks again, though a new binding takes minutes to work.
        if answer.as_ref().is_err_and(|error| !error.is_transient()) && made_at.elapsed() >= LOGIN_GAP {
            (*credentials, *made_at) = (default_credentials()?, Instant::now());
            return Ok(credentials.access_token().await?.token);
        }
        Ok(answer?.token)
    }
}
