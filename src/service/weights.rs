//! Reading weights, a page at a time.

use std::collections::HashSet;
use std::sync::Arc;

use super::model::Model;
use super::page::bad_token;
use super::{PageRequest, Service};
use crate::error::{Error, Result};
use crate::features::Feature;
use crate::live::State;
use crate::model::{self, Curve, Plane, Units};

const PAGE_BYTES: usize = 2 << 20;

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
    pub state: Arc<State>,
    pub features: Vec<Feature>,
    pub planes: Vec<Plane>,
    pub next_token: String,
}

impl Service {
    pub fn get_weights(&self, request: &WeightsRequest) -> Result<WeightsPage> {
        let model = self.model(&request.model)?;
        let (state, first) = match request.page.token.as_str() {
            "" => (self.state(&model, request.version)?, 0),
            token => self.resume(&model, token)?,
        };
        let predictor = state.predictor();
        let strongest = (request.top > 0)
            .then(|| model::strongest(predictor, request.top, request.label.as_deref()))
            .transpose()?;

        let (mut numbers, mut features, mut bytes, mut next_token) =
            (Vec::new(), Vec::new(), 0, String::new());
        for rank in first..strongest.as_ref().map_or(predictor.encoder.feature_count(), Vec::len) {
            let number = strongest.as_ref().map_or(rank, |strongest| strongest[rank]);
            let feature = predictor.encoder.feature(number);
            let name = feature.to_string();
            if !request.names.is_empty() && !request.names.contains(&name) {
                continue;
            }
            if bytes > PAGE_BYTES
                || request.page.size > 0 && numbers.len() == request.page.size as usize
            {
                next_token = format!("{}.{}.{rank}", state.version, state.learned_rows);
                // Later pages come from this state, however the live one moves on.
                model.other.store(Some(state.clone()));
                self.residents.make_room(&model, &self.store);
                break;
            }
            bytes += 2 * name.len() + 16 + size_of::<f64>() * predictor.head.classes().len().max(1);
            numbers.push(number);
            features.push(feature);
        }
        Ok(WeightsPage {
            planes: model::weights(predictor, &numbers, request.units),
            state,
            features,
            next_token,
        })
    }

    pub fn curves(
        &self,
        model: &str,
        number: Option<u32>,
    ) -> Result<impl Iterator<Item = Curve> + use<>> {
        let state = self.state(&self.model(model)?, number)?;
        Ok((0..).map_while(move |nth| model::curve(state.predictor(), nth)))
    }

    /// The state and the position that a page token names.
    fn resume(&self, model: &Arc<Model>, token: &str) -> Result<(Arc<State>, usize)> {
        let parts = token.split('.').map(str::parse).collect::<Result<Vec<u64>, _>>();
        let Ok(&[version, learned_rows, first]) = parts.as_deref() else {
            return Err(bad_token().into());
        };
        let is_named = |state: &Arc<State>| {
            (u64::from(state.version), state.learned_rows) == (version, learned_rows)
        };
        let state = match model.other.load_full().filter(is_named) {
            Some(state) => state,
            None => self.state(model, (learned_rows == 0).then_some(version as u32))?,
        };
        let moved_on = || {
            Error::NotReady(
                "the model has learned since the first page; read from the start again".into(),
            )
        };
        Ok((Some(state).filter(is_named).ok_or_else(moved_on)?, first as usize))
    }
}
