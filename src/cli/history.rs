//! `perceptd versions` and `perceptd learned`.

use anyhow::Result;
use clap::Subcommand;
use prost_types::Timestamp;

use super::manage::Output;
use crate::client::Client;
use crate::proto as pb;
use crate::terminal::console::note;
use crate::terminal::layout;

#[derive(Subcommand)]
pub enum Versions {
    /// List a model's versions, newest first.
    List {
        model: String,
        #[command(flatten)]
        output: Output,
    },
    /// Describe a version.
    Show {
        model: String,
        version: u32,
        #[command(flatten)]
        output: Output,
    },
    /// Serve a version exactly, and set aside the rows learned after it.
    Serve {
        model: String,
        version: u32,
        /// Teach it those rows instead, and bring back any that were set aside.
        #[arg(long)]
        keep_learned: bool,
    },
    /// Delete a version that is not in use.
    Delete { model: String, version: u32 },
    /// Keep only the newest versions and jobs, now and from now on; 0 keeps all.
    Keep { model: String, versions: u32, jobs: u32 },
}

#[derive(Subcommand)]
pub enum Learned {
    /// Count a model's learned rows by day, in UTC.
    List {
        model: String,
        #[command(flatten)]
        output: Output,
    },
    /// Delete the rows learned in a span of time.
    Delete {
        model: String,
        /// Such as 2027-01-31 or 2027-01-31T12:00:00Z; from the first if not given.
        #[arg(long, value_name = "TIME")]
        from: Option<Timestamp>,
        /// The first moment that is spared.
        #[arg(long, value_name = "TIME")]
        before: Timestamp,
    },
}

impl Versions {
    pub async fn run(self, client: &Client) -> Result<()> {
        let mut models = client.models();
        match self {
            Self::List { model, output } => {
                let page = async |page_token| {
                    let request = pb::ListVersionsRequest {
                        model: model.clone(),
                        page_token,
                        ..Default::default()
                    };
                    let reply = client.models().list_versions(request).await?.into_inner();
                    Ok((reply.versions, reply.next_page_token))
                };
                let serving =
                    client.find_model(&model).await?.and_then(|model| model.serving_version);
                let cells = |version: &pb::Version| {
                    let algorithm = version
                        .spec
                        .as_ref()
                        .map_or("-".into(), |spec| layout::word(spec.algorithm()));
                    let held_out =
                        version.validation_metrics.as_ref().map_or("-".into(), layout::headline);
                    [
                        version.number.to_string(),
                        layout::time(version.create_time),
                        algorithm,
                        held_out,
                        if serving == Some(version.number) { "served" } else { "" }.into(),
                    ]
                };
                return output
                    .list(page, ["version", "created", "algorithm", "held out", ""], cells)
                    .await;
            }
            Self::Show { model, version, output } => {
                let reply = models.get_version(pb::GetVersionRequest { model, version }).await?;
                return output
                    .show(&reply.into_inner().version.unwrap_or_default(), layout::version);
            }
            Self::Serve { model, version, keep_learned } => {
                let reply = models
                    .set_serving_version(pb::SetServingVersionRequest {
                        model,
                        version,
                        keep_learned_rows: keep_learned,
                        ..Default::default()
                    })
                    .await?;
                note(format_args!("serving version {version}"));
                if let rows @ 1.. = reply.get_ref().set_aside_rows() {
                    let rows = layout::count(rows, "learned row");
                    note(format_args!(
                        "set aside {rows}; run it again with --keep-learned to bring them back"
                    ));
                }
            }
            Self::Delete { model, version } => {
                models.delete_version(pb::DeleteVersionRequest { model, version }).await?;
                note(format_args!("deleted version {version}"));
            }
            Self::Keep { model, versions, jobs } => {
                models
                    .set_retention(pb::SetRetentionRequest {
                        model,
                        retention: Some(pb::Retention { versions, jobs }),
                    })
                    .await?;
            }
        }
        Ok(())
    }
}

impl Learned {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List { model, output } => {
                let page = async |page_token| {
                    let request = pb::ListLearnedRowsRequest {
                        model: model.clone(),
                        page_token,
                        ..Default::default()
                    };
                    let reply = client.training().list_learned_rows(request).await?.into_inner();
                    Ok((reply.days, reply.next_page_token))
                };
                let cells = |day: &pb::LearnedDay| {
                    [
                        format!("{:.10}", layout::time(day.start_time)),
                        day.rows.to_string(),
                        day.set_aside_rows().to_string(),
                    ]
                };
                output.list(page, ["day", "rows", "set aside"], cells).await
            }
            Self::Delete { model, from, before } => {
                let request = pb::DeleteLearnedRowsRequest {
                    model,
                    start_time: from,
                    end_time: Some(before),
                };
                let reply = client.training().delete_learned_rows(request).await?;
                note(format_args!(
                    "deleted {}; the weights keep what they taught, words included, until you train or roll back, and so do versions trained on them",
                    layout::count(reply.get_ref().rows(), "learned row")
                ));
                Ok(())
            }
        }
    }
}
