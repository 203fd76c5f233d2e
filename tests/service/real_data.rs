//! Checks on public data sets, which are not part of the project. `PERCEPTD_REAL_DATA` names their
//! folder, and `cargo test -- --ignored` runs these.

use serde_json::{Value, json};

use crate::harness::*;

fn path(file: &str) -> String {
    format!(
        "{}/{file}",
        std::env::var("PERCEPTD_REAL_DATA").expect("PERCEPTD_REAL_DATA is not set")
    )
}

fn subjects(part: &str) -> Vec<Value> {
    let records =
        csv::Reader::from_path(path(&format!("subjects/{part}.csv"))).unwrap().into_records();
    records
        .map(Result::unwrap)
        .map(|record| json!({"text": record[0], "label": record[1]}))
        .collect()
}

#[test]
#[ignore = "needs PERCEPTD_REAL_DATA"]
fn the_spam_subjects_give_the_known_mistakes_and_accuracy() {
    let server = Server::start();
    let model = server.model_with(subjects("train"));
    for rate in [0.1, 1.0] {
        let settings = json!({"tokenizer": "TOKENIZER_COUNT_VECTORIZER", "shuffle": false, "learningRate": rate});

        let outcome = server.train(&model, raw("PERCEPTRON", settings));

        assert_eq!(outcome.by_epoch("mistakes"), [17.0, 2.0, 2.0, 2.0, 2.0, 0.0]);
        assert_eq!(server.accuracy(&model, subjects("test")), 14.0 / 17.0);
        let scores = numbers(&server.predict(&model, subjects("test"))["scores"]);
        assert_eq!(scores.iter().filter(|&&score| score == 0.0).count(), 4);
    }
}

#[test]
#[ignore = "needs PERCEPTD_REAL_DATA"]
fn with_no_settings_the_published_splits_reach_their_accuracies() {
    let shell = Shell::new();
    // Adult's test labels have a full stop that its training labels lack.
    let adult =
        flate2::read::GzDecoder::new(std::fs::File::open(path("adult/adult.test.gz")).unwrap());
    shell.write("adult.test", std::io::read_to_string(adult).unwrap().replace("K.", "K"));
    let splits = [
        ("adult/adult.data.gz", "adult.test".into(), 0.868),
        ("banking77/train.csv", path("banking77/test.csv"), 0.91),
        ("chabsa/train.tsv", path("chabsa/test.tsv"), 0.9),
        ("a1a/a1a", path("a1a/a1a.t.gz"), 0.837),
    ];
    for (train, test, least) in splits {
        shell.run(&format!("train {train} {}", path(train)));
        assert!(
            number(&shell.json(&format!("evaluate {train} {test}"))["accuracy"]) >= least,
            "{train}"
        );
    }
}

#[test]
#[ignore = "needs PERCEPTD_REAL_DATA"]
fn every_file_trains_as_published_with_all_its_rows() {
    let shell = Shell::new();
    let files = [
        ("iris/iris.data", "", 150),
        ("breast-cancer/wisc_bc_data.csv", " --label diagnosis", 569),
        ("digits/digits.csv", "", 1797),
        ("sms-spam/SMSSpamCollection", "", 5574),
        ("adult/adult.data.gz", "", 32561),
        ("adult/adult.test.gz", "", 16281),
        ("wine-quality/winequality-red.csv", " --task regression", 1599),
        ("wine-quality/winequality-white.csv", " --task regression", 4898),
        ("heart/heart_scale", "", 270),
        ("agaricus/agaricus.txt.train", "", 6513),
        ("agaricus/agaricus.txt.test", "", 1611),
        ("a1a/a1a", "", 1605),
        ("a1a/a1a.t.gz", "", 30956),
        ("banking77/train.csv", "", 10003),
        ("banking77/test.csv", "", 3080),
        ("chabsa/train.tsv", "", 1856),
        ("chabsa/test.tsv", "", 474),
        ("bike-sharing/hour.csv.gz", "", 17379),
        ("subjects/train.csv", "", 38),
        ("subjects/test.csv", "", 17),
    ];
    for (file, flags, rows) in files {
        let trained = shell.json(&format!("train {file} {}{flags}", path(file)));
        let metrics = shell.json(&format!("evaluate {file} {}", path(file)));

        assert_eq!(
            (&trained["job"]["rows"], &metrics["rows"]),
            (&json!(rows), &json!(rows)),
            "{file}"
        );
        match metrics.get("accuracy") {
            Some(accuracy) => {
                assert!(number(accuracy) > number(&metrics["majorityBaseline"]), "{file}")
            }
            None => assert!(number(&metrics["r2"]) > 0.25, "{file}"),
        }
    }
    shell.fails(
        &format!("evaluate adult/adult.data.gz {}", path("adult/adult.test.gz")),
        &["\">50K.\"", "\">50K\""],
    );
}
