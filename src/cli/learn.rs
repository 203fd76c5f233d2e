//! `perceptd learn`.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use indicatif::ProgressBar;
use prost::Message;

use super::json;
use super::learn_run::{LearnRun, set_aside_rows};
use super::teaching::Lesson;
use super::unfamiliar::Unfamiliar;
use crate::client::Client;
use crate::files::{FileOptions, TrainingColumns};
use crate::proto as pb;
use crate::terminal::console::{note, print};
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

/// A file's messages, kept on disk.
struct Spool {
    file: BufReader<File>,
    lengths: Vec<usize>,
}

/// How a run went.
#[derive(Default)]
struct Tally {
    rows: usize,
    /// Those that an interrupted run had taught.
    skipped_rows: usize,
    /// How many rows were right, or the sum of their squared errors.
    total: f64,
    last: pb::LearnResponse,
    unfamiliar: Unfamiliar,
}

impl Spool {
    async fn of(chunks: impl Stream<Item = Result<pb::Columns>>) -> Result<Self> {
        let (mut file, mut lengths) = (BufWriter::new(tempfile::tempfile()?), Vec::new());
        let mut chunks = std::pin::pin!(chunks);
        while let Some(columns) = chunks.try_next().await? {
            file.write_all(&columns.encode_to_vec())?;
            lengths.push(columns.encoded_len());
        }
        let mut file = BufReader::new(file.into_inner()?);
        file.rewind()?;
        Ok(Self { file, lengths })
    }

    fn into_chunks(self) -> impl ExactSizeIterator<Item = io::Result<Bytes>> {
        let Self { mut file, lengths } = self;
        lengths.into_iter().map(move |length| {
            let mut bytes = vec![0; length];
            file.read_exact(&mut bytes).map(|()| bytes.into())
        })
    }
}

impl Learn {
    pub async fn run(self, client: &Client) -> Result<()> {
        let existing = client.find_model(&self.model).await?;
        let mut lesson = Lesson {
            path: &self.file,
            reading: &self.reading,
            columns: self.columns.clone(),
            model: existing.as_ref(),
        };
        // Learning cannot be taken back, so the whole file is read before any of it is sent.
        let (spool, file_layout, lines) = loop {
            let reader = lesson.open()?;
            let (file_layout, (chunks, lines)) = (reader.layout(), reader.chunks());
            match Spool::of(chunks).await {
                Ok(spool) => break (spool, file_layout, lines),
                Err(error) => lesson.recover_from(lines.explain(error, 0))?,
            }
        };
        ensure!(!spool.lengths.is_empty(), "{} has no rows", self.file.display());

        let name = self.model.clone();
        let new = pb::CreateModelRequest { name: name.clone(), file_layout, ..Default::default() };
        let created = existing.is_none() && client.create_if_absent(new).await?;
        let mut tally = Tally::default();
        if let Err(error) = self.teach(client, spool, &mut tally).await {
            if created {
                let undo = pb::DeleteModelRequest { name, only_if_empty: true };
                client.models().delete_model(undo).await.ok();
            }
            let rows = tally.skipped_rows + tally.rows;
            let stopped = format!("stopped after learning {}", layout::count(rows, "row"));
            return Err(lines.explain(error, rows).context(stopped));
        }
        if tally.skipped_rows > 0 {
            let rows = layout::count(tally.skipped_rows, "row");
            note(format_args!("skipped {rows} that an unfinished run had taught"));
        }
        tally.unfamiliar.note(&lines);
        self.print_result(tally)
    }

    async fn teach(&self, client: &Client, spool: Spool, tally: &mut Tally) -> Result<()> {
        let model = client.find_model(&self.model).await?.unwrap_or_default();
        let set_aside = set_aside_rows(client, &self.model).await;
        let (chunks, mut run) = (spool.into_chunks(), None);
        for chunk in ProgressBar::new(chunks.len() as u64).wrap_iter(chunks) {
            let chunk = chunk?;
            let run = run.get_or_insert_with(|| LearnRun::begin(&model.id, set_aside, &chunk));
            let request_id = run.next_request_id(&chunk);
            let columns = pb::Columns::decode(chunk)?;
            let request = pb::LearnRequest {
                model: self.model.clone(),
                columns: Some(columns.clone()),
                request_id,
                ..Default::default()
            };
            tally.last = client.training().learn(request).await?.into_inner();
            tally.unfamiliar.add(
                &tally.last.unseen,
                &tally.last.out_of_range,
                tally.skipped_rows + tally.rows,
            );
            if tally.last.duplicate {
                tally.skipped_rows += columns.row_count as usize;
            } else {
                tally.rows += columns.row_count as usize;
                tally.total += columns.total_figure(&tally.last)?;
            }
        }
        if let Some(run) = run {
            run.finish();
        }
        Ok(())
    }

    fn print_result(&self, Tally { rows, total, last, .. }: Tally) -> Result<()> {
        let mean = total / rows as f64;
        let accuracy = (!last.labels.is_empty()).then_some(mean);
        let rmse = (!last.values.is_empty()).then(|| mean.sqrt());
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
