//! The command line, alone and beside a server.

use std::fs::File;

use serde_json::json;

use crate::harness::*;

fn with_iris() -> Shell {
    let shell = Shell::new();
    shell.write("iris.csv", include_str!("../../examples/iris.csv"));
    shell
}

#[test]
fn a_file_is_trained_on_evaluated_and_predicted() {
    let shell = with_iris();

    let (result, notes) = shell.both("train iris iris.csv --algorithm perceptron");
    let metrics = shell.json("evaluate iris iris.csv");
    let predictions = shell.run("predict iris iris.csv");

    assert_mentions(&notes, &["label \"species\" (classification)", "150 rows"]);
    assert_mentions(&result, &["perceptron", "training", "did not converge"]);
    let truths =
        include_str!("../../examples/iris.csv").lines().map(|line| line.rsplit(',').next());
    let right = predictions
        .lines()
        .zip(truths)
        .filter(|(line, truth)| line.split(',').next() == *truth)
        .count();
    assert!(
        predictions.starts_with("prediction,") && predictions.lines().count() == 151 && right > 135
    );
    assert_eq!(
        (&metrics["rows"], &metrics["accuracy"]),
        (&json!(150), &json!(right as f64 / 150.0))
    );
}

#[test]
fn flags_and_the_spec_reach_the_job_and_a_repeat_stores_nothing_new() {
    let shell = with_iris();
    shell.run("train m iris.csv --ignore sepal_width");

    let trained = shell.json("train m iris.csv --ignore sepal_width --algorithm adaline --features raw --epochs 3 --learning-rate 0.0001 --spec {\"seed\":7}");

    let expected = json!({"algorithm": "ALGORITHM_ADALINE", "features": "FEATURES_RAW", "learningRate": 0.0001, "maxEpochs": 3, "seed": 7});
    assert_eq!(trained["job"]["spec"], expected);
    assert_eq!(trained["version"]["featureCount"], 3);
    assert_eq!(each(&shell.json("uploads list m"), "rows"), json!([150]));
    shell.fails("train m --algorithm forest", &["forest", "perceptron"]);
    shell.fails("train m --spec {\"sead\":7}", &["--spec", "sead"]);
    shell.fails("train m --algorithm adaline --learning-rate 5", &["diverged"]);
}

#[test]
fn a_file_is_trained_on_alone_and_no_file_means_everything() {
    let shell = Shell::new();
    shell.write("a.csv", "x,y\n1,2.5\n2,4.5\n3,6.5\n");
    shell.write("b.csv", "y,x\n8.5,4\n10.5,5\n");
    shell.run("train line a.csv");

    let piped = shell
        .command("train line - --json")
        .stdin(File::open(shell.0.path().join("b.csv")).unwrap())
        .output()
        .unwrap();

    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&piped.stdout).unwrap()["job"]["rows"],
        2
    );
    assert_eq!(shell.json("train line --algorithm adaline")["job"]["rows"], 5);
    assert!(number(&shell.json("evaluate line b.csv")["rmse"]) < 1e-3);
    shell.fails("train line a.csv --task classification", &["is for regression"]);
}

#[test]
fn models_jobs_and_uploads_are_listed_shown_and_deleted() {
    let shell = with_iris();
    shell.fails("models show iris", &["no data directory"]);
    let job = shell.json("train iris iris.csv")["job"]["id"].as_str().unwrap().to_owned();

    assert_mentions(&shell.run("models list"), &["iris", "classification", "150"]);
    assert_mentions(&shell.run("models show iris"), &["petal_width", "setosa"]);
    assert_mentions(&shell.run("jobs list iris"), &[&job, "succeeded"]);
    assert_mentions(&shell.run(&format!("jobs show {job}")), &["150 rows"]);
    shell.run(&format!("jobs delete {job}"));
    shell.run("uploads delete iris 1");
    assert_eq!(
        (shell.json("jobs list iris"), shell.json("uploads list iris")),
        (json!([]), json!([]))
    );
    shell.run("models delete iris");
    shell.fails("predict iris iris.csv", &["no model named \"iris\""]);
}

#[test]
fn commands_reach_a_running_server_by_its_directory_or_its_address() {
    let (shell, server) = (Shell::new(), Server::start());
    let model = server.model_with(and());
    shell.write("inputs.csv", "0,1\n1,1\n");
    // A socket's own path could not be this long.
    let long = shell.0.path().join("long".repeat(30));
    std::os::unix::fs::symlink(server.data_dir(), &long).unwrap();

    shell.run(&format!("train {model} --algorithm perceptron --data-dir {}", long.display()));
    let predictions = shell.run(&format!("predict {model} inputs.csv --server {}", server.address));

    assert_eq!(predictions.lines().map(|line| &line[..1]).collect::<String>(), "p01");
}

