//! Figures for Prometheus, and the log's lines for calls and jobs. Neither holds anything of a row.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Service;
use crate::store::{JobRecord, JobState};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Monitor {
    calls: Family<Labels<2>, Counter>,
    latencies: Family<Labels<1>, Histogram>,
    rows: Family<Labels<1>, Counter>,
    jobs: Family<Labels<1>, Counter>,
    started: Instant,
    /// Until how many milliseconds after `started` more rows to predict or learn are likely.
    serving_until: AtomicU64,
}

impl Default for Monitor {
    fn default() -> Self {
        let (calls, rows, jobs) = Default::default();
        let latencies = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(1.0 / 16384.0, 2.0, 21))) as fn() -> Histogram,
        );
        Self { calls, latencies, rows, jobs, started: Instant::now(), serving_until: 0.into() }
    }
}

impl Monitor {
    /// A status's message may quote a row, so only its code is logged.
    pub fn call_ended(&self, method: &'static str, code: &'static str, took: Duration) {
        let seconds = took.as_secs_f64();
        self.calls.get_or_create(&[("method", method), ("code", code)]).inc();
        self.latencies.get_or_create(&[("method", method)]).observe(seconds);
        match code {
            "UNAUTHENTICATED" | "PERMISSION_DENIED" | "RESOURCE_EXHAUSTED" | "INTERNAL"
            | "DATA_LOSS" => {
                tracing::info!(method, code, seconds, "call refused");
            }
            _ => tracing::debug!(method, code, seconds, "call ended"),
        }
    }

    pub(super) fn count_rows(&self, action: &'static str, rows: usize) {
        self.rows.get_or_create(&[("action", action)]).inc_by(rows as u64);
        if matches!(action, "predicted" | "learned") {
            self.serving_until.store(self.started.elapsed().as_millis() as u64 + 1000, Relaxed);
        }
    }

    pub(super) fn is_serving(&self) -> bool {
        (self.started.elapsed().as_millis() as u64) < self.serving_until.load(Relaxed)
    }

    pub(super) fn job_ended(&self, job: &JobRecord) {
        let state = job.state.name();
        let took = job
            .started
            .zip(job.ended)
            .and_then(|(started, ended)| ended.duration_since(started).ok());
        let seconds = took.unwrap_or_default().as_secs_f64();
        self.jobs.get_or_create(&[("state", state)]).inc();
        tracing::info!(job = %job.id, model = job.model_name, state, rows = job.rows, seconds, "job ended");
    }
}

impl Service {
    /// Every figure, in the OpenMetrics text format.
    pub fn measure(&self, bytes_in_flight: usize, streams: usize) -> String {
        let Monitor { calls, latencies, rows, jobs, .. } = &*self.monitor;
        let mut registry = Registry::with_prefix("perceptd");
        registry.register("calls", "Calls that have ended", calls.clone());
        registry.register(
            "call_duration_seconds",
            "From a call's headers to its status",
            latencies.clone(),
        );
        registry.register("rows", "Rows uploaded, learned, predicted and evaluated", rows.clone());
        registry.register("jobs", "Jobs that have ended", jobs.clone());

        let states: Vec<_> = self.active_jobs.lock().values().map(|job| job.record()).collect();
        let count = |wanted: JobState| {
            states.iter().filter(|job| job.state.name() == wanted.name()).count()
        };
        let (used, free) = self.store.usage();
        let resident = memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem);
        for (name, help, value) in [
            ("jobs_queued", "Jobs that wait for a worker", count(JobState::Queued)),
            ("jobs_running", "Jobs that are running", count(JobState::Running)),
            ("models", "Models", self.models.read().len()),
            ("streams", "Open streams", streams),
            ("resident_bytes", "The process's memory", resident),
            ("model_bytes", "About how much of it the loaded models take", self.residents.bytes()),
            ("in_flight_bytes", "About how much of it the calls under way take", bytes_in_flight),
            ("disk_used_bytes", "The size of the stored data", used as usize),
            ("disk_free_bytes", "The room that is left on its disk", free as usize),
        ] {
            registry.register(
                name,
                help,
                ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX)),
            );
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).ok();
        text
    }
}
