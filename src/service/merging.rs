//! Versions that share their features: training more of them, and merging them.

use uuid::Uuid;

use super::Service;
use crate::data::{Summary, Task, limits};
use crate::error::{Invalid, Result, list_quoted, refuse};
use crate::features::FeatureSpec;
use crate::live::State;
use crate::metrics::Metrics;
use crate::model::{Head, Multiclass};
use crate::search::{ClassSpec, Spec, Workspace, validate};
use crate::store::{Training, VersionRecord};
use crate::train::{Algorithm, MemoryBudget, Merger, Observer, Settings};

const MOST_PARTS: usize = 10_000;

pub struct MergeRequest {
    pub model: String,
    /// Each version, and how many rows it stands for.
    pub parts: Vec<(u32, Option<f64>)>,
    pub validation_upload: Option<u32>,
    pub promotes: bool,
}

impl Service {
    pub fn merge_versions(&self, request: MergeRequest) -> Result<VersionRecord> {
        let MergeRequest { model, parts, validation_upload, promotes } = request;
        if !(1..=MOST_PARTS).contains(&parts.len()) {
            refuse!(Invalid::field("parts", format!("must name from 1 to {MOST_PARTS} versions")));
        }
        if parts.iter().flat_map(|(_, rows)| rows).any(|rows| !(1e-6..=1e15).contains(rows)) {
            refuse!(Invalid::field("rows", "must be from 1e-6 to 1e15"));
        }
        let model = self.model(&model)?;
        let first = self.version(&model, parts[0].0)?;
        let mut merger = Merger::like(self.learner(&model, first.number)?.fitted);
        for (number, rows) in parts {
            self.advance(0)?;
            merger.add(&self.learner(&model, number)?.fitted, rows)?;
        }
        let mut fitted = merger.finish()?;

        let spec =
            first.training.as_ref().map(|training| shared_part(&training.spec)).unwrap_or_default();
        let mut validation = None;
        if let Some(id) = validation_upload {
            let upload = self.upload(&model, id)?;
            let mut summary = upload.summary.clone();
            admit_to(&first, &mut summary)?;
            let samples = self.store.samples(&[upload], None)?;
            let budget = MemoryBudget::new(limits::JOB_MEMORY.most(), self.store.scratch());
            let workspace = Workspace { summary: &summary, budget: &budget, observer: self };
            validation = Some(validate(&mut fitted, &samples, &spec.classes, workspace)?);
        }

        let training =
            Some(Training { job: Uuid::nil(), spec, metrics: Metrics::default(), validation });
        let state = State::new(0, first.column_order, fitted.into());
        let version = self.add_given(model.edit(&self.store)?, state, training, promotes)?;
        self.residents.make_room(&model, &self.store);
        Ok(version)
    }
}

/// The settings that still describe a version once it has been merged.
fn shared_part(spec: &Spec) -> Spec {
    let algorithm = spec.algorithm.and_then(|algorithm| {
        let Settings { loss, one_vs_rest, .. } = algorithm.settings();
        let settings = Settings { loss, one_vs_rest, ..Settings::default() };
        Algorithm::parse_request(Some(algorithm.name()), settings).unwrap_or_default()
    });
    let classes = ClassSpec { probability_slope: None, ..spec.classes.clone() };
    Spec { algorithm, features: spec.features.clone(), classes, ..Spec::default() }
}

/// Gives a spec with `keep_features` those of the version that it starts from.
pub fn suit_to_version(
    mut spec: Spec,
    version: VersionRecord,
    samples: &mut Summary,
) -> Result<Spec> {
    if spec.features != FeatureSpec::default() || spec.classes.positive_label.is_some() {
        refuse!(Invalid::field(
            "keep_features",
            "leaves no features or labels to set; unset those"
        ));
    }
    admit_to(&version, samples)?;
    spec.classes.positive_label =
        Head::new(version.classes, Multiclass::OneVsRest).positive_label().cloned();
    let mut features = version.training.map(|training| training.spec.features).unwrap_or_default();
    features.ignored.retain(|name| samples.schema.contains_key(name));
    features.roles = version.roles;
    Ok(Spec { features, ..spec })
}

/// Checks that a version can read some samples as it is, and adds its other classes to them.
fn admit_to(version: &VersionRecord, samples: &mut Summary) -> Result<(), Invalid> {
    if samples.rows == 0 {
        return Ok(());
    }
    let mut shared = version
        .schema
        .iter()
        .filter_map(|(name, kind)| Some((name, kind, samples.schema.get(name)?)));
    if shared.clone().count() == 0 {
        let wanted = list_quoted(version.schema.keys());
        return Err(Invalid::field(
            "rows",
            format!("have none of the version's columns, {wanted}"),
        ));
    }
    shared.try_for_each(|(name, kind, &sent)| kind.admit(name, sent))?;
    let task = Task::with_classes(&version.classes);
    samples.task.iter().try_for_each(|&sent| task.admit(sent))?;
    let shape = Summary::shaped(task, version.schema.clone(), &version.classes);
    if let Some(label) = samples.labels.keys().find(|label| !shape.labels.contains_key(*label)) {
        let known = list_quoted(&version.classes);
        return Err(Invalid::label(
            label,
            format!("is not among the version's, which are {known}"),
        ));
    }
    samples.add(&shape);
    Ok(())
}
