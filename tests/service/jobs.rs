//! The life of a job, and its events.

use futures_util::stream;
use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

fn state(server: &Server, job: &Value) -> Value {
    server.call("GetJob", json!({"id": job}))["job"]["state"].take()
}

#[test]
fn a_late_watcher_gets_every_event_and_can_resume() {
    let server = Server::start();
    let model = server.model_with(xor());
    let live = server.train(&model, raw("PERCEPTRON", json!({"maxEpochs": 2345})));

    let watch = |request| {
        server.open("WatchJob", stream::iter([request])).map(Result::unwrap).collect::<Vec<_>>()
    };

    assert_eq!(watch(json!({"model": model})), live.events);
    assert_eq!(watch(json!({"model": model, "afterSequence": 700})), live.events[700..]);
    assert_eq!(
        watch(json!({"model": model, "afterSequence": 1 << 30})),
        live.events[live.events.len() - 1..]
    );
    assert!(live.events.iter().zip(1..).all(|(event, sequence)| event["sequence"] == sequence));
    let recorded = (1..=1000).chain((1010..2345).step_by(10)).chain([2345]);
    assert_eq!(live.by_epoch("number"), Vec::from_iter(recorded.map(f64::from)));
}

#[test]
fn a_watcher_that_reads_nothing_does_not_hold_a_job_up() {
    let server = Server::start();
    let job = server
        .try_start(&server.model_with(xor()), raw("PERCEPTRON", json!({"maxEpochs": 100_000})))
        .unwrap();
    let idle = server.watch(&job);

    let outcome = server.wait(&job);

    assert_eq!(outcome.job["state"], "JOB_STATE_SUCCEEDED");
    assert_eq!(idle.collect::<Vec<_>>(), outcome.events);
}

#[test]
fn jobs_wait_their_turn_and_cancelling_frees_the_worker() {
    let server = Server::with_flags(&["--jobs", "1"]);
    let model = server.model_with(xor());
    let running = server.try_start(&model, endless()).unwrap();
    let abandoned = server.try_start(&model, endless()).unwrap();
    let waiting = server.call("StartJob", json!({"model": model}))["job"].take();

    server.watch(&running).next().unwrap();
    assert_eq!(waiting["state"], "JOB_STATE_QUEUED");
    assert_eq!(
        (state(&server, &running), state(&server, &waiting["id"])),
        (json!("JOB_STATE_RUNNING"), json!("JOB_STATE_QUEUED"))
    );
    assert_refused(
        server.try_call("DeleteUpload", json!({"model": model, "id": 1})),
        Code::FailedPrecondition,
        &["cancel"],
    );
    assert_refused(
        server.try_call("DeleteJob", json!({"id": running})),
        Code::FailedPrecondition,
        &["cancel"],
    );

    for job in [&abandoned, &running] {
        assert_eq!(
            server.call("CancelJob", json!({"id": job}))["job"]["state"],
            "JOB_STATE_CANCELLED"
        );
        assert_eq!(server.wait(job).job["state"], "JOB_STATE_CANCELLED");
    }
    assert_eq!(server.wait(&waiting["id"]).job["version"], 1);
    assert_eq!(
        server.call("CancelJob", json!({"id": waiting["id"]}))["job"]["state"],
        "JOB_STATE_SUCCEEDED"
    );
}

#[test]
fn models_take_turns_in_the_queue() {
    let server = Server::with_flags(&["--jobs", "1"]);
    let [busy, other] = [(); 2].map(|()| server.model_with(xor()));
    let jobs = [(); 4].map(|()| server.try_start(&busy, endless()).unwrap());
    server.watch(&jobs[0]).next().unwrap();
    let short = server.try_start(&other, json!({})).unwrap();

    server.call("CancelJob", json!({"id": jobs[0]}));

    server.watch(&jobs[1]).next().unwrap();
    assert_eq!(state(&server, &short), "JOB_STATE_SUCCEEDED");
    assert_eq!(state(&server, &jobs[2]), "JOB_STATE_QUEUED");
}

