//! Running a command again does not store or teach its rows twice.

use serde_json::json;

use crate::harness::*;

const TABLE: &str = "size,colour,label\n1.5,red,a\n2.5,blue,b\n3.5,red,a\n";

fn request_ids(server: &Server, model: &str) -> Vec<String> {
    let ids = each(&server.call("ListUploads", json!({"model": model}))["uploads"], "requestId");
    serde_json::from_value(ids).unwrap()
}

/// These are stored, so a change to one needs a new revision in `files/identity.rs`.
#[test]
fn a_files_identity_stays_the_same() {
    let (server, shell) = (Server::start(), Shell::new());
    for (model, contents, reading) in [
        ("table", TABLE, "r2-24ab1ebc66940ee0"),
        (
            "json",
            "{\"x\": 1, \"label\": \"a\"}\n{\"x\": 2, \"label\": \"b\"}\n",
            "r2-1f4ec52f8868df42",
        ),
        ("libsvm", "1 1:0.5\n-1 2:0.5\n", "r2-e5d6459e7cc18e3a"),
    ] {
        shell.write("file", contents);
        shell
            .run(&format!("train {model} file --algorithm perceptron --server {}", server.address));
        assert_eq!(request_ids(&server, model)[0].split_once('/').unwrap().1, reading);
    }
}

#[test]
fn a_file_that_the_first_release_stored_is_not_stored_again() {
    let (server, shell) = (Server::start(), Shell::new());
    shell.write("file", TABLE);
    let train = format!("train m file --algorithm perceptron --server {}", server.address);
    let row =
        |size, colour, label| json!({"fields": {"size": size, "colour": colour}, "label": label});
    let rows = [row(1.5, "red", "a"), row(2.5, "blue", "b"), row(3.5, "red", "a")];
    // As version 0.1.0 named it.
    let request_id = "file-b72f29f370b29a4d95ebab636d58d628/5ce7c8fffc284757";
    server.call("CreateModel", json!({"name": "m"}));
    server.call(
        "AddSamples",
        json!({"model": "m", "rows": rows, "requestId": request_id, "commit": true}),
    );

    assert_mentions(&shell.both(&train).1, &["upload 1 already holds"]);
    assert_eq!(request_ids(&server, "m"), [request_id]);
    assert_mentions(&shell.both(&format!("{train} --ignore colour")).1, &["as upload 2"]);
}

#[test]
fn learn_goes_on_where_it_stopped_and_can_then_be_run_afresh() {
    let (mut server, shell) = (Server::with_flags(&["--limit", "classes=2"]), Shell::new());
    let row = |nth: usize| {
        format!("{},{}\n", nth % 7, if nth == 19_000 { "c" } else { ["a", "b"][nth % 2] })
    };
    shell.write("file", format!("x,label\n{}", String::from_iter((0..20_000).map(row))));
    let learn = |server: &Server, model| format!("learn {model} file --server {}", server.address);
    shell.fails(&learn(&server, "m"), &["stopped after learning", "`classes`"]);
    assert!(number(&server.model("m")["learnedSamples"]) > 0.0);
    server.flags.clear();
    server.restart();

    assert_mentions(&shell.both(&learn(&server, "m")).1, &["skipped"]);

    shell.run(&learn(&server, "witness"));
    assert_eq!(server.weights("m"), server.weights("witness"));
    shell.run(&learn(&server, "m"));
    assert_eq!(server.model("m")["learnedSamples"], 40_000);
}

#[test]
fn learn_begins_again_after_a_rollback_but_not_after_older_rows_are_deleted() {
    let (server, shell) = (Server::with_flags(&["--limit", "classes=2"]), Shell::new());
    let rows =
        String::from_iter((0..20_000).map(|nth| format!("{},{}\n", nth % 7, ["a", "b"][nth % 2])));
    shell.write("good", format!("x,label\n{rows}"));
    shell.write("bad", format!("x,label\n{rows}1,c\n"));
    let at = format!("--server {}", server.address);
    let in_use = || server.model("m")["learnedSamples"].take();
    shell.run(&format!("train m good --algorithm perceptron {at}"));
    shell.run(&format!("learn m good {at}"));
    let now = prost_types::Timestamp::from(std::time::SystemTime::now()).to_string();

    shell.fails(&format!("learn m bad {at}"), &["`classes`"]);
    server.call("DeleteLearnedRows", json!({"model": "m", "endTime": now}));
    shell.run(&format!("learn m good {at}"));
    assert_eq!(in_use(), 20_000);

    shell.fails(&format!("learn m bad {at}"), &["`classes`"]);
    server.call("SetServingVersion", json!({"model": "m", "version": 1}));
    server.learn("m", [json!({"fields": {"x": 1}, "label": "a"})]);
    shell.run(&format!("learn m good {at}"));
    assert_eq!(in_use(), 20_001);
}
