//! More than two classes under the log loss.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

/// Rows whose classes are drawn from a softmax, and the share of them that its own best guess has right.
fn drawn(seed: u64, rows: usize, classes: usize) -> (Vec<Sample>, f64) {
    let mut random = Random::new(0);
    let planes: Vec<Vec<_>> =
        (0..classes).map(|_| (0..10).map(|_| 1.5 * random.normal()).collect()).collect();
    let mut random = Random::new(seed);
    let mut right = 0;
    let mut row = |_| {
        let values: Vec<_> = (0..10).map(|_| random.normal()).collect();
        let logits: Vec<_> = planes.iter().map(|plane| dot(plane, &values)).collect();
        let class = random.choose(&logits);
        right += usize::from(logits.iter().all(|&logit| logit <= logits[class]));
        Sample { values, ..Sample::labelled(class, &[]) }
    };
    let samples = (0..rows).map(&mut row).collect();
    (samples, right as f64 / rows as f64)
}

#[test]
fn sixty_classes_from_a_softmax_are_learned_nearly_as_well_as_they_can_be() {
    let server = Server::start();
    let (rows, _) = drawn(1, 20_000, 60);
    let (unseen, best) = drawn(2, 10_000, 60);
    let accuracy =
        |spec: Value| number(&server.measure(&server.trained_on(&rows, spec), &unseen)["accuracy"]);

    for algorithm in ["LOGISTIC", "SGD", "AUTO"] {
        let accuracy = accuracy(standard(algorithm, json!({})));
        assert!(accuracy > best - 0.012, "{algorithm} has {accuracy} of {best}");
    }
    assert!(accuracy(standard("LOGISTIC", json!({"oneVsRest": true}))) < best - 0.012);
}

#[test]
fn one_against_the_rest_gives_each_class_the_plane_that_it_would_have_alone() {
    let server = Server::start();
    let rows = clusters(1, 90, 4, 3, 1.5);
    let against_the_rest = |row: &Value| {
        merged(row.clone(), json!({"label": if row["label"] == "class 1" { "yes" } else { "no" }}))
    };
    let spec = raw("LOGISTIC", json!({"tolerance": 1e-9}));

    let alone = server.learned(Vec::from_iter(rows.iter().map(against_the_rest)), spec.clone());
    let together = server.learned(rows.clone(), merged(spec, json!({"oneVsRest": true})));

    assert_close(&together[5..10], &alone, 1e-3);
    assert_refused(
        server.try_start(&server.model_with(rows), raw("SVM", json!({"oneVsRest": false}))),
        Code::InvalidArgument,
        &["one_vs_rest", "svm"],
    );
}

#[test]
fn class_weights_move_the_labels_of_a_softmax_and_not_its_probabilities() {
    let server = Server::start();
    let (rows, _) = drawn(1, 6000, 4);
    let measure =
        |more| server.measure(&server.trained_on(&rows, standard("LOGISTIC", more)), &rows);

    let plain = measure(json!({}));
    let weighted = measure(json!({"classWeights": {"2": 10}}));

    assert!(
        number(&weighted["classes"][2]["recall"]) > number(&plain["classes"][2]["recall"]) + 0.05
    );
    assert_close(&[number(&weighted["logLoss"])], &[number(&plain["logLoss"])], 0.005);
}
