//! Making, choosing, listing and deleting versions.

use std::time::SystemTime;

use super::model::{Edit, Model};
use super::{Page, PageRequest, Service};
use crate::error::{Error, Result, quote, refuse};
use crate::live::State;
use crate::model::GivenWeights;
use crate::store::{LogMark, RequestId, ServingReceipt, Training, VersionRecord};
use crate::train::Fitted;

impl Edit<'_> {
    /// Gives a state the next number, and stores it as that version.
    pub fn add_version(
        &mut self,
        state: &mut State,
        training: Option<Training>,
        mark: LogMark,
        first_row_to_replay: u64,
    ) -> Result<VersionRecord> {
        let number = self.record.last_version + 1;
        state.version = number;
        let version = VersionRecord { training, mark, first_row_to_replay, ..describe(state) };
        self.change.put(self.tables().weights().at(number), &state.learner)?;
        self.change.put(self.tables().versions().at(number), &version)?;
        self.record.last_version = number;
        self.record.column_order = state.column_order.clone();
        self.record.declared.task = Some(state.predictor().head.task());
        Ok(version)
    }

    pub fn remove_version(&mut self, number: u32) {
        self.change.remove(self.tables().weights().at(number));
        self.change.remove(self.tables().versions().at(number));
        self.to_forget.push(number);
    }
}

pub fn describe(state: &State) -> VersionRecord {
    let predictor = state.predictor();
    VersionRecord {
        number: state.version,
        created: SystemTime::now(),
        schema: predictor.encoder.schema().clone(),
        roles: predictor.encoder.roles(),
        classes: predictor.head.classes().to_vec(),
        feature_count: predictor.encoder.feature_count() as u64,
        has_probabilities: predictor.calibration.is_some(),
        training: None,
        column_order: state.column_order.clone(),
        mark: LogMark::default(),
        first_row_to_replay: 0,
    }
}

pub fn no_such_version(model: &Model, number: u32) -> Error {
    Error::NotFound(format!("{} has no version {number}", quote(&model.record().name)))
}

impl Service {
    pub fn set_weights(&self, model: &str, given: GivenWeights) -> Result<VersionRecord> {
        let model = self.model(model)?;
        let edit = model.edit(&self.store)?;
        let fitted = Fitted::given(given.into_predictor(&edit.record.schema())?);
        let state = State::new(0, Default::default(), fitted.into());
        let version = self.add_given(edit, state, None, true)?;
        self.residents.make_room(&model, &self.store);
        Ok(version)
    }

    /// Stores a version that no job made, and may serve it exactly as it is.
    pub(super) fn add_given(
        &self,
        mut edit: Edit,
        mut state: State,
        training: Option<Training>,
        promotes: bool,
    ) -> Result<VersionRecord> {
        edit.record.admit(&state.predictor().shape())?;
        let turn = edit.next_turn();
        let version =
            edit.add_version(&mut state, training, edit.record.log.mark(), edit.record.log.rows)?;
        if promotes {
            edit.serve(state, turn)?;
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
        let version = self.version(&model, number)?;
        let mut set_aside = 0;
        let mark = if keeps_learned {
            LogMark { rows: edit.record.log.rows, set_aside: Vec::new() }
        } else {
            version.mark
        };
        if mark != edit.record.log.mark() {
            let in_use = self.store.active_entries(&edit.record.log)?;
            edit.record.log.return_to(mark);
            let abandoned = in_use.iter().filter(|entry| edit.record.log.is_set_aside(entry));
            set_aside = abandoned.map(|entry| entry.rows.end - entry.rows.start).sum();
            self.recount(&mut edit)?;
        }
        let mut state = self.version_state(&model, number)?;
        if keeps_learned {
            edit.record.admit(&edit.record.log.summary)?;
            self.catch_up(&edit, &mut state, version.first_row_to_replay)?;
        }
        let turn = edit.next_turn();
        edit.serve(state, turn)?;
        if let Some(key) = receipt() {
            edit.change.put(key, &ServingReceipt { version: number, set_aside })?;
        }
        edit.commit(&self.store)?;
        drop(edit);
        self.residents.make_room(&model, &self.store);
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
        edit.change.erase();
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
            .find(|job| job.spec.initial_version() == Some(number))?;
        Some(format!("is where job {} starts from; wait for it or cancel it", job.id))
    }
}
