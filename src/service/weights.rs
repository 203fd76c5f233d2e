//! Reading weights, a page at a time.

use std::collections::HashSet;
use std::sync::Arc;

use super::loaded::Loaded;
use super::model::Model;
use super::page::{PageRequest, bad_token};
use crate::error::{Error, Result, refuse};
use crate::features::Feature;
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
    pub version: u32,
    pub learned_rows: u64,
    pub classes: Vec<String>,
    pub features: Vec<Feature>,
    pub planes: Vec<Plane>,
    pub next_token: String,
}

pub async fn get(model: &Arc<Model>, request: WeightsRequest) -> Result<WeightsPage> {
    if request.page.token.is_empty() {
        return model
            .read(request.version, move |model, reading| page(model, reading.hold(), &request, 0))
            .await;
    }
    let parts = request.page.token.split('.').map(str::parse).collect::<Result<Vec<u64>, _>>();
    let Ok(&[version, learned_rows, first]) = parts.as_deref() else { refuse!(bad_token()) };
    let is_named = move |loaded: &Arc<Loaded>| {
        u64::from(loaded.state.version) == version && loaded.state.learned_rows == learned_rows
    };
    let loaded = match model.other.load_full().filter(is_named) {
        Some(loaded) => loaded,
        None => {
            let number = (learned_rows == 0).then_some(version as u32);
            model.read(number, |_, reading| Ok(reading.hold())).await?
        }
    };
    if !is_named(&loaded) {
        let problem = "the model has learned since the first page; read from the start again";
        refuse!(Error::NotReady(problem.into()));
    }
    model.offload(move |model| page(model, loaded, &request, first as usize)).await
}

fn page(
    model: &Arc<Model>,
    loaded: Arc<Loaded>,
    request: &WeightsRequest,
    first: usize,
) -> Result<WeightsPage> {
    let (state, predictor) = (&loaded.state, loaded.state.predictor());
    let mut strongest = None;
    if request.top > 0 {
        strongest = Some(model::strongest(predictor, request.top, request.label.as_deref())?);
    }
    let (mut numbers, mut features) = (Vec::new(), Vec::new());
    let (mut bytes, mut next_token) = (0, String::new());
    for rank in first..strongest.as_ref().map_or(predictor.encoder.feature_count(), Vec::len) {
        let number = strongest.as_ref().map_or(rank, |strongest| strongest[rank]);
        let feature = predictor.encoder.feature(number);
        let name = feature.to_string();
        if !request.names.is_empty() && !request.names.contains(&name) {
            continue;
        }
        let has_enough = request.page.size > 0 && numbers.len() == request.page.size as usize;
        if bytes > PAGE_BYTES || has_enough {
            next_token = format!("{}.{}.{rank}", state.version, state.learned_rows);
            // Later pages come from this state, however the live one moves on.
            model.keep_other(loaded.clone());
            break;
        }
        bytes += 2 * name.len() + 16 + size_of::<f64>() * predictor.head.classes().len().max(1);
        numbers.push(number);
        features.push(feature);
    }
    Ok(WeightsPage {
        version: state.version,
        learned_rows: state.learned_rows,
        classes: predictor.head.classes().to_vec(),
        planes: model::weights(predictor, &numbers, request.units),
        features,
        next_token,
    })
}

pub async fn curves(
    model: &Arc<Model>,
    number: Option<u32>,
) -> Result<impl Iterator<Item = Curve> + use<>> {
    let loaded = model.read(number, |model, reading| reading.pin(&model.context)).await?;
    Ok((0..).map_while(move |nth| model::curve(loaded.state.predictor(), nth)))
}
