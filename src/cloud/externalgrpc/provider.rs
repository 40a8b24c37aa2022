//! Reads the server's groups, and writes to them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Node;
use kube::Api;

use super::client::Client;
use super::config::Config;
use super::details::Details;
use super::members::{Members, read_target};
use super::messages::{
    DeleteNodesRequest, Group, GroupForNodeRequest, GroupForNodeResponse, GroupsResponse, NodeIdentity, ResizeRequest,
};
use crate::cloud::cache::{Cache, CacheMiss};
use crate::cloud::error::CallError;
use crate::cloud::outages::{Outages, Unread};
use crate::cloud::{Change, Checked, CloudGroup, Discovered, LiveGroup, Provider, Rights, WriteError, Written};
use crate::model::api::{InstanceState, NodeGroup, Options, Quirks};

/// Cluster Autoscaler puts it on the Node that it makes up for an instance without one, and servers look for it.
const MADE_UP_NODE: &str = "k8s.io/cluster-autoscaler/fake-node-reason";

pub struct ExternalGrpc {
    client: Client,
    nodes: Api<Node>,
    members: Cache<Members>,
    details: Details,
    outages: Outages,
}

impl ExternalGrpc {
    pub fn new(config: Option<&Path>, cluster: kube::Client, options: &Options) -> Result<Self> {
        let config = config.context("--cloud-provider=externalgrpc needs --cloud-config, with the server's address")?;
        Ok(Self {
            client: Client::new(Config::read(config)?)?,
            nodes: Api::all(cluster),
            members: Cache::for_lists(),
            details: Details::new(options),
            outages: Outages::default(),
        })
    }

    async fn list(&self) -> Result<Vec<Group>> {
        let listed: GroupsResponse = self.client.call("NodeGroups", ()).await.context("cannot list the groups")?;
        Ok(listed.groups)
    }

    /// The last list of members may stand in for a while. An old target must not, since it would deny a resize.
    async fn read(&self, listed: &Group, max_age: Duration) -> Result<CloudGroup, Unread> {
        let mut group = self.outline(listed, max_age).await.map_err(|error| (listed.id.as_str().into(), error))?;
        let reading = Members::read(&self.client, &listed.id);
        match self.members.get("NodeGroupNodes", &listed.id, Duration::ZERO, reading).await {
            Ok(members) => members.fill(&mut group),
            Err(CacheMiss { error, older: Some(members) }) => {
                members.fill(&mut group);
                group.spec.warnings.push(error.warning().into());
                group.spec.paused = "its members cannot be listed".into();
            }
            Err(CacheMiss { error, older: None }) => return Err((group.spec.name, error)),
        }
        Ok(group)
    }

    /// All but the members.
    async fn outline(&self, listed: &Group, max_age: Duration) -> Result<CloudGroup, CallError> {
        let mut spec = NodeGroup {
            name: listed.id.as_str().into(),
            min_size: listed.min_size.into(),
            max_size: listed.max_size.into(),
            // The protocol forbids a server to end a machine for a lower target.
            quirks: Quirks { resizes_by_delta: true, keeps_failed_target: Some(false), ..Quirks::default() },
            ..NodeGroup::default()
        };
        self.details.fill(&self.client, max_age, &mut spec).await;
        spec.target_size = Some(read_target(&self.client, &listed.id).await?);
        Ok(CloudGroup { spec, ..CloudGroup::default() })
    }

    /// As Cluster Autoscaler would name the instance. A server may find it by any of its Node's labels and annotations.
    async fn identify(&self, instance: &str, node: Option<&str>, group: &NodeGroup) -> Result<NodeIdentity> {
        let Some(name) = node else {
            let has_failed =
                group.instances.iter().any(|it| it.provider_id == instance && it.state == InstanceState::Failed);
            let annotations = [(MADE_UP_NODE.into(), if has_failed { "create-error" } else { "unregistered" }.into())];
            let (provider_id, name) = (instance.into(), instance.into());
            return Ok(NodeIdentity { provider_id, name, annotations: annotations.into(), ..NodeIdentity::default() });
        };
        let metadata =
            self.nodes.get_metadata(name).await.with_context(|| format!("cannot read node {name}"))?.metadata;
        let (labels, annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
        Ok(NodeIdentity { provider_id: instance.into(), name: name.into(), labels, annotations })
    }
}

#[async_trait]
impl Provider for ExternalGrpc {
    async fn groups(&self, max_age: Duration) -> Result<Discovered> {
        self.client.reload_credentials()?;
        self.client.call::<()>("Refresh", ()).await.context("cannot list the groups")?;
        let listed = self.list().await?;
        self.outages.gather(listed.iter().map(|it| self.read(it, max_age)).collect(), Vec::new(), Vec::new()).await
    }

    async fn read_live<'p>(&'p self, id: &str, change: Change<'_>) -> Result<Option<Box<dyn LiveGroup + 'p>>> {
        let Some(listed) = self.list().await?.into_iter().find(|group| group.id == id) else { return Ok(None) };
        let mut group = self.outline(&listed, Duration::ZERO).await?;
        Members::read(&self.client, id).await?.fill(&mut group);
        let mut victim = None;
        if let Change::Terminate { instance, node, .. } = change {
            victim = Some(self.identify(instance, node, &group.spec).await?);
            // By naming no group, a server says that the node is to be left alone.
            let request = GroupForNodeRequest { node: victim.clone() };
            let answer: GroupForNodeResponse = self.client.call("NodeGroupForNode", request).await?;
            if answer.group.is_none_or(|own| own.id != id) {
                group.spec.scale_down.blocked = "NodeGroupForNode does not name this group for the instance".into();
            }
        }
        Ok(Some(Box::new(Live { client: &self.client, group, victim })))
    }

    async fn rights(&self) -> Rights {
        Rights { unknown: vec!["the gRPC server's own rights, which no call tells".into()], ..Rights::default() }
    }
}

struct Live<'a> {
    client: &'a Client,
    group: CloudGroup,
    /// Of a terminate.
    victim: Option<NodeIdentity>,
}

#[async_trait]
impl LiveGroup for Live<'_> {
    fn group(&self) -> &CloudGroup {
        &self.group
    }

    /// No call ends a machine and keeps the size. After a replacement's terminate, a plan raises it again.
    async fn write(&self, change: Checked<'_>) -> Result<Written, WriteError> {
        let id = self.group.spec.name.to_string();
        match change.change() {
            Change::Resize { from, to, .. } => {
                let delta = i32::try_from(to - from).map_err(|error| WriteError::Stale(error.to_string()))?;
                let method = if delta > 0 { "NodeGroupIncreaseSize" } else { "NodeGroupDecreaseTargetSize" };
                self.client.call::<()>(method, ResizeRequest { delta, id }).await.map_err(WriteError::of_resize)?;
            }
            Change::Terminate { .. } => {
                let nodes = self.victim.iter().cloned().collect();
                self.client.call::<()>("NodeGroupDeleteNodes", DeleteNodesRequest { nodes, id }).await?;
            }
        }
        Ok(Written::Done)
    }
}
