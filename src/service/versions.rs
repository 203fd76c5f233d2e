//! Making versions, loading them, and reading their weights.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::model::{Edit, Model};
use super::page::bad_token;
use super::{PageRequest, Service};
use crate::data::Summary;
use crate::error::{Error, Result, quote};
use crate::features::Feature;
use crate::learn::{GivenWeights, Plane, Predictor, Units};
use crate::store::{Training, VersionRecord};

/// A version in memory.
pub struct Loaded {
    pub number: u32,
    pub predictor: Predictor,
}

pub struct WeightsRequest {
    pub model: String,
    pub version: Option<u32>,
    pub units: Units,
    /// Empty for all.
    pub names: HashSet<String>,
    /// If not 0, how many of the strongest features, perhaps for one class.
    pub top: usize,
    pub label: Option<String>,
    pub page: PageRequest,
}

pub struct WeightsPage {
    pub version: Arc<Loaded>,
    pub features: Vec<Feature>,
    pub planes: Vec<Plane>,
    pub next_token: String,
}

impl Edit<'_> {
    /// Adds a version, to be served unless a later turn has chosen the served one.
    pub fn add_version(
        &mut self,
        predictor: Predictor,
        training: Option<Training>,
        turn: u64,
    ) -> Result<VersionRecord> {
        let number = self.record.last_version + 1;
        let version = VersionRecord {
            number,
            created: SystemTime::now(),
            schema: predictor.encoder.schema().clone(),
            roles: predictor.encoder.roles().collect(),
            classes: predictor.classes.clone(),
            feature_count: predictor.encoder.feature_count() as u64,
            has_probabilities: predictor.has_probabilities(),
            training,
        };
        self.change.put(self.tables().predictors().at(number), &predictor)?;
        self.change.put(self.tables().versions().at(number), &version)?;
        self.record.last_version = number;
        self.record.declared.task = Some(predictor.task());
        if turn > self.record.serving_turn {
            (self.record.serving, self.record.serving_turn) = (Some(number), turn);
            self.to_serve = Some(Arc::new(Loaded { number, predictor }));
        }
        Ok(version)
    }
}

impl Model {
    /// The version with this number, or else the served one, if it is in memory.
    pub fn loaded(&self, number: Option<u32>) -> Option<Arc<Loaded>> {
        let Some(number) = number else { return self.served.load_full() };
        [&self.served, &self.other]
            .iter()
            .filter_map(|slot| slot.load_full())
            .find(|v| v.number == number)
    }
}

impl Service {
    pub(super) fn load(&self, model: &Model, wanted: Option<u32>) -> Result<Arc<Loaded>> {
        let _loading = model.loading.lock();
        if let Some(version) = model.loaded(wanted) {
            return Ok(version);
        }
        let record = model.record();
        let name = quote(&record.name);
        let untrained =
            || Error::NotReady(format!("{name} has no version yet; train it, or set its weights"));
        let number = wanted.or(record.serving).ok_or_else(untrained)?;
        let stored = self.store.records.get(&model.tables.predictors().at(number))?;
        let predictor = stored
            .filter(|_| number <= record.last_version)
            .ok_or_else(|| Error::NotFound(format!("{name} has no version {number}")))?;
        let version = Arc::new(Loaded { number, predictor });
        if record.serving == Some(number) {
            // A version that has been promoted meanwhile stays.
            model.served.rcu(|served| served.clone().or_else(|| Some(version.clone())));
        } else {
            model.other.store(Some(version.clone()));
        }
        Ok(version)
    }

    pub fn set_weights(&self, model: &str, given: GivenWeights) -> Result<VersionRecord> {
        let model = self.model(model)?;
        let mut edit = model.edit()?;
        let predictor = Predictor::from_weights(given, edit.record.schema())?;
        let shape = Summary::shaped(
            predictor.task(),
            predictor.encoder.schema().clone(),
            &predictor.classes,
        );
        edit.record.declared.admit(&edit.record.samples, &shape)?;
        let turn = edit.next_turn();
        let version = edit.add_version(predictor, None, turn)?;
        edit.commit(&self.store)?;
        Ok(version)
    }

    pub fn get_weights(&self, request: &WeightsRequest) -> Result<WeightsPage> {
        const PAGE_BYTES: usize = 2 << 20;
        let (wanted, first) = match request.page.token.split_once('.') {
            None if request.page.token.is_empty() => (request.version, 0),
            token => {
                let parsed =
                    token.and_then(|(version, first)| version.parse().ok().zip(first.parse().ok()));
                parsed.map(|(version, first)| (Some(version), first)).ok_or_else(bad_token)?
            }
        };
        let version = self.load(&*self.model(&request.model)?, wanted)?;
        let Predictor { encoder, classes, .. } = &version.predictor;

        let (mut numbers, mut features, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut next_token = String::new();
        let strongest = (request.top > 0)
            .then(|| version.predictor.strongest(request.top, request.label.as_deref()))
            .transpose()?;
        for rank in first..strongest.as_ref().map_or(encoder.feature_count(), Vec::len) {
            let number = strongest.as_ref().map_or(rank, |strongest| strongest[rank]);
            let feature = encoder.feature(number);
            let name = feature.to_string();
            if !request.names.is_empty() && !request.names.contains(&name) {
                continue;
            }
            if bytes > PAGE_BYTES
                || request.page.size > 0 && numbers.len() == request.page.size as usize
            {
                next_token = format!("{}.{rank}", version.number);
                break;
            }
            bytes += 2 * name.len() + 16 + size_of::<f64>() * classes.len().max(1);
            numbers.push(number);
            features.push(feature);
        }
        let planes = version.predictor.weights(&numbers, request.units);
        Ok(WeightsPage { version, features, planes, next_token })
    }
}
