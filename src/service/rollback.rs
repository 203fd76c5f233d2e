//! Serving a chosen version, either as it was stored or with the learned rows.

use std::sync::Arc;

use super::model::Model;
use super::successor::{Lessons, Successor};
use super::version_turn::{self, VersionTurn};
use super::writer::Edit;
use crate::error::{Error, Result, refuse};
use crate::store::{RequestId, ServingReceipt};

/// Returns how many learned rows this set aside.
pub async fn set_serving_version(
    model: &Arc<Model>,
    number: u32,
    keeps_learned: bool,
    request_id: Option<RequestId>,
) -> Result<u64> {
    version_turn::take(model, move |turn| {
        if let Some(id) = &request_id
            && let key = turn.model.tables.serving_receipts().at(id)
            && let Some(first) = turn.model.context.store.records.get(&key)?
        {
            if first.version == number {
                return Ok(first.set_aside);
            }
            refuse!(Error::AlreadyExists(format!(
                "the request id belongs to a call for version {}; use a new id",
                first.version
            )));
        }
        if keeps_learned {
            serve_with_learned_rows(turn, number, request_id)
        } else {
            serve_as_stored(turn, number, request_id)
        }
    })
    .await
}

fn serve_as_stored(turn: &VersionTurn, number: u32, request_id: Option<RequestId>) -> Result<u64> {
    let (model, store) = (&turn.model, &turn.model.context.store);
    let mark = model.version(number)?.mark;
    let before = model.record().log.clone();
    let mut after = before.clone();
    after.return_to(mark.clone());
    let mut abandoned_rows = 0;
    if mark != before.mark() {
        let mut entries = store.active_entries(&before)?;
        entries.retain(|entry| after.is_set_aside(entry));
        abandoned_rows = entries.iter().map(|entry| entry.row_count()).sum();
        after.summary = store.summarise(&after, &store.active_entries(&after)?)?;
    }
    let loaded = model.load_version(number)?;
    turn.on_writer(move |edit| {
        // Whatever has been learned meanwhile is set aside too.
        let set_aside = abandoned_rows + (edit.record.log.rows - before.rows);
        edit.record.log.return_to(mark);
        edit.record.log.summary = after.summary;
        let serving_turn = edit.next_turn();
        edit.serve_exactly(loaded, serving_turn);
        commit(edit, ServingReceipt { version: number, set_aside }, request_id)
    })
}

fn serve_with_learned_rows(
    turn: &VersionTurn,
    number: u32,
    request_id: Option<RequestId>,
) -> Result<u64> {
    let (model, store) = (&turn.model, &turn.model.context.store);
    let first_row = model.version(number)?.first_row_to_replay;
    let record = model.record();
    let mut set_aside = Vec::new();
    if !record.log.set_aside.is_empty() {
        set_aside = store.entries(&record.log)?;
        set_aside.retain(|entry| record.log.is_set_aside(entry));
    }
    let restored = store.summarise(&record.log, &set_aside)?;
    record.admit(&restored)?;
    let lessons = Lessons { first_row, includes_set_aside: true, job: None };
    let successor = Successor::prepare(turn, model.load_version(number)?, lessons)?;
    turn.on_writer(move |edit| {
        edit.record.admit(&restored)?;
        edit.record.log.set_aside.clear();
        edit.record.log.summary.add(&restored);
        let serving_turn = edit.next_turn();
        successor.serve(edit, serving_turn)?;
        commit(edit, ServingReceipt { version: number, set_aside: 0 }, request_id)
    })
}

fn commit(edit: &mut Edit, receipt: ServingReceipt, request_id: Option<RequestId>) -> Result<u64> {
    // It may have been deleted since it was loaded.
    edit.model.version(receipt.version)?;
    if let Some(id) = &request_id {
        edit.change.put(edit.model.tables.serving_receipts().at(id), &receipt)?;
    }
    edit.commit()?;
    Ok(receipt.set_aside)
}
