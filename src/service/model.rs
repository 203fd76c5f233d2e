//! A model as calls meet it. They read what it has published, and post changes to its writer.

use std::ops::{ControlFlow, Deref};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLockReadGuard};
use tokio::sync::{Semaphore, oneshot};

use super::context::{self, Context};
use super::learn_call::WaitingCalls;
use super::live;
use super::loaded::Loaded;
use super::mailbox::{Mailbox, Place};
use super::published::Published;
use super::reading::Reading;
use super::residents::Resident;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::live::State;
use crate::store::ModelRecord;

static READER_THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(0, usize::from).max(8));

pub struct Model {
    published: Arc<Published>,
    writer: Arc<Mailbox<Writer>>,
    pub(super) learn_calls: WaitingCalls,
    /// Held by whatever is making or choosing a version.
    pub(super) version_turn: Arc<tokio::sync::Mutex<()>>,
    /// One busy model must leave threads for the others.
    reader_threads: Arc<Semaphore>,
    /// Callers who want the same version share one copy.
    loading_version: Mutex<()>,
    last_used_micros: AtomicU64,
}

impl Deref for Model {
    type Target = Published;

    fn deref(&self) -> &Published {
        &self.published
    }
}

impl Model {
    pub(super) fn new(context: &Arc<Context>, record: ModelRecord) -> Arc<Self> {
        let published = Arc::new(Published::new(context.clone(), record));
        Arc::new(Self {
            writer: Mailbox::new(Writer::new(published.clone()), context.runtime.clone()),
            published,
            learn_calls: WaitingCalls::default(),
            version_turn: Arc::default(),
            reader_threads: Arc::new(Semaphore::new(*READER_THREADS)),
            loading_version: Mutex::default(),
            last_used_micros: AtomicU64::default(),
        })
    }

    /// Posts a change to the writer at once. It is made whether or not the caller waits for it.
    pub(super) fn write<T, Work>(
        self: &Arc<Self>,
        work: Work,
    ) -> impl Future<Output = Result<T>> + use<T, Work>
    where
        T: Send + 'static,
        Work: FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    {
        let outcome = self.post(Place::Last, work);
        async { outcome.await.map_err(panicked)? }
    }

