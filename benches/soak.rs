//! Predict's latency with and without jobs, and then errors and memory under a long mixed load.
//!
//! `cargo bench --bench soak -- [SECONDS]`, by default 600.

mod support;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use futures_util::stream;
use perceptd::client::Client;
use perceptd::proto as pb;
use support::{Rows, Server};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};

const MODEL: &str = "soak";
const UPLOAD_ROWS: usize = 20_000;
const UPLOADS_KEPT: u32 = 3;
const REQUESTS_IN_A_STREAM: usize = 20;
const LATENCY_SECONDS: u64 = 10;
const LATENCY_PACE: Duration = Duration::from_millis(2);
/// Work that takes longer has hung, which counts as an error.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
enum Work {
    Predict,
    PredictStream,
    Learn,
    /// An upload, a job, and the deletion of old rows.
    Retrain,
}

/// How many connections do each kind of work: 64 clients, and one that looks after the model.
const CLIENTS: [(Work, usize); 4] =
    [(Work::Predict, 52), (Work::PredictStream, 8), (Work::Learn, 4), (Work::Retrain, 1)];

#[derive(Default)]
struct Counts {
    done: [AtomicU64; CLIENTS.len()],
    errors: AtomicU64,
}

// The clients share one thread, which leaves the other cores to the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Some(arguments) = support::arguments() else { return Ok(()) };
    let seconds: u64 = arguments.first().map_or(Ok(600), |text| text.parse())?;
    ensure!(seconds > 0, "a soak takes at least a second");
    let (directory, cores) = (support::scratch_directory()?, std::thread::available_parallelism()?);
    let server = Server::start(directory.path(), &["--jobs".into(), cores.to_string()])?;

    let phase = Duration::from_secs(seconds.min(LATENCY_SECONDS));
    timeout(2 * phase + PATIENCE, compare_latencies(&server, cores.get(), phase)).await??;
    soak(&server, Duration::from_secs(seconds)).await
}

async fn compare_latencies(server: &Server, cores: usize, phase: Duration) -> Result<()> {
    let client = server.connect().await?;
    support::create_model(&client, MODEL).await?;
    retrain(&client, &mut Rows::new(0)).await?;

    println!("| Predict, 1 row | Calls | p50, µs | p99, µs | Server's CPU, of {cores}00% |");
    println!("|---|--:|--:|--:|--:|");
    measure_latency(server, "Idle", phase).await?;
    let mut jobs = Vec::new();
    for _ in 0..cores {
        jobs.push(support::start_job(&client, MODEL, support::perceptron(u32::MAX)).await?);
    }
    measure_latency(server, "A job on each core", phase).await?;
    for id in jobs {
        let job = client.training().cancel_job(pb::CancelJobRequest { id }).await?.into_inner().job;
        ensure!(job.unwrap_or_default().state() == pb::JobState::Cancelled, "a job ended early");
    }
    Ok(())
}

async fn measure_latency(server: &Server, name: &str, phase: Duration) -> Result<()> {
    let (mut service, mut rows) = (server.connect().await?.prediction(), Rows::new(0));
    let (mut pace, mut times) = (interval(LATENCY_PACE), Vec::new());
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (began, cpu_before) = (Instant::now(), support::cpu_seconds(server.id())?);
    while began.elapsed() < phase {
        pace.tick().await;
        let (request, sent) = (question(&mut rows), Instant::now());
        service.predict(request).await?;
        times.push(sent.elapsed().as_micros());
    }
    let cpu =
        100.0 * (support::cpu_seconds(server.id())? - cpu_before) / began.elapsed().as_secs_f64();
    times.sort_unstable();
    let [median, tail] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!("| {name} | {} | {median} | {tail} | {cpu:.0}% |", times.len());
    Ok(())
}

