//! What boosting finds in a table, the limits that a spec puts on it, and such versions' later lives.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

/// A cost that jumps for heavy smokers, and that falls with age in one town only.
fn patients(seed: u64, rows: usize) -> Vec<Value> {
    let mut random = Random::new(seed);
    let row = |_| {
        let (bmi, age) = (28.0 + 8.0 * random.signed(), 45.0 + 25.0 * random.signed());
        let (smoker, town) =
            (["no", "yes"][random.below(2)], ["Bath", "Ely", "York"][random.below(3)]);
        let jump = if smoker == "yes" && bmi > 30.0 { 20.0 } else { 0.0 };
        let slope = if town == "Ely" { -0.1 } else { 0.2 };
        let fields = json!({"bmi": bmi, "age": age, "smoker": smoker, "town": town});
        json!({"fields": fields, "target": jump + slope * age + random.normal() - 10.0})
    };
    (0..rows).map(row).collect()
}

/// The same as two or three classes.
fn classes(rows: Vec<Value>, count: usize) -> Vec<Value> {
    let classify = |row: Value| {
        let class =
            [-8.0, 5.0][..count - 1].iter().filter(|&&edge| number(&row["target"]) > edge).count();
        json!({"fields": row["fields"], "label": class.to_string()})
    };
    rows.into_iter().map(classify).collect()
}

fn trained(server: &Server, rows: Vec<Value>, spec: Value) -> String {
    let model = server.model_with(rows);
    server.train(&model, spec);
    model
}

fn rmse(server: &Server, model: &str, rows: Vec<Value>) -> f64 {
    number(&server.metrics(model, rows)["rmse"])
}

/// Predicted numbers, or the scores of classes.
fn answers(server: &Server, model: &str, rows: &[Value]) -> Vec<f64> {
    let reply = server.predict(model, rows);
    [numbers(&reply["values"]), numbers(&reply["scores"])].concat()
}

fn with(row: &Value, column: &str, value: Value) -> Value {
    let mut row = row.clone();
    row["fields"][column] = value;
    row
}

#[test]
fn it_finds_a_condition_names_it_and_states_an_honest_error() {
    let server = Server::start();
    let model = trained(&server, patients(1, 3000), json!({}));

    let error = rmse(&server, &model, patients(2, 3000));
    let stated = number(&server.model(&model)["serving"]["validationMetrics"]["rmse"]);
    let names =
        each(&server.call("GetWeights", json!({"model": model, "top": 200}))["features"], "name");

    assert!(error < 1.5 && (0.85..1.25).contains(&(stated / error)), "{stated} for {error}");
    let joins_both = |name: &Value| {
        ["smoker = yes", "bmi > "].iter().all(|test| name.to_string().contains(test))
    };
    assert!(items(&names).iter().any(joins_both), "{names}");
}

#[test]
fn it_sees_three_columns_that_only_act_together() {
    let server = Server::start();
    let parity = |seed| {
        uniform(seed, 4000, 6, |x, _| json!({"label": (x[0] * x[2] * x[5] > 0.0).to_string()}))
    };

    let [free, paired] =
        [json!({}), json!({"interactions": 2})].map(|spec| trained(&server, parity(1), spec));

    assert!(server.accuracy(&free, parity(2)) > 0.95);
    assert!(server.accuracy(&paired, parity(2)) < 0.55);
}

#[test]
fn with_one_interaction_a_columns_effect_is_the_same_in_every_row() {
    let server = Server::start();
    let model = trained(&server, patients(1, 2000), json!({"interactions": 1, "conditions": 30}));
    let at = |bmi: f64| {
        answers(
            &server,
            &model,
            &Vec::from_iter(patients(2, 50).iter().map(|row| with(row, "bmi", json!(bmi)))),
        )
    };

    let effects: Vec<_> = at(34.0).iter().zip(at(25.0)).map(|(high, low)| high - low).collect();

    assert!(effects[0] > 5.0);
    assert_close(&effects, &[effects[0]; 50], 1e-4);
}

