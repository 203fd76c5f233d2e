//! How long a small model's calls take while a large one is stored, promoted and crowded.
//!
//! `cargo bench --bench isolation`. It needs about 3 GB of memory and 10 GB of disk.

mod support;

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use futures_util::stream;
use perceptd::client::{Client, Credentials};
use perceptd::proto as pb;
use support::{Rows, Server};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;

const LARGE: &str = "large";
const SMALL: &str = "small";
const CLASSES: usize = 1000;
const WORDS_OF_A_CLASS: usize = 44;
const WORDS_IN_A_ROW: usize = 11;
const LEARNED_ROWS: usize = 200_000;
const CALLERS: usize = 700;
const PACE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
enum Probe {
    Predict,
    GetModel,
    Learn,
    /// A commit to the database, which Learn does not need.
    SetRetention,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if support::arguments().is_none() {
        return Ok(());
    }
    let directory = support::scratch_directory()?;
    let server = Server::start(directory.path(), &[])?;
    let client = server.connect().await?;
    prepare(&client).await?;

    println!("| Meanwhile | Seconds | Small model's call | Calls | p99, ms | Worst, ms |");
    println!("|---|--:|---|--:|--:|--:|");
    probe_during(&server, "Nothing", async {
        sleep(Duration::from_secs(5)).await;
        Ok(())
    })
    .await?;
    let mut longest_wait = 0.0;
    probe_during(&server, "A promotion with 700 callers", async {
        longest_wait = crowded(&client, promote(&client)).await?.as_secs_f64();
        Ok(())
    })
    .await?;
    let mut checkpoint_wait = 0.0;
    probe_during(&server, "A checkpoint with 700 callers", async {
        checkpoint_wait = crowded(&client, force_checkpoint(&client)).await?.as_secs_f64();
        Ok(())
    })
    .await?;
    drop(server);

    let memory = measure_memory(directory.path()).await?;
    let server = Server::start(directory.path(), &[])?;
    server.connect().await?.find_model(SMALL).await?;
    probe_during(&server, "A rewrite of the database", async {
        while directory.path().join("erasure-due").exists() {
            sleep(PACE).await;
        }
        Ok(())
    })
    .await?;
    println!("\n{memory}");
    println!(
        "Its own callers waited up to {longest_wait:.1} s in the promotion, and {checkpoint_wait:.1} s in the checkpoint."
    );
    Ok(())
}

/// Each class has words of its own, so there are 44,000 words and 44 million weights.
fn texts(numbers: std::ops::Range<usize>) -> Vec<pb::Row> {
    let row = |number: usize| {
        let (class, first) = (number % CLASSES, number / CLASSES * WORDS_IN_A_ROW);
        let word =
            |nth| format!("w{}", class * WORDS_OF_A_CLASS + (first + nth) % WORDS_OF_A_CLASS);
        let text = Vec::from_iter((0..WORDS_IN_A_ROW).map(word)).join(" ");
        pb::Row { text: Some(text), label: Some(format!("class {class}")), ..Default::default() }
    };
    numbers.map(row).collect()
}

async fn teach(client: &Client, rows: Vec<pb::Row>) -> Result<()> {
    client
        .training()
        .learn(pb::LearnRequest { model: LARGE.into(), rows, ..Default::default() })
        .await?;
    Ok(())
}

async fn prepare(client: &Client) -> Result<()> {
    support::create_model(client, SMALL).await?;
    support::upload(client, SMALL, Rows::new(0), 10_000).await?;
    support::train(client, SMALL, support::perceptron(1)).await?;

    support::create_model(client, LARGE).await?;
    let rows = texts(0..8 * CLASSES);
    let upload =
        pb::AddSamplesRequest { model: LARGE.into(), rows, commit: true, ..Default::default() };
    client.training().add_samples(stream::iter([upload])).await?;
    support::train(client, LARGE, support::perceptron(1)).await?;
    for first in (0..LEARNED_ROWS).step_by(2000) {
        teach(client, texts(first..first + 2000)).await?;
    }
    Ok(())
}

/// Each caller sends its next Learn as soon as the last has been answered. Returns the longest wait.
async fn crowded(client: &Client, work: impl Future<Output = Result<()>>) -> Result<Duration> {
    let (mut callers, stop) = (JoinSet::new(), CancellationToken::new());
    for caller in 0..CALLERS {
        let (client, stop) = (client.clone(), stop.clone());
        callers.spawn(async move {
            let mut longest = Duration::ZERO;
            while !stop.is_cancelled() {
                let began = Instant::now();
                teach(&client, texts(caller..caller + 1)).await?;
                longest = longest.max(began.elapsed());
            }
            anyhow::Ok(longest)
        });
    }
    work.await?;
    stop.cancel();
    callers.join_all().await.into_iter().try_fold(Duration::ZERO, |all, one| Ok(all.max(one?)))
}

