//! What the search finds with no settings, and what it must not be fooled by.

use serde_json::{Value, json};

use crate::harness::*;

/// A model that is trained with no settings, and its version.
fn trained(server: &Server, rows: Vec<Value>) -> (String, Value) {
    let model = server.model_with(rows);
    server.train(&model, json!({}));
    let version = server.model(&model)["serving"].take();
    (model, version)
}

#[test]
fn it_learns_xor_among_noise_and_reports_what_it_tried() {
    let server = Server::start();
    let xor = |seed, rows| {
        uniform(seed, rows, 4, |x, _| json!({"label": (x[0] * x[3] > 0.0).to_string()}))
    };
    let model = server.model_with(xor(1, 400));

    let outcome = server.train(&model, json!({}));

    let trials: Vec<_> = outcome.events.iter().filter_map(|event| event.get("trial")).collect();
    let last = trials[trials.len() - 1];
    assert_mentions(last["description"].as_str().unwrap(), &["conditions"]);
    assert!(last["kept"] == true && number(&last["value"]) < 0.5 * number(&trials[0]["value"]));
    assert!(server.accuracy(&model, xor(2, 1000)) >= 0.95);
}

#[test]
fn on_a_handful_of_rows_it_fits_them_and_claims_nothing() {
    let server = Server::start();
    let two = json!([{"values": [0, 0], "label": "0"}, {"values": [1, 1], "label": "1"}]);
    for (rows, has_pairs) in [
        (items(&two).to_vec(), false),
        (and(), false),
        (xor(), true),
        (vec![xor(); 3].concat(), true),
    ] {
        let (model, version) = trained(&server, rows.clone());

        assert_eq!(server.accuracy(&model, rows.clone()), 1.0);
        assert_eq!(version["spec"].get("pairs").is_some(), has_pairs);
        assert_eq!(
            (version.get("validationMetrics"), server.predict(&model, rows).get("probabilities")),
            (None, None)
        );
    }
}

#[test]
fn it_bends_a_number_and_learns_from_its_being_missing() {
    let server = Server::start();
    let curve = |seed| {
        uniform(seed, 1500, 1, |x, random| match random.below(10) {
            0 => json!({"values": null, "fields": {"age": null}, "target": 5}),
            _ => {
                json!({"values": null, "fields": {"age": 50.0 + 30.0 * x[0]}, "target": (6.0 * x[0]).sin()})
            }
        })
    };

    let (model, _) = trained(&server, curve(1));

    assert!(number(&server.metrics(&model, curve(2))["rmse"]) < 0.05);
    let names =
        each(&server.call("GetWeights", json!({"model": model, "top": 12}))["features"], "name");
    assert_eq!(names[0], "age is missing");
    assert_mentions(&names.to_string(), &["age in ", "..", "most at"]);
}

#[test]
fn it_reads_word_order_and_the_parts_of_unseen_words() {
    let server = Server::start();
    let texts = |seed| {
        uniform(seed, 300, 0, |_, random| {
            let (stem, other, number) =
                (["refund", "deliver"][random.below(2)], random.below(2), random.below(100_000));
            json!({"text": format!("{} {stem}{number}", ["not only", "only not"][other]), "label": format!("{stem} {other}")})
        })
    };

    let (model, _) = trained(&server, texts(1));

    assert_eq!(server.accuracy(&model, texts(2)), 1.0);
    let names =
        each(&server.call("GetWeights", json!({"model": model, "top": 60}))["features"], "name");
    assert_mentions(&names.to_string(), &["words: not only", "characters: "]);
}

#[test]
fn identifiers_are_left_out_even_when_the_file_is_sorted_by_class() {
    let server = Server::start();
    let mut random = Random::new(1);
    let with_ids = |(at, row): (usize, Value)| {
        let code = format!("{:x}-{:x}", random.below(1 << 40), random.below(1 << 40));
        merged(row, json!({"fields": {"row": at, "order": code, "user_id": random.below(1 << 30)}}))
    };

    let (_, version) = trained(
        &server,
        clusters(1, 400, 2, 2, 2.0).into_iter().enumerate().map(with_ids).collect(),
    );

    assert_eq!(version["spec"]["ignoredColumns"], json!(["order", "row", "user_id"]));
    assert_eq!(each(&version["columns"], "name"), json!(["values"]));
}

#[test]
fn copies_of_a_row_do_not_flatter_the_validation() {
    let server = Server::start();
    let unlearnable = uniform(
        1,
        300,
        0,
        |_, random| json!({"text": format!("{} {}", random.below(1 << 40), random.below(1 << 40)), "label": random.below(2).to_string()}),
    );
    let model = server.model_with(vec![unlearnable; 3].concat());

    for spec in [json!({}), standard("SVM", json!({"validationFraction": 0.4}))] {
        server.train(&model, spec);
        assert!(number(&server.model(&model)["serving"]["validationMetrics"]["accuracy"]) < 0.65);
    }
}

