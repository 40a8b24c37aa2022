//! The service's metrics. Every label has a fixed set of values.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::http::telemetry::{self, Labelled, register};
use crate::model::api::Plan;

pub struct Metrics {
    registry: Registry,
    requests: Labelled<2, Counter>,
    duration: Histogram,
    pods: Labelled<1, Counter>,
    refusals: Labelled<1, Counter>,
    cancelled: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("scaleplan");
        let duration = Histogram::new(exponential_buckets(0.001, 2.5, 12));
        registry.register("plan_duration_seconds", "Time to read a snapshot and plan it", duration.clone());
        let cancelled = Counter::default();
        registry.register(
            "cancelled_plans",
            "Plans that were stopped because their client went away",
            cancelled.clone(),
        );
        Self {
            cancelled,
            requests: register(&mut registry, "http_requests", "Requests by route and status"),
            pods: register(&mut registry, "planned_pods", "Pending pods in all plans, by outcome"),
            refusals: register(&mut registry, "planned_refusals", "Refused pods in all plans, by nearest reason"),
            duration,
            registry,
        }
    }

    pub fn record(&self, plan: &Plan, took: Duration) {
        self.duration.observe(took.as_secs_f64());
        for (outcome, pods) in plan.pods_by_outcome() {
            self.pods.get_or_create(&[("outcome", outcome.into())]).inc_by(pods as u64);
        }
        for rejection in &plan.rejections {
            self.refusals.get_or_create(&[("reason", rejection.nearest_code())]).inc_by(rejection.pods.len() as u64);
        }
    }

    pub fn count_cancelled_plan(&self) {
        self.cancelled.inc();
    }

    pub fn count_request(&self, route: String, status: StatusCode) {
        self.requests.get_or_create(&[("route", route), ("status", status.as_str().into())]).inc();
    }

    pub fn render(&self) -> String {
        telemetry::render([&self.registry])
    }
}