async fn promote(client: &Client) -> Result<()> {
    let spec = Some(support::perceptron(1));
    let request = pb::StartJobRequest {
        model: LARGE.into(),
        spec,
        upload_ids: vec![1],
        ..Default::default()
    };
    let job = client.training().start_job(request).await?.into_inner().job.unwrap_or_default();
    let job = client.wait_for_job(&job.id, |_| {}).await?;
    ensure!(job.promoted() && job.replayed_rows >= LEARNED_ROWS as u64, "{}", job.message);
    Ok(())
}

/// Deleting learned rows begins with one.
async fn force_checkpoint(client: &Client) -> Result<()> {
    let start_time = Some(SystemTime::now().into());
    teach(client, texts(0..1)).await?;
    let end_time = Some(SystemTime::now().into());
    let request = pb::DeleteLearnedRowsRequest { model: LARGE.into(), start_time, end_time };
    client.training().delete_learned_rows(request).await?;
    Ok(())
}

async fn measure_memory(data_dir: &Path) -> Result<String> {
    // The rewrite that is owed would begin at once, and is measured by itself.
    std::fs::remove_file(data_dir.join("erasure-due")).ok();
    let server = Server::start(data_dir, &[])?;
    let (client, began) = (server.connect().await?, Instant::now());
    let model = client.find_model(LARGE).await?.unwrap_or_default();
    let seconds = began.elapsed().as_secs_f64();
    let shape = model.serving.unwrap_or_default();
    let weights = shape.feature_count as usize * shape.labels.len();
    let (loaded, loading_peak) = (server.resident_mebibytes()?, server.peak_mebibytes()?);
    server.reset_peak()?;
    force_checkpoint(&client).await?;
    let storing_peak = server.peak_mebibytes()?;
    Ok(format!(
        "{weights} weights load in {seconds:.1} s, and the server then takes {loaded:.0} MiB. It peaks \
         at {:.2} times that while loading them, and at {:.2} times while storing them.",
        loading_peak / loaded,
        storing_peak / loaded
    ))
}

/// The probes have a thread of their own, so that the crowd's client does not hold them up.
async fn probe_during(
    server: &Server,
    name: &str,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (stop, address) = (CancellationToken::new(), server.address().to_owned());
    let probes = [Probe::Predict, Probe::GetModel, Probe::Learn, Probe::SetRetention];
    let its_stop = stop.clone();
    let probing = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let all = probes.map(|probe| latencies(&address, probe, &its_stop));
        runtime.block_on(futures_util::future::try_join_all(all))
    });
    let began = Instant::now();
    work.await?;
    let seconds = began.elapsed().as_secs_f64();
    stop.cancel();
    for (probe, mut times) in probes.into_iter().zip(probing.join().expect("a probe panicked")?) {
        times.sort();
        let calls = times.len();
        let [p99, worst] = [calls * 99 / 100, calls - 1].map(|at| times[at].as_secs_f64() * 1e3);
        println!("| {name} | {seconds:.1} | `{probe:?}` | {calls} | {p99:.1} | {worst:.1} |");
    }
    Ok(())
}

async fn latencies(address: &str, probe: Probe, stop: &CancellationToken) -> Result<Vec<Duration>> {
    let client = Client::connect(address, Credentials::default()).await?;
    let (mut rows, mut times, mut ticks) = (Rows::new(1), Vec::new(), interval(PACE));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while times.is_empty() || !stop.is_cancelled() {
        ticks.tick().await;
        let (model, columns, began) = (SMALL.to_owned(), Some(rows.take(1)), Instant::now());
        match probe {
            Probe::Predict => {
                let request = pb::PredictRequest { model, columns, ..Default::default() };
                client.prediction().predict(request).await?;
            }
            Probe::GetModel => _ = client.find_model(&model).await?,
            Probe::Learn => {
                let request_id = uuid::Uuid::new_v4().to_string();
                let request = pb::LearnRequest { model, columns, request_id, ..Default::default() };
                client.training().learn(request).await?;
            }
            Probe::SetRetention => {
                client
                    .models()
                    .set_retention(pb::SetRetentionRequest { model, retention: None })
                    .await?;
            }
        }
        times.push(began.elapsed());
    }
    Ok(times)
}
