//! The solvers, SGD and passive-aggressive; class weights; early stopping.

use serde_json::{Value, json};

use crate::harness::*;

fn line(seed: u64) -> Vec<Value> {
    uniform(
        seed,
        400,
        6,
        |x, random| json!({"target": 500.0 + 30.0 * x[0] - 20.0 * x[1] + random.signed()}),
    )
}

#[test]
fn every_algorithm_that_regresses_fits_a_line() {
    let server = Server::start();
    let weighted =
        line(1).into_iter().zip(0..).map(|(row, at)| merged(row, json!({"weight": 1 + at % 9})));
    let model = server.model_with(Vec::from_iter(weighted));
    for algorithm in ["ADALINE", "PASSIVE_AGGRESSIVE", "RIDGE", "SGD", "AUTO"] {
        server.train(&model, standard(algorithm, json!({})));
        assert!(number(&server.metrics(&model, line(2))["rmse"]) < 1.0, "{algorithm}");
    }
}

#[test]
fn ridge_has_its_closed_form_and_leaves_the_bias_unpenalised() {
    let server = Server::start();
    let rows =
        [(-1, 98), (0, 100), (1, 102)].map(|(x, target)| json!({"values": [x], "target": target}));
    // w = Σxt / (Σx² + l2).
    assert_close(&server.learned(rows, raw("RIDGE", json!({"l2": 6}))), &[0.5, 100.0], 1e-4);
}

#[test]
fn both_solvers_and_sgd_find_the_same_optimum() {
    let server = Server::start();
    let dense = clusters(1, 60, 80, 3, 3.0);
    // Wide sparse rows go to the dual solver, and dense ones to L-BFGS.
    let as_sparse = |row: &Value| json!({"sparse": {"indices": Vec::from_iter(0..80), "values": row["values"]}, "label": row["label"]});
    let sparse: Vec<_> = dense.iter().map(as_sparse).collect();
    for (algorithm, loss) in
        [("LOGISTIC", "LOSS_LOG"), ("SVM", "LOSS_SQUARED_HINGE"), ("RIDGE", "LOSS_SQUARED")]
    {
        let spec = raw(algorithm, json!({"l2": 20, "tolerance": 1e-8}));
        let by_sgd = raw(
            "SGD",
            json!({"l2": 20, "loss": loss, "adaptive": false, "learningRate": 5e-4, "maxEpochs": 20_000}),
        );

        let expected = server.learned(dense.clone(), spec.clone());

        assert_close(&server.learned(sparse.clone(), spec), &expected, 2e-3);
        assert_close(&server.learned(dense.clone(), by_sgd), &expected, 2e-2);
    }
}

#[test]
fn l1_leaves_useless_weights_at_exactly_zero() {
    let server = Server::start();

    let weights = server.learned(line(1), standard("SGD", json!({"l1": 300, "maxEpochs": 200})));

    assert!(weights[0] > 10.0 && weights[1] < -5.0);
    assert_eq!(weights[2..6], [0.0; 4]);
}

#[test]
fn class_weights_find_a_rare_class_that_is_otherwise_never_predicted() {
    let server = Server::start();
    let mut rare = 0;
    let rows = uniform(1, 1000, 2, |x, _| {
        let is_fraud = x[0] > 0.7 && rare < 5;
        rare += usize::from(is_fraud);
        json!({"label": if is_fraud { "fraud" } else { "ok" }})
    });
    let model = server.model_with(rows.clone());
    let metrics = |spec| {
        server.train(&model, spec);
        server.metrics(&model, rows.clone())
    };

    let plain = metrics(standard("LOGISTIC", json!({})));

    assert_eq!((&plain["accuracy"], &plain["majorityBaseline"]), (&json!(0.995), &json!(0.995)));
    assert_eq!(plain["classes"][0]["recall"], 0.0);
    let [overlooked, rarer] = items(&plain["notes"]) else { panic!("{}", plain["notes"]) };
    assert_eq!(overlooked, "never predicted: \"fraud\"");
    assert_mentions(rarer.as_str().unwrap(), &["the rarer \"fraud\""]);
    for spec in [
        standard("LOGISTIC", json!({"classWeights": {"fraud": 200}})),
        json!({"balanceClasses": true}),
    ] {
        assert!(number(&metrics(spec)["classes"][0]["recall"]) >= 0.8);
    }
}

#[test]
fn early_stopping_keeps_the_best_epoch_and_reports_held_out_rows_apart() {
    let server = Server::start();
    let model = server.model_with(uniform(
        1,
        200,
        120,
        |x, random| json!({"target": x[0] + random.signed()}),
    ));

    let outcome = server
        .train(&model, standard("ADALINE", json!({"validationFraction": 0.25, "patience": 3})));

    let (figures, version) =
        (outcome.by_epoch("validation"), server.model(&model)["serving"].take());
    let best = figures.iter().copied().fold(f64::MAX, f64::min);
    assert_eq!(
        (&outcome.job["stopReason"], figures[figures.len() - 4]),
        (&json!("STOP_REASON_VALIDATION"), best)
    );
    assert_close(&[number(&version["validationMetrics"]["rmse"])], &[best], 1e-9);
    assert_eq!(
        (&version["trainingMetrics"]["rows"], &version["validationMetrics"]["rows"]),
        (&json!(150), &json!(50))
    );
}

#[test]
fn the_encoder_is_fitted_without_the_held_out_rows_and_each_class_gives_its_share() {
    let server = Server::start();
    let model = server.model_with(Vec::from_iter(
        (0..100).map(|row| json!({"text": format!("w{row}"), "label": (row / 80).to_string()})),
    ));

    server.train(&model, standard("SVM", json!({"validationFraction": 0.25})));

    let version = server.model(&model)["serving"].take();
    assert_eq!(version["featureCount"], 75);
    assert_eq!(each(&version["validationMetrics"]["classes"], "rows"), json!([20, 5]));
}