#[test]
fn a_long_epoch_reports_progress_and_can_be_cancelled_midway() {
    let server = Server::with_flags(&["--jobs", "1", "--threads", "1"]);
    // One wide row makes them all wide, for a quarter of a trillion multiplications an epoch.
    let model = server.model_with([json!({"values": vec![1; 1000], "label": "0"})]);
    let rows =
        (0..50_000).map(|row| json!({"label": (row % 5000).to_string(), "fields": {"x": row}}));
    server.try_add(&model, Vec::from_iter(rows)).unwrap();
    let job = server.try_start(&model, standard("PERCEPTRON", json!({}))).unwrap();

    let report = server.watch(&job).find(|event| event["progress"]["epoch"] == 1).unwrap();
    server.call("CancelJob", json!({"id": job}));

    assert!(number(&report["progress"]["fraction"]) < 1.0);
    server.train(&server.model_with(and()), json!({}));
    assert!(server.wait(&job).by_epoch("number").is_empty());
}

#[test]
fn predictions_go_on_while_jobs_run_and_an_older_job_displaces_nothing() {
    let server = Server::with_flags(&["--jobs", "1"]);
    let model = server.model_with(xor());
    let blocker = server.try_start(&model, endless()).unwrap();
    let older = server.try_start(&model, json!({})).unwrap();

    server.call("SetWeights", merged(example("gates/and-weights"), json!({"model": model})));
    assert_eq!(server.accuracy(&model, and()), 1.0);
    server.call("CancelJob", json!({"id": blocker}));

    let job = server.wait(&older).job;
    assert_eq!((&job["version"], &job["promoted"]), (&json!(2), &json!(false)));
    assert_eq!(server.predict(&model, and())["version"], 1);
    assert_eq!(
        server.call("Predict", json!({"model": model, "rows": and(), "version": 2}))["version"],
        2
    );
}

#[test]
fn a_job_reads_the_chosen_uploads_and_columns_as_they_were_when_it_was_accepted() {
    let server = Server::with_flags(&["--jobs", "1"]);
    let with_id = |rows: Vec<Value>| {
        Vec::from_iter(rows.into_iter().map(|row| merged(row, json!({"fields": {"id": 7}}))))
    };
    let model = server.model_with(with_id(and()));
    let spec = raw("PERCEPTRON", json!({"ignoredColumns": ["id"]}));
    let blocker = server.try_start(&server.model_with(xor()), endless()).unwrap();
    let early = server.try_start(&model, spec.clone()).unwrap();
    server.try_add(&model, xor()).unwrap();
    server.call("CancelJob", json!({"id": blocker}));

    assert_eq!(server.wait(&early).job["rows"], 4);
    assert_eq!(server.weights(&model), server.learned(and(), raw("PERCEPTRON", json!({}))));
    server.wait(&server.call("StartJob", json!({"model": model, "spec": spec, "uploadIds": [2]}))["job"]["id"]);
    assert_eq!(server.weights(&model), server.learned(xor(), raw("PERCEPTRON", json!({}))));
    assert_eq!(server.train(&model, spec).job["uploadIds"], json!([1, 2]));
    assert_refused(
        server.try_call("StartJob", json!({"model": model, "uploadIds": [3]})),
        Code::NotFound,
        &["upload 3"],
    );
}

#[test]
fn jobs_are_listed_newest_first_and_can_be_deleted() {
    let server = Server::start();
    let model = server.model_with(and());
    let ids = [(); 3].map(|()| server.train(&model, json!({})).job["id"].take());

    let first = server.call("ListJobs", json!({"model": model, "pageSize": 2}));
    let second =
        server.call("ListJobs", json!({"model": model, "pageToken": first["nextPageToken"]}));
    assert_eq!(
        (each(&first["jobs"], "id"), each(&second["jobs"], "id")),
        (json!([ids[2], ids[1]]), json!([ids[0]]))
    );
    assert_eq!(second.get("nextPageToken"), None);

    server.call("DeleteJob", json!({"id": ids[2]}));
    assert_refused(server.try_call("GetJob", json!({"id": ids[2]})), Code::NotFound, &["no job"]);
    assert_eq!(server.call("GetJob", json!({"model": model}))["job"]["id"], ids[1]);
    assert_eq!(server.predict(&model, and())["version"], 3);
}
