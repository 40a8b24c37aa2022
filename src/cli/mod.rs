//! The `scaleplan` command: files and the terminal.

mod assemble;
mod document;
mod table;
mod workloads;

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};

use crate::model::Time;
use crate::{service, telemetry};

/// Plans the nodes that pending pods need, and says why when it refuses.
#[derive(Parser)]
#[command(name = "scaleplan", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Plan for snapshots, manifests and kubectl output, without a server
    #[command(
        after_help = "Exit status: 0 a plan without refusals, 1 an error, 2 wrong usage, 3 a plan with refusals."
    )]
    Plan(PlanArgs),
    /// Run the HTTP service
    Serve(ServeArgs),
    /// Print, read-only, the snapshot that an actuator with these flags would send
    #[cfg(feature = "actuator")]
    #[command(disable_help_flag = true)]
    Snapshot {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        flags: Vec<String>,
    },
    /// Succeed if a service answers there. For a liveness probe on loopback
    Probe {
        #[arg(default_value = "127.0.0.1:8080")]
        address: SocketAddr,
    },
    /// Print the service's OpenAPI description
    Openapi,
    /// Print a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct PlanArgs {
    /// JSON or YAML files, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    /// Say why each group was or was not chosen for this pod
    #[arg(long, value_name = "NAMESPACE/POD")]
    explain: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Args)]
struct ServeArgs {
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

pub enum Outcome {
    Done,
    Refusals,
}

impl Cli {
    pub fn run(self) -> Result<Outcome> {
        match self.command {
            Command::Plan(args) => return plan(&args),
            Command::Serve(args) => tokio::runtime::Runtime::new()?.block_on(serve(args))?,
            #[cfg(feature = "actuator")]
            Command::Snapshot { flags } => {
                let snapshot = tokio::runtime::Runtime::new()?.block_on(crate::actuator::snapshot(flags))?;
                print(&serde_json::to_string(&snapshot)?)?;
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "scaleplan", &mut script);
                print(&String::from_utf8_lossy(&script))?;
            }
            Command::Probe { address } => probe(address).with_context(|| format!("no service answers at {address}"))?,
            Command::Openapi => print(&service::spec().to_pretty_json()?)?,
        }
        Ok(Outcome::Done)
    }
}

fn plan(args: &PlanArgs) -> Result<Outcome> {
    let mut input = assemble::Input::default();
    for path in &args.files {
        input.add_file(&document::File::read(path)?)?;
    }
    let (mut snapshot, notes) = input.finish(Time::now())?;
    snapshot.explain.extend(args.explain.iter().map(|pod| pod.as_str().into()));
    notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
    let plan =
        crate::plan(&snapshot).with_context(|| crate::model::listed(args.files.iter().map(|path| path.display())))?;
    print(&match args.output {
        Format::Table => printable(table::render(&plan).trim_end()),
        Format::Json => serde_json::to_string_pretty(&plan)?,
    })?;
    Ok(if plan.rejections.is_empty() { Outcome::Done } else { Outcome::Refusals })
}

async fn serve(args: ServeArgs) -> Result<()> {
    let _telemetry = telemetry::start("scaleplan")?;
    let tokens = args.token_file.map(service::Tokens::open).transpose()?;
    let tls = args
        .tls_cert_file
        .zip(args.tls_key_file)
        .map(|(certificate, key)| service::Tls::open(certificate, key))
        .transpose()?;
    let shutdown = telemetry::shutdown_signal()?;
    let listener = service::listen(&args.listen).await?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    service::serve(listener, tls, service::router(args.limits, tokens), shutdown).await;
    Ok(())
}

fn probe(address: SocketAddr) -> Result<()> {
    let patience = Duration::from_secs(2);
    let mut stream = TcpStream::connect_timeout(&address, patience)?;
    stream.set_read_timeout(Some(patience))?;
    stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
    ensure!(io::read_to_string(stream)?.split(' ').nth(1) == Some("200"), "it is not healthy");
    Ok(())
}

/// Prints an error, or the help that was asked for, and returns the status for `main`.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let _ = usage.print();
        return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
    }
    eprintln!("error: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Escapes control characters other than line ends, so that a label cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}
