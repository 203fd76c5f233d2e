//! Learn, on an empty model and on top of versions.

use std::fs;

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

fn text(text: &str, label: &str) -> Value {
    json!({"text": text, "label": label})
}

#[test]
fn each_row_is_predicted_before_it_is_learned() {
    let server = Server::start();
    let (model, rows) = (server.empty_model(), chancy(1, 1200, 0.0));
    let first = server.learn(&model, &rows[..1190]);
    let mut labels = items(&first["labels"]).to_vec();

    for row in &rows[1190..] {
        let before = server.predict(&model, [row.clone()]);
        let reply = server.learn(&model, [row.clone()]);
        assert_eq!(
            (&reply["scores"], &reply["probabilities"]),
            (&before["scores"], &before["probabilities"])
        );
        assert_ne!(server.predict(&model, [row.clone()])["scores"], before["scores"]);
        labels.push(reply["labels"][0].clone());
    }

    let accuracy = |from: usize| {
        (from..1200).filter(|&row| labels[row] == rows[row]["label"]).count() as f64
            / (1200 - from) as f64
    };
    let live = server.model(&model)["live"].take();
    assert_eq!(
        (&live["overall"], &live["recent"]),
        (
            &json!({"rows": 1200, "accuracy": accuracy(0)}),
            &json!({"rows": 1000, "accuracy": accuracy(200)})
        )
    );
    assert!(labels[0] == "" && accuracy(200) > 0.72);
}

#[test]
fn a_perceptron_can_be_stepped_by_hand() {
    let server = Server::start();
    server.call("CreateModel", json!({"name": "m", "learnSpec": {"algorithm": "ALGORITHM_PERCEPTRON", "learningRate": 0.5}}));
    server.call("SetWeights", merged(example("gates/and-weights"), json!({"model": "m"})));

    let reply = server
        .learn("m", json!([{"values": [0, 1], "label": "0"}, {"values": [2, 1], "label": "0"}]));

    assert_eq!(
        (&reply["scores"], server.weights("m")),
        (&json!([-0.5, 1.5]), vec![0.0, 0.5, -2.0])
    );
}

#[test]
fn unscaled_numbers_work_with_no_settings() {
    let server = Server::start();
    let rows = |truth: fn(&[f64]) -> Value| {
        uniform(1, 3000, 2, |x, _| {
            merged(json!({"values": [1.7e12 + 1e6 * x[0], 1e-6 * x[1]]}), truth(x))
        })
    };

    let classes =
        server.learn(&server.empty_model(), rows(|x| json!({"label": (x[0] > x[1]).to_string()})));
    let amounts =
        server.learn(&server.empty_model(), rows(|x| json!({"target": 1e9 + 1e4 * (x[0] - x[1])})));

    assert!(
        number(&classes["recent"]["accuracy"]) > 0.97 && number(&amounts["recent"]["rmse"]) < 200.0
    );
}

#[test]
fn new_words_categories_and_indices_join_any_model() {
    let server = Server::start();
    let trained = server.model_with(mixed(1, 300));
    server.train(&trained, json!({}));
    let taught = server.empty_model();
    server.learn(&taught, mixed(1, 300));
    let novelties = [
        ("word: zebra", json!({"text": "zebra"})),
        ("job = astronaut", json!({"fields": {"job": "astronaut"}})),
        ("sparse[999]", json!({"sparse": {"indices": [999], "values": [5000]}})),
    ];
    for model in [&trained, &taught] {
        for (name, row) in &novelties {
            let unwanted =
                if server.predict(model, [row.clone()])["labels"][0] == "a" { "b" } else { "a" };

            server.learn(model, vec![merged(row.clone(), json!({"label": unwanted})); 20]);

            assert_eq!(server.predict(model, [row.clone()])["labels"][0], unwanted, "{name}");
            assert_eq!(
                each(
                    &server.call("GetWeights", json!({"model": model, "names": [name]}))["features"],
                    "name"
                ),
                json!([name])
            );
        }
    }
}

#[test]
fn a_class_joins_after_a_restart_and_the_rest_is_kept() {
    let mut server = Server::start();
    let model = server.empty_model();
    server.learn(&model, [text("purrs", "cat")]);
    assert_eq!(
        server.call("Predict", json!({"model": model, "rows": [{"text": "x"}], "topK": 3}))["labels"],
        json!(["cat"])
    );
    server.learn(&model, vec![[text("purrs", "cat"), text("barks", "dog")]; 10].concat());

    server.restart();
    server.learn(&model, vec![[text("yips", "fox"), text("hoots", "owl")]; 3].concat());

    assert_eq!(
        server.accuracy(
            &model,
            [text("purrs", "cat"), text("barks", "dog"), text("yips", "fox"), text("hoots", "owl")]
        ),
        1.0
    );
}

