//! Versions: promotion, rollback, retention, exports.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

fn numbers_of_versions(server: &Server, model: &str) -> Value {
    each(&server.call("ListVersions", json!({"model": model}))["versions"], "number")
}

fn serve(server: &Server, model: &str, version: u32) -> Value {
    server.call("SetServingVersion", json!({"model": model, "version": version}))["setAsideRows"]
        .take()
}

#[test]
fn a_job_trains_on_learned_rows_and_is_taught_those_that_it_missed() {
    let server = Server::with_flags(&["--jobs", "1"]);
    let (uploaded, early, late) = (mixed(1, 100), mixed(2, 30), mixed(3, 20));
    let model = server.model_with(uploaded.clone());
    server.learn(&model, early.clone());
    let blocker = server.try_start(&server.model_with(xor()), endless()).unwrap();
    let job = server.try_start(&model, json!({})).unwrap();
    server.learn(&model, late.clone());
    assert_refused(
        server.try_call(
            "DeleteLearnedRows",
            json!({"model": model, "endTime": "2999-01-01T00:00:00Z"}),
        ),
        Code::FailedPrecondition,
        &["cancel"],
    );

    server.call("CancelJob", json!({"id": blocker}));
    assert_eq!(server.wait(&job).job["rows"], 130);

    let twin = server.model_with([uploaded, early].concat());
    server.train(&twin, json!({}));
    let exact = server.call("Predict", json!({"model": model, "rows": late, "version": 1}));
    assert_eq!(exact, server.predict(&twin, late.clone()));
    server.learn(&twin, late.clone());
    assert_eq!(server.predict(&model, late.clone()), server.predict(&twin, late));
}

#[test]
fn a_replay_that_fails_blocks_the_promotion() {
    let server = Server::start();
    let model = server.model_with(and());
    server.learn(&model, json!([{"values": [1, "NaN"], "label": "1"}]));
    let before = server.predict(&model, and());

    let started = server.call(
        "StartJob",
        json!({"model": model, "uploadIds": [1], "spec": raw("PERCEPTRON", json!({}))}),
    );

    let outcome = server.wait(&started["job"]["id"]);
    assert_eq!((&outcome.job["version"], &outcome.job["promoted"]), (&json!(1), &json!(false)));
    assert_mentions(outcome.message(), &["not served", "is missing"]);
    assert_eq!(server.predict(&model, and()), before);
}

#[test]
fn a_rollback_sets_bad_feedback_aside_and_cancels_pending_promotions() {
    let mut server = Server::with_flags(&["--jobs", "1"]);
    let rows = separable(1, 60, 3);
    let model = server.model_with(&rows[..50]);
    server.learn(&model, &rows[50..]);
    server.train(&model, json!({}));
    let good = server.predict(&model, rows.clone());
    server.learn(
        &model,
        Vec::from_iter(rows.iter().map(|row| merged(row.clone(), json!({"label": "poison"})))),
    );
    let blocker = server.try_start(&server.model_with(xor()), endless()).unwrap();
    let pending = server.try_start(&model, json!({})).unwrap();
    let rollback = json!({"model": model, "version": 1, "requestId": "undo"});

    assert_eq!(server.call("SetServingVersion", rollback.clone())["setAsideRows"], 60);

    server.call("CancelJob", json!({"id": blocker}));
    assert_eq!(server.wait(&pending).job["promoted"], false);
    server.restart();
    assert_eq!(server.predict(&model, rows.clone()), good);
    assert_eq!(server.train(&model, json!({})).job["rows"], 60);
    assert_eq!(server.predict(&model, rows.clone()), merged(good, json!({"version": 3})));
    server.learn(&model, &rows[..5]);
    assert_eq!(server.call("SetServingVersion", rollback)["setAsideRows"], 60);
    assert_eq!(server.predict(&model, rows)["learnedRows"], 5);
    let days = server.call("ListLearnedRows", json!({"model": model}))["days"].take();
    assert_eq!(
        ["rows", "setAsideRows"].map(|count| numbers(&each(&days, count)).iter().sum::<f64>()),
        [75.0, 60.0]
    );
}

#[test]
fn a_rollback_spares_earlier_rows_and_can_be_undone() {
    let server = Server::start();
    let model = server.model_with(and());
    server.learn(&model, and());
    server.wait(&server.call("StartJob", json!({"model": model, "uploadIds": [1]}))["job"]["id"]);
    server.learn(&model, &and()[..3]);
    server.train(&model, json!({}));

    assert_eq!(serve(&server, &model, 1), 3);
    assert_eq!(server.model(&model)["learnedSamples"], 4);
    assert_eq!(serve(&server, &model, 2), 0);

    assert_eq!(server.train(&model, json!({})).job["rows"], 11);
}

#[test]
fn learned_rows_are_deleted_by_time_and_the_weights_stay() {
    let mut server = Server::start();
    let model = server.empty_model();
    server.learn(&model, truth_table(["0", "0", "0", "secret"]));
    let between = server.try_add(&model, and()).unwrap()["upload"]["createTime"].take();
    server.learn(&model, and());
    let before = server.predict(&model, and());

    assert_eq!(
        server.call("DeleteLearnedRows", json!({"model": model, "endTime": between}))["rows"],
        4
    );

    server.restart();
    assert_eq!(server.predict(&model, and()), before);
    let files = std::fs::read_dir(server.data_dir().join("samples"))
        .unwrap()
        .map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    assert!(files.map(|bytes| String::from_utf8_lossy(&bytes).contains("secret")).eq([false; 2]));
    server.learn(&model, and());
    assert_eq!(server.train(&model, json!({})).job["rows"], 12);
    assert_eq!(server.model(&model)["serving"]["labels"], json!(["0", "1"]));
}

