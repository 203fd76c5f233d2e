//! Stores what a job has trained as a version and, if it is to be served, teaches it what it missed.

use std::collections::HashSet;
use std::sync::Arc;

use super::active_job::ActiveJob;
use super::job_end;
use super::loaded::Loaded;
use super::successor::{Lessons, Successor};
use super::version_turn::VersionTurn;
use crate::error::{Error, Result};
use crate::live::State;
use crate::search::Trained;
use crate::store::{JobState, Replay, Training};

/// The version is committed together with the job's end.
pub fn keep(turn: &VersionTurn, job: Arc<ActiveJob>, trained: Trained) -> Result<()> {
    let (model, order) = (turn.model.record(), job.record());
    let Trained { fitted, spec, mut report, training_metrics, validation_metrics } = trained;
    // Callers who send numbers by position must not be misread because a file's columns moved.
    let known: HashSet<_> = model.column_order.iter().collect();
    let is_unchanged = fitted.predictor.encoder.schema().keys().all(|name| known.contains(name));
    let column_order = if is_unchanged { &model.column_order } else { &order.column_order };
    let state = State::new(0, column_order.clone(), fitted.into());
    let mut loaded = Loaded::new(&turn.model.context, state);

    let first_row = order.first_row_to_replay(&turn.model.uploads(&order.uploads)?);
    let training =
        Training { job: job.id, spec, metrics: training_metrics, validation: validation_metrics };
    let version = turn.stage(&mut loaded, Some(training))?;
    let mut successor = None;
    if order.promotes && job.place.turn > model.serving_turn {
        let lessons = Lessons { first_row, includes_set_aside: false, job: Some(job.clone()) };
        successor = Some(Successor::prepare(turn, loaded, lessons));
    }

    turn.on_writer(move |edit| {
        if job.is_finished() {
            return Ok(());
        }
        let version = version.add_to(edit, order.mark.clone(), first_row)?.number;
        let served = successor.map(|successor| successor?.serve(edit, job.place.turn));
        let (promoted, mut replay) = (matches!(served, Some(Ok(_))), Replay::default());
        match served {
            Some(Ok(rows)) => {
                replay.replayed_rows = rows;
                if order.learned.is_none() {
                    replay.skipped_rows = edit.record.log.summary.rows - rows;
                }
                report.message += &describe(replay);
            }
            Some(Err(error @ (Error::ShuttingDown | Error::DiskFull))) => return Err(error),
            Some(Err(error)) => {
                let cause = error.disclose();
                report.message +=
                    &format!("; it is not served, as it cannot take the learned rows: {cause}");
            }
            None => {}
        }
        job_end::finish(edit, &job, JobState::Succeeded { version, promoted, report, replay })
    })
}

/// The end of a job's message.
fn describe(Replay { replayed_rows, skipped_rows }: Replay) -> String {
    match (replayed_rows, skipped_rows) {
        (0, 0) => String::new(),
        (_, 0) => format!("; learned rows replayed on it: {replayed_rows}"),
        _ => format!(
            "; learned rows replayed on it: {replayed_rows}, and not replayed as they are older \
             than its newest upload: {skipped_rows}"
        ),
    }
}
