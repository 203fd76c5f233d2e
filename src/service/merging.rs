//! Versions that share their features: training more of them, and merging them.

use uuid::Uuid;

use super::job_memory::budget_that_never_waits;
use super::registry::Registry;
use super::version_turn::{self, VersionTurn};
use crate::data::{Purpose, Summary, Task};
use crate::error::{Invalid, Result, list_quoted, refuse};
use crate::features::FeatureSpec;
use crate::live::State;
use crate::metrics::Metrics;
use crate::model::{Head, Multiclass};
use crate::search::{ClassSpec, Spec, Workspace, validate};
use crate::store::{Training, VersionRecord};
use crate::train::{Algorithm, Merger, Settings};

const MOST_PARTS: usize = 10_000;

pub struct MergeRequest {
    pub model: String,
    /// Each version, and how many rows it stands for.
    pub parts: Vec<(u32, Option<f64>)>,
    pub validation_upload: Option<u32>,
    pub promotes: bool,
}

pub async fn merge(registry: &Registry, request: MergeRequest) -> Result<VersionRecord> {
    if !(1..=MOST_PARTS).contains(&request.parts.len()) {
        refuse!(Invalid::field("parts", format!("must name from 1 to {MOST_PARTS} versions")));
    }
    if request.parts.iter().flat_map(|(_, rows)| rows).any(|rows| !(1e-6..=1e15).contains(rows)) {
        refuse!(Invalid::field("rows", "must be from 1e-6 to 1e15"));
    }
    version_turn::take(&registry.find(&request.model)?, |turn| merge_in_turn(turn, request)).await
}

fn merge_in_turn(turn: &VersionTurn, request: MergeRequest) -> Result<VersionRecord> {
    let MergeRequest { parts, validation_upload, promotes, .. } = request;
    let (model, context) = (&turn.model, &turn.model.context);
    let first = model.version(parts[0].0)?;
    let template = model.load_version(first.number)?;
    // The result, and sums of twice its precision.
    let room = context.reserve(Purpose::Job, 3 * template.bytes())?;
    let mut merger = Merger::like(template.state.learner.fitted);
    for (number, rows) in parts {
        context.check_running()?;
        merger.add(&model.load_version(number)?.state.learner.fitted, rows)?;
    }
    let mut fitted = merger.finish()?;

    let spec =
        first.training.as_ref().map(|training| shared_part(&training.spec)).unwrap_or_default();
    let mut validation = None;
    if let Some(id) = validation_upload {
        let upload = model.upload(id)?;
        let mut summary = upload.summary.clone();
        admit_to(&first, &mut summary)?;
        let samples = context.store.samples(&[upload], None)?;
        let budget = budget_that_never_waits(context);
        let workspace = Workspace { summary: &summary, budget: &budget, observer: &**context };
        validation = Some(validate(&mut fitted, &samples, &spec.classes, workspace)?);
    }
    drop(room);

    let training = Training { job: Uuid::nil(), spec, metrics: Metrics::default(), validation };
    let state = State::new(0, first.column_order, fitted.into());
    turn.add_given(state, Some(training), promotes, |_| ())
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
pub(super) fn suit_to_version(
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
