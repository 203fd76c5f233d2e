//! Predict and Evaluate.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

/// A model whose score is its one number.
fn identity(server: &Server, labels: &[&str]) -> String {
    let model = server.empty_model();
    server.call(
        "SetWeights",
        json!({"model": model, "labels": labels, "planes": [{"weights": [1]}]}),
    );
    model
}

#[test]
fn a_score_of_zero_is_positive_and_is_shown() {
    let server = Server::start();

    let reply = server.predict(
        &identity(&server, &["0", "1"]),
        json!([{"values": [0], "label": "", "weight": -1}, {"values": [-2]}]),
    );

    assert_eq!(
        reply,
        json!({"version": 1, "labels": ["1", "0"], "scores": [0.0, -2.0], "positiveLabel": "1"})
    );
}

#[test]
fn the_spec_can_name_the_positive_label() {
    let server = Server::start();
    let model = server.model_with(and());

    server.train(&model, standard("PERCEPTRON", json!({"positiveLabel": "0"})));

    let reply = server.predict(&model, and());
    assert_eq!(
        (&reply["positiveLabel"], &reply["labels"]),
        (&json!("0"), &json!(["0", "0", "0", "1"]))
    );
    assert!(number(&reply["scores"][0]) > 0.0);
}

#[test]
fn gaps_and_strangers_get_finite_answers_and_are_reported() {
    let server = Server::start();
    let model = server.model_with(mixed(1, 200));
    server.train(&model, json!({}));
    let rows = json!([
        {"text": ""},
        {"text": "?!", "values": [0, 0, "NaN"], "fields": {"age": null, "shoe": 42}},
        {"text": "unheard of", "sparse": {"indices": [123456], "values": [1]}, "fields": {"job": "astronaut"}},
    ]);

    let reply = server.predict(&model, rows);

    assert!(numbers(&reply["scores"]).iter().all(|score| score.is_finite()));
    assert_eq!(reply["unusedColumns"], json!(["shoe"]));
    assert_eq!(each(&reply["missing"], "column"), json!(["age", "job", "text", "values"]));
    assert_eq!(each(&reply["missing"], "values"), json!([3, 2, 1, 7]));
}

#[test]
fn a_missing_number_is_the_mean_and_not_zero() {
    let server = Server::start();
    let model = server.model_with([10, 20, 30].map(|x| json!({"fields": {"x": x}, "target": x})));
    server.train(&model, standard("ADALINE", json!({})));

    let reply = server.predict(&model, json!([{"fields": {"x": null}}, {"fields": {"x": 0}}]));

    assert_close(&numbers(&reply["values"]), &[20.0, 0.0], 1e-3);
    assert_eq!(
        server.metrics(&model, [json!({"fields": {"x": null, "id": 7}, "target": 20})])["rows"],
        1
    );
}

#[test]
fn rows_that_do_not_fit_the_version_are_refused() {
    let server = Server::start();
    let model = server.empty_model();
    server.call("SetWeights", json!({"model": model, "planes": [{"weights": [3e38, 3e38]}]}));
    let refusals = [
        (
            json!([{"values": [1]}]),
            "row 1, column \"values\": is a vector of width 1; send a vector of width 2",
        ),
        (json!([{"values": [0, 0]}, {}]), "row 2, column \"values\": is missing"),
        (
            json!([{"values": [0, 0]}, {"values": [9, 9]}]),
            "row 2, features: its numbers are so large",
        ),
        (json!([{"text": "hello"}]), "none of the version's columns"),
    ];
    for (rows, phrase) in refusals {
        assert_refused(server.try_predict(&model, rows), Code::InvalidArgument, &[phrase]);
    }
    assert_refused(server.try_predict("nobody", and()), Code::NotFound, &["\"nobody\""]);
    assert_eq!(server.predict(&model, json!([])), json!({"version": 1}));
}

