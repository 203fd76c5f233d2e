//! The textbook figures that the classic rules must reproduce.

use serde_json::json;

use crate::harness::*;

const MISTAKE_DRIVEN: [&str; 3] = ["PERCEPTRON", "NOVIKOFF", "RELAXATION"];

#[test]
fn weights_set_by_hand_make_the_gates() {
    let server = Server::start();
    for (gate, scores) in [
        ("and", [-1.5, -0.5, -0.5, 0.5]),
        ("or", [-0.5, 0.5, 0.5, 1.5]),
        ("nand", [0.7, 0.2, 0.2, -0.3]),
    ] {
        let rows = example(&format!("gates/{gate}-samples"))["rows"].take();
        server.call("CreateModel", json!({"name": gate}));
        server.call("SetWeights", example(&format!("gates/{gate}-weights")));

        let reply = server.predict(gate, rows.clone());

        assert_eq!(reply["labels"], each(&rows, "label"));
        assert_close(&numbers(&reply["scores"]), &scores, 1e-12);
    }
}

#[test]
fn minus_ones_and_seven_tenths_are_nand_on_signs_but_nor_on_bits() {
    let server = Server::start();
    let model = server.empty_model();
    server.call("SetWeights", json!({"model": model, "labels": ["0", "1"], "planes": [{"weights": [-1, -1], "bias": 0.7}]}));

    let signs = [[-1, -1], [-1, 1], [1, -1], [1, 1]].map(|values| json!({"values": values}));

    assert_eq!(server.predict(&model, signs)["labels"], json!(["1", "1", "1", "0"]));
    assert_eq!(server.predict(&model, and())["labels"], json!(["1", "0", "0", "0"]));
}

#[test]
fn each_mistake_driven_rule_learns_the_gates() {
    let server = Server::start();
    for gate in ["and", "or", "nand"] {
        let rows = example(&format!("gates/{gate}-samples"))["rows"].take();
        let model = server.model_with(rows.clone());
        for rule in MISTAKE_DRIVEN {
            for spec in [
                raw(rule, json!({})),
                raw(rule, json!({"shuffle": false})),
                standard(rule, json!({})),
            ] {
                assert_eq!(server.train(&model, spec).job["stopReason"], "STOP_REASON_CONVERGED");
                assert_eq!(server.accuracy(&model, rows.clone()), 1.0, "{rule} on {gate}");
            }
        }
    }
}

#[test]
fn each_mistake_driven_rule_says_that_xor_did_not_converge() {
    let server = Server::start();
    let model = server.model_with(example("xor/samples")["rows"].take());
    for spec in MISTAKE_DRIVEN
        .map(|rule| raw(rule, json!({})))
        .into_iter()
        .chain([example("xor/job")["spec"].take()])
    {
        let outcome = server.train(&model, spec);

        assert_eq!(outcome.job["stopReason"], "STOP_REASON_MAX_EPOCHS");
        assert_mentions(outcome.message(), &["did not converge", "no separating plane"]);
        assert!(outcome.by_epoch("mistakes").iter().all(|&mistakes| mistakes > 0.0));
    }
}

#[test]
fn novikoffs_bound_is_left_out_when_a_row_lies_on_the_plane() {
    let server = Server::start();
    let model = server.model_with(and());

    let outcome = server.train(&model, raw("PERCEPTRON", json!({"shuffle": false})));

    assert_eq!(outcome.by_epoch("mistakes"), [2.0, 3.0, 3.0, 2.0, 1.0, 0.0]);
    assert_eq!(server.weights(&model), [2.0, 1.0, -3.0]);
    assert_eq!(
        outcome.job["convergence"],
        json!({"updates": 11, "radius": 3f64.sqrt(), "margin": 0.0})
    );
}

fn iris() -> (Server, serde_json::Value) {
    let (server, mut samples) = (Server::start(), example("adaline/samples"));
    server.call("CreateModel", json!({"name": "adaline"}));
    server.call("AddSamples", samples.clone());
    (server, samples["rows"].take())
}

#[test]
fn adaline_diverges_on_raw_iris_at_a_hundredth() {
    let (server, _) = iris();

    let outcome = server.run("adaline", example("adaline/diverging-job")["spec"].take());

    assert_close(&outcome.by_epoch("loss")[..4], &[50.0, 36.2799, 1726.50, 184615.0], 5e-6);
    assert_eq!(outcome.job["state"], "JOB_STATE_FAILED");
    assert_eq!(outcome.job["stopReason"], "STOP_REASON_DIVERGED");
    assert_mentions(outcome.message(), &["diverged", "learning_rate"]);
}

#[test]
fn adaline_crawls_on_raw_iris_at_a_ten_thousandth() {
    let (server, _) = iris();

    let outcome = server.train("adaline", example("adaline/slow-job")["spec"].take());

    let losses = outcome.by_epoch("loss");
    assert_close(&losses[..3], &[50.0, 49.6028, 49.2152], 5e-6);
    assert_close(&losses[9..], &[46.6796], 5e-6);
    assert_eq!(outcome.job["stopReason"], "STOP_REASON_MAX_EPOCHS");
}

#[test]
fn adaline_separates_standardised_iris() {
    let (server, rows) = iris();

    let losses = server
        .train("adaline", example("adaline/standardised-job")["spec"].take())
        .by_epoch("loss");

    assert_close(&losses[..4], &[50.0, 17.9032, 7.44260, 4.03342], 5e-6);
    assert_close(&losses[14..], &[2.38516], 5e-6);
    assert_close(&server.weights("adaline"), &[-0.211525, 0.839705, 0.0], 1e-6);
    assert_eq!(server.accuracy("adaline", rows), 1.0);
}
