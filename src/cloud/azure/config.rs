//! Cluster Autoscaler's variables and cloud config for Azure. A variable that is not blank beats the file.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use crate::cloud::environment::{metadata, read_text, variable};
use crate::model::go::parse_go_bool;

pub struct Config {
    pub subscription: String,
    pub resource_group: String,
    /// The AKS cluster's resource ID, if the settings name it.
    pub cluster: Option<String>,
    pub force_delete: bool,
    pub endpoints: Endpoints,
    pub identity: Identity,
}

pub struct Endpoints {
    pub resource_manager: String,
    pub login: String,
    pub audience: String,
    pub prices: Option<String>,
}

pub enum Identity {
    Workload {
        tenant: String,
        client: String,
        token_file: String,
    },
    /// With its client ID or resource ID, unless it is the machine's own.
    Managed(Option<String>),
    Secret {
        tenant: String,
        client: String,
        secret: String,
    },
}

/// A JSON object whose keys are in lower case.
#[derive(Default)]
struct Settings(Map<String, Value>);

impl Settings {
    fn read(path: &Path) -> Result<Self> {
        // The parser's own message could quote the secret.
        let object: Map<String, Value> = serde_json::from_str(&read_text(path)?).map_err(|error| {
            anyhow!("{} is not a JSON object: see line {}, column {}", path.display(), error.line(), error.column())
        })?;
        Ok(Self(object.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect()))
    }

    fn text(&self, variables: &[&str], key: &str) -> Option<String> {
        let in_file = || match self.0.get(&key.to_lowercase())? {
            Value::Bool(switch) => Some(switch.to_string()),
            other => other.as_str().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
        };
        variables.iter().find_map(|name| variable(name)).or_else(in_file)
    }

    fn required(&self, variables: &[&str], key: &str) -> Result<String> {
        self.text(variables, key)
            .with_context(|| format!("set {}, or {key} in the file of --cloud-config", variables.join(" or ")))
    }

    fn switch(&self, name: &str, key: &str) -> Result<bool> {
        let value = self.text(&[name], key).map_or(Ok(false), |text| parse_go_bool(&text));
        value.map_err(|_| anyhow!("{name}, or {key} in the file of --cloud-config, is neither true nor false"))
    }
}

impl Config {
    pub async fn load(file: Option<&Path>) -> Result<Self> {
        let settings = file.map(Settings::read).transpose()?.unwrap_or_default();
        if let Some(kind) =
            settings.text(&["ARM_VM_TYPE"], "vmType").filter(|it| !it.to_lowercase().starts_with("vmss"))
        {
            bail!("ARM_VM_TYPE or vmType is {kind:?}, but only scale sets (vmss) are supported");
        }
        let resource_group = settings.required(&["ARM_RESOURCE_GROUP"], "resourceGroup")?;
        let identity = identity(&settings)?;
        let subscription = match settings.required(&["ARM_SUBSCRIPTION_ID"], "subscriptionId") {
            Ok(subscription) => subscription,
            Err(unset) => own_subscription().await.context(unset)?,
        };
        let cluster_group = settings.text(&["ARM_CLUSTER_RESOURCE_GROUP"], "clusterResourceGroup");
        let cluster = cluster_group.zip(settings.text(&["CLUSTER_NAME"], "clusterName")).map(|(group, name)| {
            let group = format!("/subscriptions/{subscription}/resourceGroups/{group}");
            format!("{group}/providers/Microsoft.ContainerService/managedClusters/{name}")
        });
        Ok(Self {
            subscription,
            resource_group,
            cluster,
            force_delete: settings.switch("AZURE_ENABLE_FORCE_DELETE", "enableForceDelete")?,
            endpoints: endpoints(&settings.text(&["ARM_CLOUD"], "cloud").unwrap_or_default())?,
            identity,
        })
    }
}

async fn own_subscription() -> Result<String> {
    let host = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST").unwrap_or_else(|| "http://169.254.169.254".into());
    let path = "metadata/instance/compute/subscriptionId?api-version=2021-02-01&format=text";
    metadata(&format!("{}/{path}", host.trim_end_matches('/')), ("Metadata", "true")).await
}

fn identity(settings: &Settings) -> Result<Identity> {
    let tenant = || settings.required(&["AZURE_TENANT_ID", "ARM_TENANT_ID"], "tenantId");
    let client = || settings.required(&["AZURE_CLIENT_ID", "ARM_CLIENT_ID"], "aadClientId");
    if let Some(token_file) = settings.text(&["AZURE_FEDERATED_TOKEN_FILE"], "aadFederatedTokenFile") {
        Ok(Identity::Workload { tenant: tenant()?, client: client()?, token_file })
    } else if settings.switch("ARM_USE_MANAGED_IDENTITY_EXTENSION", "useManagedIdentityExtension")? {
        Ok(Identity::Managed(settings.text(&["ARM_USER_ASSIGNED_IDENTITY_ID"], "userAssignedIdentityID")))
    } else if let Some(secret) = settings.text(&["ARM_CLIENT_SECRET", "AZURE_CLIENT_SECRET"], "aadClientSecret") {
        Ok(Identity::Secret { tenant: tenant()?, client: client()?, secret })
    } else if settings.text(&["ARM_CLIENT_CERT_PATH"], "aadClientCertPath").is_some() {
        bail!("a client certificate is not supported: use workload identity, a managed identity or a secret")
    } else {
        bail!(
            "no Azure credentials are set. For workload identity, label the pod azure.workload.identity/use=true, so that \
             it gets AZURE_FEDERATED_TOKEN_FILE. Or set ARM_USE_MANAGED_IDENTITY_EXTENSION=true, or ARM_CLIENT_SECRET"
        )
    }
}

fn endpoints(cloud: &str) -> Result<Endpoints> {
    let known = |manager: &str, login: &str, prices: Option<&str>| Endpoints {
        resource_manager: format!("https://{manager}"),
        login: format!("https://{login}"),
        audience: format!("https://{manager}"),
        prices: prices.map(String::from),
    };
    let public_prices = Some("https://prices.azure.com");
    let mut endpoints = match cloud.to_lowercase().as_str() {
        "" | "azurepubliccloud" | "azurecloud" => {
            known("management.azure.com", "login.microsoftonline.com", public_prices)
        }
        "azureusgovernment" | "azureusgovernmentcloud" => {
            known("management.usgovcloudapi.net", "login.microsoftonline.us", public_prices)
        }
        "azurechinacloud" => known("management.chinacloudapi.cn", "login.chinacloudapi.cn", None),
        "azurestackcloud" => {
            let path =
                variable("AZURE_ENVIRONMENT_FILEPATH").context("AzureStackCloud needs AZURE_ENVIRONMENT_FILEPATH")?;
            let file = Settings::read(path.as_ref())?;
            let get = |key| file.text(&[], key).with_context(|| format!("{path} has no {key}"));
            Endpoints {
                resource_manager: get("resourceManagerEndpoint")?,
                login: get("activeDirectoryEndpoint")?,
                audience: get("tokenAudience")?,
                prices: None,
            }
        }
        _ => bail!(
            "ARM_CLOUD or cloud is {cloud:?}; expected AzurePublicCloud, AzureUSGovernment, AzureChinaCloud or AzureStackCloud"
        ),
    };
    endpoints.login = variable("AZURE_AUTHORITY_HOST").unwrap_or(endpoints.login);
    endpoints.prices = variable("AZURE_RETAIL_PRICES_ENDPOINT").or(endpoints.prices);
    Ok(endpoints)
}
