//! Exporting and importing models.

use super::Service;
use crate::data::{Declaration, FileLayout};
use crate::error::{Error, Result};
use crate::live::{Growth, State};
use crate::store::{Export, VersionRecord, decode_export, encode_export};

impl Service {
    /// A version, or else the live state.
    pub fn export_model(&self, model: &str, number: Option<u32>) -> Result<Vec<u8>> {
        let model = self.model(model)?;
        let state = self.state(&model, number)?;
        // A job's spec and metrics do not describe weights that have learned since.
        let version = self
            .store
            .records
            .get(&model.tables.versions().at(state.version))?
            .filter(|_| state.learned_rows == 0);
        encode_export(&Export {
            learner: &state.learner,
            column_order: state.column_order.clone(),
            training: version.and_then(|version| version.training),
            file_layout: model.record().file_layout.clone(),
            learn_spec: model.record().learn_spec,
        })
    }

    /// Creates the model if need be.
    pub fn import_model(&self, name: &str, bytes: &[u8]) -> Result<VersionRecord> {
        let Export { learner, column_order, training, file_layout, learn_spec } =
            decode_export(bytes)?;
        learner.check_growth(Growth::default())?;
        file_layout.iter().try_for_each(FileLayout::check)?;
        let serve = |mut edit: super::model::Edit| {
            edit.record.file_layout = file_layout.or(edit.record.file_layout.take());
            self.add_given(edit, State::new(0, column_order, learner), training, true)
        };
        // A new model is committed together with its version, so a crash cannot leave it empty.
        let naming = self.naming.lock();
        let (model, version) = match self.model(name) {
            Err(Error::NotFound(_)) => {
                let model = super::models::unsaved(name, Declaration::default())?;
                let mut edit = model.edit(&self.store)?;
                edit.record.learn_spec = learn_spec.check()?;
                let version = serve(edit)?;
                self.models.write().insert(name.into(), model.clone());
                drop(naming);
                (model, version)
            }
            existing => {
                drop(naming);
                let model = existing?;
                let version = serve(model.edit(&self.store)?)?;
                (model, version)
            }
        };
        self.residents.make_room(&model, &self.store);
        Ok(version)
    }
}