#[test]
fn commands_at_the_same_time_take_turns() {
    let shell = with_iris();

    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| shell.run("train iris iris.csv"));
        }
    });

    assert_eq!(shell.json("models show iris")["servingVersion"], 3);
}

#[test]
fn with_no_settings_it_says_what_it_tried_and_can_explain_its_answers() {
    let shell = with_iris();

    let (result, notes) = shell.both("train iris iris.csv");
    let predictions = shell.run("predict iris iris.csv --top-k 2 --explain 1");

    assert_mentions(&notes, &["kept", "log-loss", "plain features"]);
    assert_mentions(&result, &["training", "held out"]);
    let lines: Vec<_> =
        predictions.lines().map(|line| line.split(',').collect::<Vec<_>>()).collect();
    assert_eq!(
        lines[0].join(","),
        "prediction,score,probability,label_1,probability_1,label_2,probability_2,feature_1,contribution_1"
    );
    assert_eq!(
        (lines[1][0], lines[1][3], lines[1][4], lines[1][5]),
        ("setosa", "setosa", lines[1][2], "versicolor")
    );
    assert_mentions(&shell.run("explain iris --label virginica --top 3"), &["virginica", "petal_"]);
    shell.fails("predict iris iris.csv --threshold 0.9", &["two classes"]);
}

#[test]
fn a_model_learns_a_file_is_rolled_back_and_moves_to_another_directory() {
    let shell = with_iris();
    shell.write("bad.csv", "petal_length,species\n1,setosa\n2,\n");
    shell.fails("learn iris bad.csv", &["line 3"]);
    let learned = shell.json("learn iris iris.csv");
    assert_eq!(
        (&learned["rows"], &learned["accuracy"]),
        (&json!(150), &learned["overall"]["accuracy"])
    );
    assert_eq!(shell.run("predict iris iris.csv").lines().count(), 151);

    assert_eq!(shell.json("train iris")["job"]["rows"], 150);
    let trained = shell.run("predict iris iris.csv");
    shell.run("learn iris iris.csv");
    shell.run("export iris live.model");
    shell.run("import copy live.model --data-dir other");

    assert_eq!(
        shell.run("predict copy iris.csv --data-dir other"),
        shell.run("predict iris iris.csv")
    );
    assert_eq!(shell.run("predict iris iris.csv --version 1"), trained);
    assert_mentions(&shell.both("versions serve iris 1").1, &["set aside 150"]);
    assert_eq!(shell.run("predict iris iris.csv"), trained);
    assert_mentions(&shell.run("learned list iris"), &["150"]);
    assert_mentions(
        &shell.both("learned delete iris --before 2999-01-01").1,
        &["300 learned rows"],
    );
    assert_mentions(&shell.run("versions list iris"), &["accuracy"]);
    shell.fails("import copy iris.csv", &["not a file from"]);
}

#[test]
fn labels_stay_text_in_a_spreadsheet_and_numbers_stay_numbers() {
    let shell = Shell::new();
    shell.write("a.csv", "x,label\na,=1+1\nb,-1\nc,@sum\nd,\"a,b\"\ne,-x\n");
    shell.run("train m a.csv --algorithm perceptron");

    let predictions = shell.run("predict m a.csv");

    let labels: Vec<_> =
        predictions.lines().skip(1).map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(labels, ["'=1+1", "-1", "'@sum", "\"a,b\"", "'-x"]);
}

#[test]
fn ignored_columns_are_remembered_and_a_file_read_twice_counts_once() {
    let shell = Shell::new();
    shell.write("rows.csv", "x,leak,label\n1,0,a\n2,0,a\n3,1,b\n4,1,b\n");
    shell.write("more.csv", "x,leak,label\n0,0,a\n5,1,b\n");
    let columns = |line: &str| each(&shell.json(line)["version"]["columns"], "name");

    shell.run("train m rows.csv");
    assert_eq!(columns("train m rows.csv --ignore leak"), json!(["x"]));
    assert_eq!(columns("train m more.csv"), json!(["x"]));
    let on_all = shell.json("train m");
    assert_eq!((&on_all["job"]["rows"], &on_all["job"]["uploadIds"]), (&json!(6), &json!([2, 3])));
    assert_eq!(columns("train m more.csv --ignore="), json!(["leak", "x"]));

    shell.run("train n rows.csv");
    shell.run("train n more.csv --ignore leak");
    assert_eq!(columns("train n"), json!(["x"]));
}

#[test]
fn a_lone_column_of_text_without_a_header_is_called_text() {
    let shell = Shell::new();
    shell.write(
        "rows.tsv",
        "ham\tSee you at lunch, if you can.\nspam\tWin a free prize today, now!\n".repeat(3),
    );

    let trained = shell.json("train m rows.tsv --label 1");

    assert_eq!(each(&trained["version"]["columns"], "name"), json!(["text"]));
}
