//! Each limit refuses what is past it by name, and leaves the server and its data as they were.

use std::time::Duration;

use futures_util::stream;
use perceptd::client::Client;
use perceptd::proto::{self as pb, prediction_service_client::PredictionServiceClient};
use perceptd::server::{self, Config, Listener};
use serde_json::{Value, json};
use tonic::codec::CompressionEncoding::Gzip;
use tonic::{Code, Status};

use crate::harness::*;

fn limited(limits: &str) -> Server {
    Server::with_flags(&["--limit", limits])
}

#[track_caller]
fn assert_over(reply: Result<Value, Status>, limit: &str) {
    assert_refused(reply, Code::ResourceExhausted, &[&format!("`{limit}`")]);
}

fn words(count: usize) -> Value {
    let text = Vec::from_iter((0..count).map(|word| format!("w{word}"))).join(" ");
    json!([{"text": text, "label": "a"}, {"text": "w0", "label": "b"}])
}

#[test]
fn rows_past_a_limit_are_refused() {
    let server = limited("columns=2,width=3,text=1KiB,classes=3,message=10KiB");
    let labelled = |count| {
        Value::from_iter(
            (0..count).map(|label| json!({"values": [1], "label": format!("c{label}")})),
        )
    };
    let model = server.empty_model();

    for (limit, rows) in [
        ("columns", json!([{"fields": {"a": 1, "b": 2, "c": 3}, "label": "a"}])),
        ("width", json!([{"values": [1, 2, 3, 4], "label": "a"}])),
        ("text", json!([{"text": "x".repeat(1025), "label": "a"}])),
        ("classes", labelled(4)),
    ] {
        assert_over(server.try_add(&model, rows.clone()), limit);
        assert_over(server.try_learn(&model, rows), limit);
    }
    assert_refused(server.try_add(&model, labelled(1000)), Code::OutOfRange, &["10240 bytes"]);
    assert_eq!(server.try_add(&model, labelled(3)).unwrap()["upload"]["id"], 1);
}

#[test]
fn a_model_cannot_grow_past_its_features_or_weights() {
    for (setting, limit) in [("features=50", "features"), ("weights=50", "weights")] {
        let server = limited(setting);
        let model = server.model_with(words(60));

        let outcome = server.run(&model, raw("PERCEPTRON", json!({})));
        assert_eq!(outcome.job["stopReason"], "STOP_REASON_RESOURCE_EXHAUSTED");
        assert_mentions(outcome.message(), &[&format!("`{limit}`")]);
        assert_over(server.try_learn(&model, words(60)), limit);
        // Words that it knows already take no room.
        for round in 1..=3 {
            assert_eq!(server.learn(&model, words(20))["learnedRows"], 2 * round);
        }
    }
}

#[test]
fn calls_that_learn_at_once_cannot_pass_a_limit_together() {
    let server = limited("classes=5");
    let model = server.model_with(and());
    server.train(&model, json!({}));

    let accepted = std::thread::scope(|scope| {
        let (server, model) = (&server, &model);
        let learn = |class| {
            scope.spawn(move || {
                server.try_learn(model, json!([{"values": [1, 1], "label": format!("c{class}")}]))
            })
        };
        let calls: Vec<_> = (0..16).map(learn).collect();
        calls.into_iter().filter_map(|call| call.join().unwrap().ok()).count()
    });

    assert_eq!(accepted, 3);
}

#[test]
fn lowering_a_limit_leaves_stored_data_readable() {
    let mut server = Server::start();
    let model = server.empty_model();
    server.learn(&model, mixed(1, 50));
    let expected = server.predict(&model, mixed(2, 10));

    server.flags = vec!["--limit=classes=2,features=3,weights=3".into()];
    server.restart();

    assert_eq!(server.predict(&model, mixed(2, 10)), expected);
}

#[test]
fn unfinished_jobs_are_limited_in_all_and_for_each_model() {
    let server = limited("jobs=3,model-jobs=2");
    let [busy, other] = [(); 2].map(|()| server.model_with(xor()));
    let first = server.try_start(&busy, endless()).unwrap();
    server.try_start(&busy, endless()).unwrap();

    assert_over(server.try_start(&busy, endless()), "model-jobs");
    server.try_start(&other, endless()).unwrap();
    assert_over(server.try_start(&other, endless()), "jobs");
    server.call("CancelJob", json!({"id": first}));
    server.try_start(&other, endless()).unwrap();
}

#[test]
fn an_idle_upload_is_ended_and_frees_its_stream() {
    let server = limited("streams=1,idle=2");
    let model = server.empty_model();
    let (messages, call) = server.begin("AddSamples");
    messages.send(json!({"model": model, "rows": and()})).unwrap();
    eventually(|| server.sample_files().len() == 1);

    assert_over(server.try_add(&model, and()), "streams");
    assert_over(server.runtime.block_on(call).unwrap(), "idle");

    eventually(|| server.try_add(&model, and()).is_ok());
    assert_eq!((server.model(&model)["rows"].take(), server.sample_files().len()), (json!(4), 1));
}

#[test]
fn a_prediction_stream_may_stay_idle() {
    let server = limited("idle=0");
    let model = server.empty_model();
    eventually(|| server.try_learn(&model, and()).is_ok());
    let request = json!({"request": {"model": model, "rows": and()}});
    let slowly =
        futures_util::StreamExt::then(stream::iter([request.clone(), request]), async |request| {
            tokio::time::sleep(Duration::from_millis(100)).await;
            request
        });

    assert_eq!(server.open("PredictStream", slowly).map(Result::unwrap).count(), 2);
}

