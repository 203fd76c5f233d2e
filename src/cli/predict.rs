//! `perceptd predict`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt};

use super::files::{self, Expected, FileOptions, Purpose};
use super::report;
use crate::client::Client;
use crate::data::Task;
use crate::proto as pb;

#[derive(clap::Args)]
pub struct Predict {
    model: String,
    /// The rows to predict; - for standard input.
    file: PathBuf,
    #[command(flatten)]
    reading: FileOptions,
}

impl Predict {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (expected, version) =
            Expected::by_served_version(Purpose::Predict, client, &self.model).await?;
        let is_regression = expected.task == Some(Task::Regression);
        let (chunks, lines) = files::open(&self.file, &self.reading, expected)?.chunks();
        // Naming the version keeps a job that ends midway from changing the answers.
        let request =
            pb::PredictRequest { model: self.model, version: Some(version), ..Default::default() };
        let predict = async |columns| {
            let request = pb::PredictRequest { columns: Some(columns), ..request.clone() };
            anyhow::Ok(client.prediction().predict(request).await?.into_inner())
        };
        let mut replies = std::pin::pin!(chunks.map_ok(&predict).try_buffered(2));

        // The header waits for the first reply, so that a refused file leaves no output.
        let mut header = Some(if is_regression { "prediction\n" } else { "prediction,score\n" });
        let (mut rows, mut missing) = (0, BTreeMap::new());
        while let Some(reply) = replies.next().await {
            let reply = reply.map_err(|error| lines.explain(error, rows))?;
            io::stdout().write_all(header.take().unwrap_or_default().as_bytes())?;
            io::stdout().write_all(&csv_lines(&reply)?)?;
            rows += reply.labels.len() + reply.values.len();
            for count in reply.missing {
                *missing.entry(count.column).or_default() += count.values;
            }
        }
        io::stdout().write_all(header.unwrap_or_default().as_bytes())?;
        let missing =
            missing.into_iter().map(|(column, values)| pb::MissingCount { column, values });
        report::note_missing(&missing.collect::<Vec<_>>());
        Ok(())
    }
}

fn csv_lines(reply: &pb::PredictResponse) -> Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    for value in &reply.values {
        csv.serialize(value)?;
    }
    for (label, &score) in reply.labels.iter().zip(&reply.scores) {
        csv.serialize((as_text(label), score as f32))?;
    }
    Ok(csv.into_inner()?)
}

/// Keeps a spreadsheet from running a label as a formula. Numbers such as -1 stay as they are.
fn as_text(label: &str) -> Cow<'_, str> {
    let is_formula =
        label.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']);
    if is_formula && !label.parse().is_ok_and(f64::is_finite) {
        format!("'{label}").into()
    } else {
        label.into()
    }
}
