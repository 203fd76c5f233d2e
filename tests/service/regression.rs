//! The log link, the robust loss, and targets that are never negative.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

/// Prices whose effects and whose errors multiply.
fn prices(seed: u64, unit: f64) -> Vec<Value> {
    uniform(
        seed,
        1500,
        3,
        |x, random| json!({"target": unit * (2.0 * x[0] - x[1] + 0.05 * random.normal()).exp()}),
    )
}

fn spec_of(server: &Server, model: &str) -> Value {
    server.model(model)["serving"]["spec"].take()
}

#[test]
fn each_loss_with_a_log_link_finds_the_factors_in_any_unit() {
    let server = Server::start();
    for loss in ["LOSS_POISSON", "LOSS_GAMMA", "LOSS_TWEEDIE"] {
        for (algorithm, unit) in [("RIDGE", 1e-6), ("RIDGE", 1e9), ("SGD", 1e3)] {
            let weights = server.learned(prices(1, unit), raw(algorithm, json!({"loss": loss})));

            assert_close(&weights, &[2.0, -1.0, 0.0, unit.ln()], 0.03);
        }
    }
}

#[test]
fn auto_chooses_a_log_link_whose_terms_add_up_to_the_logarithm_and_which_goes_on_learning() {
    let server = Server::start();
    let model = server.model_with(prices(1, 100.0));
    server.train(&model, json!({}));
    let error = |unit| number(&server.metrics(&model, prices(2, unit))["rmse"]) / unit;
    assert!(
        ["LOSS_POISSON", "LOSS_GAMMA"]
            .contains(&spec_of(&server, &model)["loss"].as_str().unwrap())
    );
    assert!(error(100.0) < 0.2);

    let reply = server.call(
        "Predict",
        json!({"model": model, "rows": prices(3, 100.0)[..1], "contributions": 2}),
    );
    let detail = &reply["details"][0];
    let listed: f64 = numbers(&each(&detail["contributions"], "value")).iter().sum();
    let total = listed + number(&detail["bias"]) + number(&detail["others"]);
    assert_close(&[total.exp()], &numbers(&reply["values"]), 1e-9);

    for seed in 4..12 {
        server.learn(&model, prices(seed, 300.0));
    }
    assert!(error(300.0) < 0.3, "{}", error(300.0));
}

#[test]
fn auto_chooses_the_robust_loss_for_errors_with_long_tails() {
    let server = Server::start();
    let rows = |seed, noise: f64| {
        uniform(seed, 1500, 20, |x, random| {
            let size = if random.below(10) == 0 { 30.0 } else { 0.1 };
            json!({"target": x.iter().sum::<f64>() + noise * size * random.normal()})
        })
    };
    let model = server.model_with(rows(1, 1.0));

    server.train(&model, json!({}));

    assert_eq!(spec_of(&server, &model)["loss"], "LOSS_HUBER");
    assert!(number(&server.metrics(&model, rows(2, 0.0))["rmse"]) < 0.5);
}

#[test]
fn no_negative_number_is_predicted_until_one_has_been_learned() {
    let server = Server::start();
    let model = server.model_with(uniform(1, 300, 1, |x, _| json!({"target": 1.0 + x[0]})));
    server.train(&model, json!({}));
    let predicted = || numbers(&server.predict(&model, json!([{"values": [-1.5]}]))["values"])[0];
    assert_eq!(predicted(), 0.0);

    server.learn(&model, json!([{"values": [-1.2], "target": -0.2}]));

    assert_close(&[predicted()], &[-0.5], 0.02);
}

#[test]
fn a_loss_or_a_start_that_does_not_suit_the_targets_is_refused() {
    let server = Server::start();
    let signed = server.model_with(uniform(1, 50, 1, |x, _| json!({"target": x[0]})));
    let model = server.model_with(prices(1, 1.0));
    let poisson = raw("RIDGE", json!({"loss": "LOSS_POISSON"}));
    server.train(&model, poisson.clone());
    server.train(&model, raw("RIDGE", json!({})));

    assert_mentions(server.run(&signed, poisson.clone()).message(), &["never negative"]);
    assert_mentions(server.run(&server.model_with(and()), poisson).message(), &["for regression"]);
    assert_mentions(
        server.run(&model, raw("ADALINE", json!({"initialVersion": 1}))).message(),
        &["log link"],
    );
    let parts = json!({"model": model, "parts": [{"version": 1}, {"version": 2}]});
    assert_refused(
        server.try_call("MergeVersions", parts),
        Code::FailedPrecondition,
        &["log link"],
    );
}