async fn soak(server: &Server, length: Duration) -> Result<()> {
    let (counts, began, mut tasks) = (Arc::new(Counts::default()), Instant::now(), JoinSet::new());
    let works = CLIENTS.into_iter().flat_map(|(work, clients)| vec![work; clients]);
    for (work, seed) in works.zip(1..) {
        tasks.spawn(repeat(work, server.connect().await?, seed, began + length, counts.clone()));
    }

    println!(
        "\n| Seconds | Predict | PredictStream | Learn | Retrainings | Errors | Resident, MiB |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    for tenth in 1..=10 {
        sleep_until(began + length * tenth / 10).await;
        let done = counts.done.each_ref().map(|count| count.load(Relaxed).to_string()).join(" | ");
        let (errors, resident) = (counts.errors.load(Relaxed), server.resident_mebibytes()?);
        println!("| {:.0} | {done} | {errors} | {resident:.0} |", began.elapsed().as_secs_f64());
    }
    tasks.join_all().await;

    let errors = counts.errors.load(Relaxed);
    println!("\n{errors} errors; at most {:.0} MiB resident.", server.peak_mebibytes()?);
    ensure!(errors == 0, "there were errors");
    Ok(())
}

async fn repeat(work: Work, client: Client, seed: u64, end: Instant, counts: Arc<Counts>) {
    let mut rows = Rows::new(seed);
    while Instant::now() < end {
        let outcome = timeout(PATIENCE, work.once(&client, &mut rows)).await;
        if let Err(error) = outcome.unwrap_or_else(|late| Err(late.into())) {
            counts.errors.fetch_add(1, Relaxed);
            eprintln!("{work:?}: {error:#}");
            // Keeps a dead server from flooding the output.
            sleep(Duration::from_secs(1)).await;
        } else {
            counts.done[work as usize].fetch_add(1, Relaxed);
        }
    }
}

impl Work {
    async fn once(self, client: &Client, rows: &mut Rows) -> Result<()> {
        match self {
            Self::Predict => {
                let reply = client.prediction().predict(question(rows)).await?.into_inner();
                ensure!(reply.labels.len() == 1, "{} labels for a row", reply.labels.len());
            }
            Self::PredictStream => {
                let request = |_| pb::PredictStreamRequest { request: Some(question(rows)) };
                let requests = stream::iter(Vec::from_iter((0..REQUESTS_IN_A_STREAM).map(request)));
                let mut replies = client.prediction().predict_stream(requests).await?.into_inner();
                let mut count = 0;
                while replies.message().await?.is_some() {
                    count += 1;
                }
                ensure!(count == REQUESTS_IN_A_STREAM, "a stream ended after {count} replies");
            }
            Self::Learn => {
                let (model, columns) = (MODEL.into(), Some(rows.take(4)));
                let request = pb::LearnRequest { model, columns, ..Default::default() };
                client.training().learn(request).await?;
            }
            Self::Retrain => retrain(client, rows).await?,
        }
        Ok(())
    }
}

/// With the model's retention, the deletions keep what is stored from growing.
async fn retrain(client: &Client, rows: &mut Rows) -> Result<()> {
    let (model, end_time) = (|| MODEL.to_owned(), Some(SystemTime::now().into()));
    let newest = support::upload(client, MODEL, rows.fork(), UPLOAD_ROWS).await?.id;
    support::train(client, MODEL, support::perceptron(5)).await?;
    if newest > UPLOADS_KEPT {
        let request = pb::DeleteUploadRequest { model: model(), id: newest - UPLOADS_KEPT };
        client.training().delete_upload(request).await?;
    }
    let request = pb::DeleteLearnedRowsRequest { model: model(), start_time: None, end_time };
    client.training().delete_learned_rows(request).await?;
    Ok(())
}

fn question(rows: &mut Rows) -> pb::PredictRequest {
    let columns = Some(pb::Columns { labels: None, ..rows.take(1) });
    pb::PredictRequest { model: MODEL.into(), columns, ..Default::default() }
}
