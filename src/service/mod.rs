//! What the service does, free of any transport.
//!
//! Methods that are not `async` may block, so the runtime calls them through [`Service::offload`].

mod active_job;
mod backup;
mod jobs;
mod learn_call;
mod learned_rows;
mod learning;
mod live;
mod measure;
mod merging;
mod model;
mod models;
mod monitor;
mod page;
mod prepared_cache;
mod queue;
mod reporter;
mod residents;
mod retention;
mod rows;
mod serving;
mod signature;
mod transfer;
mod uploads;
mod versions;
mod watch;
mod weights;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

pub use jobs::{JobRef, JobRequest};
pub use learn_call::Learned;
pub use learned_rows::LearnedDay;
pub use merging::MergeRequest;
pub use models::{LiveView, ModelView, NewModel};
pub use monitor::Monitor;
pub use page::{Page, PageRequest};
use parking_lot::{Mutex, RwLock};
pub use rows::Rows;
pub use serving::{Evaluated, OpenEvaluation, Prediction};
pub use signature::Signature;
use tokio_util::sync::CancellationToken;
pub use uploads::{OpenUpload, UploadHeader};
use uuid::Uuid;
pub use watch::Watched;
pub use weights::{WeightsPage, WeightsRequest};

use self::active_job::ActiveJob;
use self::model::Model;
use self::prepared_cache::PreparedCache;
use self::queue::Queue;
use self::residents::Residents;
use crate::error::{Error, Result};
pub use crate::model::Asked;
pub use crate::store::{
    Event, Failure, JobOrder, JobRecord, JobState, ModelRecord, RequestId, Retention, UploadRecord,
    VersionRecord, restore,
};
use crate::store::{Store, Table};

/// How a server is set up.
#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    /// How many jobs may run at once.
    pub jobs: NonZeroUsize,
    /// How many threads each job may use; by default one for each core.
    pub threads: Option<NonZeroUsize>,
}

impl Config {
    pub const DEFAULT_JOBS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self { data_dir: data_dir.into(), jobs: Self::DEFAULT_JOBS, threads: None }
    }
}

pub struct Service {
    pub monitor: Arc<Monitor>,
    config: Config,
    store: Store,
    models: RwLock<BTreeMap<String, Arc<Model>>>,
    /// Held while a name is being taken, so that `models` need not be locked during a sync.
    naming: Mutex<()>,
    /// Queued and running jobs. What is said here counts, since sled shows a change before it is
    /// on disk.
    active_jobs: Mutex<HashMap<Uuid, Arc<ActiveJob>>>,
    queue: Queue,
    prepared: PreparedCache,
    residents: Residents,
    stopping: CancellationToken,
}

impl Service {
    /// Opens the data directory and resumes its jobs. `None` if another process holds it.
    pub fn open(config: Config) -> Result<Option<Arc<Self>>> {
        let Some(store) = Store::open(&config.data_dir)? else { return Ok(None) };
        let records = store.records.forwards(Table::models(), None);
        let models =
            records.map(|record| record.map(|record| (record.name.clone(), Model::new(record))));
        let service = Arc::new(Self {
            monitor: Arc::default(),
            config,
            models: RwLock::new(models.collect::<Result<_>>()?),
            store,
            naming: Mutex::default(),
            active_jobs: Mutex::default(),
            queue: Queue::default(),
            prepared: PreparedCache::default(),
            residents: Residents::new(),
            stopping: CancellationToken::new(),
        });
        service.resume_jobs()?;
        service.start_workers()?;
        Ok(Some(service))
    }

    /// Ends streams and interrupts jobs, which the next start runs again.
    pub fn stop(&self) {
        self.stopping.cancel();
        self.queue.close();
    }

    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        self.stopping.clone().cancelled_owned()
    }

    /// Runs a future unless the service stops first.
    pub async fn until_stopped<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        self.stopping.run_until_cancelled(future).await.ok_or(Error::ShuttingDown)
    }

    /// Runs blocking work off the runtime. It runs to its end even if the caller goes away, so a
    /// change is never left half made.
    pub async fn offload<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let service = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&service)).await;
        outcome.map_err(|_| Error::Internal("a call panicked".into()))?
    }
}