#[test]
fn a_monotone_column_never_turns_the_score_back_even_after_contrary_feedback() {
    let server = Server::start();
    let spec =
        json!({"monotone": {"age": "DIRECTION_UP", "bmi": "DIRECTION_DOWN"}, "conditions": 40});
    let mut strangers = patients(3, 12);
    strangers[0]["fields"]["town"] = json!("Paris");
    strangers[1]["fields"]["smoker"] = json!("");
    for is_regression in [true, false] {
        let rows = |seed, count| {
            if is_regression { patients(seed, count) } else { classes(patients(seed, count), 2) }
        };
        let model = trained(&server, rows(1, 2000), spec.clone());
        for lessons in [0, 1, 4000] {
            if lessons > 0 {
                server.learn(&model, rows(2, lessons));
            }
            for row in &strangers {
                let sweep = |column| {
                    let values = [-1e30]
                        .into_iter()
                        .chain((0..300).map(|step| f64::from(step) / 3.0))
                        .chain([1e30]);
                    answers(
                        &server,
                        &model,
                        &Vec::from_iter(values.map(|value| with(row, column, json!(value)))),
                    )
                };
                let (by_age, by_bmi) = (sweep("age"), sweep("bmi"));
                assert!(
                    by_age.is_sorted() && by_bmi.iter().rev().is_sorted(),
                    "{row} after {lessons}"
                );
                assert!(by_age[0] < by_age[301] || row["fields"]["town"] == "Ely");
            }
        }
    }
}

#[test]
fn limits_that_cannot_be_kept_are_refused() {
    let server = Server::start();
    let (amounts, three) =
        (server.model_with(patients(1, 50)), server.model_with(classes(patients(1, 50), 3)));
    let up = |column: &str| json!({"monotone": {column: "DIRECTION_UP"}});
    let pairs = json!([{"first": "age", "second": "bmi"}]);

    for (model, spec, phrase) in [
        (&amounts, up("town"), "not among the numbers"),
        (&amounts, json!({"monotone": {"age": "DIRECTION_UNSPECIFIED"}}), "direction"),
        (&amounts, standard("SGD", up("age")), "ridge"),
        (&amounts, merged(up("age"), json!({"pairs": pairs})), "pair"),
        (&three, up("age"), "two classes"),
        (&amounts, json!({"interactions": 0}), "1 or more"),
        (&amounts, json!({"interactions": 1, "pairs": pairs}), "no pairs"),
        (&amounts, json!({"conditions": 10_001}), "fewer"),
        (&amounts, json!({"vectorLengths": {"age": 1}}), "vector"),
    ] {
        assert_refused(server.try_start(model, spec), Code::InvalidArgument, &[phrase]);
    }
}

#[test]
fn threads_memory_and_a_rerun_of_the_spec_all_give_the_same_bits() {
    let flags: [&[&str]; 2] = [&["--threads", "1"], &["--threads", "3", "--limit", "job-memory=0"]];
    let servers = flags.map(Server::with_flags);
    let unseen = patients(2, 300);
    for rows in [patients(1, 9000), classes(patients(1, 1500), 3)] {
        let models = servers.each_ref().map(|server| trained(server, rows.clone(), json!({})));
        let expected = answers(&servers[0], &models[0], &unseen);
        let spec = servers[0].model(&models[0])["serving"]["spec"].take();
        assert!(number(&spec["conditions"]) > 0.0);

        servers[0].train(&models[0], spec);

        for (server, model) in servers.iter().zip(&models) {
            assert_eq!(answers(server, model, &unseen), expected);
        }
    }
}

#[test]
fn a_row_has_one_answer_alone_in_a_batch_with_its_terms_after_a_move_and_in_learn() {
    let mut server = Server::start();
    for count in [0, 2, 3] {
        let rows = |seed, rows| {
            if count == 0 { patients(seed, rows) } else { classes(patients(seed, rows), count) }
        };
        let (model, mut unseen) = (trained(&server, rows(1, 1000), json!({})), rows(2, 600));
        unseen[0]["fields"]["town"] = json!("Paris");
        unseen[1]["fields"]["bmi"] = Value::Null;
        let expected = answers(&server, &model, &unseen);

        let explained =
            server.call("Predict", json!({"model": model, "rows": unseen, "contributions": 5}));
        let field = if count == 0 { "values" } else { "scores" };
        assert_eq!(numbers(&explained[field]), expected);
        for nth in 0..3 {
            assert_eq!(answers(&server, &model, &unseen[nth..=nth]), [expected[nth]]);
        }
        let copy = server.empty_model();
        server.try_stream("ImportModel", server.export(json!({"model": model}), &copy)).unwrap();
        server.restart();
        assert_eq!(answers(&server, &copy, &unseen), expected);
        assert_eq!(numbers(&server.learn(&copy, &unseen[2..3])[field]), [expected[2]]);
    }
}

