//! Probabilities, thresholds, runners-up and reasons.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

#[test]
fn probabilities_are_near_the_true_chances_or_else_absent() {
    let server = Server::start();
    let (model, unseen) = (server.model_with(chancy(1, 4000, -1.5)), chancy(2, 200, -1.5));
    let chances = unseen.iter().map(|row| chance(&numbers(&row["values"]), -1.5));
    let honest = [
        json!({}),
        json!({"balanceClasses": true}),
        standard("LOGISTIC", json!({})),
        standard("LOGISTIC", json!({"classWeights": {"yes": 10}})),
        standard("SGD", json!({})),
        standard("PERCEPTRON", json!({"validationFraction": 0.3})),
    ];
    for spec in honest {
        server.train(&model, spec.clone());
        let given = numbers(&server.predict(&model, unseen.clone())["probabilities"]);
        let error: f64 =
            chances.clone().zip(&given).map(|(chance, given)| (chance - given).abs()).sum();
        assert!(given.len() == 200 && error / 200.0 < 0.04, "{spec}: {error}");
    }

    server.train(&model, standard("SVM", json!({})));
    assert_eq!(
        (
            server.predict(&model, unseen.clone()).get("probabilities"),
            server.metrics(&model, unseen).get("logLoss")
        ),
        (None, None)
    );
}

#[test]
fn log_loss_is_that_of_the_probabilities() {
    let server = Server::start();
    let (model, unseen) = (server.model_with(chancy(1, 200, 0.0)), chancy(2, 50, 0.0));
    server.train(&model, json!({}));

    let given = numbers(&server.predict(&model, unseen.clone())["probabilities"]);

    let losses = unseen
        .iter()
        .zip(given)
        .map(|(row, p)| -if row["label"] == "yes" { p } else { 1.0 - p }.ln());
    assert_close(
        &[number(&server.metrics(&model, unseen.clone())["logLoss"])],
        &[losses.sum::<f64>() / 50.0],
        1e-9,
    );
}

#[test]
fn a_threshold_comes_from_the_request_or_else_the_version() {
    let server = Server::start();
    let rows = chancy(1, 300, 0.0);
    let model = server.model_with(rows.clone());
    server
        .train(&model, standard("LOGISTIC", json!({"threshold": 0.8, "classWeights": {"no": 2}})));
    let request = |more| merged(json!({"model": model, "rows": rows}), more);

    for (more, figures, least) in [
        (json!({}), "probabilities", 0.8),
        (json!({"threshold": 0.3}), "probabilities", 0.3),
        (json!({"scoreThreshold": -1}), "scores", -1.0),
    ] {
        let reply = server.call("Predict", request(more.clone()));

        let expected: Value = numbers(&reply[figures])
            .iter()
            .map(|&figure| if figure >= least { "yes" } else { "no" })
            .collect();
        assert_eq!(reply["labels"], expected);
        let right = rows
            .iter()
            .zip(items(&expected))
            .filter(|(row, label)| row["label"] == **label)
            .count();
        assert_eq!(
            server.call("Evaluate", request(more))["metrics"]["accuracy"],
            right as f64 / 300.0
        );
    }
    server.train(&model, standard("SVM", json!({})));
    assert_refused(
        server.try_call("Predict", request(json!({"threshold": 0.3}))),
        Code::InvalidArgument,
        &["score_threshold"],
    );
}

#[test]
fn top_classes_name_themselves_and_contributions_add_up_to_the_score() {
    let server = Server::start();
    let model = server.model_with(mixed(1, 300));
    server.train(&model, json!({}));

    let reply = server.call(
        "Predict",
        json!({"model": model, "rows": mixed(2, 20), "topK": 9, "contributions": 10_000}),
    );

    for (row, detail) in items(&reply["details"]).iter().enumerate() {
        let (probabilities, parts) = (
            numbers(&each(&detail["classes"], "probability")),
            numbers(&each(&detail["contributions"], "value")),
        );
        assert_eq!(
            detail["classes"][0],
            json!({"label": reply["labels"][row], "score": reply["scores"][row], "probability": reply["probabilities"][row]})
        );
        assert!(
            probabilities.len() == 3
                && probabilities.is_sorted_by(|a, b| a >= b)
                && parts.is_sorted_by(|a, b| a.abs() >= b.abs())
        );
        let totals = [
            probabilities.iter().sum(),
            parts.iter().sum::<f64>() + number(&detail["bias"]),
            number(&detail["others"]),
        ];
        assert_close(&totals, &[1.0, number(&reply["scores"][row]), 0.0], 1e-5);
    }
    assert_eq!(items(&reply["details"]).len(), 20);
}

#[test]
fn reasons_and_strongest_weights_go_by_name() {
    let server = Server::start();
    let model = server.empty_model();
    let features = json!([{"column": "age"}, {"column": "text", "word": "free"}, {"column": "text", "word": "thanks"}]);
    server.call("SetWeights", json!({"model": model, "labels": ["ham", "spam"], "features": features, "planes": [{"weights": [0.25, 2, -3], "bias": -1}]}));
    let strongest = |label: Value| {
        each(
            &server.call("GetWeights", json!({"model": model, "top": 2, "label": label}))["features"],
            "name",
        )
    };

    let reply = server.call("Predict", json!({"model": model, "rows": [{"text": "Free, free!", "fields": {"age": 2}}], "topK": 2, "contributions": 1}));

    let classes = json!([{"label": "spam", "score": 3.5}, {"label": "ham", "score": -3.5}]);
    assert_eq!(
        reply["details"][0],
        json!({"classes": classes, "contributions": [{"feature": "word: free", "value": 4.0}], "bias": -1.0, "others": 0.5})
    );
    assert_eq!(strongest(json!(null)), json!(["word: thanks", "word: free"]));
    assert_eq!(strongest(json!("spam")), json!(["word: free", "age"]));
}
