//! What survives kill -9, and what a shared directory does.

use std::fs;

use futures_util::stream;
use serde_json::json;
use tonic::Code;

use crate::harness::*;

#[test]
fn after_a_kill_predictions_have_the_same_bits_and_nothing_is_lost() {
    let mut server = Server::start();
    let (rows, unseen) = (mixed(1, 500), mixed(2, 100));
    let model = server.model_with(rows);
    let outcome = server.train(&model, json!({}));
    let state = |server: &Server| {
        (server.model(&model), server.predict(&model, unseen.clone()), server.weights(&model))
    };
    let before = state(&server);

    server.restart();

    assert_eq!(state(&server), before);
    assert_eq!(server.wait(&outcome.job["id"]).events, outcome.events);
    assert_eq!(server.train(&model, json!({})).job["version"], 2);
    assert_eq!(server.weights(&model), before.2);
}

#[test]
fn interrupted_and_queued_jobs_run_again_by_themselves() {
    let mut server = Server::with_flags(&["--jobs", "1"]);
    let interrupted = server.try_start(&server.model_with(xor()), endless()).unwrap();
    let model = server.model_with(mixed(1, 100));
    let queued = server.try_start(&model, json!({})).unwrap();
    let seen: Vec<_> = server.watch(&interrupted).take(3).collect();

    server.restart();

    let mut since_restart =
        server.watch(&interrupted).skip_while(|event| event.get("note").is_none());
    assert_mentions(since_restart.next().unwrap()["note"].as_str().unwrap(), &["restarted"]);
    assert_eq!(
        each(&since_restart.take(3).collect(), "epoch"),
        each(&seen.clone().into(), "epoch")
    );
    server.call("CancelJob", json!({"id": interrupted}));
    let events = server.wait(&interrupted).events;
    assert_eq!(events[..3], seen);
    assert!(events.iter().zip(1..).all(|(event, sequence)| event["sequence"] == sequence));
    assert_eq!(server.wait(&queued).job["state"], "JOB_STATE_SUCCEEDED");
    assert_eq!(server.weights(&model), server.learned(mixed(1, 100), json!({})));
}

#[test]
fn a_job_under_which_the_server_keeps_dying_is_given_up() {
    let mut server = Server::start();
    let job = server.try_start(&server.model_with(xor()), endless()).unwrap();

    for _ in 0..5 {
        while server.call("GetJob", json!({"id": job}))["job"]["state"] != "JOB_STATE_RUNNING" {}
        server.restart();
    }

    assert_mentions(server.wait(&job).message(), &["died 5 times"]);
}

#[test]
fn request_ids_make_retries_safe_across_a_kill() {
    let mut server = Server::start();
    let model = server.empty_model();
    let upload = json!({"model": model, "rows": and(), "commit": true, "requestId": "monday"});
    let job = json!({"model": model, "requestId": "monday"});
    let (stored, started) =
        (server.call("AddSamples", upload.clone()), server.call("StartJob", job.clone()));

    server.restart();

    assert_eq!(server.call("AddSamples", upload.clone()), stored);
    assert_eq!(server.call("StartJob", job.clone())["job"]["id"], started["job"]["id"]);
    assert_refused(
        server.try_call(
            "AddSamples",
            merged(upload, json!({"rows": truth_table(["1", "0", "0", "0"])})),
        ),
        Code::AlreadyExists,
        &["other rows"],
    );
    assert_refused(
        server.try_call("StartJob", merged(job, json!({"spec": {"seed": 1}}))),
        Code::AlreadyExists,
        &["other settings"],
    );
    assert_eq!((server.model(&model)["rows"].take(), server.sample_files().len()), (json!(4), 1));
}

#[test]
fn a_kill_during_an_upload_leaves_nothing_behind() {
    let mut server = Server::start();
    let model = server.empty_model();
    let (messages, _call) = server.begin("AddSamples");
    messages.send(json!({"model": model, "rows": and()})).unwrap();
    while server.sample_files().is_empty() {
        std::thread::yield_now();
    }

    server.restart();

    assert_eq!((server.model(&model)["rows"].take(), server.sample_files().len()), (json!(0), 0));
}

#[test]
fn deleting_removes_the_files_and_a_stray_segment_is_set_aside() {
    let mut server = Server::start();
    let model = server.model_with(and());
    let stray = "00000000-0000-4000-8000-000000000000.segment";
    fs::copy(&server.sample_files()[0], server.data_dir().join("samples").join(stray)).unwrap();
    server.call("DeleteModel", json!({"name": model}));

    server.restart();

    assert_eq!(server.call("ListModels", json!({})), json!({}));
    assert!(server.sample_files().is_empty());
    assert!(server.data_dir().join("set-aside").join(stray).exists());
}

#[test]
fn sigterm_ends_open_streams_and_leaves_the_job_to_resume() {
    let mut server = Server::start();
    let job = server.try_start(&server.model_with(xor()), endless()).unwrap();
    let (messages, watcher) = server.begin("AddSamples");
    messages.send(json!({"model": server.empty_model(), "rows": and()})).unwrap();
    server.open("WatchJob", stream::iter([json!({"id": job})])).next().unwrap().unwrap();

    assert!(server.terminate().success());

    assert!(server.runtime.block_on(watcher).unwrap().is_err());
    server.restart();
    assert_eq!(server.call("CancelJob", json!({"id": job}))["job"]["state"], "JOB_STATE_CANCELLED");
}

#[test]
fn a_second_server_and_a_newer_format_are_refused() {
    let mut server = Server::start();
    let serve = format!("serve --listen 127.0.0.1:0 --data-dir {}", server.data_dir().display());
    Shell::new().fails(&serve, &["another perceptd is using"]);

    server.kill();
    fs::write(server.data_dir().join("format"), "999\n").unwrap();
    Shell::new().fails(&serve, &["format 999", "upgrade"]);
}
