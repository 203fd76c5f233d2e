//! Particular ways in which right feedback could make a good model wrong.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

fn draw(seed: u64, rows: usize, mut row: impl FnMut(usize, &mut Random) -> Sample) -> Vec<Sample> {
    let mut random = Random::new(seed);
    (0..rows).map(|nth| row(nth, &mut random)).collect()
}

fn yes_or_no(log_odds: f64, random: &mut Random) -> &'static str {
    ["no", "yes"][random.choose(&[0.0, log_odds])]
}

fn figure(server: &Server, model: &str, rows: &[Sample], name: &str) -> f64 {
    number(&server.measure(model, rows)[name])
}

#[test]
fn class_weights_go_on_counting_in_what_is_learned() {
    let rare = |seed, rows| {
        draw(seed, rows, |_, random| {
            let [a, b] = [random.normal(), random.normal()];
            Sample::labelled(yes_or_no(1.5 * a - b - 4.8, random), &[("a", a), ("b", b)])
        })
    };
    let server = Server::start();
    let unseen = rare(3, 20_000);
    for spec in [json!({}), standard("LOGISTIC", json!({})), standard("SGD", json!({}))] {
        let model =
            server.trained_on(&rare(1, 5000), merged(spec, json!({"balanceClasses": true})));
        let recall = || number(&server.measure(&model, &unseen)["classes"][1]["recall"]);
        let before = recall();

        server.teach(&model, &rare(2, 20_000));

        let probabilities = numbers(&server.answers(&model, &unseen)["probabilities"]);
        let mean = probabilities.iter().sum::<f64>() / 20_000.0;
        assert!(before > 0.7 && recall() > before - 0.05, "{before} became {}", recall());
        assert!((0.024..0.036).contains(&mean), "{mean}");
    }
}

#[test]
fn a_trend_is_followed_far_beyond_the_training_rows() {
    let server = Server::start();
    for rows_a_day in [1, 20] {
        let rows = draw(1, 1050 * rows_a_day, |nth, random| {
            let day = (nth / rows_a_day) as f64;
            let x = random.normal();
            Sample::aiming_at(2.0 * day + 3.0 * x + random.normal(), &[("day", day), ("x", x)])
        });
        let (past, future) = rows.split_at(1000 * rows_a_day);
        let (stored, learned) = past.split_at(30 * rows_a_day);
        for spec in [json!({}), standard("RIDGE", json!({})), raw("RIDGE", json!({}))] {
            let model = server.trained_on(stored, spec.clone());

            server.teach(&model, learned);

            let rmse = figure(&server, &model, future, "rmse");
            assert!(rmse < 1.3, "{spec}, {rows_a_day} a day: {rmse}");
        }
    }
}

#[test]
fn a_column_that_shifts_for_good_is_recovered_from() {
    let server = Server::start();
    // The target goes with the column, or else only the sensor's zero has moved.
    for share in [1.0, 0.0] {
        let rows = |seed, rows, shift: f64| {
            draw(seed, rows, |_, random| {
                let [a, b] = [random.normal(), random.normal()];
                let target = 4.0 * (a + share * shift) - 2.0 * b + random.normal();
                Sample::aiming_at(target, &[("a", a + shift), ("b", b)])
            })
        };
        let model = server.trained_on(&rows(1, 5000, 0.0), json!({}));

        server.teach(&model, &rows(2, 2000, 20.0));

        let rmse = figure(&server, &model, &rows(3, 2000, 20.0), "rmse");
        assert!(rmse < 1.15, "{share}: {rmse}");
    }
}

#[test]
fn an_empty_model_gets_over_wild_values_in_its_first_rows() {
    let server = Server::start();
    let rows = |seed, is_regression| {
        draw(seed, 3000, |_, random| {
            let [a, b] = [random.normal(), random.normal()];
            let inputs = [("a", 50.0 + 10.0 * a), ("b", b)];
            match is_regression {
                true => Sample::aiming_at(100.0 + 3.0 * a - 2.0 * b + random.normal(), &inputs),
                false => Sample::labelled(yes_or_no(3.0 * a - 2.0 * b, random), &inputs),
            }
        })
    };
    for places in [&[0][..], &[1], &[2], &[3], &[7], &[8], &[49], &[0, 1], &[2, 6]] {
        let taught = |is_regression, spoil: fn(&mut Sample)| {
            let model = server.empty_model();
            let mut stream = rows(1, is_regression);
            places.iter().for_each(|&place| spoil(&mut stream[place]));
            server.teach(&model, &stream);
            server.measure(&model, &rows(2, is_regression))
        };
        let wild_input = |row: &mut Sample| row.numbers[0].1 = 999_999_999.0;
        let wild_target = |row: &mut Sample| row.truth = Truth::Target(999_999_999.0);

        let accuracy = number(&taught(false, wild_input)["accuracy"]);
        let errors = [wild_input, wild_target].map(|spoil| number(&taught(true, spoil)["rmse"]));

        assert!(accuracy > 0.85, "{places:?}: {accuracy}");
        assert!(errors.iter().all(|&rmse| rmse < 1.06), "{places:?}: {errors:?}");
    }
}

