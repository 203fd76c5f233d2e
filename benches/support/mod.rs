//! What the load programs share: a server process, and made-up rows.

// Each program uses only some of it.
#![allow(dead_code, unused_imports)]

pub mod bare;
mod rows;
mod server;

use anyhow::{Context, Result, ensure};
use futures_util::stream;
use perceptd::client::Client;
use perceptd::proto as pb;
pub use rows::Rows;
pub use server::{Server, cpu_seconds, scratch_directory};

/// The program's own arguments, or `None` if it is `cargo test` and not `cargo bench` that runs it.
pub fn arguments() -> Option<Vec<String>> {
    let (flags, own): (Vec<_>, _) = std::env::args().skip(1).partition(|word| word == "--bench");
    (!flags.is_empty()).then_some(own)
}

pub async fn create_model(client: &Client, name: &str) -> Result<()> {
    let retention = Some(pb::Retention { versions: 3, jobs: 3 });
    let request = pb::CreateModelRequest { name: name.into(), retention, ..Default::default() };
    client.models().create_model(request).await?;
    Ok(())
}

pub async fn upload(client: &Client, model: &str, rows: Rows, count: usize) -> Result<pb::Upload> {
    let first = pb::AddSamplesRequest { model: model.into(), ..Default::default() };
    client.add_samples(first, stream::iter(rows.chunks(count).map(Ok))).await
}

/// On raw features. No plane separates the rows, so it runs all its epochs.
pub fn perceptron(epochs: u32) -> pb::TrainingSpec {
    pb::TrainingSpec {
        algorithm: pb::Algorithm::Perceptron.into(),
        features: pb::Features::Raw.into(),
        max_epochs: Some(epochs),
        ..Default::default()
    }
}

/// Returns the job's id.
pub async fn start_job(client: &Client, model: &str, spec: pb::TrainingSpec) -> Result<String> {
    let request =
        pb::StartJobRequest { model: model.into(), spec: Some(spec), ..Default::default() };
    Ok(client.training().start_job(request).await?.into_inner().job.context("no job")?.id)
}

/// Runs a job that must succeed.
pub async fn train(client: &Client, model: &str, spec: pb::TrainingSpec) -> Result<()> {
    let job = client.wait_for_job(&start_job(client, model, spec).await?, |_| {}).await?;
    ensure!(job.state() == pb::JobState::Succeeded, "the job failed: {}", job.message);
    Ok(())
}
