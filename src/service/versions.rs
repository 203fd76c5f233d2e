//! Making, choosing, listing and deleting versions.

use std::time::SystemTime;

use super::model::{Edit, Model};
use super::{Page, PageRequest, Service};
use crate::error::{Error, Result, quote, refuse};
use crate::learn::{GivenWeights, Predictor};
use crate::store::{LogMark, RequestId, ServingReceipt, State, Training, VersionRecord};

impl Edit<'_> {
    pub fn add_version(
        &mut self,
        predictor: &Predictor,
        training: Option<Training>,
        mark: LogMark,
    ) -> Result<VersionRecord> {
        let number = self.record.last_version + 1;
        let version = VersionRecord { training, mark, ..describe(number, predictor) };
        self.change.put(self.tables().predictors().at(number), predictor)?;
        self.change.put(self.tables().versions().at(number), &version)?;
        self.record.last_version = number;
        self.record.column_order = predictor.column_order.clone();
        self.record.declared.task = Some(predictor.task);
        Ok(version)
    }

    pub fn remove_version(&mut self, number: u32) {
        self.change.remove(self.tables().predictors().at(number));
        self.change.remove(self.tables().versions().at(number));
        self.to_forget.push(number);
    }
}

pub fn describe(number: u32, predictor: &Predictor) -> VersionRecord {
    VersionRecord {
        number,
        created: SystemTime::now(),
        schema: predictor.encoder.schema().clone(),
        roles: predictor.encoder.roles().collect(),
        classes: predictor.classes.to_vec(),
        feature_count: predictor.encoder.feature_count() as u64,
        has_probabilities: predictor.has_probabilities(),
        training: None,
        mark: LogMark::default(),
    }
}

pub fn no_such_version(model: &Model, number: u32) -> Error {
    Error::NotFound(format!("{} has no version {number}", quote(&model.record().name)))
}

impl Service {
    pub fn set_weights(&self, model: &str, given: GivenWeights) -> Result<VersionRecord> {
        let model = self.model(model)?;
        let edit = model.edit(&self.store)?;
        let predictor = Predictor::from_weights(given, &edit.record.schema())?;
        let version = self.add_given(edit, predictor, None, true)?;
        self.make_room(&model);
        Ok(version)
    }

    /// Stores a predictor that no job made, and may serve it exactly as it is.
    pub(super) fn add_given(
        &self,
        mut edit: Edit,
        predictor: Predictor,
        training: Option<Training>,
        promotes: bool,
    ) -> Result<VersionRecord> {
        edit.record.admit(&predictor.shape())?;
        let (turn, learned) = (edit.next_turn(), edit.record.log.mark());
        let version = edit.add_version(&predictor, training, learned)?;
        if promotes {
            edit.serve(State::new(version.number, predictor), turn)?;
        }
        self.prune(&mut edit)?;
        edit.commit(&self.store)?;
        Ok(version)
    }

    pub(super) fn version(&self, model: &Model, number: u32) -> Result<VersionRecord> {
        self.store
            .records
            .get(&model.tables.versions().at(number))?
            .ok_or_else(|| no_such_version(model, number))
    }

    pub fn get_version(&self, model: &str, number: u32) -> Result<VersionRecord> {
        let model = self.model(model)?;
        let _settled = model.edit_ignoring_log()?;
        self.version(&model, number)
    }

    pub fn list_versions(&self, model: &str, page: &PageRequest) -> Result<Page<VersionRecord>> {
        let model = self.model(model)?;
        let _settled = model.edit_ignoring_log()?;
        page.collect(
            self.store.records.backwards(model.tables.versions(), page.previous()?),
            |version| version.number,
        )
    }

    /// Returns how many learned rows this set aside.
    pub fn set_serving_version(
        &self,
        model: &str,
        number: u32,
        keeps_learned: bool,
        request_id: Option<RequestId>,
    ) -> Result<u64> {
        let model = self.model(model)?;
        let mut edit = model.edit(&self.store)?;
        let receipt = || request_id.as_ref().map(|id| model.tables.serving_receipts().at(id));
        match receipt().map(|key| self.store.records.get(&key)).transpose()?.flatten() {
            Some(first) if first.version == number => return Ok(first.set_aside),
            Some(first) => refuse!(Error::AlreadyExists(format!(
                "the request id belongs to a call for version {}; use a new id",
                first.version
            ))),
            None => {}
        }
        let (own, mut set_aside) = (self.version(&model, number)?.mark, 0);
        let first_missed = own.rows;
        let mark = if keeps_learned {
            LogMark { rows: edit.record.log.rows, set_aside: Vec::new() }
        } else {
            own
        };
        if mark != edit.record.log.mark() {
            let in_use = self.store.active_entries(&edit.record.log)?;
            edit.record.log.return_to(mark);
            let abandoned = in_use.iter().filter(|entry| edit.record.log.is_set_aside(entry));
            set_aside = abandoned.map(|entry| entry.rows.end - entry.rows.start).sum();
            self.recount(&mut edit)?;
        }
        let mut state = State::new(number, self.predictor(&model, number)?);
        if keeps_learned {
            edit.record.admit(&edit.record.log.summary)?;
            self.catch_up(&edit, &mut state, first_missed)?;
        }
        let turn = edit.next_turn();
        edit.serve(state, turn)?;
        if let Some(key) = receipt() {
            edit.change.put(key, &ServingReceipt { version: number, set_aside })?;
        }
        edit.commit(&self.store)?;
        drop(edit);
        self.make_room(&model);
        Ok(set_aside)
    }

    pub fn delete_version(&self, model: &str, number: u32) -> Result<()> {
        let model = self.model(model)?;
        let mut edit = model.edit_ignoring_log()?;
        self.version(&model, number)?;
        if let Some(reason) = self.use_of(&edit, number) {
            refuse!(Error::NotReady(format!("version {number} {reason}")));
        }
        edit.remove_version(number);
        edit.change.is_urgent = true;
        edit.commit(&self.store)
    }

    /// Why a version must stay, if it must.
    pub(super) fn use_of(&self, edit: &Edit, number: u32) -> Option<String> {
        if edit.record.serving == Some(number) {
            return Some("is being served; serve another first".into());
        }
        let job = self
            .active_jobs_of(edit.model)
            .iter()
            .map(|job| job.record())
            .find(|job| job.spec.initial_version == Some(number))?;
        Some(format!("is where job {} starts from; wait for it or cancel it", job.id))
    }
}
