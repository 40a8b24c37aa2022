//! Connects the actuator to a real cluster and cloud: to run, to check its rights, or to print a snapshot.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};

use tokio::time::{Instant, sleep};

use super::control::BUSY_PATIENCE;
use super::controls::{Controls, PRIORITIES, SETTINGS};
use super::flags::CloudProvider;
use super::gather::{Sources, gather};
use super::{Actuator, Flags, Surroundings, client, http, journal};
use crate::cloud::Provider;
use crate::cloud::aws::{self, Aws};
use crate::cloud::clusterapi::{self, ClusterApi};
use crate::http::telemetry;
use crate::http::{listen, serve};
use crate::kubernetes::{self, ApiServer, Kubernetes, rights};
use crate::model::Time;
use crate::model::api::Snapshot;
use crate::model::k8s::Object;

const LONGEST_SYNC: Duration = Duration::from_secs(120);

pub enum Exit {
    Stopped,
    /// The report of `--check`, and whether nothing is missing.
    Checked(String, bool),
}

struct Connections {
    client: kube::Client,
    /// The cluster that holds the provider's objects, if it has any.
    management: kube::Client,
    provider: Arc<dyn Provider>,
}

async fn connect(flags: &Flags) -> Result<Connections> {
    let (client, filters) = (kubernetes::connect(flags.kubeconfig.as_deref()).await?, &flags.node_group_auto_discovery);
    let management = match &flags.cloud_config {
        None if !flags.clusterapi_cloud_config_authoritative => client.clone(),
        file => kubernetes::connect(file.as_deref()).await.context("for the management cluster")?,
    };
    let provider: Arc<dyn Provider> = match flags.cloud_provider {
        CloudProvider::Aws => Arc::new(Aws::connect(aws::Discovery::parse(filters, &flags.nodes)?).await?),
        CloudProvider::Clusterapi => {
            Arc::new(ClusterApi::new(management.clone(), clusterapi::Discovery::parse(filters)?))
        }
    };
    Ok(Connections { client, management, provider })
}

/// `arguments` are without the program's name.
pub async fn start(arguments: impl IntoIterator<Item = String>) -> Result<Exit> {
    let (flags, needless) = Flags::read(arguments)?;
    let _telemetry = telemetry::start("scaleplan-actuator")?;
    if !needless.is_empty() {
        tracing::info!("these flags are not needed here, and do nothing: {}", needless.join(" "));
    }
    let connections = connect(&flags).await?;
    if flags.check {
        return check(&flags, &connections).await;
    }
    let (shutdown, listener) = (telemetry::shutdown_signal()?, listen(&flags.address).await?);
    let surroundings = Surroundings {
        cluster: Arc::new(ApiServer::new(connections.client, &flags.namespace)),
        provider: connections.provider,
        planner: Arc::new(client::Service::new(&flags)?),
        clock: Box::new(Time::now),
    };
    let actuator = Actuator::new(flags, surroundings);
    let context = &actuator.context;
    tokio::spawn(serve(listener, None, http::monitoring(context.clone()), std::future::pending()));
    if !context.flags.debug_address.is_empty() {
        // Scaling matters more than the view of it.
        match listen(&context.flags.debug_address).await {
            Ok(listener) => {
                let is_local = listener.local_addr()?.ip().is_loopback();
                tokio::spawn(serve(listener, None, http::history(context.clone(), is_local), std::future::pending()));
            }
            Err(error) => tracing::warn!("the plans are not served: {error:#}"),
        }
    }
    // A restarted container has the same name, but must not take its predecessor's writes for its own.
    let identity = format!("{}_{:08x}", std::env::var("HOSTNAME").unwrap_or("scaleplan".into()), fastrand::u32(..));
    actuator.run(identity, shutdown).await;
    Ok(Exit::Stopped)
}

async fn check(flags: &Flags, connections: &Connections) -> Result<Exit> {
    let mut config_maps = vec![(journal::NAME, true), (SETTINGS, false)];
    config_maps.extend(flags.write_status_configmap.then_some((flags.status_config_map_name.as_str(), true)));
    config_maps.extend(flags.uses_priorities().then_some((PRIORITIES, false)));
    let lease = Some(flags.election.leader_elect_resource_name.as_str()).filter(|_| flags.election.leader_elect);
    let mut needed = rights::needed(&flags.namespace, &config_maps, lease, !flags.election.ignore_other_autoscalers);
    needed.extend(flags.steer.then(rights::to_steer));
    let (mut in_cluster, in_cloud) =
        (rights::missing(&connections.client, &needed).await?, connections.provider.rights().await);

    in_cluster.extend(rights::missing(&connections.management, &in_cloud.kubernetes).await?);

    let (mut report, discovered) = (String::new(), connections.provider.groups(Duration::ZERO).await);
    match &discovered {
        Ok(found) => writeln!(report, "found {}", crate::words::counted(found.groups.len(), "node group"))?,
        Err(error) => writeln!(report, "{error:#}")?,
    }
    for group in discovered.iter().flat_map(|found| &found.groups) {
        let spec = &group.spec;
        let room: Vec<_> =
            spec.template.allocatable.iter().map(|(name, amount)| format!("{name}={}", amount.0)).collect();
        writeln!(
            report,
            "  {}: size {} of {} to {}; {}",
            spec.name,
            group.target(),
            spec.min_size,
            spec.max_size,
            room.join(" ")
        )?;
        let notes = spec.warnings.iter().chain(&group.paused).chain([&spec.unusable, &spec.scale_down.blocked]);
        notes.filter(|note| !note.is_empty()).try_for_each(|note| writeln!(report, "    warning: {note}"))?;
    }
    for flag in discovered.iter().flat_map(|found| &found.missing) {
        writeln!(report, "no node group matches {flag}")?;
    }
    in_cluster.iter().try_for_each(|right| writeln!(report, "missing Kubernetes right: {right}"))?;
    in_cloud.missing.iter().try_for_each(|right| writeln!(report, "missing cloud right: {right}"))?;
    in_cloud.unknown.iter().try_for_each(|right| writeln!(report, "not tested: {right}"))?;
    let is_complete = in_cluster.is_empty()
        && in_cloud.missing.is_empty()
        && discovered.is_ok_and(|found| !found.groups.is_empty() && found.missing.is_empty());
    Ok(Exit::Checked(report, is_complete))
}

/// The snapshot that an actuator with these flags would send. Nothing is written.
pub async fn snapshot(arguments: impl IntoIterator<Item = String>) -> Result<Snapshot> {
    let (flags, _) = Flags::read(arguments)?;
    let Connections { client, provider, .. } = connect(&flags).await?;
    let cluster = ApiServer::new(client, &flags.namespace);
    let (mut store, controls) = (journal::Store::load(&cluster).await?, Controls::read(&cluster, &flags).await?);
    let (read_at, discovered) = (Time::now(), provider.groups(BUSY_PATIENCE).await?);
    let deadline = Instant::now() + LONGEST_SYNC;
    let view = loop {
        match cluster.view() {
            Err(error) if error.is::<kubernetes::Syncing>() && Instant::now() < deadline => {
                sleep(Duration::from_millis(50)).await
            }
            view => break view?,
        }
    };
    let (provider, now) = (&*provider, Time::now());
    let sources = Sources {
        flags: &flags,
        provider,
        controls: &controls,
        cloud: &discovered,
        previous: &[],
        read_at,
        now,
        is_draining: &|_| false,
    };
    let mut snapshot = gather(view, &mut store.journal, &sources).0;
    snapshot.pods.sort_by(|a, b| a.id().cmp(&b.id()));
    snapshot.nodes.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(snapshot)
}
