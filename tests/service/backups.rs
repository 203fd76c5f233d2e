//! `backup` and `restore`.

use std::fs;

use perceptd::client::{Client, Credentials};
use perceptd::proto as pb;
use serde_json::{Value, json};

use crate::harness::*;

fn everything(server: &Server, model: &str) -> Vec<Value> {
    let lists = ["ListUploads", "ListJobs", "ListVersions", "ListLearnedRows"];
    let mut all = Vec::from(lists.map(|list| server.call(list, json!({"model": model}))));
    all.push(server.predict(model, mixed(9, 20)));
    all.push(server.wait(&all[1]["jobs"][0]["id"]).events.into());
    all
}

#[test]
fn a_backup_is_of_the_moment_that_it_began() {
    let (server, shell) = (Server::start(), Shell::new());
    // Enough to keep the backup waiting for its reader before it reaches the other model.
    let large = server.empty_model();
    let planes = json!([{"weights": Random::new(1).vector(500_000)}]);
    server.call("SetWeights", json!({"model": large, "planes": planes}));
    let file = server.export(json!({"model": large}), &large);
    (0..6).for_each(|_| drop(server.try_stream("ImportModel", file.clone()).unwrap()));
    let model = server.model_with(mixed(1, 300));
    server.train(&model, standard("SGD", json!({})));
    server.learn(&model, mixed(2, 30));
    let expected = everything(&server, &model);
    let client =
        server.runtime.block_on(Client::connect(&server.address, Credentials::default())).unwrap();
    let mut pieces =
        server.runtime.block_on(client.models().backup(pb::BackupRequest {})).unwrap().into_inner();
    let mut next = || server.runtime.block_on(pieces.message()).unwrap().map(|piece| piece.data);
    let first = next();

    server.learn(&model, mixed(3, 30));
    server.model_with(and());
    server.call("DeleteModel", json!({"name": large}));
    server.call("DeleteModel", json!({"name": model}));
    shell.write(
        "backup",
        Vec::from_iter(first.into_iter().chain(std::iter::from_fn(next)).flatten()),
    );

    let restored = Server::from_backup(&shell.0.path().join("backup"));
    assert_eq!(everything(&restored, &model), expected);
    assert_eq!(
        each(&restored.call("ListModels", json!({}))["models"], "name"),
        json!([large, model])
    );
    assert_eq!(restored.export(json!({"model": large}), &large).len(), file.len());
    assert_eq!(restored.train(&model, standard("SGD", json!({}))).job["rows"], 330);
    assert_eq!(server.sample_files().len(), 1);
}

#[test]
fn restore_refuses_a_bad_file_or_a_directory_in_use_and_leaves_nothing() {
    let shell = Shell::new();
    shell.write("and.csv", "a,b,label\n0,0,no\n0,1,no\n1,1,yes\n");
    shell.run("train and and.csv");
    shell.run("backup good");
    let good = fs::read(shell.0.path().join("good")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;

    shell.fails("restore good", &["not empty"]);
    shell.fails("restore and.csv --data-dir new", &["not a file from"]);
    for (bytes, phrase) in [(&flipped[..], "checksum"), (&good[..good.len() - 1], "cut short")] {
        shell.write("bad", bytes);
        shell.fails("restore bad --data-dir new", &["damaged", phrase]);
        assert_eq!(fs::read_dir(shell.0.path().join("new")).unwrap().count(), 0);
    }

    shell.run("restore good --data-dir new");
    assert_eq!(shell.run("predict and and.csv --data-dir new"), shell.run("predict and and.csv"));
}
