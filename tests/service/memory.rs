//! What a call or a job can cause is counted, and what would pass the budget waits or is refused.

use futures_util::stream;
use perceptd::proto::prediction_service_client::PredictionServiceClient;
use perceptd::proto::{self as pb};
use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

/// A row for each class, with words of its own.
fn texts(classes: usize, words_each: usize) -> Vec<Value> {
    let row = |class: usize| {
        let words = Vec::from_iter((0..words_each).map(|nth| format!("w{class}x{nth}")));
        json!({"text": words.join(" "), "label": format!("class {class}")})
    };
    (0..classes).map(row).collect()
}

#[test]
fn under_a_cap_thousands_of_text_classes_are_refused_and_the_server_lives() {
    let server = Server::launched(&["sh", "-c", "ulimit -d 2097152; exec \"$@\"", "sh"], &[]);
    let (rows, three_quarters) = (texts(4000, 11), "1610612736");
    let model = server.model_with([rows.clone(), rows].concat());

    assert_refused(
        server.try_learn(&model, texts(4000, 5)),
        Code::ResourceExhausted,
        &["`memory`", three_quarters],
    );
    for algorithm in ["PERCEPTRON", "LOGISTIC"] {
        let outcome = server.run(&model, raw(algorithm, json!({})));
        assert_eq!(outcome.job["stopReason"], "STOP_REASON_RESOURCE_EXHAUSTED");
        assert_mentions(outcome.message(), &["`memory`"]);
    }
    server.learn(&model, texts(10, 11));
}

#[test]
fn jobs_that_do_not_fit_together_take_turns_and_learn_the_same_bits() {
    let (roomy, tight) = (Server::start(), Server::with_flags(&["--limit", "memory=8MiB"]));
    let rows = [texts(100, 25), texts(100, 25)].concat();
    let spec = raw("ADALINE", json!({"maxEpochs": 30}));
    let expected = roomy.learned(rows.clone(), spec.clone());
    let models = [(); 2].map(|()| tight.model_with(rows.clone()));

    let jobs = models.each_ref().map(|model| tight.try_start(model, spec.clone()).unwrap());

    let outcomes = jobs.map(|job| tight.wait(&job));
    for (model, outcome) in models.iter().zip(&outcomes) {
        assert_eq!(outcome.job["state"], "JOB_STATE_SUCCEEDED", "{}", outcome.job);
        assert_eq!(tight.weights(model), expected);
    }
    let mut events = outcomes.iter().flat_map(|outcome| &outcome.events);
    assert!(events.any(|event| event.to_string().contains("short of memory")));
}

#[test]
fn copies_that_are_kept_for_open_streams_are_counted_and_bounded() {
    let server = Server::with_flags(&["--limit", "model-memory=8MiB"]);
    let (model, rows) = (server.empty_model(), texts(100, 25));
    server.learn(&model, rows.clone());
    let one_copy = server.metric("model_bytes");

    let mut streams = Vec::new();
    let refused = loop {
        let (messages, call) = server.begin("Evaluate");
        messages.send(json!({"model": model, "rows": rows[..1]})).unwrap();
        eventually(|| {
            server.learn(&model, &rows[..1]);
            call.is_finished()
                || server.metric("model_bytes") > one_copy * (streams.len() as f64 + 1.5)
        });
        if call.is_finished() {
            break server.runtime.block_on(call).unwrap();
        }
        streams.push((messages, call));
    };

    assert_refused(refused, Code::ResourceExhausted, &["`model-memory`"]);
    assert_eq!(streams.len(), (f64::from(8 << 20) / one_copy) as usize);
    for (messages, call) in streams {
        drop(messages);
        assert_eq!(server.runtime.block_on(call).unwrap().unwrap()["metrics"]["rows"], 1);
    }
    eventually(|| server.metric("model_bytes") == one_copy);
}

#[test]
fn streams_whose_replies_are_not_read_are_counted_and_then_ended() {
    let server = Server::with_flags(&["--limit", "idle=2"]);
    let model = server.empty_model();
    server.learn(&model, and());
    let row = pb::Row { values: vec![1.0, 1.0], ..Default::default() };
    let request =
        pb::PredictRequest { model: model.clone(), rows: vec![row; 5000], ..Default::default() };
    let requests = stream::repeat(pb::PredictStreamRequest { request: Some(request) });
    let mut client = PredictionServiceClient::new(server.channel.clone());

    let mut replies =
        server.runtime.block_on(client.predict_stream(requests)).unwrap().into_inner();

    eventually(|| server.metric("in_flight_bytes") > f64::from(8 << 20));
    eventually(|| server.metric("in_flight_bytes") < f64::from(4 << 20));
    let ended = std::iter::from_fn(|| server.runtime.block_on(replies.message()).transpose());
    let refusal = ended.into_iter().find_map(Result::err).unwrap();
    assert_mentions(refusal.message(), &["`idle`"]);
    server.predict(&model, and());
}

#[test]
fn a_reply_that_does_not_fit_is_refused_by_name() {
    let server = Server::with_flags(&["--limit", "in-flight=1MiB"]);
    let model = server.empty_model();
    server.learn(&model, texts(100, 1));
    let request =
        |rows| json!({"model": model, "rows": vec![json!({"text": "w1x0"}); rows], "topK": 100});

    assert_refused(
        server.try_call("Predict", request(400)),
        Code::ResourceExhausted,
        &["`in-flight`"],
    );

    server.call("Predict", request(40));
    eventually(|| server.metric("in_flight_bytes") == 0.0);
}

#[test]
fn learn_takes_the_memory_of_idle_models_and_of_its_own_older_version() {
    let server = Server::with_flags(&["--limit", "memory=8MiB"]);
    let rows = texts(100, 40);
    let models = [(); 3].map(|()| server.empty_model());
    let file = {
        let source = Server::start();
        let model = source.model_with(rows.clone());
        source.train(&model, raw("PERCEPTRON", json!({})));
        source.export(json!({"model": model}), "")
    };
    for model in &models {
        let addressed = file.iter().map(|piece| merged(piece.clone(), json!({"model": model})));
        server.try_stream("ImportModel", addressed.collect()).unwrap();
    }

    for model in models.iter().cycle().take(12) {
        server.learn(model, &rows[..1]);
        server.call("Predict", json!({"model": model, "version": 1, "rows": rows[..1]}));
        server.learn(model, [json!({"text": "new words", "label": "class 1"})]);
        assert!(!server.export(json!({"model": model}), "").is_empty());
    }
}
