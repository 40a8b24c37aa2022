//! `scaleplan serve`, and the probe that asks whether it is alive.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use crate::http::{self, telemetry};
use crate::service;

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: String,
    /// Require a bearer token from this file, which holds one on each line and may be replaced at any time
    #[arg(long)]
    token_file: Option<PathBuf>,
    /// Serve TLS with this PEM chain, which may be replaced at any time
    #[arg(long, requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    #[arg(long, requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    #[command(flatten)]
    limits: service::Limits,
}

pub async fn serve(args: ServeArgs) -> Result<()> {
    let _telemetry = telemetry::start("scaleplan")?;
    let tokens = args.token_file.map(http::Tokens::open).transpose()?;
    let tls = args
        .tls_cert_file
        .zip(args.tls_key_file)
        .map(|(certificate, key)| http::Tls::open(certificate, key))
        .transpose()?;
    let shutdown = telemetry::shutdown_signal()?;
    let listener = http::listen(&args.listen).await?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    http::serve(listener, tls, service::router(args.limits, tokens), shutdown).await;
    Ok(())
}

pub fn probe(address: SocketAddr) -> Result<()> {
    let mut stream = TcpStream::connect_timeout(&address, PROBE_TIMEOUT)?;
    stream.set_read_timeout(Some(PROBE_TIMEOUT))?;
    stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
    ensure!(io::read_to_string(stream)?.split(' ').nth(1) == Some("200"), "it is not healthy");
    Ok(())
}
