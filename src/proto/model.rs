//! Models, versions and uploads.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::spec::wire_enum;
use super::{known, missing_counts, timestamp};
use crate::data::{
    Declaration, FileLayout, Kind, LabelCounts, Limits, Role, Schema, Task, natural_order,
};
use crate::error::{Invalid, Result};
use crate::live::LearnSpec;
use crate::proto as pb;
use crate::service::{
    LiveView, MergeRequest, ModelRecord, ModelView, NewModel, Retention, UploadRecord,
    VersionRecord,
};

wire_enum!(Task <=> Task: Classification, Regression);
wire_enum!(Role <=> StringRole: Category, Text, Exact, Date);

impl pb::CreateModelRequest {
    pub(crate) fn decode(self, limits: &Limits) -> Result<NewModel> {
        let columns =
            self.columns.into_iter().map(pb::ColumnSchema::decode).collect::<Result<_, _>>()?;
        Ok(NewModel {
            name: self.name,
            declared: Declaration::new(
                pb::Task::decode("task", self.task)?,
                columns,
                self.labels,
                limits,
            )?,
            learn_spec: self.learn_spec.unwrap_or_default().try_into()?,
            retention: self.retention.unwrap_or_default().into(),
            file_layout: self.file_layout.map(Into::into),
        })
    }
}

impl pb::ColumnSchema {
    pub(crate) fn decode(self) -> Result<(String, Kind, Option<Role>), Invalid> {
        let kind = match (known("kind", self.kind)?, self.width) {
            (pb::ColumnKind::Unspecified, _) => {
                return Err(Invalid::column(&self.name, "has no kind; set one"));
            }
            (pb::ColumnKind::Vector, width) => Kind::Vector(width as usize),
            (_, 1..) => return Err(Invalid::column(&self.name, "only a vector has a width")),
            (pb::ColumnKind::Number, 0) => Kind::Number,
            (pb::ColumnKind::String, 0) => Kind::String,
            (pb::ColumnKind::Sparse, 0) => Kind::Sparse,
        };
        Ok((self.name, kind, pb::StringRole::decode("role", self.role)?))
    }
}

fn columns(schema: &Schema, roles: &BTreeMap<String, Role>) -> Vec<pb::ColumnSchema> {
    let column = |(name, &kind): (&String, &Kind)| {
        let (kind, width) = match kind {
            Kind::Number => (pb::ColumnKind::Number, 0),
            Kind::String => (pb::ColumnKind::String, 0),
            Kind::Vector(width) => (pb::ColumnKind::Vector, width as u32),
            Kind::Sparse => (pb::ColumnKind::Sparse, 0),
        };
        let role = pb::StringRole::encode(roles.get(name).copied());
        pb::ColumnSchema { name: name.clone(), kind: kind.into(), width, role }
    };
    let mut columns: Vec<_> = schema.iter().map(column).collect();
    columns.sort_by(|a, b| natural_order(&a.name, &b.name));
    columns
}

pub(super) fn label_counts(counts: LabelCounts) -> impl Iterator<Item = pb::LabelCount> {
    counts.into_iter().map(|(label, rows)| pb::LabelCount { label, rows: Some(rows) })
}

impl pb::Model {
    /// Without the parts that can be large.
    pub(crate) fn brief(model: &ModelRecord) -> Self {
        Self {
            name: model.name.clone(),
            id: model.id.to_string(),
            task: pb::Task::encode(model.task()),
            closed: !model.declared.schema.is_empty(),
            rows: Some(model.samples.rows),
            serving_version: model.serving,
            create_time: timestamp(model.created),
            ..Self::default()
        }
    }

