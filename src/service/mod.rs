//! What the service does, free of any transport: a registry of models, a queue of jobs, and one
//! writer for each model.
//!
//! Each public module holds the calls of one feature, as functions of a [`Model`].

mod active_job;
mod checkpoint;
mod config;
mod context;
mod job_end;
mod job_memory;
mod job_queue;
mod job_version;
mod learn_call;
mod learn_group;
mod live;
mod loaded;
mod mailbox;
mod model;
mod monitor;
mod page;
mod prepared_cache;
mod published;
mod reading;
mod registry;
mod reporter;
mod residents;
mod rows;
mod successor;
mod version_turn;
mod worker;
mod writer;

pub mod backup;
pub mod evaluation;
pub mod jobs;
pub mod learned_rows;
pub mod learning;
pub mod measure;
pub mod merging;
pub mod models;
pub mod prediction;
pub mod retention;
pub mod rollback;
pub mod signature;
pub mod transfer;
pub mod uploads;
pub mod versions;
pub mod watch;
pub mod weights;

use std::sync::Arc;
use std::time::Duration;

pub use config::Config;
pub use context::Context;
pub use evaluation::{Evaluated, OpenEvaluation};
use futures_util::future::join_all;
pub use jobs::{JobRef, JobRequest};
pub use learn_call::Learned;
pub use learned_rows::LearnedDay;
pub use merging::MergeRequest;
pub use model::Model;
pub use models::{LiveView, ModelView, NewModel};
pub use monitor::Monitor;
pub use page::PageRequest;
pub use prediction::Prediction;
pub use registry::Registry;
pub use rows::Rows;
pub use signature::Signature;
pub use uploads::{OpenUpload, UploadHeader};
pub use watch::Watched;
pub use weights::{WeightsPage, WeightsRequest};

use crate::error::Result;
pub use crate::model::Asked;
use crate::store::Store;
pub use crate::store::{
    Event, Failure, JobOrder, JobRecord, JobState, ModelRecord, RequestId, Retention, UploadRecord,
    VersionRecord, restore,
};

/// An open data directory. Calls and workers hold clones of the registry.
pub struct Service {
    pub registry: Arc<Registry>,
}

impl Service {
    /// Opens the data directory and resumes its jobs. `None` if another process holds it.
    /// It blocks, and must be called within a runtime.
    pub fn open(config: &Config) -> Result<Option<Self>> {
        let Some(store) = Store::open(&config.data_dir)? else { return Ok(None) };
        let service = Self { registry: Registry::open(Context::new(store, config.limits))? };
        jobs::resume(&service.registry)?;
        worker::start(&service.registry, config).inspect_err(|_| service.stop())?;
        Ok(Some(service))
    }

    /// Ends streams and interrupts jobs, which the next start runs again.
    pub fn stop(&self) {
        self.registry.context.stop();
    }

    /// Returns once calls have ended and workers have let go, which they do at their next report.
    pub async fn drained(&self) {
        until_unshared(&self.registry).await;
    }

    /// Checkpoints every model in memory, so that an upgrade has nothing to replay differently.
    /// Once it has drained, this also frees the directory.
    pub async fn close(self) {
        join_all(self.registry.all().iter().map(Model::close)).await;
        let Some(registry) = Arc::into_inner(self.registry) else { return };
        let context = registry.context.clone();
        drop(registry);
        until_unshared(&context).await;
        tokio::task::spawn_blocking(|| drop(context)).await.ok();
    }
}

async fn until_unshared<T>(value: &Arc<T>) {
    while Arc::strong_count(value) > 1 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
