//! Tokens for Resource Manager, from the one credential that is configured.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use azure_core::cloud::{CloudConfiguration, CustomConfiguration};
use azure_core::credentials::TokenCredential;
use azure_core::http::ClientOptions;
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};

use super::config::{Endpoints, Identity};
use crate::cloud::rest::Credentials;

pub struct Login {
    credential: Arc<dyn TokenCredential>,
    scope: String,
}

impl Login {
    pub fn new(identity: Identity, endpoints: &Endpoints) -> Result<Self> {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host.clone_from(&endpoints.login);
        let client_options =
            ClientOptions { cloud: Some(Arc::new(CloudConfiguration::Custom(cloud))), ..ClientOptions::default() };
        let credential: Arc<dyn TokenCredential> = match identity {
            Identity::Workload { tenant, client, token_file } => {
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options },
                    client_id: Some(client),
                    tenant_id: Some(tenant),
                    token_file_path: Some(token_file.into()),
                }))?
            }
            Identity::Managed(id) => {
                let user_assigned_id = id.map(|id| match id.to_lowercase().contains("/subscriptions/") {
                    true => UserAssignedId::ResourceId(id),
                    false => UserAssignedId::ClientId(id),
                });
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id,
                    client_options,
                }))?
            }
            Identity::Secret { tenant, client, secret } => {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(&tenant, client, secret.into(), Some(options))?
            }
        };
        Ok(Self { credential, scope: format!("{}/.default", endpoints.audience) })
    }
}

#[async_trait]
impl Credentials for Login {
    async fn token(&self) -> Result<String> {
        let token = self.credential.get_token(&[&self.scope], None).await;
        // Its message has its causes already.
        Ok(token.map_err(|error| anyhow::anyhow!("{error}"))?.token.secret().to_owned())
    }
}
