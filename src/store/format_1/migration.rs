//! Brings a database of format 1 up to date, a record at a time.
//!
//! Every record says which format it is in, and each commit leaves the ones that it converts whole.
//! So a migration that is cut off goes on at the next start, from wherever it had got to.

use std::time::SystemTime;

use super::predictor::Predictor;
use super::records as old;
use crate::error::{Error, Result};
use crate::store::change::BATCH_CHUNKS;
use crate::store::codec::FORMAT;
use crate::store::directory::{Directory, segment_path};
use crate::store::{
    Change, Database, Log, LogEntry, ModelRecord, ModelTables, Receipt, Table, UploadRecord,
};

pub fn migrate(records: &Database, directory: &Directory) -> Result<()> {
    let marker = || Table::migrations().at(FORMAT.into());
    if records.get(&marker())?.is_some() {
        return Ok(());
    }
    for model in records.forwards(Table::models(), None) {
        let model = model?;
        tracing::info!(model = model.name, "bringing a model up to format {FORMAT}");
        // Each step reads, in their old form, only records that later steps convert.
        let migration = Migration { records, tables: ModelTables(model.id), model: &model };
        migration.uploads(&log_entries(&model, directory))?;
        migration.checkpoint()?;
        for number in 1..=model.last_version {
            migration.version(number)?;
        }
        migration.jobs()?;
        unless_damaged(migration.learn_receipts().map(Some))?;
    }
    let mut change = Change::default();
    change.put(marker(), &SystemTime::now())?;
    records.commit(change)
}

/// None of a log that is damaged, which is reported when its model is used.
fn log_entries(model: &ModelRecord, directory: &Directory) -> Vec<LogEntry> {
    let Some(segment) = model.log.segment else { return Vec::new() };
    let log = Log::open(segment_path(&directory.samples(), segment), false);
    log.and_then(|log| log.entries(0..model.log.bytes)).unwrap_or_default()
}

struct Migration<'a> {
    records: &'a Database,
    model: &'a ModelRecord,
    tables: ModelTables,
}

impl Migration<'_> {
    /// Only the clock tells which rows had been learned before an upload.
    fn uploads(&self, entries: &[LogEntry]) -> Result<()> {
        let mut change = Change::default();
        for id in 1..=self.model.last_upload {
            let key = self.tables.uploads().at(id);
            if let Some(mut upload) = self.records.get_format_1::<_, UploadRecord>(&key)? {
                let last_before = entries.iter().rfind(|entry| entry.time <= upload.created);
                upload.learned_rows_before = last_before.map_or(0, |entry| entry.rows.end);
                change.put(key, &upload)?;
            }
        }
        self.records.commit_unless_empty(change)
    }

    fn checkpoint(&self) -> Result<()> {
        let Some(id) = self.model.log.checkpoint else { return Ok(()) };
        let key = self.tables.checkpoints().at(id);
        let Some(state) = unless_damaged(self.records.get_format_1::<_, old::State>(&key))? else {
            return Ok(());
        };
        let version_key = self.tables.versions().at(state.version);
        let version = self.records.get_format_1::<_, old::VersionRecord>(&version_key)?;
        let training = version.and_then(|version| version.training).map(old::Training::convert);
        let mut change = Change::default();
        if let Ok(state) = state.convert(training.as_ref()) {
            change.put(key, &state)?;
        }
        self.records.commit_unless_empty(change)
    }

    /// Its record and its weights are converted together.
    fn version(&self, number: u32) -> Result<()> {
        let key = self.tables.versions().at(number);
        let Some(version) = self.records.get_format_1::<_, old::VersionRecord>(&key)? else {
            return Ok(());
        };
        let mut version = version.convert();
        if let Some(training) = &version.training
            && let Some(place) = self.records.get(&Table::job_places().at(training.job))?
            && let job_key = self.tables.jobs().at(place.turn)
            && let Some(job) = self.records.get_format_1::<_, old::JobRecord>(&job_key)?
        {
            let job = job.convert();
            let mut uploads = Vec::new();
            for &id in &job.uploads {
                uploads.extend(self.records.get(&self.tables.uploads().at(id))?);
            }
            if uploads.len() == job.uploads.len() {
                version.first_row_to_replay = job.first_row_to_replay(&uploads);
            }
        }
        let mut change = Change::default();
        let weights_key = self.tables.weights().at(number);
        if let Some(predictor) =
            unless_damaged(self.records.get_format_1::<_, Predictor>(&weights_key))?
        {
            version.column_order = predictor.column_order.clone();
            if let Ok(learner) = predictor.convert(version.training.as_ref()) {
                change.put(weights_key, &learner)?;
            }
        }
        change.put(key, &version)?;
        self.records.commit(change)
    }

    /// They have no dates, so their time begins now.
    fn learn_receipts(&self) -> Result<()> {
        let undated = self.tables.bulk::<u128, u64>(b"L");
        let (mut change, mut previous) = (Change::default(), None);
        for moved in 1.. {
            let Some(request) = self.records.next_id(&undated, previous)? else { break };
            let request = u128::from_be_bytes(request);
            if let Some(content) = self.records.get(&undated.at(request))? {
                change.put_receipt(self.tables, Receipt { request, content }, SystemTime::now())?;
            }
            previous = Some(request);
            if moved % (16 * BATCH_CHUNKS) == 0 {
                self.records.commit(std::mem::take(&mut change))?;
            }
        }
        if previous.is_some() {
            change.clear(undated);
        }
        self.records.commit_unless_empty(change)
    }

    fn jobs(&self) -> Result<()> {
        let mut change = Change::default();
        for turn in 1..=self.model.last_turn {
            let key = self.tables.jobs().at(turn);
            let Some(job) = self.records.get_format_1::<_, old::JobRecord>(&key)? else { continue };
            let job = job.convert();
            change.put(key, &job)?;
            if let Some(request_id) = &job.request_id {
                let key = self.tables.job_receipts().at(request_id);
                if let Some(receipt) = self.records.get_format_1::<_, old::JobReceipt>(&key)? {
                    change.put(key, &receipt.convert())?;
                }
            }
        }
        self.records.commit_unless_empty(change)
    }
}

/// Damaged weights stay as they are, to be reported when they are asked for.
fn unless_damaged<T>(read: Result<Option<T>>) -> Result<Option<T>> {
    if let Err(Error::Damaged(_)) = read { Ok(None) } else { read }
}
