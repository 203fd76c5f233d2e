//! `perceptd learn`.

use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use indicatif::ProgressBar;
use prost::Message;

use super::json;
use crate::client::Client;
use crate::files::{self, Expected, FileOptions, TrainingColumns};
use crate::proto as pb;
use crate::terminal::console::print;
use crate::terminal::layout;

#[derive(clap::Args)]
pub struct Learn {
    model: String,
    /// Rows with labels or targets; - for standard input.
    pub file: PathBuf,
    /// Print the running metrics as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    columns: TrainingColumns,
    #[command(flatten)]
    reading: FileOptions,
}

impl Learn {
    pub async fn run(self, client: &Client) -> Result<()> {
        let existing = client.find_model(&self.model).await?;
        let reader = files::open(
            &self.file,
            &self.reading,
            Expected::to_teach(&self.columns, existing.as_ref())?,
        )?;
        let (file_layout, (chunks, lines)) = (reader.layout(), reader.chunks());

        // Learning cannot be taken back, so the whole file is read before any of it is sent.
        let (mut spool, mut lengths, mut chunks) =
            (BufWriter::new(tempfile::tempfile()?), Vec::new(), std::pin::pin!(chunks));
        while let Some(columns) =
            chunks.try_next().await.map_err(|error| lines.explain(error, 0))?
        {
            spool.write_all(&columns.encode_to_vec())?;
            lengths.push(columns.encoded_len());
        }
        ensure!(!lengths.is_empty(), "{} has no rows", self.file.display());
        let mut spool = BufReader::new(spool.into_inner()?);
        spool.rewind()?;

        let new =
            pb::CreateModelRequest { name: self.model.clone(), file_layout, ..Default::default() };
        let created = existing.is_none() && client.create_if_absent(new).await?;
        let (mut rows, mut total, mut last) = (0, 0.0, pb::LearnResponse::default());
        for length in ProgressBar::new(lengths.len() as u64).wrap_iter(lengths.into_iter()) {
            let mut bytes = vec![0; length];
            spool.read_exact(&mut bytes)?;
            let columns = pb::Columns::decode(bytes::Bytes::from(bytes))?;
            let request = pb::LearnRequest {
                model: self.model.clone(),
                columns: Some(columns.clone()),
                ..Default::default()
            };
            last = match client.training().learn(request).await {
                Ok(reply) => reply.into_inner(),
                Err(status) => {
                    let undo =
                        pb::DeleteModelRequest { name: self.model.clone(), only_if_empty: true };
                    if created {
                        client.models().delete_model(undo).await.ok();
                    }
                    let error = lines.explain(status.into(), rows);
                    return Err(error.context(format!(
                        "stopped after learning {}",
                        layout::count(rows, "row")
                    )));
                }
            };
            rows += columns.row_count as usize;
            total += columns.total_figure(&last)?;
        }
        self.print_result(rows, total / rows as f64, &last)
    }

    /// `mean` is the share of the file's rows that were right, or their mean squared error.
    fn print_result(&self, rows: usize, mean: f64, last: &pb::LearnResponse) -> Result<()> {
        let is_regression = !last.values.is_empty();
        let (accuracy, rmse) =
            ((!is_regression).then_some(mean), is_regression.then(|| mean.sqrt()));
        let file = pb::RunningMetrics { rows: rows as u64, accuracy, rmse };
        let parts = [
            ("overall", last.overall.unwrap_or_default()),
            ("recent", last.recent.unwrap_or_default()),
        ];
        if !self.json {
            let parts = [("this file", file)].into_iter().chain(parts);
            return print(layout::table(
                parts.map(|(name, metrics)| [name.into(), layout::running(metrics)]),
            ));
        }
        let mut value = json::value(&file)?;
        for (name, metrics) in parts {
            value[name] = json::value(&metrics)?;
        }
        json::print(&value)
    }
}
