//! A job that has not finished, and its stream of events.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

use crate::store::{Change, Event, EventRecord, JobPlace, JobRecord, JobState, ModelTables, Store};

pub struct ActiveJob {
    pub id: Uuid,
    pub place: JobPlace,
    pub status: watch::Sender<Status>,
    log: Mutex<Log>,
}

/// What is on disk, and so may be shown.
#[derive(Clone)]
pub struct Status {
    pub record: Arc<JobRecord>,
    pub last_sequence: u64,
}

struct Log {
    last_sequence: u64,
    last_event: Instant,
    is_muted: bool,
    is_closed: bool,
}

impl ActiveJob {
    pub fn new(record: JobRecord, last_sequence: u64) -> Arc<Self> {
        Arc::new(Self {
            id: record.id,
            place: record.place,
            status: watch::Sender::new(Status { record: Arc::new(record), last_sequence }),
            log: Mutex::new(Log {
                last_sequence,
                last_event: Instant::now(),
                is_muted: false,
                is_closed: false,
            }),
        })
    }

    pub fn record(&self) -> Arc<JobRecord> {
        self.status.borrow().record.clone()
    }

    pub fn is_finished(&self) -> bool {
        self.status.borrow().record.state.is_finished()
    }

    pub fn publish(&self, record: JobRecord) {
        self.status.send_modify(|status| status.record = Arc::new(record));
    }

    /// Stores an event and then tells the watchers, without waiting for either.
    pub fn emit(&self, store: &Store, event: Event) {
        let mut log = self.log.lock();
        let (sequence, mut change) = (log.last_sequence + 1, Change::default());
        let key = ModelTables(self.place.model).events(self.place.turn).at(sequence);
        if log.is_closed
            || log.is_muted
            || change.put(key, &EventRecord { sequence, event }).is_err()
        {
            return;
        }
        (log.last_sequence, log.last_event) = (sequence, Instant::now());
        let status = self.status.clone();
        store.records.submit(change, move |stored| {
            if stored.is_ok() {
                status.send_modify(|status| status.last_sequence = sequence);
            }
        });
    }

    /// When it last had an event, or `None` if it is to stop.
    pub fn last_event(&self) -> Option<Instant> {
        let log = self.log.lock();
        (!log.is_closed).then_some(log.last_event)
    }

    pub fn mute(&self, is_muted: bool) {
        self.log.lock().is_muted = is_muted;
    }

    /// Ends its events and tells its worker to stop. Returns what is to be its last record.
    pub fn close(&self, state: JobState) -> JobRecord {
        let mut log = self.log.lock();
        log.is_closed = true;
        let (ended, last_sequence) = (Some(SystemTime::now()), log.last_sequence + 1);
        JobRecord { state, ended, last_sequence, ..JobRecord::clone(&self.record()) }
    }
}
