//! Logs, traces, metrics and shutdown signals, as both programs use them.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use anyhow::{Result, bail};
use axum::http::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::{Metric, Registry};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const MOST_QUEUED_SPANS: usize = 100_000;

pub type Labelled<const LABELS: usize, M> = Family<[(&'static str, String); LABELS], M>;

pub fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

pub fn render<'r>(registries: impl IntoIterator<Item = &'r Registry>) -> String {
    let mut text = String::new();
    // Writing to a string cannot fail.
    registries.into_iter().for_each(|registry| _ = encode_registry(&mut text, registry));
    let _ = encode_eof(&mut text);
    text
}

/// Sends the remaining spans when dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.0.iter().for_each(|provider| drop(provider.shutdown_with_timeout(Duration::from_secs(2))));
    }
}

/// JSON lines on standard error, filtered by `RUST_LOG`, and traces if the standard variables name an OTLP endpoint.
pub fn start(service: &'static str) -> Result<Telemetry> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,scaleplan=info".into());
    let logs =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_current_span(false).with_span_list(false);
    // Platforms inject these variables into every pod, so none of them may keep the program from starting.
    let (provider, problem) = match tracer_provider(service) {
        Ok(provider) => (provider, None),
        Err(error) => (None, Some(error)),
    };
    let traces = provider.as_ref().map(|provider| {
        let own = Targets::new().with_target("scaleplan", tracing::Level::INFO);
        tracing_opentelemetry::layer().with_tracer(provider.tracer("scaleplan")).with_filter(own)
    });
    let logs = logs.with_writer(io::stderr).with_filter(filter).with_filter(without_bodies());
    tracing_subscriber::registry().with(logs).with(traces).try_init()?;
    if let Some(problem) = problem {
        tracing::warn!("traces are off: {problem:#}");
    }
    Ok(Telemetry(provider))
}

/// Holds whatever `RUST_LOG` says. kube logs a whole answer that it cannot parse, and other libraries trace bodies.
fn without_bodies() -> Targets {
    Targets::new()
        .with_default(LevelFilter::DEBUG)
        .with_target("scaleplan", LevelFilter::TRACE)
        .with_target("kube", LevelFilter::OFF)
        .with_targets(["azure", "typespec", "google_cloud"].map(|libraries| (libraries, LevelFilter::OFF)))
}

fn tracer_provider(service: &'static str) -> Result<Option<SdkTracerProvider>> {
    let setting = |name: &str| std::env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty());
    let of_traces =
        |name| setting(&format!("EXPORTER_OTLP_TRACES_{name}")).or(setting(&format!("EXPORTER_OTLP_{name}")));
    let is_off = setting("SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"))
        || setting("TRACES_EXPORTER").is_some_and(|it| it == "none");
    if is_off || of_traces("ENDPOINT").is_none() {
        return Ok(None);
    }
    let protocol = match of_traces("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(other) => bail!("the OTLP protocol {other} is not supported; use http/protobuf, usually on port 4318"),
    };
    // The queue is allocated whole, so the library would abort on a size beyond the memory.
    if setting("BSP_MAX_QUEUE_SIZE")
        .and_then(|size| size.parse().ok())
        .is_some_and(|size: usize| size > MOST_QUEUED_SPANS)
    {
        bail!("OTEL_BSP_MAX_QUEUE_SIZE is above {MOST_QUEUED_SPANS}");
    }
    let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build()?;
    let resource = if setting("SERVICE_NAME").is_some() {
        Resource::builder()
    } else {
        Resource::builder().with_service_name(service)
    };
    Ok(Some(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build()))
}

/// The headers that carry the current trace to another process.
pub fn trace_headers() -> HashMap<String, String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers
}

pub fn continue_trace(span: &Span, headers: &HeaderMap) {
    let carried = ["traceparent", "tracestate"]
        .into_iter()
        .filter_map(|name| Some((name.into(), headers.get(name)?.to_str().ok()?.into())));
    // It fails only when tracing is off.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&carried.collect::<HashMap<String, String>>()));
}

/// Completes on SIGTERM or SIGINT. The signals are caught from the moment of the call.
pub fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