#[test]
fn a_column_that_is_absent_from_a_table_or_a_whole_evaluation_is_an_error() {
    let server = Server::start();
    let with_height = |row: &Value| merged(row.clone(), json!({"fields": {"height": 2}}));
    let rows = mixed(1, 30);
    let model = server.model_with([rows.clone(), vec![with_height(&rows[0])]].concat());
    server.train(&model, json!({}));

    let phrases = ["column \"height\": is absent"];
    assert_refused(
        server.try_call("Predict", json!({"model": model, "columns": mixed_in_bulk(&rows)})),
        Code::InvalidArgument,
        &phrases,
    );
    assert_refused(
        server.try_call("Evaluate", json!({"model": model, "rows": rows})),
        Code::InvalidArgument,
        &phrases,
    );
}

#[test]
fn a_large_batch_is_answered_as_its_rows_are_one_by_one() {
    let server = Server::start();
    let rows = clusters(1, 4000, 50, 9, 1.0);
    let model = server.model_with(rows.clone());
    server.train(&model, standard("PERCEPTRON", json!({"maxEpochs": 2})));

    let all = server.predict(&model, rows.clone());

    for at in [0, 1999, 2000, 3999] {
        let one = server.predict(&model, &rows[at..=at]);
        assert_eq!(
            (&one["labels"][0], &one["scores"][0]),
            (&all["labels"][at], &all["scores"][at])
        );
    }
}

#[test]
fn japanese_text_is_learned_without_spaces() {
    let server = Server::start();
    let row = |text, label| json!({"fields": {"本文": text}, "label": label});
    let model = server.model_with([
        row("売上高は増加しました", "良"),
        row("利益が大きく増加した", "良"),
        row("売上高は減少しました", "悪"),
        row("利益が大きく減少した", "悪"),
    ]);
    server.train(&model, json!({}));

    assert_eq!(server.accuracy(&model, [row("受注も増加", "良"), row("受注も減少", "悪")]), 1.0);
}

#[test]
fn classification_metrics_match_a_worked_example() {
    let server = Server::start();
    let rows = [(3, "y"), (2, "n"), (2, "y"), (-1, "y"), (-2, "n")]
        .map(|(x, label)| json!({"values": [x], "label": label}));

    let metrics = server.metrics(&identity(&server, &["n", "y"]), rows);

    let figures = ["accuracy", "majorityBaseline", "auc", "averagePrecision"]
        .map(|name| number(&metrics[name]));
    assert_close(&figures, &[0.6, 0.6, 4.5 / 6.0, (1.0 + 2.0 / 3.0 + 0.75) / 3.0], 1e-12);
    assert_eq!(
        metrics["classes"][0],
        json!({"label": "n", "rows": 2, "precision": 0.5, "recall": 0.5, "f1": 0.5, "averagePrecision": 0.75})
    );
    assert_eq!(each(&metrics["confusion"], "rows"), json!([1, 1, 1, 2]));
}

#[test]
fn regression_metrics_match_a_worked_example() {
    let server = Server::start();
    let rows = [(1, 2, 1), (4, 4, 2), (9, 6, 1)]
        .map(|(x, target, weight)| json!({"values": [x], "target": target, "weight": weight}));

    let metrics = server.metrics(&identity(&server, &[]), rows);

    assert_close(
        &["rmse", "mae", "r2"].map(|name| number(&metrics[name])),
        &[2.5f64.sqrt(), 1.0, -0.25],
        1e-12,
    );
}

#[test]
fn evaluation_names_unknown_labels_and_classes_that_are_never_predicted() {
    let server = Server::start();
    let model = identity(&server, &["<=50K", ">50K"]);
    let row = |label| json!({"values": [-1], "label": label});

    let reply = server.try_call("Evaluate", json!({"model": model, "rows": [row(">50K.")]}));
    let metrics = server.metrics(&model, [row("<=50K"), row(">50K"), row(">50K."), row("<=50K")]);

    assert_refused(reply, Code::InvalidArgument, &["does not know \">50K.\""]);
    assert_eq!(
        (&metrics["accuracy"], &metrics["unknownLabels"]),
        (&json!(0.5), &json!([{"label": ">50K.", "rows": 1}]))
    );
    assert_eq!(metrics["notes"][1], "never predicted: \">50K\"");
}