#[test]
fn weights_on_raw_features_survive_each_row_of_feedback() {
    let people = |seed| {
        draw(seed, 5000, |_, random| {
            let age = 40.0 + 12.0 * random.normal();
            let income = 50_000.0 + 20_000.0 * random.normal();
            let label = yes_or_no(0.15 * age + 0.0001 * income - 11.0, random);
            Sample::labelled(label, &[("age", age), ("income", income)])
        })
    };
    let server = Server::start();
    let given = server.empty_model();
    let weights = json!({
        "model": given,
        "labels": ["no", "yes"],
        "features": [{"column": "age"}, {"column": "income"}],
        "planes": [{"weights": [0.15, 0.0001], "bias": -11}],
    });
    server.call("SetWeights", weights);
    let (stream, unseen) = (people(2), people(3));
    for model in [server.trained_on(&people(1), raw("LOGISTIC", json!({}))), given] {
        let before = figure(&server, &model, &unseen, "accuracy");
        let mut learned = 0;
        for end in (1..20).chain([100, 5000]) {
            server.teach(&model, &stream[learned..end]);
            learned = end;

            let after = figure(&server, &model, &unseen, "accuracy");
            assert!(before > 0.8 && after > before - 0.01, "{before} is {after} after {end} rows");
        }
    }
}

#[test]
fn a_column_that_was_constant_in_training_does_no_harm_when_it_stirs() {
    let rows = |seed, rows, idle: &dyn Fn(usize) -> f64| {
        draw(seed, rows, |nth, random| {
            let x = random.normal();
            Sample::aiming_at(3.0 * x + random.normal(), &[("x", x), ("idle", idle(nth))])
        })
    };
    let server = Server::start();
    // Its value in training, how far each learned row takes it, and where it is later.
    for (constant, tick, later) in [(0.1, 1e-9, 0.2), (0.0, 1e-6, 100.0), (1.7e9, 1.0, 1.7001e9)] {
        for spec in [json!({}), standard("RIDGE", json!({})), raw("RIDGE", json!({}))] {
            let model = server.trained_on(&rows(1, 1000, &|_| constant), spec.clone());

            server.teach(&model, &rows(2, 1000, &|nth| constant + tick * nth as f64));

            let rmse = figure(&server, &model, &rows(3, 2000, &|_| later), "rmse");
            assert!(rmse < 1.1, "{spec}, from {constant}: {rmse}");
        }
    }
}

#[test]
fn a_warm_start_keeps_the_curves_of_its_version() {
    let rows = draw(1, 3000, |_, random| {
        let [a, b] = [random.normal(), random.normal()];
        let label = yes_or_no(3.0 * (4.0 * a).sin() + a * b, random);
        Sample::labelled(label, &[("a", a), ("b", b)])
    });
    let server = Server::start();
    let pairs = json!([{"first": "a", "second": "b"}]);
    let model = server.trained_on(&rows, standard("LOGISTIC", json!({"bins": 64, "pairs": pairs})));
    let before = numbers(&server.answers(&model, &rows)["probabilities"]);
    // The same bins are kept as they are. On finer ones the curve can only be drawn again.
    for (upload, bins, tolerance) in [(2, 64, 1e-4), (3, 256, 0.05)] {
        server.upload(&model, &rows[1..]);
        let start = json!({"initialVersion": 1, "learningRate": 1e-12, "maxEpochs": 1});
        let spec = standard("SGD", merged(start, json!({"bins": bins, "pairs": pairs})));

        let job =
            server.call("StartJob", json!({"model": model, "uploadIds": [upload], "spec": spec}));

        assert_eq!(server.wait(&job["job"]["id"]).job["promoted"], true);
        let after = numbers(&server.answers(&model, &rows)["probabilities"]);
        let gap = before.iter().zip(after).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(gap < tolerance, "{bins} bins: {gap}");
    }
}

#[test]
fn a_slip_of_a_new_label_is_refused_within_one_call_too() {
    let server = Server::start();
    let model = server.empty_model();
    let rows = ["ham", "Spam", "ham", "spam"].map(|label| json!({"text": "hello", "label": label}));

    assert_refused(server.try_learn(&model, rows), Code::InvalidArgument, &["row 4", "\"Spam\""]);

    assert_eq!(server.model(&model)["learnedSamples"], 0);
}

#[test]
fn rows_without_any_input_are_refused_as_an_upload_of_them_is() {
    let server = Server::start();
    let trained = server.model_with(and());
    server.train(&trained, json!({}));
    let rows: Value = json!([{"label": "0"}, {"label": "1", "fields": {"age": null}}]);

    for model in [server.empty_model(), trained] {
        let refusal = server.try_add(&model, rows.clone()).unwrap_err();
        assert_refused(
            server.try_learn(&model, rows.clone()),
            refusal.code(),
            &[refusal.message()],
        );
    }
}