    pub(crate) fn full(ModelView { record, serving, live }: ModelView) -> Self {
        let (model, Retention { versions, jobs }) = (&*record, record.retention);
        let mut labels: LabelCounts =
            model.declared.labels.iter().map(|label| (label.clone(), 0)).collect();
        for (label, rows) in model.samples.labels.iter().chain(&model.log.summary.labels) {
            *labels.entry(label.clone()).or_default() += rows;
        }
        Self {
            columns: columns(&model.schema(), &model.declared.roles),
            labels: label_counts(labels).collect(),
            serving: serving.map(Into::into),
            learned_samples: Some(model.log.summary.rows),
            live: live.map(|LiveView { shape, figures, learned_rows }| pb::LiveState {
                learned_rows,
                shape: Some(pb::Version { create_time: None, ..shape.into() }),
                overall: Some(figures.overall.into()),
                recent: Some(figures.recent.into()),
            }),
            learn_spec: (model.learn_spec != LearnSpec::default()).then(|| model.learn_spec.into()),
            retention: versions.or(jobs).map(|_| pb::Retention {
                versions: versions.map_or(0, NonZeroU32::get),
                jobs: jobs.map_or(0, NonZeroU32::get),
            }),
            file_layout: model.file_layout.clone().map(Into::into),
            ..Self::brief(model)
        }
    }
}

impl From<pb::FileLayout> for FileLayout {
    fn from(pb::FileLayout { columns, label_column, ignored_columns }: pb::FileLayout) -> Self {
        Self { columns, label_column, ignored_columns }
    }
}

impl From<FileLayout> for pb::FileLayout {
    fn from(FileLayout { columns, label_column, ignored_columns }: FileLayout) -> Self {
        Self { columns, label_column, ignored_columns }
    }
}

impl From<VersionRecord> for pb::Version {
    fn from(version: VersionRecord) -> Self {
        let mut training = version.training;
        let spec = training.as_ref().map(|training| &training.spec);
        let job = training.as_ref().map(|training| training.job).filter(|job| !job.is_nil());
        Self {
            number: version.number,
            job_id: job.map(|job| job.to_string()).unwrap_or_default(),
            spec: spec.filter(|spec| spec.algorithm.is_some()).map(Into::into),
            columns: columns(&version.schema, &version.roles),
            labels: version.classes,
            feature_count: version.feature_count,
            has_probabilities: version.has_probabilities,
            validation_metrics: training
                .as_mut()
                .and_then(|training| training.validation.take())
                .map(Into::into),
            training_metrics: job.and(training).map(|training| training.metrics.into()),
            create_time: timestamp(version.created),
        }
    }
}

impl From<UploadRecord> for pb::Upload {
    fn from(upload: UploadRecord) -> Self {
        Self {
            id: upload.id,
            rows: upload.summary.rows,
            bytes: upload.segment.bytes,
            missing: missing_counts(upload.summary.missing()),
            request_id: upload.request_id.map(|id| id.as_str().into()).unwrap_or_default(),
            create_time: timestamp(upload.created),
        }
    }
}

impl pb::Version {
    /// Without the parts that can be large.
    pub(crate) fn brief(version: VersionRecord) -> Self {
        let mut version = Self { columns: Vec::new(), labels: Vec::new(), ..version.into() };
        version.spec.iter_mut().for_each(|spec| spec.initial_planes.clear());
        for metrics in version.training_metrics.iter_mut().chain(&mut version.validation_metrics) {
            (metrics.classes, metrics.confusion) = Default::default();
        }
        version
    }
}

impl From<pb::Retention> for Retention {
    fn from(pb::Retention { versions, jobs }: pb::Retention) -> Self {
        Self { versions: NonZeroU32::new(versions), jobs: NonZeroU32::new(jobs) }
    }
}

impl From<pb::MergeVersionsRequest> for MergeRequest {
    fn from(request: pb::MergeVersionsRequest) -> Self {
        Self {
            model: request.model,
            parts: request.parts.iter().map(|part| (part.version, part.rows)).collect(),
            validation_upload: request.validation_upload_id,
            promotes: request.promote.unwrap_or(true),
        }
    }
}
