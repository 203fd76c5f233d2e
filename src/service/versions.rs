//! Setting, listing and deleting versions.

use std::sync::Arc;

use super::model::Model;
use super::page::{Page, PageRequest};
use super::{retention, version_turn};
use crate::error::{Error, Result, refuse};
use crate::live::State;
use crate::model::GivenWeights;
use crate::store::VersionRecord;
use crate::train::Fitted;

pub async fn set_weights(model: &Arc<Model>, given: GivenWeights) -> Result<VersionRecord> {
    version_turn::take(model, |turn| {
        let schema = turn.model.record().schema();
        let fitted = Fitted::given(given.into_predictor(&schema, &turn.model.context.limits)?);
        turn.add_given(State::new(0, Arc::default(), fitted.into()), None, true, |_| ())
    })
    .await
}

pub async fn get(model: &Arc<Model>, number: u32) -> Result<VersionRecord> {
    model.offload(move |model| model.version(number)).await
}

pub async fn list(model: &Arc<Model>, page: PageRequest) -> Result<Page<VersionRecord>> {
    model
        .offload(move |model| {
            let unpublished = model.record().last_version + 1;
            let before = page.previous()?.map_or(unpublished, |previous| unpublished.min(previous));
            let records = &model.context.store.records;
            page.collect(records.backwards(model.tables.versions(), Some(before)), |version| {
                version.number
            })
        })
        .await
}

pub async fn delete(model: &Arc<Model>, number: u32) -> Result<()> {
    model
        .write(move |writer| {
            let mut edit = writer.edit_ignoring_log()?;
            edit.model.version(number)?;
            if let Some(reason) = retention::use_of_version(&edit, number) {
                refuse!(Error::NotReady(format!("version {number} {reason}")));
            }
            retention::remove_version(&mut edit, number);
            edit.change.erase();
            edit.commit()
        })
        .await
}
