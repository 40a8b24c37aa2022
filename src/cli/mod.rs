//! The `scaleplan` command: files and the terminal.

mod assemble;
mod document;
mod table;
mod workloads;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand, ValueEnum};
use tokio::net::TcpListener;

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
    /// Print the service's OpenAPI description
    Openapi,
}

#[derive(Args)]
struct PlanArgs {
    /// JSON or YAML files, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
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
    let (snapshot, notes) = input.finish(Time::now())?;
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
    telemetry::start_logging();
    let shutdown = telemetry::shutdown_signal()?;
    let listener =
        TcpListener::bind(&args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    service::serve(listener, service::router(args.limits), shutdown).await;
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