#[test]
fn a_third_class_changes_no_earlier_answer() {
    let server = Server::start();
    let (rows, tied) = (chancy(1, 200, 0.0), server.empty_model());
    server.call(
        "SetWeights",
        json!({"model": tied, "labels": ["0", "1"], "planes": [{"weights": [1, -1]}]}),
    );
    let fitted = server.model_with(rows.clone());
    server.train(&fitted, json!({"threshold": 0.7}));
    for (model, rows) in [(tied, and()), (fitted, rows)] {
        let before = server.predict(&model, rows.clone());

        server.learn(&model, [json!({"values": [0, 0], "label": "other", "weight": 0})]);

        assert_eq!(server.predict(&model, rows)["labels"], before["labels"]);
        assert_eq!(items(&server.call("GetWeights", json!({"model": model}))["planes"]).len(), 3);
    }
}

#[test]
fn recovery_gives_the_same_bits_however_the_rows_were_sent() {
    let mut server = Server::start();
    // Enough for checkpoints to be taken on the way.
    let (rows, unseen) = (mixed(2, 6000), mixed(3, 50));
    for is_trained in [false, true] {
        let [whole, parts] = [(); 2].map(|()| {
            if is_trained { server.model_with(mixed(1, 200)) } else { server.empty_model() }
        });
        if is_trained {
            server.train(&whole, json!({}));
            server.train(&parts, json!({}));
        }
        server.learn(&whole, rows.clone());

        server.learn(&parts, &rows[..50]);
        server.restart();
        server.call("Learn", json!({"model": parts, "columns": mixed_in_bulk(&rows[50..5000])}));
        server.learn(&parts, &rows[5000..5900]);
        server.restart();
        server.learn(&parts, &rows[5900..5999]);
        assert!(server.terminate().success());
        server.restart();
        server.learn(&parts, &rows[5999..]);

        assert_eq!(server.predict(&parts, unseen.clone()), server.predict(&whole, unseen.clone()));
        assert_eq!(server.model(&parts)["live"], server.model(&whole)["live"]);
    }
}

#[test]
fn wild_rows_are_refused_whole_or_leave_the_weights_finite() {
    let server = Server::start();
    let rows = chancy(1, 500, 0.0);
    let [fitted, raw_fitted, taught] =
        [server.model_with(rows.clone()), server.model_with(rows.clone()), server.empty_model()];
    server.train(&fitted, json!({}));
    server.train(&raw_fitted, raw("LOGISTIC", json!({})));
    server.learn(&taught, rows.clone());
    for model in [fitted, raw_fitted, taught] {
        let before = server.weights(&model);
        for (bad, phrase) in [
            (json!({"values": [1e200, 0]}), "1e200"),
            (json!({"values": [1]}), "width 1"),
            (json!({"label": null, "target": 1}), "mixed"),
        ] {
            assert_refused(
                server.try_learn(&model, [rows[0].clone(), merged(rows[1].clone(), bad)]),
                Code::InvalidArgument,
                &["row 2", phrase],
            );
        }
        assert_eq!(server.weights(&model), before);

        server.learn(&model, json!([{"values": [3e38, -3e38], "label": "no", "weight": 3e38}]));

        assert!(server.weights(&model).iter().all(|weight| weight.is_finite()));
        assert!(server.accuracy(&model, rows.clone()) > 0.45);
    }
}

#[test]
fn a_model_that_began_empty_gets_over_a_wild_row() {
    let server = Server::start();
    let classes = |seed| uniform(seed, 1000, 2, |x, _| json!({"label": (x[0] > x[1]).to_string()}));
    let amounts = |seed| uniform(seed, 1000, 2, |x, _| json!({"target": x[0] - x[1]}));
    let faults =
        [json!({"values": [1e9, 0]}), json!({"weight": 1e30, "label": "false", "values": [1, 0]})];
    for fault in faults {
        let model = server.empty_model();
        server.learn(
            &model,
            [classes(1), vec![merged(classes(2).remove(0), fault)], classes(3)].concat(),
        );
        assert!(server.accuracy(&model, classes(4)) > 0.95);
    }
    for fault in [json!({"values": [1e9, 0]}), json!({"target": 1e9})] {
        let model = server.empty_model();
        server.learn(
            &model,
            [amounts(1), vec![merged(amounts(2).remove(0), fault)], amounts(3)].concat(),
        );
        assert!(number(&server.metrics(&model, amounts(4))["rmse"]) < 0.05);
    }
}

#[test]
fn a_retry_learns_nothing_more_even_after_a_kill() {
    let mut server = Server::start();
    let model = server.empty_model();
    let request = json!({"model": model, "rows": and(), "requestId": "monday"});
    server.call("Learn", request.clone());

    for _ in 0..2 {
        server.restart();
        let reply = server.call("Learn", request.clone());
        assert_eq!((&reply["duplicate"], &reply["learnedRows"]), (&json!(true), &json!(4)));
        // This moves the receipt from the log to the store.
        server.try_add(&model, and()).unwrap();
    }
    assert_refused(
        server.try_call("Learn", merged(request, json!({"rows": xor()}))),
        Code::AlreadyExists,
        &["other rows"],
    );
}

