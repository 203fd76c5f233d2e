//! What the server knows of a model.

use anyhow::Result;
use futures_util::TryStreamExt;

use crate::client::Client;
use crate::proto as pb;
use crate::proto::watch_job_response::Event;

const MOST_VERSIONS: u32 = 6;
const MOST_JOBS: u32 = 6;
/// The strongest features are listed for this many classes.
const MOST_CLASSES: usize = 200;

pub struct Facts {
    pub model: pb::Model,
    /// The newest, and the served one.
    pub versions: Vec<pb::Version>,
    /// The newest that ran an epoch.
    pub jobs: Vec<(pb::Job, Vec<pb::Epoch>)>,
    /// Features by name, for each class or else for the target.
    pub strongest: Vec<Strongest>,
    pub curves: Vec<pb::GetCurvesResponse>,
}

pub struct Strongest {
    pub label: Option<String>,
    pub weights: Vec<(String, f64)>,
}

impl Facts {
    pub async fn gather(client: &Client, name: &str) -> Result<Self> {
        let (mut models, model) = (client.models(), || name.to_owned());
        let found = models.get_model(pb::GetModelRequest { name: model() }).await?.into_inner();
        let request = pb::ListVersionsRequest {
            model: model(),
            page_size: MOST_VERSIONS,
            ..Default::default()
        };
        let versions = models.list_versions(request).await?.into_inner().versions;
        let (jobs, strongest, curves) = Default::default();
        let mut facts =
            Self { model: found.model.unwrap_or_default(), versions, jobs, strongest, curves };
        let is_unlisted = |served: &pb::Version| {
            facts.versions.iter().all(|version| version.number != served.number)
        };
        facts.versions.extend(facts.model.serving.clone().filter(is_unlisted));

        let request =
            pb::ListJobsRequest { model: model(), page_size: MOST_JOBS, ..Default::default() };
        let jobs = client.training().list_jobs(request).await?.into_inner().jobs;
        for job in jobs.iter().filter(|job| job.end_time.is_some()) {
            let mut epochs = Vec::new();
            let job = client.wait_for_job(&job.id, |event| {
                if let Event::Epoch(epoch) = event {
                    // After a restart, a job begins again.
                    epochs.truncate(if epoch.number == 1 { 0 } else { epochs.len() });
                    epochs.push(*epoch);
                }
            });
            let job = job.await?;
            facts.jobs.extend((!epochs.is_empty()).then_some((job, epochs)));
        }

        let Some(labels) = facts.shape().map(|shape| shape.labels.clone()) else {
            return Ok(facts);
        };
        let request = pb::GetCurvesRequest { model: model(), version: None };
        facts.curves = models.get_curves(request).await?.into_inner().try_collect().await?;
        // One bin's weight means little without its neighbours'. A pair's name has "and" in it.
        let is_in_curve = |feature: &pb::Feature| {
            let is_bin = feature.part == Some(pb::feature::Part::Derived(true));
            facts.curves.iter().any(|curve| {
                feature.name.strip_prefix(&curve.input).is_some_and(|rest| {
                    rest.is_empty() || is_bin && rest.starts_with(' ') && !rest.contains(" and ")
                })
            })
        };
        let each_class = labels.iter().take(MOST_CLASSES).cloned().map(Some);
        for label in each_class.chain(labels.is_empty().then_some(None)) {
            let shown = if labels.len() > 2 { 6 } else { 14 };
            let top = if facts.curves.is_empty() { shown as u32 } else { 1000 };
            let request = pb::GetWeightsRequest {
                model: model(),
                top,
                label: label.clone(),
                ..Default::default()
            };
            let pb::GetWeightsResponse { features, planes, .. } =
                models.get_weights(request).await?.into_inner();
            // The first of two classes has no plane of its own.
            let own = planes.iter().find(|plane| plane.label == label).map(|plane| (plane, 1.0));
            let Some((plane, sign)) = own.or(planes.first().map(|plane| (plane, -1.0))) else {
                continue;
            };
            let weights = features
                .into_iter()
                .zip(&plane.weights)
                .filter(|(feature, _)| !is_in_curve(feature))
                .take(shown)
                .map(|(feature, weight)| (feature.name, sign * weight));
            facts.strongest.push(Strongest { label, weights: weights.collect() });
        }
        Ok(facts)
    }

    /// What Predict uses.
    pub fn shape(&self) -> Option<&pb::Version> {
        self.model
            .live
            .as_ref()
            .and_then(|live| live.shape.as_ref())
            .or(self.model.serving.as_ref())
    }

    pub fn labels(&self) -> &[String] {
        self.shape().map_or(&[], |shape| &shape.labels)
    }
}
