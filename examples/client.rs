//! Trains a spam filter and calls it. Start `perceptd serve`, then `cargo run --example client`.

use std::error::Error;

use futures_util::stream;
use perceptd::client::{Client, Credentials};
use perceptd::proto as pb;

fn row(text: &str, label: Option<&str>) -> pb::Row {
    pb::Row { text: Some(text.into()), label: label.map(Into::into), ..Default::default() }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::var("PERCEPTD_SERVER").unwrap_or("localhost:50051".into());
    let token = std::env::var("PERCEPTD_TOKEN").ok();
    let client = Client::connect(&address, Credentials { token, ..Default::default() }).await?;
    let model = || "subjects".to_owned();
    client.create_if_absent(pb::CreateModelRequest { name: model(), ..Default::default() }).await?;

    let rows = vec![
        row("Win a free prize now", Some("spam")),
        row("Claim your free cash", Some("spam")),
        row("Notes from the meeting", Some("ham")),
        row("Lunch after the meeting?", Some("ham")),
    ];
    // With a request id, running this again stores nothing more.
    let upload = pb::AddSamplesRequest {
        model: model(),
        rows,
        commit: true,
        request_id: "first rows".into(),
        ..Default::default()
    };
    client.training().add_samples(stream::iter([upload])).await?;

    let request = pb::StartJobRequest { model: model(), ..Default::default() };
    let job = client.training().start_job(request).await?.into_inner().job.unwrap_or_default();
    let job = client.wait_for_job(&job.id, |_event| {}).await?;
    if job.state() != pb::JobState::Succeeded {
        return Err(job.message.into());
    }

    let texts = ["A free prize", "About the meeting"];
    let rows = texts.map(|text| row(text, None)).into();
    let reply = client
        .prediction()
        .predict(pb::PredictRequest { model: model(), rows, ..Default::default() })
        .await?;
    for (text, label) in texts.iter().zip(reply.into_inner().labels) {
        println!("{label}: {text}");
    }
    Ok(())
}