#[test]
fn an_unseen_category_counts_as_the_average_in_conditions_too() {
    let server = Server::start();
    let model = trained(&server, patients(1, 3000), json!({}));
    let row = json!({"fields": {"bmi": 25, "age": 68, "smoker": "no"}});

    let found = answers(
        &server,
        &model,
        &["Bath", "Ely", "York", "Paris"].map(|town| with(&row, "town", json!(town))),
    );

    assert!((found[3] - found[..3].iter().sum::<f64>() / 3.0).abs() < 1.0, "{found:?}");
}

#[test]
fn a_category_of_many_values_neither_leaks_its_targets_nor_hides_an_effect() {
    let server = Server::start();
    let orders = |seed, effect: f64| {
        uniform(seed, 12_000, 1, |x, random| {
            let shop = random.below(1500);
            let target = effect * (shop % 2) as f64 * (1.0 + x[0]) + random.normal();
            json!({"fields": {"shop": format!("shop {shop}")}, "target": target})
        })
    };
    let spec = json!({"categoryColumns": ["shop"]});

    let [noise, real] = [0.0, 4.0].map(|effect| trained(&server, orders(1, effect), spec.clone()));

    assert!(number(&server.model(&noise)["serving"]["validationMetrics"]["rmse"]) > 0.96);
    assert!(rmse(&server, &noise, orders(2, 0.0)) < 1.03);
    let tosses =
        |seed| {
            classes(
                Vec::from_iter(orders(seed, 0.0).into_iter().map(|row| {
                    merged(row.clone(), json!({"target": number(&row["target"]) - 8.0}))
                })),
                2,
            )
        };
    let coin = trained(&server, tosses(1), merged(spec, json!({"conditions": 30, "l2": 1e4})));
    assert!(number(&server.model(&coin)["serving"]["validationMetrics"]["logLoss"]) > 0.685);
    // Without the product of shop and value, 1.5 is the least that can be had.
    assert!(rmse(&server, &real, orders(2, 4.0)) < 1.4);
}

#[test]
fn gaps_dates_sparse_indices_and_text_can_all_be_in_one_model() {
    let server = Server::start();
    let visits = |seed| {
        uniform(seed, 3000, 1, |x, random| {
            let day =
                jiff::civil::date(2023, 1, 2) + jiff::Span::new().days(random.below(300) as i64);
            let (is_weekend, index) = (day.weekday().to_monday_zero_offset() > 4, random.below(3));
            let (has_age, is_cross) = (random.below(2) == 0, random.below(2) == 0);
            let effects = [is_weekend && x[0] > 0.0, index == 1 && !has_age, is_cross];
            json!({
                "fields": {"day": day.to_string(), "age": has_age.then(|| random.signed())},
                "sparse": {"indices": [index], "values": [1]},
                "text": format!("{} w{}", if is_cross { "cross" } else { "glad" }, random.below(400)),
                "target": 10 * effects.into_iter().filter(|&holds| holds).count(),
            })
        })
    };

    let model = trained(&server, visits(1), json!({}));

    assert!(rmse(&server, &model, visits(2)) < 1.0);
    let names =
        each(&server.call("GetWeights", json!({"model": model, "top": 2000}))["features"], "name");
    assert_mentions(
        &names.to_string(),
        &["day: weekday > Friday", "age is missing", "sparse[1] > 0.5", "word: cross"],
    );
}

#[test]
fn weights_of_rows_and_of_classes_count() {
    let server = Server::start();
    let liars =
        patients(3, 2000).into_iter().map(|row| merged(row, json!({"target": 0, "weight": 1e-4})));
    let weighted =
        trained(&server, patients(1, 2000).into_iter().chain(liars).collect(), json!({}));
    assert!(rmse(&server, &weighted, patients(2, 2000)) < 1.7);

    let rings = |seed| {
        uniform(
            seed,
            4000,
            2,
            |x, random| json!({"label": random.choose(&[0.0, 4.0 * x[0] * x[1] - 2.5]).to_string()}),
        )
    };
    let [plain, balanced] = [false, true].map(|balances| {
        server.metrics(&trained(&server, rings(1), json!({"balanceClasses": balances})), rings(2))
    });
    let recall = |metrics: &Value| number(&metrics["classes"][1]["recall"]);
    assert!(recall(&balanced) > recall(&plain) + 0.2);
    assert!(number(&balanced["logLoss"]) < number(&plain["logLoss"]) + 0.015);
}

