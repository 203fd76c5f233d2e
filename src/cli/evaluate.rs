//! `perceptd evaluate`.

use std::path::PathBuf;

use anyhow::Result;

use super::json;
use super::unfamiliar::Unfamiliar;
use crate::client::Client;
use crate::files::{self, Expected, FileOptions, Purpose};
use crate::proto as pb;
use crate::terminal::console::{note, print};
use crate::terminal::layout;

#[derive(clap::Args)]
pub struct Evaluate {
    model: String,
    /// Rows with labels or targets; - for standard input.
    pub file: PathBuf,
    /// Of two classes, the least probability at which to answer the positive one.
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// Print the metrics as JSON.
    #[arg(long)]
    json: bool,
    /// Use this version, without what has been learned since.
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    #[command(flatten)]
    reading: FileOptions,
}

impl Evaluate {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (expected, _) =
            Expected::by_version(Purpose::Evaluate, client, &self.model, self.version).await?;
        let (chunks, lines) = files::open(&self.file, &self.reading, expected)?.chunks();
        let first = pb::EvaluateRequest {
            model: self.model,
            version: self.version,
            decision: self.threshold.map(pb::evaluate_request::Decision::Threshold),
            ..Default::default()
        };
        let reply =
            client.evaluate(first, chunks).await.map_err(|error| lines.explain(error, 0))?;
        let metrics = reply.metrics.unwrap_or_default();
        layout::note_missing(&reply.missing);
        let mut unfamiliar = Unfamiliar::default();
        unfamiliar.add(&reply.unseen, &reply.out_of_range, 0);
        unfamiliar.note(&lines);
        metrics.notes.iter().for_each(note);
        if !self.json {
            return print(layout::metrics(&metrics));
        }
        let mut value = json::value(&metrics)?;
        value["version"] = reply.version.into();
        json::print(&value)
    }
}
