//! What every algorithm promises, and the settings of particular ones.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

#[test]
fn every_algorithm_learns_two_classes_and_many_from_rows_sorted_by_class() {
    let server = Server::start();
    for classes in [2, 3, 40] {
        let rows = clusters(3, 600, 60, classes, 0.5);
        let model = server.model_with(rows.clone());
        for algorithm in algorithms() {
            server.train(&model, standard(&algorithm, json!({})));
            assert!(
                server.accuracy(&model, rows.clone()) > 0.98,
                "{algorithm} on {classes} classes"
            );
        }
    }
}

#[test]
fn every_algorithm_learns_the_same_whatever_the_labels_are_called() {
    let server = Server::start();
    for algorithm in algorithms() {
        let [first, rest @ ..] =
            [["0", "1"], ["-1", "+1"], ["no", "yes"], ["9", "10"]].map(|[low, high]| {
                let relabel = |row: Value| {
                    merged(
                        row.clone(),
                        json!({"label": if row["label"] == "yes" { high } else { low }}),
                    )
                };
                let rows: Vec<_> = separable(4, 40, 3).into_iter().map(relabel).collect();
                let model = server.model_with(rows.clone());
                server.train(&model, standard(&algorithm, json!({})));
                assert_eq!(server.predict(&model, &rows[..1])["positiveLabel"], high);
                server.weights(&model)
            });
        assert!(rest.iter().all(|weights| *weights == first), "{algorithm}");
    }
}

#[test]
fn a_versions_spec_trains_the_same_version_again() {
    let server = Server::start();
    let model = server.model_with(mixed(5, 300));
    for algorithm in algorithms() {
        server.train(&model, json!({"algorithm": format!("ALGORITHM_{algorithm}")}));
        let (first, spec) =
            (server.weights(&model), server.model(&model)["serving"]["spec"].take());

        server.train(&model, spec);

        assert_eq!(server.weights(&model), first, "{algorithm}");
    }
}

#[test]
fn rows_with_no_weight_teach_nothing() {
    let server = Server::start();
    let rows = separable(6, 40, 3);
    let contrary = rows.iter().map(|row| merged(row.clone(), json!({"label": "yes", "weight": 0})));
    let contrary = contrary.chain([json!({"values": [1e12, 0, 0], "label": "no", "weight": 0})]);
    let with_contrary: Vec<_> = rows.iter().cloned().chain(contrary).collect();
    for algorithm in algorithms() {
        let model = server.model_with(with_contrary.clone());
        server.train(&model, standard(&algorithm, json!({})));
        assert!(server.accuracy(&model, rows.clone()) > 0.95, "{algorithm}");
    }
}

#[test]
fn a_weight_of_two_counts_as_the_row_twice() {
    let server = Server::start();
    let rows = separable(7, 20, 3);
    let weighted: Vec<_> = rows
        .iter()
        .zip([2, 1].repeat(10))
        .map(|(row, weight)| merged(row.clone(), json!({"weight": weight})))
        .collect();
    let doubled: Vec<_> = rows.iter().chain(rows.iter().step_by(2)).cloned().collect();
    let spec = raw("ADALINE", json!({"learningRate": 0.01, "maxEpochs": 20}));

    assert_close(&server.learned(weighted, spec.clone()), &server.learned(doubled, spec), 1e-6);
}

#[test]
fn the_seed_decides_the_order_and_the_random_start() {
    let server = Server::start();
    let learned = |settings| server.learned(separable(8, 50, 4), raw("PERCEPTRON", settings));

    assert_eq!(learned(json!({"seed": 1})), learned(json!({"seed": 1})));
    assert_ne!(learned(json!({"seed": 1})), learned(json!({"seed": 2})));
    assert_eq!(
        learned(json!({"seed": 1, "shuffle": false})),
        learned(json!({"seed": 2, "shuffle": false}))
    );
    let random_start =
        |seed| learned(json!({"seed": seed, "shuffle": false, "initialSpread": 0.1}));
    assert_eq!(random_start(1), random_start(1));
    assert_ne!(random_start(1), random_start(2));
}

