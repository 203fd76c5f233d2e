//! Predicting.

use std::sync::Arc;

use super::model::Model;
use super::rows::Rows;
use crate::data::Limits;
use crate::error::Result;
use crate::features::Coverage;
use crate::live::State;
use crate::model::{self, Answer, Asked, Detail, Head};

/// A prediction with less work than this is over before another thread could have woken up.
const INLINE_WORK: usize = 1 << 18;

pub struct Prediction {
    pub version: u32,
    pub learned_rows: u64,
    pub head: Head,
    pub asked: Asked,
    pub answers: Vec<Answer>,
    pub details: Vec<Detail>,
    pub coverage: Coverage,
}

pub async fn predict(
    model: &Arc<Model>,
    number: Option<u32>,
    rows: Rows,
    asked: Asked,
) -> Result<Prediction> {
    model.context.monitor.count_rows("predicted", rows.batch.rows());
    let inline = model.read_now(number, |state| {
        let is_quick = state.predictor().work(&rows.batch) < INLINE_WORK;
        is_quick.then(|| answer(state, &rows, asked, &model.context.limits))
    });
    if let Some(Some(prediction)) = inline {
        return prediction;
    }
    model
        .read(number, move |model, reading| {
            let (state, limits) = (reading.state(), &model.context.limits);
            // Learn waits for this, unless waiting would take longer than a copy of the state.
            if state.predictor().work(&rows.batch) < INLINE_WORK + 4 * state.learner.bytes() {
                answer(state, &rows, asked, limits)
            } else {
                answer(&reading.hold().state, &rows, asked, limits)
            }
        })
        .await
}

fn answer(state: &State, rows: &Rows, asked: Asked, limits: &Limits) -> Result<Prediction> {
    let predictor = state.predictor();
    let rows = rows.settled(predictor)?;
    let mut coverage = Coverage::default();
    rows.check(predictor, &mut coverage)?;
    rows.check_reply(predictor, limits)?;
    let (answers, details) = model::predict(predictor, &rows.batch, asked, limits)?;
    Ok(Prediction {
        version: state.version,
        learned_rows: state.learned_rows,
        head: predictor.head.clone(),
        asked,
        answers,
        details,
        coverage,
    })
}