#[test]
fn versions_that_keep_the_conditions_can_be_trained_further_and_merged() {
    let server = Server::start();
    for first in [json!({}), json!({"algorithm": "ALGORITHM_SGD", "features": "FEATURES_AUTO"})] {
        let model = trained(&server, patients(1, 3000), first);
        for seed in [1, 2] {
            let spec =
                json!({"algorithm": "ALGORITHM_SGD", "initialVersion": 1, "keepFeatures": true});
            server.train(&model, merged(spec, json!({"maxEpochs": 2, "seed": seed})));
        }

        server.call(
            "MergeVersions",
            json!({"model": model, "parts": [{"version": 2}, {"version": 3}]}),
        );

        // Lines and curves alone are off by about 4.
        assert!(rmse(&server, &model, patients(2, 2000)) < 2.0);
    }
}

#[test]
fn boosting_tells_of_its_progress_and_can_be_cancelled() {
    let server = Server::start();
    let model = server.model_with(classes(patients(1, 20_000), 3));
    let job =
        server.try_start(&model, standard("LOGISTIC", json!({"conditions": 10_000}))).unwrap();

    let is_boosting = |event: &Value| {
        event.get("progress").is_some_and(|progress| progress.get("epoch").is_none())
    };
    server.watch(&job).skip_while(|event| event.get("epoch").is_none()).find(is_boosting).unwrap();
    server.call("CancelJob", json!({"id": job}));

    assert_eq!(server.wait(&job).job["state"], "JOB_STATE_CANCELLED");
}

#[test]
fn rows_in_a_cycle_and_a_flag_that_is_seldom_set_can_still_be_tested() {
    let server = Server::start();
    let shifts = |seed| {
        let mut nth = 0;
        uniform(seed, 16_384, 1, |x, _| {
            nth += 1;
            let (is_night, is_holiday) = (nth % 2 == 0, nth % 600 == 7);
            let slope = if is_holiday {
                30.0
            } else if is_night {
                -1.0
            } else {
                1.0
            };
            json!({"fields": {"night": i32::from(is_night), "holiday": i32::from(is_holiday)}, "target": slope * x[0]})
        })
    };

    let model = trained(&server, shifts(1), json!({"holdTargets": false}));

    assert!(rmse(&server, &model, shifts(2)) < 0.35);
}

#[test]
fn very_many_classes_or_one_very_rare_one_still_get_conditions() {
    let server = Server::start();
    let mut rare = uniform(1, 2000, 2, |x, _| json!({"label": (x[0] * x[1] > 0.0).to_string()}));
    rare[9]["label"] = json!("rare");
    let cells = uniform(
        1,
        4000,
        2,
        |x, _| json!({"label": format!("{:.0} {:.0}", 5.0 * x[0].abs() + 0.5, 11.0 * x[1])}),
    );

    for (rows, spec) in
        [(rare, json!({"balanceClasses": true})), (cells, json!({"conditions": 40}))]
    {
        let model = trained(&server, rows.clone(), spec);

        assert!(server.accuracy(&model, rows) > 0.7);
    }
}

#[test]
fn the_other_weights_are_fitted_again_when_a_constraint_flattens_a_line() {
    let server = Server::start();
    let rows = uniform(1, 500, 0, |_, random| {
        let a = 100.0 + random.signed();
        let b = a + 0.1 * random.signed();
        json!({"values": null, "fields": {"a": a, "b": b}, "target": 5.0 * b - 4.0 * a})
    });

    let flattened =
        server.learned(rows.clone(), raw("RIDGE", json!({"monotone": {"a": "DIRECTION_UP"}})));
    let without = server.learned(rows, raw("RIDGE", json!({"ignoredColumns": ["a"]})));

    assert_eq!(flattened[0], 0.0);
    assert_close(&flattened[1..2], &without[..1], 0.02);
}

#[test]
fn learn_follows_a_change_in_how_columns_act_together() {
    let server = Server::start();
    let xor = |seed, rows, sign: f64| {
        uniform(
            seed,
            rows,
            2,
            |x, random| json!({"label": random.choose(&[0.0, sign * 3.0 * (x[0] * x[1]).signum()]).to_string()}),
        )
    };
    let model = trained(&server, xor(1, 3000, 1.0), json!({}));

    server.learn(&model, xor(2, 2000, 1.0));
    assert!(server.accuracy(&model, xor(3, 2000, 1.0)) > 0.9);
    server.learn(&model, xor(4, 8000, -1.0));

    assert!(server.accuracy(&model, xor(3, 2000, -1.0)) > 0.85);
}