    /// [`write`](Self::write) for a thread that is not the runtime's.
    pub(super) fn write_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.post(Place::Last, work).blocking_recv().map_err(panicked)?
    }

    pub(super) fn post<T: Send + 'static>(
        self: &Arc<Self>,
        place: Place,
        work: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (model, (reply, outcome)) = (self.clone(), oneshot::channel());
        self.writer.post(place, move |writer| {
            let result = work(writer);
            model.note_size();
            reply.send(result).ok();
        });
        outcome
    }

    /// Runs blocking work that changes nothing of the model.
    pub async fn offload<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let thread = self.reader_threads.clone().acquire_owned().await;
        let model = self.clone();
        context::offload(move || {
            let _thread = thread;
            work(&model)
        })
        .await
    }

    /// Its record, with all that its log holds.
    pub(super) async fn recovered_record(self: &Arc<Self>) -> Result<Arc<ModelRecord>> {
        if !self.is_recovered.load(SeqCst) {
            self.post(Place::First, |writer| writer.edit().map(drop)).await.map_err(panicked)??;
        }
        Ok(self.record())
    }

    /// Runs work off the runtime on the live state, or with a number on that version exactly.
    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        number: Option<u32>,
        work: impl FnOnce(&Arc<Self>, Reading) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.touch();
        let attempt = self.offload(move |model| match model.find(number)? {
            Some(reading) => work(model, reading).map(ControlFlow::Break),
            None => Ok(ControlFlow::Continue(work)),
        });
        let work = match attempt.await? {
            ControlFlow::Break(result) => return Ok(result),
            ControlFlow::Continue(work) => work,
        };
        let loading = self.post(Place::First, |writer| live::load(&mut writer.edit()?));
        let Some(loaded) = loading.await.map_err(panicked)?? else {
            let name = self.quoted_name();
            let problem =
                format!("{name} has no version yet; train it, teach it or set its weights");
            return Err(Error::NotReady(problem));
        };
        self.offload(move |model| work(model, Reading::Held(loaded))).await
    }

    /// Runs brief work on this thread, if the live state is the one wanted and is free at once.
    pub(super) fn read_now<T>(
        &self,
        number: Option<u32>,
        work: impl FnOnce(&State) -> T,
    ) -> Option<T> {
        self.touch();
        let live = self.live.try_read()?;
        live.as_ref().filter(|loaded| loaded.state.is(number)).map(|loaded| work(&loaded.state))
    }

    /// `None` if the live state is wanted, and only the writer can load it.
    fn find(self: &Arc<Self>, number: Option<u32>) -> Result<Option<Reading<'_>>> {
        let is_wanted = |loaded: &&Arc<Loaded>| loaded.state.is(number);
        if let Ok(live) =
            RwLockReadGuard::try_map(self.live.read(), |live| live.as_ref().filter(is_wanted))
        {
            return Ok(Some(Reading::Borrowed(live)));
        }
        let Some(number) = number else { return Ok(None) };
        let kept = || self.other.load().as_ref().filter(is_wanted).cloned();
        if let Some(loaded) = kept() {
            return Ok(Some(Reading::Held(loaded)));
        }
        let _loading = self.loading_version.lock();
        if let Some(loaded) = kept() {
            return Ok(Some(Reading::Held(loaded)));
        }
        let loaded = Arc::new(self.load_version(number)?);
        self.keep_other(loaded.clone());
        // It may have been deleted meanwhile.
        self.version(number).inspect_err(|_| self.forget_version(number))?;
        Ok(Some(Reading::Held(loaded)))
    }

    pub(super) fn keep_other(self: &Arc<Self>, loaded: Arc<Loaded>) {
        self.other.store(Some(loaded));
        self.note_size();
    }

    pub(super) fn touch(&self) {
        self.last_used_micros.store(self.context.residents.now().as_micros() as u64, Relaxed);
    }

    fn note_size(self: &Arc<Self>) {
        let live = self.live.read().as_ref().map_or(0, |loaded| loaded.bytes());
        let other = self.other.load().as_ref().map_or(0, |loaded| loaded.bytes());
        let model = Arc::downgrade(self);
        self.context.residents.note(self.tables.0, model, live + other);
    }

    /// Checkpoints it if it is in memory, and then takes no more changes.
    pub(super) async fn close(self: &Arc<Self>) {
        if self.live.try_read().is_some_and(|live| live.is_none()) {
            return;
        }
        let closed = self.post(Place::Last, |writer| {
            live::try_checkpoint(writer);
            writer.refusal.get_or_insert(Error::ShuttingDown);
        });
        closed.await.ok();
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.context.residents.forget(self.tables.0);
    }
}

impl Resident for Model {
    fn last_used(&self) -> Duration {
        Duration::from_micros(self.last_used_micros.load(Relaxed))
    }

    fn evict(self: Arc<Self>) {
        if self.record().log.to_replay().is_empty() && self.unload_if_idle() {
            return;
        }
        // Behind other tasks it is not worth waiting for, as one of them may be the one that waits.
        let leaving = self.writer.if_idle(|_| self.context.residents.begin_leaving());
        self.post(Place::Last, |writer| {
            let _leaving =
                leaving.unwrap_or_else(|| writer.model.context.residents.begin_leaving());
            live::try_checkpoint(writer);
            writer.unload();
        });
    }

    fn drop_other(&self) -> bool {
        self.other.swap(None).is_some()
    }

    fn unload_if_idle(&self) -> bool {
        self.writer.if_idle(Writer::try_unload).flatten().is_some()
    }
}

fn panicked(_: oneshot::error::RecvError) -> Error {
    Error::Internal("a call panicked".into())
}
