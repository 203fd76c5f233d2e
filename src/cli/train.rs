//! `perceptd train`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};

use super::teaching::Lesson;
use super::{json, upload};
use crate::client::Client;
use crate::error::{list, list_quoted};
use crate::files::{Expected, FileOptions, TrainingColumns};
use crate::proto as pb;
use crate::proto::watch_job_response::Event;
use crate::terminal::console::{note, print};
use crate::terminal::layout;

#[derive(clap::Args)]
pub struct Train {
    model: String,
    /// CSV, TSV, JSON Lines or LIBSVM, gzipped or not; - for standard input. Without it, all the model's stored samples.
    pub file: Option<PathBuf>,
    #[arg(long, value_name = "NAME", help = format!("One of {}; auto by default", choices::<pb::Algorithm>().join(", ")))]
    algorithm: Option<String>,
    /// raw, standard or auto. By default standard for a named algorithm, and else auto.
    #[arg(long, value_name = "LEVEL")]
    features: Option<String>,
    /// The most passes over the rows.
    #[arg(long, value_name = "N")]
    epochs: Option<u32>,
    /// The step size.
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    learning_rate: Option<f64>,
    /// What auto chooses by: log-loss, accuracy, balanced-accuracy, f1, auc, average-precision, rmse or mae.
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Make every class count as much as any other.
    #[arg(long)]
    balance_classes: bool,
    /// The most columns that one condition may join. With 1, each column has an effect of its own.
    #[arg(long, value_name = "N")]
    interactions: Option<u32>,
    /// Number columns with which the score may only rise, or only fall.
    #[arg(long, value_delimiter = ',', value_name = "COLUMN=up|down,…", value_parser = parse_monotone)]
    monotone: Vec<(String, pb::Direction)>,
    /// Whether 01/02/2024 is in February, if neither the dates nor the model can tell.
    #[arg(long, value_name = "true|false")]
    day_first: Option<bool>,
    /// The rest of the training spec, as grpcurl takes it, such as '{"seed": 7}'.
    #[arg(long, value_name = "JSON")]
    spec: Option<String>,
    /// Keep serving what is served now.
    #[arg(long)]
    no_promote: bool,
    /// Print the job and its version as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    columns: TrainingColumns,
    #[command(flatten)]
    reading: FileOptions,
}

impl Train {
    pub async fn run(self, client: &Client) -> Result<()> {
        let mut request = pb::StartJobRequest {
            model: self.model.clone(),
            promote: Some(!self.no_promote),
            ..Default::default()
        };
        let mut spec = self.spec()?;
        let job = match &self.file {
            None => {
                spec.ignored_columns.extend(self.ignored_before(client).await?);
                request.spec = Some(spec);
                request.upload_ids = upload::without_rereadings(client, &self.model).await?;
                request.include_learned_rows = Some(true);
                client.training().start_job(request).await?.into_inner().job
            }
            Some(path) => {
                // The reader leaves these out, so that a later job cannot use them by accident.
                spec.ignored_columns.retain(|name| !self.columns.ignored().contains(name));
                request.spec = Some(spec);
                self.start_on_file(client, path, request).await?
            }
        };
        let job = job.unwrap_or_default();
        let uploads = list(job.upload_ids.iter().map(u32::to_string));
        if self.file.is_none() && job.upload_ids.len() > 1 {
            note(format_args!(
                "training on {}, with uploads {uploads}",
                layout::count(job.rows, "row")
            ));
        }
        let job = follow(client, &job.id).await?;
        match job.state() {
            pb::JobState::Succeeded => self.print_result(client, &job).await,
            pb::JobState::Cancelled => bail!("the job was cancelled"),
            _ => bail!("the job failed: {}", job.message),
        }
    }

    fn spec(&self) -> Result<pb::TrainingSpec> {
        let given = self.spec.as_deref().map(json::parse).transpose();
        let mut spec: pb::TrainingSpec =
            given.context("--spec is not a TrainingSpec in JSON")?.unwrap_or_default();
        spec.algorithm =
            choice::<pb::Algorithm>("algorithm", &self.algorithm)?.unwrap_or(spec.algorithm);
        spec.features =
            choice::<pb::Features>("features", &self.features)?.unwrap_or(spec.features);
        spec.metric = choice::<pb::Metric>("metric", &self.metric)?.unwrap_or(spec.metric);
        spec.balance_classes |= self.balance_classes;
        spec.max_epochs = self.epochs.or(spec.max_epochs);
        spec.learning_rate = self.learning_rate.or(spec.learning_rate);
        spec.ignored_columns.extend(self.columns.ignored());
        spec.text_columns.extend_from_slice(&self.columns.text);
        spec.category_columns.extend_from_slice(&self.columns.category);
        spec.exact_columns.extend_from_slice(&self.columns.exact);
        spec.date_columns.extend_from_slice(&self.columns.date);
        spec.day_first = self.day_first.or(spec.day_first);
        spec.interactions = self.interactions.or(spec.interactions);
        spec.monotone.extend(self.monotone.iter().map(|(name, way)| (name.clone(), (*way).into())));
        Ok(spec)
    }

    /// What the last file left out, of the columns that earlier uploads have.
    async fn ignored_before(&self, client: &Client) -> Result<Vec<String>> {
        let expected =
            Expected::to_teach(&self.columns, client.find_model(&self.model).await?.as_ref())?;
        let mut names = expected.ignored_before();
        names.retain(|name| expected.schema.contains_key(name));
        Ok(names)
    }

