//! Figures for Prometheus, and the log's lines for calls and jobs. Neither holds anything of a row.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::store::JobRecord;

const YIELD_INTERVAL: Duration = Duration::from_micros(300);

thread_local! {
    static LAST_YIELD: Cell<Instant> = Cell::new(Instant::now());
}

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

    pub(super) fn registry(&self) -> Registry {
        let Self { calls, latencies, rows, jobs, .. } = self;
        let mut registry = Registry::with_prefix("perceptd");
        registry.register("calls", "Calls that have ended", calls.clone());
        registry.register(
            "call_duration_seconds",
            "From a call's headers to its status",
            latencies.clone(),
        );
        registry.register("rows", "Rows uploaded, learned, predicted and evaluated", rows.clone());
        registry.register("jobs", "Jobs that have ended", jobs.clone());
        registry
    }

    /// Long work calls it often. A call that is waiting for this core would otherwise wait out the whole
    /// time slice. But a busy process would take the rest of that slice too, so it is not given up needlessly.
    pub(super) fn give_way(&self) {
        let is_serving =
            (self.started.elapsed().as_millis() as u64) < self.serving_until.load(Relaxed);
        if is_serving && LAST_YIELD.get().elapsed() >= YIELD_INTERVAL {
            std::thread::yield_now();
            LAST_YIELD.set(Instant::now());
        }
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
