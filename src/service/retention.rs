//! The opt-in limit on how many versions and jobs a model keeps.

use super::Service;
use super::model::Edit;
use crate::error::Result;
use crate::store::Retention;

impl Service {
    pub fn set_retention(&self, model: &str, retention: Retention) -> Result<()> {
        let model = self.model(model)?;
        let mut edit = model.edit_ignoring_log()?;
        edit.record.retention = retention;
        self.prune(&mut edit)?;
        edit.change.is_urgent = true;
        edit.commit(&self.store)
    }

    /// Adds to an edit the removal of all but the newest, sparing what is in use.
    pub(super) fn prune(&self, edit: &mut Edit) -> Result<()> {
        let (Retention { versions, jobs }, tables) = (edit.record.retention, edit.tables());
        if let Some(kept) = versions {
            let being_added = edit.record.last_version - edit.model.record().last_version;
            for version in self
                .store
                .records
                .backwards(tables.versions(), None)
                .skip((kept.get() - being_added) as usize)
            {
                let number = version?.number;
                if self.use_of(edit, number).is_none() {
                    edit.remove_version(number);
                }
            }
        }
        for job in jobs.iter().flat_map(|kept| {
            self.store.records.backwards(tables.jobs(), None).skip(kept.get() as usize)
        }) {
            let job = job?;
            if job.state.is_finished() {
                super::jobs::remove(&job, &mut edit.change);
            }
        }
        Ok(())
    }
}
