//! Exporting and importing models.

use std::sync::Arc;

use super::context::offload;
use super::loaded::Loaded;
use super::model::Model;
use super::models::{NewModel, unsaved};
use super::registry::Registry;
use super::version_turn;
use crate::data::{Declaration, Purpose, Share};
use crate::error::{Error, Result};
use crate::live::{Growth, State};
use crate::store::{Export, Retention, VersionRecord, decode_export, encode_export};

/// A file to import, which counts among the calls under way.
pub struct ImportFile {
    pub bytes: Vec<u8>,
    pub share: Share,
}

/// A state that is being exported.
pub struct OpenExport {
    model: Arc<Model>,
    loaded: Arc<Loaded>,
}

/// A version, or else the live state.
pub async fn begin_export(model: &Arc<Model>, number: Option<u32>) -> Result<OpenExport> {
    let loaded = model.read(number, |model, reading| reading.pin(&model.context)).await?;
    Ok(OpenExport { model: model.clone(), loaded })
}

impl OpenExport {
    /// `send` may block.
    pub async fn send(
        self,
        mut send: impl FnMut(Vec<u8>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        offload(move || {
            let (model, record) = (&self.model, self.model.record());
            let State { version, column_order, learned_rows, learner, .. } = &self.loaded.state;
            // A job's spec and metrics do not describe weights that have learned since.
            let mut training = None;
            if *learned_rows == 0 {
                let stored =
                    model.context.store.records.get(&model.tables.versions().at(*version))?;
                training = stored.and_then(|version| version.training);
            }
            let export = Export {
                learner,
                column_order: column_order.clone(),
                training,
                file_layout: record.file_layout.clone(),
                learn_spec: record.learn_spec,
            };
            encode_export(&export, &mut send)
        })
        .await
    }
}

/// Creates the model if need be.
pub async fn import(
    registry: &Arc<Registry>,
    name: &str,
    file: ImportFile,
) -> Result<VersionRecord> {
    let context = registry.context.clone();
    let decoding = offload(move || {
        let room = context.reserve(Purpose::Model, file.bytes.len())?;
        let export = decode_export(&file.bytes)?;
        drop(file);
        export.learner.check_growth(Growth::default(), &context.limits)?;
        if let Some(layout) = &export.file_layout {
            layout.check(&context.limits)?;
        }
        Ok((export, room))
    });
    let (Export { learner, column_order, training, file_layout, learn_spec }, room) =
        decoding.await?;
    let state = State::new(0, column_order, learner);

    let claim = registry.claim(name).await;
    let (model, claim) = match registry.find(name) {
        // A new model is committed together with its version, so a crash cannot leave it empty.
        Err(Error::NotFound(_)) => {
            let new = NewModel {
                name: name.into(),
                declared: Declaration::default(),
                learn_spec,
                retention: Retention::default(),
                file_layout: None,
            };
            (unsaved(&registry.context, new)?, Some(claim))
        }
        existing => {
            drop(claim);
            (existing?, None)
        }
    };
    version_turn::take(&model, move |turn| {
        drop(room);
        let version = turn.add_given(state, training, true, |edit| {
            edit.record.file_layout = file_layout.or(edit.record.file_layout.take());
        })?;
        if let Some(claim) = claim {
            claim.add(turn.model.clone());
        }
        Ok(version)
    })
    .await
}
