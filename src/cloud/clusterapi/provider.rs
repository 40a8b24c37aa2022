//! Reads the groups of a management cluster.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use kube::Client;
use tokio::time::timeout;

use super::group::ClusterObjects;
use super::objects::{GROUP_KINDS, Object};
use super::watches::Watches;
use super::write::{LiveObjects, TIMEOUT};
use super::{Discovery, template};
use crate::cloud::{Change, Discovered, LiveGroup, Provider, Rights};
use crate::kubernetes::rights::Right;
use crate::words::listed;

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

    async fn watched(&self) -> Result<ClusterObjects> {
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
        Ok(ClusterObjects::new(&self.api_group, owners, machines, clusters.unwrap_or_default()))
    }

    fn is_ours(&self, object: &Object, objects: &ClusterObjects) -> bool {
        objects.is_group(object) && self.discovery.includes(object)
    }
}

#[async_trait]
impl Provider for ClusterApi {
    async fn groups(&self, _: Duration) -> Result<Discovered> {
        let objects = self.watched().await?;
        let ours: Vec<_> =
            objects.owners.iter().map(|it| &**it).filter(|object| self.is_ours(object, &objects)).collect();
        // Another cluster's machines would be added for our pods, and then ended for having no Node here.
        let clusters: BTreeSet<_> =
            ours.iter().map(|it| format!("{}/{}", it.metadata.namespace, it.spec.cluster_name)).collect();
        if clusters.len() > 1 {
            bail!(
                "the groups belong to several clusters ({}); name one in --node-group-auto-discovery=clusterapi:namespace=N,clusterName=C",
                listed(clusters)
            );
        }
        let missing = self.discovery.missing(&ours);
        let mut groups = Vec::new();
        for object in ours {
            let mut group = objects.outline(object);
            let infrastructure = self.watches.referenced(object).await;
            template::describe(&self.api_group, object, infrastructure, &mut group.spec);
            groups.push(group);
        }
        groups.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        Ok(Discovered { groups, missing, ..Discovered::default() })
    }

    async fn read_live<'p>(&'p self, id: &str, change: Change<'_>) -> Result<Option<Box<dyn LiveGroup + 'p>>> {
        let read = async {
            let mut objects = self.watched().await?;
            let Some(known) = objects.owners.iter().find(|it| it.id() == id).cloned() else { return Ok(None) };
            let api = |kind| self.watches.api(&self.api_group, kind, &known.metadata.namespace);
            let group_api = api(&known.kind).await?;
            let machine_api = api("Machine").await?;
            let object = group_api.get(&known.metadata.name).await?;
            // Only a raise is safe whatever the Machines are.
            if !matches!(change, Change::Resize { from, to, .. } if to > from) {
                objects.set_machines(machine_api.list(&Default::default()).await?.into_iter().map(Arc::new).collect());
            }
            let is_ours = self.is_ours(&object, &objects);
            let live = LiveObjects::new(&self.api_group, object, &objects, group_api, machine_api);
            Ok(is_ours.then(|| Box::new(live) as Box<dyn LiveGroup>))
        };
        timeout(TIMEOUT, read).await?
    }

    /// Providers and kubelets differ in what they put before the machine's own ID. In an Azure scale set that is a
    /// mere number, which is unique only with the rest.
    fn instance_id<'a>(&self, provider_id: &'a str) -> Cow<'a, str> {
        provider_id
            .rsplit('/')
            .next()
            .filter(|id| !id.bytes().all(|byte| byte.is_ascii_digit()))
            .unwrap_or(provider_id)
            .into()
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