#[test]
fn a_job_can_leave_its_version_unserved_or_start_from_an_earlier_one() {
    let server = Server::start();
    let rows = clusters(1, 90, 4, 3, 0.2);
    let model = server.model_with(rows.clone());
    server.train(&model, standard("SVM", json!({})));
    let first = server.predict(&model, rows.clone());
    // Other rows, and so another scaling; a tiny rate leaves the start as it is.
    server.try_add(&model, clusters(2, 30, 4, 3, 5.0)).unwrap();
    let spec =
        standard("ADALINE", json!({"initialVersion": 1, "learningRate": 1e-12, "maxEpochs": 1}));

    let started = server.call("StartJob", json!({"model": model, "spec": spec, "promote": false}));

    assert_eq!(server.wait(&started["job"]["id"]).job["promoted"], false);
    assert_eq!(server.predict(&model, rows.clone()), first);
    let second = server.call("Predict", json!({"model": model, "rows": rows, "version": 2}));
    assert_close(&numbers(&second["scores"]), &numbers(&first["scores"]), 1e-4);
    assert_eq!(
        server.call("Evaluate", json!({"model": model, "rows": rows, "version": 2}))["version"],
        2
    );
    assert_refused(
        server.try_start(&model, raw("PERCEPTRON", json!({"initialVersion": 9}))),
        Code::NotFound,
        &["version 9"],
    );
}

#[test]
fn versions_in_use_are_spared_by_deletion_and_by_retention() {
    let server = Server::start();
    let model = server.model_with(xor());
    for _ in 0..4 {
        server.train(&model, json!({}));
    }
    serve(&server, &model, 1);
    let running =
        server.try_start(&model, merged(endless(), json!({"initialVersion": 2}))).unwrap();
    for version in [1, 2] {
        assert_refused(
            server.try_call("DeleteVersion", json!({"model": model, "version": version})),
            Code::FailedPrecondition,
            &[],
        );
    }

    server.call("SetRetention", json!({"model": model, "retention": {"versions": 1, "jobs": 1}}));
    assert_eq!(numbers_of_versions(&server, &model), json!([4, 2, 1]));
    server.call("DeleteVersion", json!({"model": model, "version": 4}));
    let last = server.train(&model, json!({})).job["id"].take();

    assert_eq!(numbers_of_versions(&server, &model), json!([5, 2]));
    assert_eq!(
        each(&server.call("ListJobs", json!({"model": model}))["jobs"], "id"),
        json!([last, running])
    );
    assert_refused(
        server.try_call("Predict", json!({"model": model, "rows": xor(), "version": 4})),
        Code::NotFound,
        &["version 4"],
    );
}

#[test]
fn an_export_predicts_and_learns_the_same_bits_on_another_server() {
    let (here, there) = (Server::start(), Server::start());
    let (model, unseen) = ("original".to_owned(), mixed(3, 30));
    here.call("CreateModel", json!({"name": model, "learnSpec": {"learningRate": 0.5}}));
    here.try_add(&model, mixed(1, 200)).unwrap();
    here.train(&model, json!({}));
    here.learn(&model, mixed(2, 50));

    for (name, version) in [("exact", json!(1)), ("live", json!(null))] {
        there
            .try_stream(
                "ImportModel",
                here.export(json!({"model": model, "version": version}), name),
            )
            .unwrap();

        let original =
            here.call("Predict", json!({"model": model, "rows": unseen, "version": version}));
        let copy = there.predict(name, unseen.clone());
        assert_eq!(
            (&copy["scores"], &copy["probabilities"]),
            (&original["scores"], &original["probabilities"])
        );
    }
    assert_eq!(there.learn("live", unseen.clone())["scores"], here.learn(&model, unseen)["scores"]);
    assert_eq!(there.model("exact")["serving"]["spec"], here.model(&model)["serving"]["spec"]);
}

#[test]
fn a_damaged_or_unsuitable_export_is_refused() {
    let server = Server::start();
    let model = server.empty_model();
    server.learn(&model, and());
    let file =
        server.export(json!({"model": model}), "copy")[0]["data"].as_str().unwrap().to_owned();
    let flipped =
        format!("{}{}{}", &file[..99], if &file[99..100] == "A" { "B" } else { "A" }, &file[100..]);

    for data in [&flipped, &file[..100], ""] {
        assert_refused(
            server.try_call("ImportModel", json!({"model": "copy", "data": data})),
            Code::InvalidArgument,
            &["data"],
        );
    }

    assert_refused(server.try_call("GetModel", json!({"name": "copy"})), Code::NotFound, &[]);
    let amounts = server.model_with([json!({"values": [1, 2], "target": 3})]);
    assert_refused(
        server.try_call("ImportModel", json!({"model": amounts, "data": file})),
        Code::InvalidArgument,
        &["predicts numbers"],
    );
}

#[test]
fn a_rollback_can_keep_the_learned_rows_even_after_they_were_set_aside() {
    let mut server = Server::start();
    let model = server.model_with(separable(1, 40, 3));
    server.train(&model, standard("LOGISTIC", json!({})));
    server.learn(&model, separable(2, 30, 3));
    let taught = server.weights(&model);
    let request = json!({"model": model, "version": 1});
    assert_eq!(server.call("SetServingVersion", request.clone())["setAsideRows"], 30);
    assert_ne!(server.weights(&model), taught);

    server.call("SetServingVersion", merged(request, json!({"keepLearnedRows": true})));
    server.restart();

    assert_eq!(server.weights(&model), taught);
    assert_eq!(server.train(&model, standard("LOGISTIC", json!({}))).job["rows"], 70);
}
