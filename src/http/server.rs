//! Accepts connections, bounds how long each may stay, and ends them cleanly.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Tls;

const MOST_CONNECTIONS: usize = 1000;
/// For a request's head, and for an idle connection.
const LONGEST_HEAD: Duration = Duration::from_secs(10);
/// After this a connection gets no further request, which also ends a client that never reads its answer.
const LONGEST_LIFE: Duration = Duration::from_secs(120);
const LONGEST_LAST_REQUEST: Duration = Duration::from_secs(120);
/// Less than the 30 s after which Kubernetes kills a pod.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(25);
const LONGEST_LINGER: Duration = Duration::from_secs(5);

/// As in Go, `:8080` is every address of both families.
pub async fn listen(address: &str) -> Result<TcpListener> {
    let listener = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        Some(port) => TcpListener::bind(&[([0u16; 8], port).into(), SocketAddr::from(([0u8; 4], port))][..]).await,
        None => TcpListener::bind(address).await,
    };
    listener.with_context(|| format!("cannot listen on {address}"))
}

/// Serves until `shutdown` completes, then lets the requests under way finish.
pub async fn serve(listener: TcpListener, tls: Option<Tls>, router: Router, shutdown: impl Future<Output = ()>) {
    let (stop, stopping) = watch::channel(());
    let mut connections = JoinSet::new();
    let mut shutdown = pin!(shutdown);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    let acceptor = tls.as_ref().map(Tls::acceptor);
                    let router = router.clone();
                    let stopping = stopping.clone();
                    connections.spawn(async move {
                        let Some(acceptor) = acceptor else { return converse(stream, router, stopping).await };
                        if let Ok(Ok(stream)) = timeout(LONGEST_HEAD, acceptor.accept(stream)).await {
                            converse(stream, router, stopping).await;
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
    drop((listener, stop));
    let _ = timeout(LONGEST_SHUTDOWN, async { while connections.join_next().await.is_some() {} }).await;
}

async fn converse(mut stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, mut stopping: watch::Receiver<()>) {
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(LONGEST_HEAD);
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
        let is_open = tokio::select! {
            _ = &mut connection => false,
            _ = stopping.changed() => true,
            () = sleep(LONGEST_LIFE) => true,
        };
        if is_open {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(LONGEST_LAST_REQUEST, connection).await;
            return;
        }
    }
    // Closing with unread input resets the connection, and a client that is still sending would lose its refusal.
    let linger = async {
        stream.shutdown().await.ok();
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    tokio::select! {
        _ = timeout(LONGEST_LINGER, linger) => {}
        _ = stopping.changed() => {}
    }
}