#[test]
fn averaging_covers_every_step_and_is_the_default_without_convergence() {
    let server = Server::start();
    let learned = |more| {
        server.learned(
            and(),
            raw("PERCEPTRON", merged(json!({"shuffle": false, "maxEpochs": 1}), more)),
        )
    };
    // The weights after each row are (0, 0, −1) three times, and then (1, 1, 0).
    assert_eq!(learned(json!({"average": false})), [1.0, 1.0, 0.0]);
    assert_eq!(learned(json!({"average": true})), [0.25, 0.25, -0.75]);
    assert_eq!(learned(json!({})), [0.25, 0.25, -0.75]);
    assert_eq!(learned(json!({"learningRate": 2})), [0.5, 0.5, -1.5]);
}

#[test]
fn a_very_wide_plane_is_averaged_as_a_narrow_one_is() {
    let server = Server::start();
    let rows = clusters(9, 40_000, 2, 2, 3.0);
    // So small that they never change a score.
    let padding =
        json!({"sparse": {"indices": Vec::from_iter(0..140_000), "values": vec![1e-30; 140_000]}});
    let padded = [vec![merged(rows[0].clone(), padding)], rows[1..].into()].concat();
    let spec = raw("PERCEPTRON", json!({"maxEpochs": 3, "shuffle": false}));
    let [narrow, wide] = [rows.clone(), padded].map(|rows| server.model_with(rows));

    server.train(&narrow, spec.clone());
    server.train(&wide, spec);

    assert_eq!(
        server.predict(&wide, &rows[..9])["scores"],
        server.predict(&narrow, &rows[..9])["scores"]
    );
}

#[test]
fn training_goes_on_from_given_weights() {
    let server = Server::start();
    let start = |weights| json!({"shuffle": false, "learningRate": 0.5, "initialPlanes": [{"weights": weights, "bias": -1.5}]});

    assert_eq!(server.learned(and(), raw("PERCEPTRON", start(json!([1, 1])))), [1.0, 1.0, -1.5]);
    let outcome = server.run(&server.model_with(and()), raw("PERCEPTRON", start(json!([1]))));
    assert_mentions(outcome.message(), &["initial_planes", "1 weights", "2 features"]);
}

#[test]
fn relaxation_refuses_a_start_that_cannot_move_and_fails_when_unstable() {
    let server = Server::start();
    let model = server.model_with(clusters(10, 200, 5, 2, 3.0));

    let stuck = server.run(
        &model,
        raw("RELAXATION", json!({"margin": 0, "initialPlanes": [{"weights": [0, 0, 0, 0, 0]}]})),
    );
    let unstable = server
        .run(&model, raw("RELAXATION", json!({"margin": 0, "learningRate": 1, "maxEpochs": 1})));

    assert_mentions(stuck.message(), &["margin", "never move"]);
    assert_eq!(unstable.job["stopReason"], "STOP_REASON_DIVERGED");
}

#[test]
fn adaline_takes_one_step_for_each_batch() {
    let server = Server::start();
    let spec = raw(
        "ADALINE",
        json!({"batchSize": 3, "learningRate": 0.25, "maxEpochs": 1, "shuffle": false}),
    );
    // Three errors of −1 give (−¼, −¼, −¾). The last row then scores −1¼, for an error of 2¼.
    assert_eq!(server.learned(and(), spec), [0.3125, 0.3125, -0.1875]);
}

#[test]
fn regression_keeps_its_precision_far_from_zero() {
    let server = Server::start();
    let row = |x: f64, z: f64| json!({"fields": {"time": 1.7e12 + x, "z": z}, "target": 1e9 + 2.0 * x - z});
    let mut random = Random::new(11);
    let model = server.model_with(Vec::from_iter(
        (0..200).map(|_| row(100.0 * random.signed(), random.signed())),
    ));

    for spec in [
        json!({}),
        standard("ADALINE", json!({"batchSize": 1})),
        standard("ADALINE", json!({"batchSize": 16})),
    ] {
        server.train(&model, spec);
        assert_close(
            &[number(&server.predict(&model, [row(50.0, 0.5)])["values"][0]) - 1e9],
            &[99.5],
            1e-3,
        );
    }
}

