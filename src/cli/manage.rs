//! `perceptd models`, `perceptd jobs` and `perceptd uploads`.

use anyhow::Result;
use clap::{Args, Subcommand};
use prost::Message;

use super::json;
use crate::client::Client;
use crate::error::{list, quote};
use crate::proto as pb;
use crate::terminal::console::{note, print};
use crate::terminal::layout::{self, table, word};

#[derive(Args)]
pub struct Output {
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
pub enum Models {
    /// List the models.
    List(Output),
    /// Describe a model and the version that it serves.
    Show {
        model: String,
        #[command(flatten)]
        output: Output,
    },
    /// Delete a model with its samples, jobs and versions.
    Delete { model: String },
}

#[derive(Subcommand)]
pub enum Jobs {
    /// List a model's jobs, newest first.
    List {
        model: String,
        #[command(flatten)]
        output: Output,
    },
    /// Describe a job.
    Show {
        id: String,
        #[command(flatten)]
        output: Output,
    },
    /// Stop a job.
    Cancel { id: String },
    /// Delete a finished job. Its version stays.
    Delete { id: String },
}

#[derive(Subcommand)]
pub enum Uploads {
    /// List a model's uploads, oldest first.
    List {
        model: String,
        #[command(flatten)]
        output: Output,
    },
    /// Delete an upload's rows.
    Delete { model: String, id: u32 },
}

impl Models {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List(output) => {
                let page = async |page_token| {
                    let request = pb::ListModelsRequest { page_size: 1000, page_token };
                    let reply = client.models().list_models(request).await?.into_inner();
                    Ok((reply.models, reply.next_page_token))
                };
                output
                    .list(page, ["model", "task", "uploaded rows", "serving"], |model| {
                        let serving =
                            model.serving_version.map_or("-".into(), |number| number.to_string());
                        [model.name.clone(), word(model.task()), model.rows().to_string(), serving]
                    })
                    .await
            }
            Self::Show { model, output } => {
                let reply = client.models().get_model(pb::GetModelRequest { name: model }).await?;
                output.show(&reply.into_inner().model.unwrap_or_default(), describe_model)
            }
            Self::Delete { model } => {
                client
                    .models()
                    .delete_model(pb::DeleteModelRequest {
                        name: model.clone(),
                        only_if_empty: false,
                    })
                    .await?;
                note(format_args!("deleted {}", quote(&model)));
                Ok(())
            }
        }
    }
}

impl Jobs {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List { model, output } => {
                let page = async |page_token| {
                    let request =
                        pb::ListJobsRequest { model: model.clone(), page_size: 1000, page_token };
                    let reply = client.training().list_jobs(request).await?.into_inner();
                    Ok((reply.jobs, reply.next_page_token))
                };
                output
                    .list(page, ["job", "created", "state", "outcome"], |job| {
                        [
                            job.id.clone(),
                            layout::time(job.create_time),
                            word(job.state()),
                            job.message.clone(),
                        ]
                    })
                    .await
            }
            Self::Show { id, output } => {
                let reply = client
                    .training()
                    .get_job(pb::GetJobRequest { id, ..Default::default() })
                    .await?;
                output.show(&reply.into_inner().job.unwrap_or_default(), describe_job)
            }
            Self::Cancel { id } => {
                let reply = client.training().cancel_job(pb::CancelJobRequest { id }).await?;
                print(word(reply.into_inner().job.unwrap_or_default().state()))
            }
            Self::Delete { id } => {
                client.training().delete_job(pb::DeleteJobRequest { id: id.clone() }).await?;
                note(format_args!("deleted job {id}"));
                Ok(())
            }
        }
    }
}

impl Uploads {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List { model, output } => {
                let page = async |_| Ok((client.list_uploads(&model).await?, String::new()));
                output
                    .list(page, ["upload", "created", "rows", "size"], |upload| {
                        let size = indicatif::HumanBytes(upload.bytes).to_string();
                        [
                            upload.id.to_string(),
                            layout::time(upload.create_time),
                            upload.rows.to_string(),
                            size,
                        ]
                    })
                    .await
            }
            Self::Delete { model, id } => {
                client.training().delete_upload(pb::DeleteUploadRequest { model, id }).await?;
                note(format_args!("deleted upload {id}"));
                Ok(())
            }
        }
    }
}

impl Output {
    pub async fn list<M: Message, const N: usize>(
        self,
        page: impl AsyncFn(String) -> Result<(Vec<M>, String)>,
        header: [&str; N],
        cells: impl Fn(&M) -> [String; N],
    ) -> Result<()> {
        let (mut items, mut token) = page(String::new()).await?;
        while !token.is_empty() {
            let (more, next) = page(token).await?;
            items.extend(more);
            token = next;
        }
        if self.json {
            return json::print(&items.iter().map(json::value).collect::<Result<_>>()?);
        }
        print(table([header.map(String::from)].into_iter().chain(items.iter().map(cells))))
    }

    pub fn show<M: Message>(self, item: &M, describe: fn(&M) -> Vec<[String; 2]>) -> Result<()> {
        if self.json { json::print(&json::value(item)?) } else { print(table(describe(item))) }
    }
}

fn filled<const N: usize>(rows: [(&str, String); N]) -> Vec<[String; 2]> {
    rows.into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| [name.into(), value])
        .collect()
}

fn describe_model(model: &pb::Model) -> Vec<[String; 2]> {
    let column =
        |column: &pb::ColumnSchema| format!("{} ({})", quote(&column.name), word(column.kind()));
    let mut rows = filled([
        ("model", model.name.clone()),
        ("created", layout::time(model.create_time)),
        ("task", word(model.task())),
        ("samples", layout::count(model.rows() + model.learned_samples(), "row")),
        ("columns", list(model.columns.iter().map(column))),
    ]);
    rows.extend(model.serving.iter().flat_map(layout::version));
    for live in model.live.iter() {
        rows.push(["learned since".into(), layout::count(live.learned_rows, "row")]);
        rows.extend(
            live.recent
                .filter(|recent| recent.rows > 0)
                .map(|recent| ["recently".into(), layout::running(recent)]),
        );
    }
    rows
}

fn describe_job(job: &pb::Job) -> Vec<[String; 2]> {
    let spec = job.spec.as_ref().and_then(|spec| json::value(spec).ok());
    filled([
        ("job", job.id.clone()),
        ("model", job.model.clone()),
        ("state", word(job.state())),
        ("outcome", job.message.clone()),
        ("version", job.version.map(|number| number.to_string()).unwrap_or_default()),
        ("samples", layout::count(job.rows, "row")),
        ("uploads", list(job.upload_ids.iter().map(u32::to_string))),
        ("spec", spec.map(|spec| spec.to_string()).unwrap_or_default()),
        ("created", layout::time(job.create_time)),
        ("ended", layout::time(job.end_time)),
    ])
}
