//! Cluster API: MachineDeployments, standalone MachineSets and MachinePools in a management cluster.

mod discovery;
mod group;
mod objects;
mod template;
mod watch;
mod write;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use kube::Client;

pub use discovery::Discovery;

use super::{Discovered, Permit, Provider, Rights, Target, WriteError};
use crate::kubernetes::rights::Right;
use crate::words::listed;
use group::Inventory;
use objects::{GROUP_KINDS, Object};
use watch::Watches;

/// An API server gives up on a request after this many seconds.
const REQUEST_LIFETIME: i64 = 60;

pub struct ClusterApi {
    /// `cluster.x-k8s.io`, unless a distribution has renamed it. Annotations carry it as their prefix.
    api_group: String,
    discovery: Discovery,
    watches: Watches,
}

impl ClusterApi {
    pub fn new(client: Client, discovery: Discovery) -> Self {
        let setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let api_group = setting("CAPI_GROUP").unwrap_or("cluster.x-k8s.io".into());
        let pinned = setting("CAPI_VERSION").map(|version| (api_group.clone(), version));
        Self { watches: Watches::new(client, discovery.only_namespace(), pinned), api_group, discovery }
    }

    async fn inventory(&self) -> Result<Inventory> {
        let all = |kind| self.watches.objects(&self.api_group, kind);
        let (deployments, sets, pools, machines, clusters) = tokio::try_join!(
            all("MachineDeployment"),
            all("MachineSet"),
            all("MachinePool"),
            all("Machine"),
            all("Cluster")
        )?;
        let (Some(sets), Some(machines)) = (sets, machines) else {
            bail!("the management cluster does not serve {}; is --cloud-config right?", self.api_group);
        };
        let owners = [deployments, pools].into_iter().flatten().flatten().chain(sets).collect();
        Ok(Inventory::new(&self.api_group, owners, machines, clusters.unwrap_or_default()))
    }

    fn is_ours(&self, object: &Object, inventory: &Inventory) -> bool {
        inventory.is_group(object) && self.discovery.includes(object)
    }
}

#[async_trait]
impl Provider for ClusterApi {
    async fn groups(&self, _: Duration) -> Result<Discovered> {
        let inventory = self.inventory().await?;
        let ours: Vec<_> =
            inventory.owners.iter().map(|it| &**it).filter(|object| self.is_ours(object, &inventory)).collect();
        // Another cluster's machines would be added for our pods, and then ended for having no Node here.
        let clusters: BTreeSet<_> =
            ours.iter().map(|it| format!("{}/{}", it.metadata.namespace, it.spec.cluster_name)).collect();
        if clusters.len() > 1 {
            bail!(
                "the groups belong to several clusters ({}); name one in --node-group-auto-discovery=clusterapi:namespace=N,clusterName=C",
                listed(clusters)
            );
        }
        let (mut groups, missing) = (Vec::new(), self.discovery.missing(&ours));
        for object in ours {
            let mut group = inventory.outline(object);
            let infrastructure = self.watches.referenced(object).await;
            template::describe(&self.api_group, object, infrastructure, &mut group.spec);
            groups.push(group);
        }
        groups.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        Ok(Discovered { groups, missing })
    }

    async fn resize(&self, group: &str, from: i64, to: i64, permit: &dyn Permit) -> Result<(), WriteError> {
        self.set_replicas(group, from, to, permit).await
    }

    async fn can_terminate(&self, group: &str, instance: &str) -> Result<(), WriteError> {
        self.rehearse_removal(group, instance).await
    }

    async fn terminate(
        &self,
        group: &str,
        instance: &str,
        target: Target,
        permit: &dyn Permit,
    ) -> Result<(), WriteError> {
        match target {
            Target::Decrement => self.remove_machine(group, instance, permit).await,
            Target::Keep => self.delete_machine(group, instance, permit).await,
        }
    }

    fn write_lifetime(&self) -> i64 {
        REQUEST_LIFETIME
    }

    /// Providers and kubelets differ in what they put before the machine's own ID. In an Azure scale set that is a
    /// mere number, which is unique only with the rest.
    fn machine_id<'a>(&self, provider_id: &'a str) -> &'a str {
        provider_id.rsplit('/').next().filter(|id| !id.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or(provider_id)
    }

    async fn rights(&self) -> Rights {
        let namespace = self.discovery.only_namespace().unwrap_or_default();
        let right = |resource: &str, verbs| Right::new(&self.api_group, resource, verbs).within(&namespace, "");
        let mut kubernetes =
            vec![right("machines", &["list", "watch", "patch", "delete"]), right("clusters", &["list", "watch"])];
        for plural in GROUP_KINDS.map(|kind| format!("{}s", kind.to_lowercase())) {
            kubernetes
                .extend([right(&plural, &["get", "list", "watch"]), right(&format!("{plural}/scale"), &["patch"])]);
        }
        Rights { kubernetes, ..Rights::default() }
    }
}
