//! Time and peak memory of jobs on more rows than their memory budget holds.
//!
//! `cargo bench --bench large -- [GIB] [BUDGET]`, by default 4 and 512MiB. A budget of `none` leaves
//! the server's own.

mod support;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::stream;
use perceptd::proto as pb;
use support::{Rows, Server};
use tokio::time::timeout;

const MODEL: &str = "large";
const FRESH_ROWS: usize = 100_000;
const PATIENCE: Duration = Duration::from_secs(3600);

/// In MiB.
type Budget = Option<usize>;

#[tokio::main]
async fn main() -> Result<()> {
    let Some(arguments) = support::arguments() else { return Ok(()) };
    let gibibytes: f64 = arguments.first().map_or(Ok(4.0), |text| text.parse())?;
    let budget = parse_budget(arguments.get(1).map_or("512MiB", String::as_str))?;
    let rows = (gibibytes * f64::from(1 << 30)) as usize / Rows::BYTES_EACH;
    let ample = 1024 * (4.0 * gibibytes).ceil() as usize;

    println!("| Rows | Budget | Job | Upload, s | Job, s | Peak memory, MiB | Accuracy |");
    println!("|--:|--:|---|--:|--:|--:|--:|");
    measure_size(rows / 10, [budget.map(|budget| budget.div_ceil(10)), budget]).await?;
    measure_size(rows, [budget, budget.map(|_| ample)]).await?;
    println!("\nA tenth of the fresh labels are flipped too, so the best accuracy is about 90%.");
    Ok(())
}

fn parse_budget(text: &str) -> Result<Budget> {
    Ok(match (text.strip_suffix("MiB"), text.strip_suffix("GiB")) {
        (Some(number), _) => Some(number.parse()?),
        (_, Some(number)) => Some(1024 * number.parse::<usize>()?),
        _ if text == "none" => None,
        _ => bail!("a budget is like 512MiB, 2GiB or none, not {text}"),
    })
}

/// Uploads once, and prints a line for each budget and job.
async fn measure_size(rows: usize, budgets: [Budget; 2]) -> Result<()> {
    let directory = support::scratch_directory()?;
    let upload = timeout(PATIENCE, measure_upload(directory.path(), budgets[0], rows)).await??;
    for budget in budgets {
        let jobs =
            [("5 perceptron epochs", support::perceptron(5)), ("no settings", <_>::default())];
        for (name, spec) in jobs {
            let (seconds, peak, accuracy) =
                timeout(PATIENCE, measure_job(directory.path(), budget, spec)).await??;
            let budget = budget.map_or("none".into(), |budget| format!("{budget} MiB"));
            println!(
                "| {rows} | {budget} | {name} | {upload:.2} | {seconds:.2} | {peak:.0} | {:.2}% |",
                100.0 * accuracy
            );
        }
    }
    Ok(())
}

async fn measure_upload(data_dir: &Path, budget: Budget, rows: usize) -> Result<f64> {
    let server = start(data_dir, budget)?;
    let client = server.connect().await?;
    support::create_model(&client, MODEL).await?;
    let began = Instant::now();
    support::upload(&client, MODEL, Rows::new(1), rows).await?;
    Ok(began.elapsed().as_secs_f64())
}

/// Seconds, peak MiB and accuracy. The process is new, so that the peak is this job's alone.
async fn measure_job(
    data_dir: &Path,
    budget: Budget,
    spec: pb::TrainingSpec,
) -> Result<(f64, f64, f64)> {
    let server = start(data_dir, budget)?;
    let (client, began) = (server.connect().await?, Instant::now());
    support::train(&client, MODEL, spec).await?;
    let (seconds, peak) = (began.elapsed().as_secs_f64(), server.peak_mebibytes()?);

    let first = pb::EvaluateRequest { model: MODEL.into(), ..Default::default() };
    let fresh = stream::iter(Rows::new(2).chunks(FRESH_ROWS).map(anyhow::Ok));
    let metrics = client.evaluate(first, fresh).await?.metrics;
    Ok((seconds, peak, metrics.and_then(|metrics| metrics.accuracy).context("no accuracy")?))
}

fn start(data_dir: &Path, budget: Budget) -> Result<Server> {
    let flags = budget.map(|budget| vec!["--limit".into(), format!("job-memory={budget}MiB")]);
    Server::start(data_dir, &flags.unwrap_or_default())
}