#[test]
fn a_torn_end_of_the_log_is_cut_off_but_damage_is_reported() {
    let mut server = Server::start();
    let model = server.empty_model();
    server.learn(&model, and());
    let path =
        fs::read_dir(server.data_dir().join("samples")).unwrap().next().unwrap().unwrap().path();
    let (whole, expected) = (fs::read(&path).unwrap(), server.predict(&model, and()));

    let ending_in_zeros = [&whole[..100], &vec![0; whole.len() - 100]].concat();
    for tail in [&whole[..30], &whole[..100], &[0; 500], &ending_in_zeros] {
        server.kill();
        fs::write(&path, [&whole, tail].concat()).unwrap();
        server.restart();
        assert_eq!(server.predict(&model, and()), expected);
    }
    fs::write(&path, [&whole[..9], &[7], &whole[10..]].concat()).unwrap();
    server.restart();
    assert_refused(server.try_predict(&model, and()), Code::DataLoss, &["log"]);
    server.call("DeleteModel", json!({"name": model}));
    assert!(!path.exists());
}

#[test]
fn a_failed_write_is_an_error_and_what_was_stored_still_loads() {
    let mut server = Server::start();
    let model = server.empty_model();
    server.learn(&model, and());
    let path =
        fs::read_dir(server.data_dir().join("samples")).unwrap().next().unwrap().unwrap().path();
    let (aside, expected) = (path.with_extension("aside"), server.predict(&model, and()));
    fs::rename(&path, &aside).unwrap();
    std::os::unix::fs::symlink(if cfg!(target_os = "linux") { "/dev/full" } else { "/" }, &path)
        .unwrap();

    assert!(server.try_learn(&model, xor()).is_err());

    assert_eq!(server.predict(&model, and()), expected);
    fs::rename(&aside, &path).unwrap();
    assert_eq!(server.learn(&model, xor())["learnedRows"], 8);
    let expected = server.predict(&model, and());
    server.restart();
    assert_eq!(server.predict(&model, and()), expected);
}

#[test]
fn models_leave_memory_and_come_back_the_same() {
    let (tight, roomy) = (Server::with_flags(&["--limit", "model-memory=0"]), Server::start());
    let [first, second] = [&tight, &roomy].map(|server| {
        let models = [(); 3].map(|()| server.empty_model());
        for round in 0..12 {
            server.learn(&models[round % 3], mixed(round as u64, 20));
        }
        models.map(|model| server.predict(&model, mixed(99, 10)))
    });

    assert_eq!(first, second);
}

#[test]
fn a_stream_of_predictions_sees_what_is_learned_meanwhile() {
    let server = Server::start();
    let model = server.empty_model();
    server.learn(&model, and());
    let (requests, stream) = tokio::sync::mpsc::unbounded_channel();
    requests.send(json!({"request": {"model": model, "rows": and()}})).unwrap();
    let mut replies =
        server.open("PredictStream", tokio_stream::wrappers::UnboundedReceiverStream::new(stream));

    for _ in 0..2 {
        assert_eq!(replies.next().unwrap().unwrap()["response"], server.predict(&model, and()));
        server.learn(&model, and());
        requests.send(json!({"request": {"rows": and()}})).unwrap();
    }
    assert_eq!(replies.next().unwrap().unwrap()["response"]["learnedRows"], 12);
    requests.send(json!({"request": {"rows": [{"values": [1]}]}})).unwrap();
    assert_refused(replies.next().unwrap(), Code::InvalidArgument, &["width"]);
}

#[test]
fn a_slip_of_a_label_is_refused_and_a_third_class_keeps_the_odds_of_the_first_two() {
    let server = Server::start();
    let model = server.model_with(chancy(1, 500, 0.0));
    server.train(&model, standard("LOGISTIC", json!({"threshold": 0.95})));
    let row = |label| [json!({"values": [0.5, 0], "label": label, "weight": 0})];
    let odds = || {
        let reply =
            server.call("Predict", json!({"model": model, "rows": row("no"), "allClasses": true}));
        let of = |label| items(&reply["classes"]).iter().position(|class| class == label).unwrap();
        number(&reply["classProbabilities"][of("yes")])
            / number(&reply["classProbabilities"][of("no")])
    };
    let before = odds();

    assert_refused(
        server.try_learn(&model, row("Yes ")),
        Code::InvalidArgument,
        &["\"yes\"", "declare"],
    );
    server.learn(&model, row("maybe"));

    assert_close(&[odds()], &[before], 1e-5);
}

#[test]
fn a_call_large_enough_to_be_learned_during_its_sync_gives_the_same_and_is_unseen_if_that_fails() {
    let mut server = Server::start();
    let (whole, pieces, rows) = (server.empty_model(), server.empty_model(), separable(1, 3000, 4));
    rows.chunks(100).for_each(|some| drop(server.learn(&pieces, some)));
    let expected = server.weights(&pieces);

    server.learn(&whole, rows.clone());
    assert_eq!(server.weights(&whole), expected);
    server.restart();
    assert_eq!(server.weights(&whole), expected);

    server.sample_files().into_iter().for_each(|log| std::fs::remove_file(log).unwrap());
    assert_refused(server.try_learn(&whole, rows), Code::DataLoss, &["log"]);
    assert_eq!(server.weights(&whole), expected);
}
