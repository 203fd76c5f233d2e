//! `perceptd predict`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt};

use super::unfamiliar::Unfamiliar;
use crate::client::Client;
use crate::error::quote;
use crate::files::{self, Expected, FileOptions, Purpose};
use crate::proto as pb;
use crate::terminal::console::note;
use crate::terminal::layout;

#[derive(clap::Args)]
pub struct Predict {
    model: String,
    /// The rows to predict; - for standard input.
    pub file: PathBuf,
    /// Also list this many of each row's best classes.
    #[arg(long, value_name = "K", default_value_t = 0, hide_default_value = true)]
    top_k: u16,
    /// Also list this many of the features that moved each row's score most.
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    explain: u8,
    /// Of two classes, the least probability at which to answer the positive one.
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// Use this version, without what has been learned since.
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    #[command(flatten)]
    reading: FileOptions,
}

impl Predict {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (expected, version) =
            Expected::by_version(Purpose::Predict, client, &self.model, self.version).await?;
        let header = self.header(&version);
        let (chunks, lines) = files::open(&self.file, &self.reading, expected)?.chunks();
        let request = pb::PredictRequest {
            model: self.model,
            version: self.version,
            top_k: self.top_k.into(),
            contributions: self.explain.into(),
            decision: self.threshold.map(pb::predict_request::Decision::Threshold),
            ..Default::default()
        };
        let predict = async |columns| {
            let request = pb::PredictRequest { columns: Some(columns), ..request.clone() };
            anyhow::Ok(client.prediction().predict(request).await?.into_inner())
        };
        let mut replies = std::pin::pin!(chunks.map_ok(&predict).try_buffered(2));

        // The header waits for the first reply, so that a refused file leaves no output.
        let (width, mut header) = (header.len(), Some(header.join(",") + "\n"));
        let (mut rows, mut missing, mut unfamiliar) = (0, BTreeMap::new(), Unfamiliar::default());
        let mut positive_label = None;
        while let Some(reply) = replies.next().await {
            let reply = reply.map_err(|error| lines.explain(error, rows))?;
            // A job's version may have other columns or classes than the header promises.
            ensure!(
                reply.version() == version.number,
                "another version took over midway; run it again, or pass --version"
            );
            io::stdout().write_all(header.take().unwrap_or_default().as_bytes())?;
            io::stdout().write_all(&csv_lines(&reply, width)?)?;
            positive_label.clone_from(&reply.positive_label);
            unfamiliar.add(&reply.unseen, &reply.out_of_range, rows);
            rows += reply.labels.len() + reply.values.len();
            for count in reply.missing {
                *missing.entry(count.column).or_default() += count.values;
            }
        }
        io::stdout().write_all(header.unwrap_or_default().as_bytes())?;
        let missing =
            missing.into_iter().map(|(column, values)| pb::MissingCount { column, values });
        layout::note_missing(&missing.collect::<Vec<_>>());
        unfamiliar.note(&lines);
        if let Some(label) = positive_label {
            let label = quote(&label);
            note(format_args!("scores, probabilities and thresholds are those of {label}"));
        }
        Ok(())
    }

    fn header(&self, version: &pb::Version) -> Vec<String> {
        let mut names = vec!["prediction".to_owned()];
        names.extend((!version.labels.is_empty()).then(|| "score".into()));
        names.extend(version.has_probabilities.then(|| "probability".into()));
        let figure = if version.has_probabilities { "probability" } else { "score" };
        let ranks = 1..=version.labels.len().min(self.top_k.into());
        names.extend(ranks.flat_map(|rank| [format!("label_{rank}"), format!("{figure}_{rank}")]));
        names.extend(
            (1..=self.explain)
                .flat_map(|rank| [format!("feature_{rank}"), format!("contribution_{rank}")]),
        );
        names
    }
}

fn csv_lines(reply: &pb::PredictResponse, width: usize) -> Result<Vec<u8>> {
    let (mut csv, mut cells) = (csv::Writer::from_writer(Vec::new()), Vec::<Cow<str>>::new());
    // Scores come from 32-bit weights, so further digits would be noise.
    let short = |number: f64| Cow::from(format!("{:?}", number as f32));
    for row in 0..reply.labels.len() + reply.values.len() {
        cells.extend(reply.values.get(row).map(|value| format!("{value:?}").into()));
        cells.extend(reply.labels.get(row).map(|label| as_text(label)));
        cells.extend(
            reply
                .scores
                .get(row)
                .into_iter()
                .chain(reply.probabilities.get(row))
                .copied()
                .map(short),
        );
        for detail in reply.details.get(row).into_iter() {
            cells.extend(detail.classes.iter().flat_map(|class| {
                [as_text(&class.label), short(class.probability.unwrap_or(class.score()))]
            }));
            cells.extend(
                detail
                    .contributions
                    .iter()
                    .flat_map(|part| [as_text(&part.feature), short(part.value)]),
            );
        }
        cells.resize(width, "".into());
        csv.write_record(cells.iter().map(|cell| cell.as_bytes()))?;
        cells.clear();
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
