//! What format 1 stored opens whole, however often its migration is cut off.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use futures_util::stream;
use serde_json::{Value, json};

use crate::harness::*;

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

fn recorded_calls(folder: &str) -> Vec<Value> {
    serde_json::from_slice(&fs::read(fixture(folder).join("calls.json")).unwrap()).unwrap()
}

pub fn copy_data(data_dir: &Path) {
    let copy = Command::new("cp").arg("-R").arg(fixture("format-1/data")).arg(data_dir).status();
    assert!(copy.unwrap().success());
}

/// Whether a reply has all that was recorded. Figures may be `tolerance` apart.
fn includes(found: &Value, recorded: &Value, tolerance: f64) -> bool {
    match (found, recorded) {
        (_, Value::Object(members)) => {
            members.iter().all(|(name, value)| includes(&found[name], value, tolerance))
        }
        (Value::Array(found), Value::Array(recorded)) => {
            found.len() == recorded.len()
                && found.iter().zip(recorded).all(|(a, b)| includes(a, b, tolerance))
        }
        (Value::Number(_), Value::Number(_)) if recorded.is_f64() || found.is_f64() => {
            (number(found) - number(recorded)).abs() <= tolerance
        }
        // JSON may quote a 64-bit integer.
        (Value::Number(found), Value::String(recorded)) => found.to_string() == *recorded,
        _ => found == recorded,
    }
}

fn replies(server: &Server, call: &Value) -> Value {
    let requests = stream::iter([call["request"].clone()]);
    server.open(call["call"].as_str().unwrap(), requests).map(Result::unwrap).collect()
}

/// The replies to the recorded calls, once they have been checked.
pub fn checked_replies(server: &Server) -> Vec<Value> {
    let calls = recorded_calls("format-1");
    assert!(calls.len() > 30);
    let mut all = Vec::new();
    for mut call in calls {
        let found = replies(server, &call);
        let request = &call["request"];
        let model = request["model"].as_str().or(request["name"].as_str());
        // These had learned rows after their last checkpoint, which today's arithmetic learns again.
        let has_tail = matches!(model, Some("決算" | "prices" | "online"));
        let is_replayed = has_tail
            && request["version"].is_null()
            && matches!(call["call"].as_str(), Some("Predict" | "GetModel" | "Learn"));
        if is_replayed {
            // Features of about equal weight may have changed places.
            call["replies"][0].as_object_mut().unwrap().remove("details");
        }
        let tolerance = if is_replayed { 0.5 } else { 0.0 };
        assert!(includes(&found, &call["replies"], tolerance), "{call}\nis now {found}");
        all.push(found);
    }
    all
}

fn assert_every_row_is_there_to_train_on(server: &Server) {
    for model in items(&server.call("ListModels", json!({}))["models"]) {
        let name = model["name"].as_str().unwrap();
        let stored = server.model(name);
        let job = server.train(name, json!({})).job;
        assert_eq!(
            number(&job["rows"]),
            number(&stored["rows"]) + number(&stored["learnedSamples"])
        );
    }
}

#[test]
fn what_format_1_wrote_opens_whole_with_the_recorded_answers() {
    for mut server in
        [Server::prepared(copy_data), Server::from_backup(&fixture("format-1/backup"))]
    {
        let first = checked_replies(&server);
        server.restart();

        assert_eq!(checked_replies(&server), first);
        assert_eq!(checked_replies(&server.restored()), first);
        assert_every_row_is_there_to_train_on(&server);
    }
}

#[test]
fn checkpoints_and_exports_of_format_1_keep_their_answers_to_the_bit_and_learn_on() {
    let restored = Server::from_backup(&fixture("format-1-checkpoints/backup"));
    let imported = Server::start();
    let calls = recorded_calls("format-1-checkpoints");
    assert!(calls.len() > 10);

    for mut call in calls {
        let found = replies(&restored, &call);
        assert!(includes(&found, &call["replies"], 0.0), "{call}\nis now {found}");
        if !call["request"]["version"].is_null() {
            continue;
        }
        let model = call["request"]["model"].as_str().unwrap().to_owned();
        let file = fixture("format-1-checkpoints/exports").join(&model);
        Shell::new().run(&format!(
            "import {model} {} --server {}",
            file.display(),
            imported.address
        ));
        let reply = call["replies"][0].as_object_mut().unwrap();
        reply.retain(|name, _| name != "version" && name != "learnedRows");
        let found = replies(&imported, &call);
        assert!(includes(&found, &call["replies"], 0.0), "{call}\nis imported as {found}");

        let rows = &call["request"]["rows"];
        let fit = |server: &Server| {
            let metrics = server.metrics(&model, rows.clone());
            let wrong_share = || 1.0 - metrics["accuracy"].as_f64().unwrap_or(0.0);
            metrics["rmse"].as_f64().or(metrics["logLoss"].as_f64()).unwrap_or_else(wrong_share)
        };
        for server in [&restored, &imported] {
            let before = fit(server);
            let answers = server.predict(&model, rows.clone());
            server.learn(&model, [items(rows); 20].concat());
            let after = fit(server);
            assert!(after <= before, "{model}: {before} became {after}");
            let later = server.predict(&model, rows.clone());
            let has_changed = ["scores", "values"].iter().any(|name| later[name] != answers[name]);
            assert!(has_changed || before == 0.0, "{model} learned nothing");
        }
    }
    assert_every_row_is_there_to_train_on(&restored);
}

/// A command that opens the data directory and loads a model whose log has a tail.
fn opening(data_dir: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perceptd"));
    command.args(["explain", "online", "--data-dir"]).arg(data_dir);
    command.env_remove("PERCEPTD_SERVER").stdout(Stdio::null()).stderr(Stdio::null());
    command
}

#[test]
fn a_migration_that_is_killed_at_seeded_times_ends_as_one_that_is_not() {
    let mut whole_time = Default::default();
    let expected = checked_replies(&Server::prepared(|data_dir| {
        copy_data(data_dir);
        let start = Instant::now();
        assert!(opening(data_dir).status().unwrap().success());
        whole_time = start.elapsed();
    }));

    for seed in 0..12 {
        let mut random = Random::new(seed);
        let server = Server::prepared(|data_dir| {
            copy_data(data_dir);
            for _ in 0..3 {
                let mut process = opening(data_dir).spawn().unwrap();
                std::thread::sleep(whole_time.mul_f64(0.7 * random.signed().abs()));
                process.kill().unwrap();
                process.wait().unwrap();
            }
        });
        assert_eq!(checked_replies(&server), expected, "seed {seed}");
    }
}
