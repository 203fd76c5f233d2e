//! What Prometheus reads: the monitor's counts, and how things stand now.

use prometheus_client::metrics::gauge::ConstGauge;

use super::Service;
use crate::store::JobState;

impl Service {
    /// Every figure, in the OpenMetrics text format.
    pub fn measure(&self, bytes_in_flight: usize, streams: usize) -> String {
        let mut registry = self.monitor.registry();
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
