//! What Prometheus reads: the monitor's counts, and how things stand now.

use std::sync::Arc;

use prometheus_client::metrics::gauge::ConstGauge;

use super::context::offload;
use super::registry::Registry;
use crate::error::Result;
use crate::store::JobState;

/// Every figure, in the OpenMetrics text format.
pub async fn measure(registry: Arc<Registry>, streams: usize) -> Result<String> {
    offload(move || Ok(figures(&registry, streams))).await
}

fn figures(models: &Registry, streams: usize) -> String {
    let context = &models.context;
    let mut registry = context.monitor.registry();
    let jobs: Vec<_> = context.jobs.all().iter().map(|job| job.record()).collect();
    let count =
        |wanted: JobState| jobs.iter().filter(|job| job.state.name() == wanted.name()).count();
    let (used, free) = context.store.usage();
    let resident = memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem);
    let usage = context.memory.usage();
    for (name, help, value) in [
        ("jobs_queued", "Jobs that wait for a worker", count(JobState::Queued)),
        ("jobs_running", "Jobs that are running", count(JobState::Running)),
        ("models", "Models", models.count()),
        ("streams", "Open streams", streams),
        ("resident_bytes", "The process's memory", resident),
        ("model_bytes", "About how much of it the loaded models take", usage.models()),
        ("job_bytes", "About how much of it jobs and their cached rows take", usage.jobs()),
        ("in_flight_bytes", "About how much of it the calls under way take", usage.calls()),
        ("disk_used_bytes", "The size of the stored data", used as usize),
        ("disk_free_bytes", "The room that is left on its disk", free as usize),
    ] {
        registry.register(name, help, ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX)));
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).ok();
    text
}