#[test]
fn bytes_in_flight_are_shared_and_given_back() {
    let server = limited("in-flight=1400KiB");
    let model = server.empty_model();
    let piece = json!({"model": "imported", "data": "A".repeat(1 << 20)});
    let (messages, call) = server.begin("ImportModel");
    messages.send(json!({"model": "imported", "data": "A".repeat(1 << 19)})).unwrap();
    eventually(|| server.metric("in_flight_bytes") > 786_432.0);

    let rows = separable(1, 800, 100);
    assert_over(server.try_learn(&model, rows.clone()), "in-flight");
    messages.send(piece).unwrap();
    assert_over(server.runtime.block_on(call).unwrap(), "in-flight");

    eventually(|| server.metric("in_flight_bytes") == 0.0);
    server.learn(&model, rows);
}

#[test]
fn a_small_message_cannot_unpack_into_a_large_one() {
    let server = Server::start();
    let model = server.empty_model();
    let wordy = server.empty_model();
    server.call(
        "SetWeights",
        json!({"model": wordy, "labels": ["a".repeat(200), "b"], "planes": [{"weights": [1]}]}),
    );
    let ones = pb::column::Values::Vectors(pb::Vectors {
        width: 1,
        numbers: doubles(&vec![1.0; 1 << 20]),
    });
    let narrow = pb::Columns {
        row_count: 1 << 20,
        columns: vec![pb::Column { name: "values".into(), values: Some(ones) }],
        ..Default::default()
    };
    assert_over(
        server.try_call("Predict", json!({"model": wordy, "columns": bulk(&narrow)})),
        "expansion",
    );
    let gaps = (0..5000).map(|column| json!({"fields": {format!("c{column}"): 1}, "label": "a"}));
    let strings = pb::Strings { values: vec!["x".repeat(1 << 20)], codes: packed(&[0u32; 1000]) };
    let column =
        pb::Column { name: "text".into(), values: Some(pb::column::Values::Strings(strings)) };
    let repeats = pb::Columns { row_count: 1000, columns: vec![column], ..Default::default() };
    let empty_rows =
        pb::PredictRequest { rows: vec![pb::Row::default(); 1 << 20], ..Default::default() };
    let mut client = PredictionServiceClient::new(server.channel.clone()).send_compressed(Gzip);

    assert_over(server.try_add(&model, Value::from_iter(gaps)), "expansion");
    assert_over(
        server.try_call("Predict", json!({"model": model, "columns": bulk(&repeats)})),
        "expansion",
    );
    assert_over(
        server.runtime.block_on(client.predict(empty_rows)).map(|_| Value::Null),
        "expansion",
    );
}

#[test]
fn a_limit_that_does_not_exist_or_is_no_number_is_explained() {
    for (setting, phrase) in
        [("ram=1", "job-memory"), ("jobs=many", "a number"), ("text=1TiB", "at most")]
    {
        let output =
            Shell::new().command(&format!("models list --limit {setting}")).output().unwrap();
        assert_mentions(&String::from_utf8(output.stderr).unwrap(), &[phrase]);
    }
}

#[test]
fn a_job_learns_the_same_bits_whatever_its_memory() {
    let servers = ["job-memory=1GiB", "job-memory=400KiB", "job-memory=0"].map(limited);
    let rows = mixed(1, 9000);
    let models = servers.each_ref().map(|server| server.model_with(rows.clone()));
    let mut specs =
        Vec::from_iter(algorithms().iter().map(|name| standard(name, json!({"maxEpochs": 3}))));
    specs.push(standard(
        "SGD",
        json!({"maxEpochs": 3, "validationFraction": 0.2, "balanceClasses": true}),
    ));

    for spec in specs {
        let [roomy, tight, none] = [0, 1, 2].map(|at| {
            servers[at].train(&models[at], spec.clone());
            let version = servers[at].model(&models[at])["serving"].take();
            (
                servers[at].weights(&models[at]),
                version["trainingMetrics"].clone(),
                version["validationMetrics"].clone(),
            )
        });
        assert!(roomy == tight && roomy == none, "{spec}");
    }
}

#[tokio::test]
async fn two_servers_in_one_process_have_their_own_limits() {
    let mut outcomes = Vec::new();
    for most_classes in [2, 3] {
        let (folder, (ours, theirs)) = (tempfile::tempdir().unwrap(), tokio::io::duplex(1 << 16));
        let mut config = Config::new(folder.path());
        config.limits.set("classes", most_classes).unwrap();
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let shutdown = async { drop(stopped.await) };
        let running = server::start(config, Listener::InProcess(theirs), shutdown).await.unwrap();
        outcomes.push((Client::over(ours).await.unwrap(), stop, running, folder));
    }

    for ((client, stop, running, _folder), is_allowed) in outcomes.into_iter().zip([false, true]) {
        let labels = ["a", "b", "c"].map(String::from).into();
        let request = pb::CreateModelRequest { name: "m".into(), labels, ..Default::default() };
        assert_eq!(client.models().create_model(request).await.is_ok(), is_allowed);
        drop((client, stop));
        running.await.unwrap();
    }
}
