//! Times Learn, Predict and uploads for `peers.py`, and prints seconds as JSON.
//!
//! Its arguments are the address and the process id of an MLServer with a model named `bench`.

mod support;

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use futures_util::stream;
use perceptd::client::Client;
use perceptd::proto as pb;
use perceptd::proto::inference::grpc_inference_service_client::GrpcInferenceServiceClient;
use perceptd::proto::inference::{self, model_infer_request as request};
use serde_json::json;
use support::{Rows, Server};

const MODEL: &str = "bench";
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    let mut one_thread = tokio::runtime::Builder::new_current_thread();
    match support::arguments().as_deref() {
        None => Ok(()),
        Some([bare]) if bare == "bare" => {
            tokio::runtime::Runtime::new()?.block_on(support::bare::serve())
        }
        Some([address, process]) => {
            one_thread.enable_all().build()?.block_on(measure(address, process.parse()?))
        }
        _ => bail!("run this through peers.py"),
    }
}

async fn measure(peer: &str, peer_process: u32) -> Result<()> {
    let directory = support::scratch_directory()?;
    let (server, bare) = (Server::start(directory.path(), &[])?, Server::bare()?);
    let client = server.connect().await?;
    support::create_model(&client, MODEL).await?;
    support::upload(&client, MODEL, Rows::new(0), 10_000).await?;
    let logistic =
        pb::TrainingSpec { algorithm: pb::Algorithm::Logistic.into(), ..Default::default() };
    support::train(&client, MODEL, logistic).await?;

    let mut found = json!({});
    for (name, rows) in [("infer 1", 1), ("infer 1,000", 1000)] {
        found[name] = json!([
            infer(peer, peer_process, rows).await?,
            infer(server.address(), server.id(), rows).await?
        ]);
    }
    let (mut predictions, mut uploads, mut lessons) = (Vec::new(), Vec::new(), Vec::new());
    let chunks: Vec<_> = Rows::new(1).chunks(1_000_000).collect();
    for round in 0..ROUNDS {
        predictions.push([predict(&bare).await?, predict(&server).await?]);
        uploads.push([
            upload(&bare, &chunks).await?,
            write(&chunks)?,
            upload(&server, &chunks).await?,
        ]);
        client
            .training()
            .delete_upload(pb::DeleteUploadRequest { model: MODEL.into(), id: round as u32 + 2 })
            .await?;
        lessons.push(learn(&client, &format!("taught {round}")).await?);
    }
    (found["predict"], found["upload"]) = (json!(medians(predictions)), json!(medians(uploads)));
    [found["learn"], found["learn accuracy"]] = medians(lessons).map(Into::into);
    println!("{found}");
    Ok(())
}

fn medians<const N: usize>(mut rounds: Vec<[f64; N]>) -> [f64; N] {
    std::array::from_fn(|at| {
        rounds.select_nth_unstable_by(ROUNDS / 2, |a, b| a[at].total_cmp(&b[at])).1[at]
    })
}

fn numbers(columns: &pb::Columns) -> Result<bytes::Bytes> {
    let Some(pb::column::Values::Vectors(vectors)) = &columns.columns[0].values else {
        bail!("no vectors")
    };
    let Some(pb::numbers::Encoding::F32(bytes)) =
        vectors.numbers.clone().context("no numbers")?.encoding
    else {
        bail!("not f32")
    };
    Ok(bytes)
}

/// Repeats a call on each of some connections, and returns how many were made.
async fn repeat<T>(
    callers: Vec<T>,
    seconds: u64,
    call: impl AsyncFn(&mut T) -> Result<()>,
) -> Result<f64> {
    let end = Instant::now() + Duration::from_secs(seconds);
    let counts = try_join_all(callers.into_iter().map(async |mut caller| {
        let mut count = 0.0;
        while Instant::now() < end {
            call(&mut caller).await?;
            count += 1.0;
        }
        anyhow::Ok(count)
    }));
    Ok(counts.await?.iter().sum())
}

