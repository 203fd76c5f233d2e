//! Training on with a version's features, and merging the results.

use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::harness::*;

fn merge(server: &Server, model: &str, more: Value) -> Result<Value, Status> {
    Ok(server.try_call("MergeVersions", merged(json!({"model": model}), more))?["version"].take())
}

fn onwards(server: &Server, model: &str, upload: u32, more: Value) -> Result<Value, Status> {
    let spec = json!({"algorithm": "ALGORITHM_SGD", "initialVersion": 1, "keepFeatures": true, "maxEpochs": 1});
    let request = json!({"model": model, "uploadIds": [upload], "spec": merged(spec, more)});
    Ok(server.wait(&server.try_call("StartJob", request)?["job"]["id"]).job)
}

#[test]
fn a_merge_is_the_mean_by_rows_and_survives_a_kill() {
    let mut server = Server::start();
    let model = server.empty_model();
    for (weights, bias) in [([1, 2], 4), ([5, -2], 0)] {
        server.call(
            "SetWeights",
            json!({"model": model, "planes": [{"weights": weights, "bias": bias}]}),
        );
    }

    merge(
        &server,
        &model,
        json!({"parts": [{"version": 1, "rows": 30}, {"version": 2, "rows": 10}]}),
    )
    .unwrap();
    let unserved =
        merge(&server, &model, json!({"parts": [{"version": 1}], "promote": false})).unwrap();
    server.restart();

    assert_eq!(server.weights(&model), [2.0, 1.0, 3.0]);
    assert_eq!((&unserved["number"], unserved.get("jobId")), (&json!(4), None));
}

#[test]
fn parts_that_lack_classes_and_words_merge_by_their_rows_and_are_validated() {
    let server = Server::start();
    let model = server.model_with(mixed(1, 90));
    server.train(&model, standard("SGD", json!({"maxEpochs": 1})));
    let one_class = Vec::from_iter(mixed(2, 30).into_iter().step_by(3));
    let mut weights = Vec::new();
    for (upload, rows) in [(2, one_class), (3, mixed(3, 30))] {
        server.try_add(&model, rows).unwrap();
        onwards(&server, &model, upload, json!({})).unwrap();
        weights.push(server.weights(&model));
    }
    let unseen = mixed(4, 60);
    server.try_add(&model, unseen.clone()).unwrap();

    let parts = json!([{"version": 2}, {"version": 3}]);
    let version = merge(&server, &model, json!({"parts": parts, "validationUploadId": 4})).unwrap();

    let mean = weights[0].iter().zip(&weights[1]).map(|(a, b)| 0.25 * a + 0.75 * b);
    assert_ne!(weights[0], weights[1]);
    assert_close(&server.weights(&model), &Vec::from_iter(mean), 1e-6);
    let figures = |metrics: &Value| [number(&metrics["accuracy"]), number(&metrics["logLoss"])];
    assert_close(
        &figures(&version["validationMetrics"]),
        &figures(&server.metrics(&model, unseen.clone())),
        1e-6,
    );
    server.learn(&model, unseen);
}

#[test]
fn other_features_and_unknown_labels_are_refused() {
    let server = Server::start();
    let model = server.model_with(separable(1, 40, 3));
    server.train(&model, standard("SGD", json!({})));
    server.try_add(&model, [json!({"values": [9, 9, 9], "label": "maybe"})]).unwrap();
    server.try_add(&model, separable(2, 40, 3)).unwrap();
    let refit = onwards(&server, &model, 3, json!({"keepFeatures": false})).unwrap();
    let (first, both) =
        (json!([{"version": 1}]), json!([{"version": 1}, {"version": refit["version"]}]));

    assert_refused(
        merge(&server, &model, json!({"parts": both})),
        Code::FailedPrecondition,
        &["keep_features"],
    );
    for (reply, phrase) in [
        (merge(&server, &model, json!({})), "parts"),
        (merge(&server, &model, json!({"parts": [{"version": 1, "rows": "NaN"}]})), "rows"),
        (merge(&server, &model, json!({"parts": first, "validationUploadId": 2})), "maybe"),
        (onwards(&server, &model, 2, json!({})), "maybe"),
        (onwards(&server, &model, 3, json!({"bins": 4})), "unset"),
        (onwards(&server, &model, 3, json!({"initialVersion": null})), "initial_version"),
    ] {
        assert_refused(reply, Code::InvalidArgument, &[phrase]);
    }
}

#[test]
fn sgd_hardly_moves_given_weights_that_fit() {
    let server = Server::start();
    let model = server
        .model_with([(1, "b"), (-1, "a")].map(|(x, label)| json!({"values": [x], "label": label})));
    let start =
        json!({"initialPlanes": [{"weights": [10]}], "learningRate": 1, "l2": 0, "maxEpochs": 1});

    server.train(&model, raw("SGD", start));

    assert_close(&server.weights(&model), &[10.0, 0.0], 1e-3);
}

#[test]
fn a_temporary_server_ends_with_its_input_and_takes_no_existing_directory() {
    let shell = Shell::new();
    let serve = "serve --temporary --listen 127.0.0.1:0";

    assert_mentions(&shell.run(serve), &["listening on"]);
    assert!(!shell.0.path().join("perceptd-data").exists());

    shell.run("models list");
    shell.fails(serve, &["new directory"]);
    assert!(shell.0.path().join("perceptd-data/format").exists());
}
