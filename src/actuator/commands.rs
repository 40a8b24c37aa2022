//! Connects the actuator to a real cluster and cloud: to run, to check its rights, or to print a snapshot.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

use super::control::BUSY_PATIENCE;
use super::controls::{Controls, PRIORITIES, SETTINGS};
use super::flags::CloudProvider;
use super::gather::{Sources, gather};
use super::{Actuator, Flags, Surroundings, client, http, journal};
use crate::cloud::Provider;
use crate::cloud::aws::{Aws, Discovery};
use crate::cluster::{self, ApiServer, Kubernetes, rights};
use crate::model::{Object, Snapshot, Time};
use crate::{service, telemetry};

const LONGEST_SYNC: Duration = Duration::from_secs(120);

pub enum Exit {
    Stopped,
    /// The report of `--check`, and whether nothing is missing.
    Checked(String, bool),
}

struct Connections {
    client: kube::Client,
    provider: Arc<dyn Provider>,
}

async fn connect(flags: &Flags) -> Result<Connections> {
    let client = cluster::connect(flags.kubeconfig.as_deref()).await?;
    let provider = match flags.cloud_provider {
        CloudProvider::Aws => {
            Arc::new(Aws::connect(Discovery::parse(&flags.node_group_auto_discovery, &flags.nodes)?).await?)
        }
    };
    Ok(Connections { client, provider })
}

/// `arguments` are without the program's name.
pub async fn start(arguments: impl IntoIterator<Item = String>) -> Result<Exit> {
    let (flags, needless) = Flags::read(arguments)?;
    telemetry::start_logging();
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
    tokio::spawn(service::serve(listener, http::monitoring(actuator.context.clone()), std::future::pending()));
    // A restarted container has the same name, but must not take its predecessor's writes for its own.
    let identity = format!("{}_{:08x}", std::env::var("HOSTNAME").unwrap_or("scaleplan".into()), fastrand::u32(..));
    actuator.run(identity, shutdown).await;
    Ok(Exit::Stopped)
}

/// To Go, `:8085` is every address of both families.
async fn listen(address: &str) -> Result<TcpListener> {
    let listener = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        Some(port) => {
            TcpListener::bind(&[([0u16; 8], port).into(), std::net::SocketAddr::from(([0u8; 4], port))][..]).await
        }
        None => TcpListener::bind(address).await,
    };
    listener.with_context(|| format!("cannot listen on {address}"))
}

async fn check(flags: &Flags, connections: &Connections) -> Result<Exit> {
    let mut config_maps = vec![(journal::NAME, true), (SETTINGS, false)];
    config_maps.extend(flags.write_status_configmap.then_some((flags.status_config_map_name.as_str(), true)));
    config_maps.extend(flags.uses_priorities().then_some((PRIORITIES, false)));
    let lease = Some(flags.election.leader_elect_resource_name.as_str()).filter(|_| flags.election.leader_elect);
    let needed = rights::needed(&flags.namespace, &config_maps, lease, !flags.election.ignore_other_autoscalers);
    let (in_cluster, in_cloud) =
        (rights::missing(&connections.client, &needed).await?, connections.provider.rights().await);

    let (mut report, groups) = (String::new(), connections.provider.groups(Duration::ZERO).await);
    match &groups {
        Ok(groups) => writeln!(report, "found {}", crate::model::counted(groups.len(), "node group"))?,
        Err(error) => writeln!(report, "{error:#}")?,
    }
    for group in groups.iter().flatten() {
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
        let notes = spec.warnings.iter().chain(&group.paused).chain([&spec.unusable]);
        notes.filter(|note| !note.is_empty()).try_for_each(|note| writeln!(report, "    warning: {note}"))?;
    }
    in_cluster.iter().try_for_each(|right| writeln!(report, "missing Kubernetes right: {right}"))?;
    in_cloud.missing.iter().try_for_each(|right| writeln!(report, "missing cloud right: {right}"))?;
    in_cloud.unknown.iter().try_for_each(|right| writeln!(report, "not tested: {right}"))?;
    let is_complete =
        in_cluster.is_empty() && in_cloud.missing.is_empty() && groups.is_ok_and(|groups| !groups.is_empty());
    Ok(Exit::Checked(report, is_complete))
}

/// The snapshot that an actuator with these flags would send. Nothing is written.
pub async fn snapshot(arguments: impl IntoIterator<Item = String>) -> Result<Snapshot> {
    let (flags, _) = Flags::read(arguments)?;
    let Connections { client, provider } = connect(&flags).await?;
    let cluster = ApiServer::new(client, &flags.namespace);
    let (mut store, controls) = (journal::Store::load(&cluster).await?, Controls::read(&cluster, &flags).await?);
    let (read_at, groups) = (Time::now(), provider.groups(BUSY_PATIENCE).await?);
    let deadline = Instant::now() + LONGEST_SYNC;
    let view = loop {
        match cluster.view() {
            Err(error) if error.is::<cluster::Syncing>() && Instant::now() < deadline => {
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
        groups: &groups,
        read_at,
        now,
        is_draining: &|_| false,
    };
    let mut snapshot = gather(view, &mut store.journal, &sources).0;
    snapshot.pods.sort_by(|a, b| a.id().cmp(&b.id()));
    snapshot.nodes.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(snapshot)
}
