//! Which learned rows a new version trains on, which it is taught, and which it leaves.

use serde_json::json;

use crate::harness::*;

/// A file whose label is "high" where `x` has this sign.
fn write(shell: &Shell, name: &str, seed: u64, rows: usize, sign: f64) {
    let mut random = Random::new(seed);
    let mut text = String::from("x,note,label\n");
    for row in 0..rows {
        let x = random.signed();
        text += &format!("{x},{},{}\n", row % 3, if sign * x > 0.0 { "high" } else { "low" });
    }
    shell.write(name, text);
}

fn learned_rows(shell: &Shell) -> f64 {
    shell.json("models show m")["live"]["learnedRows"].as_f64().unwrap_or(0.0)
}

#[test]
fn rows_learned_before_the_newest_upload_are_not_replayed_on_its_version() {
    let shell = Shell::new();
    write(&shell, "old.csv", 1, 30_000, 1.0);
    write(&shell, "new.csv", 2, 1000, -1.0);
    write(&shell, "later.csv", 3, 200, -1.0);
    shell.run("learn m old.csv");

    let first = shell.run("train m new.csv");
    let accuracy = number(&shell.json("evaluate m later.csv")["accuracy"]);
    shell.run("learn m later.csv");
    let second = shell.json("train m new.csv")["job"].take();

    assert_mentions(&first, &["replayed on it: 0", "newest upload: 30000"]);
    assert!(accuracy > 0.97, "{accuracy}");
    assert_eq!((&second["replayedRows"], &second["skippedRows"]), (&json!(200), &json!(30000)));
    assert_eq!(learned_rows(&shell), 200.0);
}

#[test]
fn keeping_the_learned_rows_keeps_those_that_the_version_did_not_train_on() {
    let shell = Shell::new();
    write(&shell, "stored.csv", 1, 300, 1.0);
    write(&shell, "feedback.csv", 2, 500, 1.0);
    shell.run("train m stored.csv");
    shell.run("learn m feedback.csv");
    shell.run("train m stored.csv");
    let promoted = shell.run("predict m stored.csv");

    shell.run("versions serve m 2 --keep-learned");

    assert_eq!(learned_rows(&shell), 500.0);
    assert_eq!(shell.run("predict m stored.csv"), promoted);
}

#[test]
fn a_job_on_all_the_samples_has_the_learned_rows_though_a_file_was_read_twice() {
    let shell = Shell::new();
    write(&shell, "stored.csv", 1, 300, 1.0);
    write(&shell, "feedback.csv", 2, 500, 1.0);
    shell.run("train m stored.csv");
    shell.run("train m stored.csv --ignore note");
    shell.run("learn m feedback.csv");

    let job = shell.json("train m")["job"].take();

    assert_eq!((&job["rows"], &job["uploadIds"]), (&json!(800), &json!([2])));
    assert_eq!(learned_rows(&shell), 0.0);
}
