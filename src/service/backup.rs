//! Backing every model up, and telling which of them the backup has only in part.

use super::Service;
use super::model::Model;
use crate::data::Samples;
use crate::error::{Error, Result, list_quoted};

impl Service {
    /// Damage does not stop it, but is its error once all has been sent.
    pub fn back_up(&self, send: &mut dyn FnMut(Vec<u8>) -> Result<()>) -> Result<()> {
        self.store.back_up(send, || {
            let mut models: Vec<_> = self.models.read().values().cloned().collect();
            models.retain(|model| matches!(self.read_through(model), Err(Error::Damaged(_))));
            if models.is_empty() {
                return Ok(());
            }
            let names = list_quoted(models.iter().map(|model| model.record().name.clone()));
            Err(Error::Damaged(format!("the backup is whole but for parts of {names}")))
        })?;
        tracing::info!("backup sent");
        Ok(())
    }

    fn read_through(&self, model: &Model) -> Result<()> {
        let (records, log) = (&self.store.records, model.edit(&self.store)?.record.log.clone());
        let uploads = records.forwards(model.tables.uploads(), None).collect::<Result<Vec<_>>>()?;
        let samples = self.store.samples(&uploads, Some(&log))?;
        samples.scan(0..samples.rows(), &mut |_| Ok(()))?;
        for version in records.forwards(model.tables.versions(), None) {
            self.learner(model, version?.number)?;
        }
        records.forwards(model.tables.checkpoints(), None).try_for_each(|state| state.map(drop))
    }
}