/// A server's CPU time for a call of the inference protocol, with eight under way at once.
async fn infer(address: &str, process: u32, rows: usize) -> Result<f64> {
    let input = request::InferInputTensor {
        name: "x".into(),
        datatype: "FP32".into(),
        shape: vec![rows as i64, 100],
        contents: None,
        ..Default::default()
    };
    let request = inference::ModelInferRequest {
        model_name: MODEL.into(),
        inputs: vec![input],
        outputs: vec![request::InferRequestedOutputTensor {
            name: "predict".into(),
            ..Default::default()
        }],
        raw_input_contents: vec![numbers(&Rows::new(0).take(rows))?],
        ..Default::default()
    };
    let began = Instant::now();
    let client = loop {
        if let Ok(mut client) =
            GrpcInferenceServiceClient::connect(format!("http://{address}")).await
            && client.model_infer(request.clone()).await.is_ok()
        {
            break client;
        }
        ensure!(began.elapsed().as_secs() < 60, "{address} does not answer");
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    let before = support::cpu_seconds(process)?;
    let calls = repeat(vec![client; 8], 3, async |client| {
        Ok(client.model_infer(request.clone()).await.map(drop)?)
    })
    .await?;
    Ok((support::cpu_seconds(process)? - before) / calls)
}

/// Wall time for a call, with eight under way on each of four connections.
async fn predict(server: &Server) -> Result<f64> {
    let columns = Some(pb::Columns { labels: None, ..Rows::new(0).take(1) });
    let request = pb::PredictRequest { model: MODEL.into(), columns, ..Default::default() };
    let connections = try_join_all((0..4).map(|_| server.connect())).await?;
    let callers = connections.iter().flat_map(|client| vec![client.prediction(); 8]).collect();
    Ok(1.0
        / repeat(callers, 1, async |client| Ok(client.predict(request.clone()).await.map(drop)?))
            .await?)
}

async fn upload(server: &Server, chunks: &[pb::Columns]) -> Result<f64> {
    let (client, chunks) = (
        server.connect().await?,
        stream::iter(Vec::from_iter(chunks.iter().cloned().map(anyhow::Ok))),
    );
    let (first, began) =
        (pb::AddSamplesRequest { model: MODEL.into(), ..Default::default() }, Instant::now());
    client.add_samples(first, chunks).await?;
    Ok(began.elapsed().as_secs_f64())
}

fn write(chunks: &[pb::Columns]) -> Result<f64> {
    let (mut file, began) = (tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR"))?, Instant::now());
    for chunk in chunks {
        file.write_all(&numbers(chunk)?)?;
    }
    file.sync_data()?;
    Ok(began.elapsed().as_secs_f64())
}

/// Four clients teach an empty model, 1,000 rows a call. Returns seconds a row, and the accuracy
/// over the first 20,000, which is as many as River is given.
async fn learn(client: &Client, model: &str) -> Result<[f64; 2]> {
    support::create_model(client, model).await?;
    let mut rows = Rows::new(2);
    let request = |_| pb::LearnRequest {
        model: model.into(),
        columns: Some(rows.take(1000)),
        ..Default::default()
    };
    let (requests, began) = (Vec::from_iter((0..400).map(request)), Instant::now());
    let teach = async |requests: &[pb::LearnRequest]| {
        let mut early = None;
        for request in requests {
            let reply = client.training().learn(request.clone()).await?.into_inner();
            early = early.or(reply.overall.filter(|overall| overall.rows == 20_000));
        }
        anyhow::Ok(early)
    };
    let early = try_join_all(requests.chunks(100).map(teach)).await?.into_iter().flatten().next();
    Ok([
        began.elapsed().as_secs_f64() / 400_000.0,
        early.context("no reply at 20,000 rows")?.accuracy(),
    ])
}