    /// If the file or the spec is refused, whatever this call stored is taken back.
    async fn start_on_file(
        &self,
        client: &Client,
        path: &Path,
        mut request: pb::StartJobRequest,
    ) -> Result<Option<pb::Job>> {
        let name = || self.model.clone();
        let existing = client.find_model(&self.model).await?;
        let mut lesson = Lesson {
            path,
            reading: &self.reading,
            columns: self.columns.clone(),
            model: existing.as_ref(),
        };
        let mut reader = lesson.open()?;
        let new = pb::CreateModelRequest { name: name(), ..Default::default() };
        let created = existing.is_none() && client.create_if_absent(new).await?;

        let started = async {
            let (id, is_new) = loop {
                match upload::store_once(client, &self.model, reader, || lesson.open()).await {
                    Ok(stored) => break stored,
                    Err(error) => lesson.recover_from(error)?,
                }
                reader = lesson.open()?;
            };
            request.upload_ids = vec![id];
            let reply = client.training().start_job(request).await;
            if is_new && reply.is_err() {
                client
                    .training()
                    .delete_upload(pb::DeleteUploadRequest { model: name(), id })
                    .await
                    .ok();
            }
            Ok(reply?.into_inner().job)
        };
        let started = started.await;
        if created && started.is_err() {
            client
                .models()
                .delete_model(pb::DeleteModelRequest { name: name(), only_if_empty: true })
                .await
                .ok();
        }
        started
    }

    async fn print_result(&self, client: &Client, job: &pb::Job) -> Result<()> {
        let request = pb::GetVersionRequest { model: self.model.clone(), version: job.version() };
        let version = client.models().get_version(request).await?.into_inner().version;
        if !job.promoted() {
            note(format_args!("version {} is not being served", job.version()));
        }
        if let Some(version) = &version {
            note_roles(version);
        }
        if self.json {
            let version = version.as_ref().map(json::value).transpose()?;
            return json::print(
                &serde_json::json!({ "job": json::value(job)?, "version": version }),
            );
        }
        let mut rows = vec![["model".into(), job.model.clone()]];
        rows.extend(version.iter().flat_map(layout::version));
        rows.push(["outcome".into(), job.message.clone()]);
        let measured = version.iter().flat_map(|version| {
            version.validation_metrics.as_ref().or(version.training_metrics.as_ref())
        });
        measured.flat_map(|metrics| &metrics.notes).for_each(note);
        print(layout::table(rows))
    }
}

fn parse_monotone(text: &str) -> Result<(String, pb::Direction), &'static str> {
    match text.rsplit_once('=') {
        Some((column, "up")) => Ok((column.into(), pb::Direction::Up)),
        Some((column, "down")) => Ok((column.into(), pb::Direction::Down)),
        _ => Err("give a column and its direction, as in area=up or age=down"),
    }
}

fn choices<E: TryFrom<i32> + std::fmt::Debug>() -> Vec<String> {
    (1..).map_while(|value| E::try_from(value).ok()).map(layout::word).collect()
}

/// The value of a proto enum that a flag names.
fn choice<E: TryFrom<i32> + std::fmt::Debug>(
    flag: &str,
    name: &Option<String>,
) -> Result<Option<i32>> {
    let Some(name) = name else { return Ok(None) };
    let names = choices::<E>();
    let position = names.iter().position(|known| known == &name.to_lowercase().replace('_', "-"));
    let position = position
        .with_context(|| format!("--{flag} {name} is unknown; choose from {}", names.join(", ")))?;
    Ok(Some(position as i32 + 1))
}

/// Says how the job read each column that is no plain number.
fn note_roles(version: &pb::Version) {
    use pb::StringRole::{Category, Date, Exact, Text};
    let mut has_any = false;
    for (kind, role) in
        [("categories", Category), ("exact categories", Exact), ("text", Text), ("dates", Date)]
    {
        let columns = version.columns.iter().filter(|column| column.role() == role);
        let names: Vec<_> = columns.map(|column| &column.name).collect();
        if !names.is_empty() {
            has_any = true;
            note(format_args!("{kind}: {}", list_quoted(names)));
        }
    }
    if has_any {
        note(
            "to read a column otherwise, name it in --number, --category, --exact, --text, --date or --ignore",
        );
    }
}

/// Shows a job's progress until it ends. Ctrl-C cancels it.
async fn follow(client: &Client, id: &str) -> Result<pb::Job> {
    let bar = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?);
    let show = |event: &Event| match event {
        Event::Epoch(epoch) => {
            let mistakes =
                epoch.mistakes.map(|mistakes| format!("{}, ", layout::count(mistakes, "mistake")));
            let loss = layout::figure(epoch.loss());
            bar.set_message(format!(
                "epoch {}: {}loss {loss}",
                epoch.number,
                mistakes.unwrap_or_default()
            ));
            bar.tick();
        }
        Event::Progress(progress) => {
            let work = progress.epoch.map_or("preparing".into(), |epoch| format!("epoch {epoch}"));
            bar.set_message(format!("{work}: {:.0}%", 100.0 * progress.fraction()));
            bar.tick();
        }
        Event::Note(text) => bar.suspend(|| note(text)),
        Event::Trial(trial) => {
            let (verdict, metric) =
                (if trial.kept() { "kept" } else { "dropped" }, layout::word(trial.metric()));
            bar.suspend(|| {
                note(format_args!(
                    "{verdict:7} {metric} {} with {}",
                    layout::figure(trial.value()),
                    layout::printable(&trial.description)
                ))
            });
        }
        Event::Job(_) => {}
    };
    let job = tokio::select! {
        job = client.wait_for_job(id, show) => job?,
        _ = tokio::signal::ctrl_c() => {
            let reply = client.training().cancel_job(pb::CancelJobRequest { id: id.into() }).await?;
            reply.into_inner().job.unwrap_or_default()
        }
    };
    bar.finish_and_clear();
    Ok(job)
}