#[test]
fn a_run_that_is_diverging_when_it_reaches_the_cap_is_not_served() {
    let server = Server::start();
    let model = server.model_with(and());
    server.train(&model, raw("PERCEPTRON", json!({})));

    let outcome = server.run(&model, raw("ADALINE", json!({"learningRate": 5, "maxEpochs": 1})));

    assert_eq!(outcome.job["stopReason"], "STOP_REASON_DIVERGED");
    assert_eq!(server.predict(&model, and())["version"], 1);
}

#[test]
fn slow_progress_on_raw_features_is_not_called_convergence() {
    let server = Server::start();
    let model = server.model_with(Vec::from_iter(
        (0..20).map(|at| json!({"values": [2000 + at], "target": 100 + 2 * at})),
    ));

    assert_mentions(
        server.train(&model, raw("ADALINE", json!({}))).message(),
        &["cap", "standard features"],
    );
    server.train(&model, raw("RIDGE", json!({"l2": 1e-6})));
    assert!(
        number(&server.metrics(&model, [json!({"values": [2010], "target": 120})])["mae"]) < 0.05
    );
}

#[test]
fn patience_ends_a_run_that_has_stopped_improving() {
    let server = Server::start();

    let outcome = server.train(
        &server.model_with(xor()),
        raw("PERCEPTRON", json!({"patience": 7, "shuffle": false})),
    );

    assert_eq!(
        (&outcome.job["stopReason"], &outcome.job["epochs"]),
        (&json!("STOP_REASON_PLATEAU"), &json!(8))
    );
}

#[test]
fn a_spec_that_cannot_work_is_refused_before_it_is_queued() {
    let server = Server::start();
    let model = server.model_with(and());
    let refusals = [
        (json!({"learningRate": 0}), "learning_rate"),
        (json!({"learningRate": "NaN"}), "learning_rate"),
        (json!({"maxEpochs": 0}), "max_epochs"),
        (json!({"margin": 1}), "not a setting of perceptron"),
        (json!({"algorithm": 99}), "algorithm"),
        (json!({"algorithm": null, "learningRate": 1}), "not a setting of auto"),
        (json!({"algorithm": "ALGORITHM_SVM", "l2": 0}), "needs a penalty"),
        (json!({"classWeights": {"2": 5}}), "no sample has the label"),
        (json!({"validationFraction": 1}), "validation_fraction"),
        (json!({"metric": "METRIC_RMSE"}), "is for regression"),
        (json!({"threshold": 1}), "between 0 and 1"),
        (json!({"positiveLabel": "2"}), "positive_label"),
        (json!({"ignoredColumns": ["age"]}), "\"age\""),
        (json!({"ignoredColumns": ["values"]}), "no column"),
        (json!({"textColumns": ["values"]}), "only strings"),
    ];
    for (settings, phrase) in refusals {
        assert_refused(
            server.try_start(&model, raw("PERCEPTRON", settings)),
            Code::InvalidArgument,
            &[phrase],
        );
    }
    let amounts = server.model_with([json!({"values": [1], "target": 2})]);
    assert_refused(
        server.try_start(&amounts, raw("PERCEPTRON", json!({}))),
        Code::InvalidArgument,
        &["only classifies"],
    );
    assert_refused(
        server.try_start(&server.empty_model(), json!({})),
        Code::FailedPrecondition,
        &["no samples"],
    );
    assert_refused(
        server.try_start(&server.model_with(&and()[..3]), json!({})),
        Code::FailedPrecondition,
        &["\"0\" (3 rows)"],
    );
}

#[test]
fn labels_that_look_alike_stay_apart_and_are_pointed_out() {
    let server = Server::start();
    let model = server.model_with(truth_table(["Spam", "ham", "spam.", "ham"]));

    server.train(&model, json!({}));

    let version = server.model(&model)["serving"].take();
    assert_eq!(version["labels"], json!(["Spam", "ham", "spam."]));
    assert_mentions(
        &version["trainingMetrics"]["notes"].to_string(),
        &["look alike", "Spam", "spam."],
    );
}
