//! Makes the clients that the flags ask for.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::actuator::Flags;
use crate::actuator::flags::CloudProvider;
use crate::cloud::{self, Provider};
use crate::kubernetes;

pub struct Connections {
    pub client: kube::Client,
    /// The cluster that holds the provider's objects, if it has any.
    pub management: kube::Client,
    pub provider: Arc<dyn Provider>,
}

pub async fn connect(flags: &Flags) -> Result<Connections> {
    let client = kubernetes::connect(flags.kubeconfig.as_deref()).await?;
    let management = match &flags.cloud_config {
        _ if flags.cloud_provider != CloudProvider::Clusterapi => client.clone(),
        None if !flags.clusterapi_cloud_config_authoritative => client.clone(),
        file => kubernetes::connect(file.as_deref()).await.context("for the management cluster")?,
    };
    let provider = provider(flags, &management).await?;
    Ok(Connections { client, management, provider })
}

// What is unused or unreachable here depends on the providers that are built in.
#[allow(unused_variables, unreachable_patterns)]
async fn provider(flags: &Flags, management: &kube::Client) -> Result<Arc<dyn Provider>> {
    let filters = &flags.node_group_auto_discovery;
    match flags.cloud_provider {
        #[cfg(feature = "aws")]
        CloudProvider::Aws => {
            let discovery = cloud::aws::Discovery::parse(filters, &flags.nodes)?;
            let mut options = flags.planning.options(&flags.removal);
            flags.consolidation.add_to(&mut options);
            Ok(Arc::new(cloud::aws::Aws::connect(discovery, flags.interruption_queue(), &options).await?))
        }
        #[cfg(feature = "azure")]
        CloudProvider::Azure => {
            let discovery = cloud::azure::Discovery::parse(filters, &flags.nodes)?;
            Ok(Arc::new(cloud::azure::Azure::connect(discovery, flags.cloud_config.as_deref()).await?))
        }
        #[cfg(feature = "gce")]
        CloudProvider::Gce => {
            let discovery = cloud::gce::Discovery::parse(filters, &flags.nodes)?;
            Ok(Arc::new(cloud::gce::Gce::connect(discovery, flags.cloud_config.as_deref(), flags.regional).await?))
        }
        #[cfg(feature = "clusterapi")]
        CloudProvider::Clusterapi => {
            let discovery = cloud::clusterapi::Discovery::parse(filters)?;
            Ok(Arc::new(cloud::clusterapi::ClusterApi::new(management.clone(), discovery)))
        }
        #[cfg(feature = "externalgrpc")]
        CloudProvider::Externalgrpc => {
            let (config, options) = (flags.cloud_config.as_deref(), flags.planning.options(&flags.removal));
            Ok(Arc::new(cloud::externalgrpc::ExternalGrpc::new(config, management.clone(), &options)?))
        }
        other => anyhow::bail!("this program was built without the feature {}", format!("{other:?}").to_lowercase()),
    }
}
