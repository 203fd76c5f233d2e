//! What all of a server's models share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::job_queue::JobQueue;
use super::monitor::Monitor;
use super::prepared_cache::PreparedCache;
use super::residents::Residents;
use crate::data::{Limits, Memory, Purpose, Share};
use crate::error::{Error, Result};
use crate::store::Store;
use crate::train::Observer;

/// Their threads wait for writers, which must find threads of their own among the runtime's 512.
const MOST_VERSION_TURNS: usize = 64;

/// How long to wait for memory: that of a model whose writer is busy, or of one that is being evicted.
const TASK_TIME: Duration = Duration::from_millis(100);
const EVICTION_TIME: Duration = Duration::from_secs(30);

pub struct Context {
    pub limits: Limits,
    pub memory: Arc<Memory>,
    pub monitor: Arc<Monitor>,
    pub(super) store: Store,
    pub(super) jobs: JobQueue,
    pub(super) prepared: PreparedCache,
    pub(super) residents: Residents,
    pub(super) runtime: Handle,
    pub(super) version_turns: Arc<Semaphore>,
    stopping: CancellationToken,
}

impl Context {
    pub(super) fn new(store: Store, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            memory: Memory::new(limits),
            monitor: Arc::default(),
            store,
            jobs: JobQueue::default(),
            prepared: PreparedCache::default(),
            residents: Residents::new(limits.model_memory.most().min(limits.memory.most() / 2)),
            runtime: Handle::current(),
            version_turns: Arc::new(Semaphore::new(MOST_VERSION_TURNS)),
            stopping: CancellationToken::new(),
        })
    }

    pub(super) fn stop(&self) {
        self.stopping.cancel();
        self.jobs.close();
    }

    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        self.stopping.clone().cancelled_owned()
    }

    /// Runs a future unless the service stops first.
    pub async fn until_stopped<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        self.stopping.run_until_cancelled(future).await.ok_or(Error::ShuttingDown)
    }

    pub(super) fn check_running(&self) -> Result<()> {
        if self.stopping.is_cancelled() { Err(Error::ShuttingDown) } else { Ok(()) }
    }

    /// Takes memory, freeing some if it must.
    pub(super) fn reserve(&self, purpose: Purpose, bytes: usize) -> Result<Share> {
        let mut share = self.memory.share(purpose);
        self.grow(&mut share, bytes)?;
        Ok(share)
    }

    pub(super) fn grow(&self, share: &mut Share, bytes: usize) -> Result<()> {
        if bytes > self.memory.most_for_models() {
            return Err(self.limits.memory.refusal());
        }
        let mut first_refusal = None;
        while let Err(shortage) = share.grow_to(bytes) {
            if self.free_memory(Duration::ZERO) {
                continue;
            }
            let patience = if self.residents.are_any_leaving() { EVICTION_TIME } else { TASK_TIME };
            if first_refusal.get_or_insert_with(Instant::now).elapsed() > patience {
                return Err(shortage);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// Drops the cached rows, or else a model that has been idle so long. Says whether there was any.
    pub(super) fn free_memory(&self, least_idle: Duration) -> bool {
        self.prepared.clear() || self.residents.unload_oldest(least_idle)
    }
}

/// Work that is no job ends early only if the server stops.
impl Observer for Context {
    fn advance(&self, _rows: usize) -> Result<()> {
        self.check_running()
    }
}

/// Runs blocking work off the runtime. Once begun, it runs to its end even if the caller goes away.
pub async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|_| Error::Internal("a call panicked".into()))?
}
