//! Follows a job's events. A watcher reads them from the store at its own pace, so training never
//! waits for it and nothing piles up in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::watch;
use uuid::Uuid;

use super::active_job::Status;
use super::context::{Context, offload};
use super::jobs;
use crate::error::{Error, Result};
use crate::store::{Event, EventRecord, JobRecord, ModelTables};

const EVENTS_PER_READ: usize = 256;

pub enum Watched {
    Event(Event),
    Finished(Arc<JobRecord>),
}

pub struct Watch {
    context: Arc<Context>,
    status: watch::Receiver<Status>,
    /// The last event that has been read into `unsent`.
    last_read: u64,
    unsent: VecDeque<EventRecord>,
    is_over: bool,
}

pub async fn begin(context: &Arc<Context>, id: Uuid, after_sequence: u64) -> Result<Watch> {
    let status = match context.jobs.get(id) {
        Some(job) => job.status.subscribe(),
        None => {
            let context = context.clone();
            let record = offload(move || jobs::find(&context, id)).await?;
            watch::channel(Status { last_sequence: record.last_sequence, record }).1
        }
    };
    let context = context.clone();
    Ok(Watch {
        context,
        status,
        last_read: after_sequence,
        unsent: VecDeque::new(),
        is_over: false,
    })
}

impl Watch {
    /// The next event and its sequence number, until the job's end has been returned.
    pub async fn next(&mut self) -> Result<Option<(u64, Watched)>> {
        while !self.is_over {
            if let Some(EventRecord { sequence, event }) = self.unsent.pop_front() {
                return Ok(Some((sequence, Watched::Event(event))));
            }
            let Status { record, last_sequence } = self.status.borrow_and_update().clone();
            if self.last_read < last_sequence {
                self.read(&record, last_sequence).await?;
            } else if record.state.is_finished() {
                self.is_over = true;
                return Ok(Some((record.last_sequence, Watched::Finished(record))));
            } else {
                let changed = self.context.until_stopped(self.status.changed()).await?;
                changed.map_err(|_| Error::ShuttingDown)?;
            }
        }
        Ok(None)
    }

    async fn read(&mut self, job: &JobRecord, up_to: u64) -> Result<()> {
        let (table, after) = (ModelTables(job.place.model).events(job.place.turn), self.last_read);
        let count = EVENTS_PER_READ.min((up_to - after) as usize);
        let context = self.context.clone();
        let read = move || context.store.records.forwards(table, Some(after)).take(count).collect();
        self.unsent = offload(read).await?;
        self.last_read = self.unsent.back().map_or(up_to, |event| event.sequence);
        Ok(())
    }
}
