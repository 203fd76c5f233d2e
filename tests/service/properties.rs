//! Seeded properties of training, through the service.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::harness::*;

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap();
}

fn any_algorithm() -> impl Strategy<Value = String> {
    prop::sample::select(algorithms())
}

#[test]
fn a_converged_perceptron_keeps_within_novikoffs_bound() {
    let server = Server::start();
    check(
        40,
        (any::<u64>(), 2..120usize, 1..20usize, 0.01..10.0f64),
        |(seed, count, width, rate)| {
            let rows = separable(seed, count, width);
            let model = server.model_with(rows.clone());

            let outcome = server
                .train(&model, raw("PERCEPTRON", json!({"seed": seed, "learningRate": rate})));

            let weights = server.weights(&model);
            let with_bias = |row: &Value| [numbers(&row["values"]), vec![1.0]].concat();
            let radius = rows.iter().map(with_bias).map(|x| dot(&x, &x).sqrt()).fold(0.0, f64::max);
            let side = |row: &Value| if row["label"] == "yes" { 1.0 } else { -1.0 };
            let nearest = rows
                .iter()
                .map(|row| side(row) * dot(&weights, &with_bias(row)))
                .fold(f64::MAX, f64::min);
            let margin = nearest / dot(&weights, &weights).sqrt();
            let updates: f64 = outcome.by_epoch("mistakes").iter().sum();
            let reported = ["updates", "radius", "margin", "bound"]
                .map(|term| number(&outcome.job["convergence"][term]));
            assert_close(&reported[..3], &[updates, radius, margin], 1e-5);
            assert_close(&reported[3..], &[(reported[1] / reported[2]).powi(2)], 1e-12);
            assert!(updates <= reported[3]);
        },
    );
}

#[test]
fn dense_and_sparse_rows_of_small_integers_train_alike() {
    let server = Server::start();
    let table =
        (1..40usize).prop_flat_map(|width| vec(vec(prop_oneof![Just(0), -3..4], width), 20..60));
    check(
        30,
        (table, 2..20usize, prop::sample::select(vec!["PERCEPTRON", "NOVIKOFF"]), any::<bool>()),
        |(mut table, classes, rule, average)| {
            // An index that never has a value gets no weight at all.
            table[0].fill(1);
            let rows = |features: &dyn Fn(&Vec<i32>) -> Value| -> Vec<_> {
                let row = |(at, values)| {
                    merged(features(values), json!({"label": format!("{}", at % classes)}))
                };
                table.iter().enumerate().map(row).collect()
            };
            let sparse = |values: &Vec<i32>| {
                let (indices, values): (Vec<usize>, Vec<i32>) =
                    values.iter().copied().enumerate().filter(|(_, x)| *x != 0).rev().unzip();
                json!({"sparse": {"indices": indices, "values": values}})
            };
            let spec = raw(rule, json!({"maxEpochs": 8, "average": average}));

            let from_dense =
                server.learned(rows(&|values| json!({"values": values})), spec.clone());

            assert_eq!(server.learned(rows(&sparse), spec), from_dense);
        },
    );
}

#[test]
fn rows_and_columns_give_the_same_weights_and_answers() {
    let server = Server::start();
    check(16, (any::<u64>(), 30..200usize, any_algorithm()), |(seed, count, algorithm)| {
        let (rows, spec) = (mixed(seed, count), standard(&algorithm, json!({"maxEpochs": 5})));
        let (from_rows, from_columns) = (server.model_with(rows.clone()), server.empty_model());
        server.call(
            "AddSamples",
            json!({"model": from_columns, "columns": mixed_in_bulk(&rows), "commit": true}),
        );

        server.train(&from_rows, spec.clone());
        server.train(&from_columns, spec);

        assert_eq!(server.weights(&from_columns), server.weights(&from_rows));
        let in_bulk =
            server.call("Predict", json!({"model": from_rows, "columns": mixed_in_bulk(&rows)}));
        assert_eq!(in_bulk, server.predict(&from_rows, rows));
    });
}

#[test]
fn where_messages_and_uploads_end_does_not_change_the_weights() {
    let server = Server::start();
    let rows = mixed(1, 9000);
    let cuts = vec((0..rows.len(), any::<bool>(), prop::bool::weighted(0.3)), 1..12);
    check(6, (cuts, any_algorithm()), |(mut cuts, algorithm)| {
        cuts.push((rows.len(), false, true));
        cuts.sort();
        let (model, mut messages, mut start) = (server.empty_model(), Vec::new(), 0);
        for (end, in_bulk, commit) in cuts {
            let part = &rows[std::mem::replace(&mut start, end)..end];
            let sent = if in_bulk {
                json!({"columns": mixed_in_bulk(part)})
            } else {
                json!({"rows": part})
            };
            messages.push(merged(sent, json!({"model": model, "commit": commit})));
            if commit {
                server.try_stream("AddSamples", std::mem::take(&mut messages)).unwrap();
            }
        }
        let spec = standard(&algorithm, json!({"maxEpochs": 3}));

        server.train(&model, spec.clone());

        assert_eq!(server.weights(&model), server.learned(rows.clone(), spec));
    });
}

#[test]
fn the_number_of_threads_does_not_change_the_weights() {
    let servers = ["1", "3"].map(|threads| Server::with_flags(&["--threads", threads]));
    let rows = clusters(2, 9000, 40, 7, 1.5);
    let models = servers.each_ref().map(|server| server.model_with(rows.clone()));
    for algorithm in algorithms() {
        let [one, three] = [0, 1].map(|at| {
            let outcome =
                servers[at].train(&models[at], standard(&algorithm, json!({"maxEpochs": 3})));
            (outcome.by_epoch("loss"), servers[at].weights(&models[at]))
        });
        assert_eq!(one, three, "{algorithm}");
    }
}
