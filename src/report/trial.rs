//! Measures the live state and each version on a file, which is read once.

use std::path::Path;
use std::pin::pin;

use anyhow::{Error, Result};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::facts::Facts;
use super::regions::{Points, Regions};
use crate::client::Client;
use crate::files::{self, Expected, FileOptions, Purpose};
use crate::proto as pb;

pub struct Trial {
    pub file: String,
    pub live: pb::Metrics,
    /// In the order of the facts' versions. `None` for one that cannot read the file.
    pub versions: Vec<Option<pb::Metrics>>,
    pub regions: Option<Regions>,
}

pub async fn run(
    client: &Client,
    facts: &Facts,
    path: &Path,
    reading: &FileOptions,
) -> Result<Trial> {
    let model = &facts.model.name;
    let (expected, shape) = Expected::by_version(Purpose::Evaluate, client, model, None).await?;
    let (chunks, lines) = files::open(path, reading, expected)?.chunks();
    let evaluate = |version| {
        let (sender, chunks) = mpsc::channel(1);
        let first = pb::EvaluateRequest { model: model.clone(), version, ..Default::default() };
        (sender, client.evaluate(first, ReceiverStream::new(chunks).map(Ok::<_, Error>)))
    };
    let numbers = facts.versions.iter().map(|version| Some(version.number));
    let (senders, replies): (Vec<_>, Vec<_>) = numbers.chain([None]).map(evaluate).unzip();
    let feed = async move {
        let (mut chunks, mut points) = (pin!(chunks), Points::for_model(&shape));
        while let Some(chunk) = chunks.try_next().await? {
            join_all(senders.iter().map(|sender| sender.send(chunk.clone()))).await;
            points.iter_mut().try_for_each(|points| points.see(chunk.clone()))?;
        }
        Ok(points)
    };
    let (points, mut replies) = tokio::join!(feed, join_all(replies));
    let points = points.map_err(|error| lines.explain(error, 0))?;
    let live = replies.pop().transpose().map_err(|error| lines.explain(error, 0))?;
    let regions = match points {
        Some(points) => points.map(client, model).await?,
        None => None,
    };
    Ok(Trial {
        file: path.file_name().unwrap_or_default().to_string_lossy().into(),
        live: live.and_then(|reply| reply.metrics).unwrap_or_default(),
        versions: replies.into_iter().map(|reply| reply.ok()?.metrics).collect(),
        regions,
    })
}
