//! Connects the actuator to a real cluster and cloud: to run, to check its rights, or to print a snapshot.

mod check;
mod connect;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout};

use super::cycle::BUSY_MAX_AGE;
use super::observe::controls::Controls;
use super::observe::{Sources, gather};
use super::report::endpoints;
use super::{Actuator, Flags, Surroundings, journal, planner_client};
use crate::http::{listen, serve, telemetry};
use crate::kubernetes::watch::NotCurrent;
use crate::kubernetes::{ApiServer, Kubernetes};
use crate::model::Time;
use crate::model::api::Snapshot;
use crate::model::k8s::Object;
use connect::{Connections, connect};

const LONGEST_WAIT_FOR_PRICES: Duration = Duration::from_secs(10);
const LONGEST_SYNC: Duration = Duration::from_secs(120);

pub enum Exit {
    Stopped,
    Checked(check::Findings),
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
        return Ok(Exit::Checked(check::check(&flags, &connections).await?));
    }
    let shutdown = telemetry::shutdown_signal()?;
    let listener = listen(&flags.address).await?;
    let planner = Arc::new(planner_client::Service::new(&flags)?);
    let surroundings = Surroundings {
        cluster: Arc::new(ApiServer::new(connections.client, &flags.namespace, flags.demand.wanted())),
        provider: connections.provider,
        planner: planner.clone(),
        clock: Box::new(Time::now),
    };
    let actuator = Actuator::new(flags, surroundings);
    let context = &actuator.context;
    tokio::spawn(serve(listener, None, endpoints::monitoring(context.clone()), std::future::pending()));
    if !context.flags.debug_address.is_empty() {
        // Scaling matters more than the view of it.
        match listen(&context.flags.debug_address).await {
            Ok(listener) => {
                let is_local = listener.local_addr()?.ip().is_loopback();
                tokio::spawn(serve(
                    listener,
                    None,
                    endpoints::history(context.clone(), planner, is_local),
                    std::future::pending(),
                ));
            }
            Err(error) => tracing::warn!("the plans are not served: {error:#}"),
        }
    }
    // A restarted container has the same name, but must not take its predecessor's writes for its own.
    let identity = format!("{}_{:08x}", std::env::var("HOSTNAME").unwrap_or("scaleplan".into()), fastrand::u32(..));
    actuator.run(identity, shutdown).await;
    Ok(Exit::Stopped)
}

/// The snapshot that an actuator with these flags would send. Nothing is written.
pub async fn snapshot(arguments: impl IntoIterator<Item = String>) -> Result<Snapshot> {
    let (flags, _) = Flags::read(arguments)?;
    let Connections { client, provider, .. } = connect(&flags).await?;
    let cluster = ApiServer::new(client, &flags.namespace, flags.demand.wanted());
    let (_, journal) = journal::Store::load(&cluster, Time::now()).await?;
    let controls = Controls::read(&cluster, &flags).await?;
    let read_at = Time::now();
    let mut discovered = provider.groups(BUSY_MAX_AGE).await?;
    if timeout(LONGEST_WAIT_FOR_PRICES, provider.await_prices()).await.unwrap_or(true) {
        discovered = provider.groups(BUSY_MAX_AGE).await?;
    }
    let deadline = Instant::now() + LONGEST_SYNC;
    let view = loop {
        match cluster.view() {
            Err(error) if matches!(error.downcast_ref(), Some(NotCurrent::Listing(_))) && Instant::now() < deadline => {
                sleep(Duration::from_millis(50)).await
            }
            view => break view?,
        }
    };
    let sources = Sources {
        are_costs_denied: false,
        flags: &flags,
        provider: &*provider,
        controls: &controls,
        cloud: &discovered,
        journal: &journal,
        read_at,
        now: Time::now(),
    };
    let mut snapshot = gather(view, &sources);
    snapshot.pods.sort_by(|a, b| a.id().cmp(&b.id()));
    snapshot.nodes.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(snapshot)
}