#[test]
fn its_versions_spec_reproduces_it_without_a_search() {
    let server = Server::start();
    let rows =
        uniform(1, 600, 3, |x, _| json!({"label": (x[0] * x[1] > x[2].abs() - 0.5).to_string()}));
    let (model, version) = trained(&server, rows.clone());
    let first = server.predict(&model, rows.clone());

    let outcome = server.train(&model, version["spec"].clone());

    assert!(outcome.events.iter().all(|event| event.get("trial").is_none()));
    assert_eq!(server.predict(&model, rows), merged(first, json!({"version": 2})));
}

#[test]
fn it_keeps_to_what_the_spec_fixes() {
    let server = Server::start();
    let model = server.model_with(uniform(
        1,
        300,
        2,
        |x, _| json!({"label": (x[0] * x[1] > 0.0).to_string()}),
    ));
    let resolved = |spec| {
        let outcome = server.train(&model, spec);
        (
            server.model(&model)["serving"]["spec"].take(),
            outcome.events[0]["trial"]["metric"].clone(),
        )
    };

    let (fixed, metric) =
        resolved(json!({"features": "FEATURES_STANDARD", "l2": 7, "metric": "METRIC_AUC"}));
    let (named, _) =
        resolved(json!({"algorithm": "ALGORITHM_PERCEPTRON", "features": "FEATURES_AUTO"}));

    assert_eq!(
        (fixed.get("conditions"), &fixed["l2"], &metric),
        (None, &json!(7.0), &json!("METRIC_AUC"))
    );
    assert!(named["algorithm"] == "ALGORITHM_PERCEPTRON" && number(&named["conditions"]) > 0.0);
}

#[test]
fn renaming_a_column_does_not_change_what_it_finds() {
    let server = Server::start();
    let named = |name: &str| {
        Vec::from_iter(
            chancy(1, 200, 0.0)
                .iter()
                .map(|row| json!({"fields": {name: row["values"]}, "label": row["label"]})),
        )
    };

    assert_eq!(server.learned(named("Age"), json!({})), server.learned(named("age"), json!({})));
}

#[test]
fn inputs_that_take_few_values_are_validated_row_by_row() {
    let server = Server::start();
    let shops = |seed| {
        uniform(seed, 2000, 0, |_, random| {
            let (shop, month) = (random.below(4), random.below(12));
            let target = if month % 4 == shop { 10.0 } else { 0.0 } + random.signed();
            json!({"fields": {"shop": format!("s{shop}"), "month": month}, "target": target})
        })
    };

    let (sales, _) = trained(&server, shops(1));
    let (gate, _) = trained(&server, vec![xor(); 50].concat());

    assert!(number(&server.metrics(&sales, shops(2))["rmse"]) < 0.65);
    assert_eq!(server.accuracy(&gate, xor()), 1.0);
}

#[test]
fn one_wild_cell_or_many_rows_of_no_weight_do_not_mislead_it() {
    let server = Server::start();
    let with_noise = |rows: Vec<Value>| {
        Vec::from_iter(
            rows.into_iter()
                .zip(0..)
                .map(|(row, at)| merged(row, json!({"fields": {"noise": at % 7}}))),
        )
    };
    let (mut wild, unseen) = (with_noise(chancy(1, 500, 0.0)), with_noise(chancy(2, 500, 0.0)));
    wild[3]["fields"]["noise"] = json!(1e9);
    let weightless = clusters(1, 300, 2, 2, 0.1)
        .into_iter()
        .zip(0..)
        .map(|(row, at)| merged(row, json!({"weight": i32::from(at % 50 == 0)})));

    let ((model, _), (few, _)) = (trained(&server, wild), trained(&server, weightless.collect()));

    assert!(number(&server.metrics(&model, unseen)["logLoss"]) < 0.55);
    assert_eq!(server.accuracy(&few, clusters(1, 300, 2, 2, 0.1)), 1.0);
}

#[test]
fn a_code_that_comes_round_again_is_no_identifier() {
    let server = Server::start();
    let panel = (0..7500).map(|row| json!({"fields": {"sku": format!("A{}", row % 2500), "period": row / 2500}, "target": row % 2500 % 9}));

    assert_eq!(trained(&server, panel.collect()).1["spec"].get("ignoredColumns"), None);
}

#[test]
fn a_wide_vector_is_scaled_as_a_whole_and_does_not_drown_out_the_words() {
    let server = Server::start();
    let rows = |seed| {
        uniform(seed, 400, 200, |x, random| {
            let (side, word) = (x[..100].iter().sum::<f64>() > 0.0, random.below(4));
            json!({"text": format!("kind{word} w{}", random.below(50)), "label": format!("{side} {word}")})
        })
    };

    let (model, version) = trained(&server, rows(1));

    assert!(number(&version["spec"]["vectorLengths"]["values"]) > 0.0);
    let accuracy = server.accuracy(&model, rows(2));
    server.train(&model, standard("SVM", json!({})));
    assert!(accuracy > server.accuracy(&model, rows(2)) + 0.25);
}
