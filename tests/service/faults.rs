//! Full disks and damaged files.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 4;
    fs::write(path, bytes).unwrap();
}

fn weights(model: &str, count: usize) -> Value {
    json!({"model": model, "labels": ["0", "1"], "planes": [{"weights": Random::new(1).vector(count)}]})
}

fn serve_line(server: &Server) -> String {
    format!("serve --listen 127.0.0.1:0 --data-dir {}", server.data_dir().display())
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn a_full_disk_fails_writes_but_not_predictions_or_deletes() {
    let mount = r#"mkdir "$PERCEPTD_DATA_DIR" && mount -t tmpfs -o size=40m tmpfs "$PERCEPTD_DATA_DIR" && exec "$@""#;
    let server = Server::launched(
        &["unshare", "-Urm", "sh", "-c", mount, "sh"],
        &["--limit", "model-memory=0"],
    );
    let [model, other, spare] = [(); 3].map(|()| server.model_with(and()));
    for model in [&model, &other] {
        server.train(model, json!({}));
    }
    server.learn(&model, and());
    let (expected, running) = (
        server.predict(&model, and()),
        server.try_start(&server.model_with(xor()), endless()).unwrap(),
    );
    server.predict(&other, and());

    let filler = format!("/proc/{}/root{}/filler", server.id(), server.data_dir().display());
    fs::write(&filler, vec![1; 40 << 20]).unwrap_err();

    for refused in [
        server.try_add(&model, and()),
        server.try_learn(&other, and()),
        server.try_learn(&model, and()),
        server.try_start(&model, json!({})),
        server.try_call("SetWeights", weights(&model, 2)),
        server.try_call("CreateModel", json!({"name": "new"})),
    ] {
        assert_refused(refused, Code::ResourceExhausted, &["disk is full"]);
    }
    assert_eq!(server.predict(&model, and()), expected);
    assert_eq!(server.predict(&other, and())["version"], 1);
    assert_eq!(
        server.call("CancelJob", json!({"id": running}))["job"]["state"],
        "JOB_STATE_CANCELLED"
    );
    server.call("DeleteModel", json!({"name": spare}));
    assert_eq!(server.restored().predict(&model, and()), expected);

    fs::remove_file(filler).unwrap();
    assert_eq!(server.try_add(&model, and()).unwrap()["upload"]["id"], 2);
    assert_eq!(server.learn(&model, and())["learnedRows"], 8);
    assert_eq!(server.train(&model, json!({})).job["version"], 2);
    assert_eq!(server.sample_files().len(), 5);
}

/// A limit on the size of files cannot be seen coming, so sled itself meets it.
#[test]
#[cfg(target_os = "linux")]
fn after_the_database_fails_to_write_it_has_just_what_was_acknowledged() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let mut server =
        Server::launched(&["sh", "-c", r#"trap '' XFSZ; exec "$@" 2>/dev/null"#, "sh"], &[]);
    let process = Pid::from_raw(server.id() as i32);
    let limit =
        |current| prlimit(process, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    let (model, row) = (server.empty_model(), json!([{"values": vec![1; 20_000]}]));

    limit(Some(2 << 20));
    let mut stored = 0;
    while server.try_call("SetWeights", weights(&model, 20_000)).is_ok() {
        stored += 1;
    }
    assert_eq!(server.predict(&model, row.clone())["version"], stored);
    limit(None);

    eventually(|| server.try_call("SetWeights", weights(&model, 20_000)).is_ok());
    server.restart();
    assert_eq!(server.predict(&model, row)["version"], stored + 1);
    assert_eq!(
        items(&server.call("ListVersions", json!({"model": model}))["versions"]).len(),
        stored + 1
    );
}

#[test]
fn a_damaged_segment_fails_its_job_until_it_is_deleted() {
    let server = Server::start();
    let model = server.model_with(and());
    flip(&server.sample_files()[0], 70);
    server.try_add(&model, and()).unwrap();

    let outcome = server.run(&model, json!({}));

    assert_eq!(outcome.job["stopReason"], "STOP_REASON_DATA_LOSS");
    assert_mentions(outcome.message(), &["damaged", "upload 1"]);
    server.call("DeleteUpload", json!({"model": model, "id": 1}));
    server.train(&model, json!({}));
}

#[test]
fn a_damaged_log_or_set_of_weights_is_data_loss_for_that_model_alone() {
    let mut server = Server::start();
    let [taught, set, healthy] = [(); 3].map(|()| server.empty_model());
    server.learn(&taught, and());
    server.call("SetWeights", weights(&set, 2));
    server.call("SetWeights", weights(&set, 2));
    server.call("SetWeights", weights(&healthy, 2));
    let id: uuid::Uuid = server.model(&set)["id"].as_str().unwrap().parse().unwrap();
    server.kill();
    flip(&server.sample_files()[0], 100);
    let database = sled::open(server.data_dir().join("sled")).unwrap();
    let (key, mut chunk) = database
        .scan_prefix([b"z", &id.as_bytes()[..], b"w"].concat())
        .next_back()
        .unwrap()
        .unwrap();
    chunk[40] ^= 1;
    database.insert(key, chunk).unwrap();
    database.flush().unwrap();
    drop(database);
    eventually(|| fs::File::open(server.data_dir().join("sled/db")).unwrap().try_lock().is_ok());

    server.restart();

    assert_refused(server.try_predict(&taught, and()), Code::DataLoss, &["log"]);
    assert_refused(server.try_predict(&set, and()), Code::DataLoss, &["version 2"]);
    assert_eq!(server.predict(&healthy, and())["version"], 1);
    server.call("SetServingVersion", json!({"model": set, "version": 1}));
    assert_eq!(server.predict(&set, and()), server.predict(&healthy, and()));
    server.call("DeleteModel", json!({"name": taught}));
}

#[test]
fn a_database_that_is_behind_or_gone_is_refused_and_nothing_is_deleted() {
    let mut server = Server::start();
    let (database, model) = (server.data_dir().join("sled"), server.model_with(and()));
    let earlier = fs::read(database.join("db")).unwrap();
    server.try_add(&model, and()).unwrap();
    server.kill();

    fs::write(database.join("db"), earlier).unwrap();
    for _ in 0..2 {
        Shell::new()
            .fails(&serve_line(&server), &["damaged", "3 of its 4 commits", "perceptd restore"]);
    }
    fs::remove_dir_all(database).unwrap();
    Shell::new().fails(&serve_line(&server), &["damaged", "perceptd restore"]);
    assert_eq!(server.sample_files().len(), 2);
}

#[test]
fn a_flipped_bit_in_the_database_is_never_served() {
    let mut server = Server::start();
    let models = Vec::from_iter((0..6).map(|seed| {
        let model = server.model_with(mixed(seed, 60));
        server.train(&model, standard("PERCEPTRON", json!({"maxEpochs": 3})));
        // Opening takes a snapshot, after which sled reads pages only when they are wanted.
        server.restart();
        let expected = (server.model(&model), server.predict(&model, mixed(9, 5)));
        (model, expected)
    }));
    server.kill();
    let database = server.data_dir().join("sled");
    let files = Vec::from_iter(
        fs::read_dir(&database)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file())
            .map(|path| (fs::read(&path).unwrap(), path)),
    );
    let (commits, mut random, mut noticed) =
        (fs::read(server.data_dir().join("commits")).unwrap(), Random::new(1), 0);
    let bytes = fs::read(database.join("db")).unwrap();
    let written = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0));

    for trial in 0..=40 {
        fs::remove_dir_all(&database).and_then(|()| fs::create_dir(&database)).unwrap();
        files.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
        fs::write(server.data_dir().join("commits"), &commits).unwrap();

        if trial > 0 {
            flip(&database.join("db"), written[random.below(written.len())]);
        }

        if server.try_restart() {
            for (model, expected) in &models {
                match server.try_predict(model, mixed(9, 5)) {
                    Ok(reply) => assert_eq!(&(server.model(model), reply), expected),
                    Err(status) => {
                        assert_eq!(status.code(), Code::DataLoss);
                        noticed += 1;
                    }
                }
            }
            server.kill();
        } else {
            Shell::new().fails(&serve_line(&server), &["perceptd restore"]);
            noticed += 1;
        }
        assert_eq!(server.sample_files().len(), 6);
        assert!(trial > 0 || noticed == 0, "the first trial has no damage");
    }
    assert!(noticed > 0);
}

#[test]
fn deleting_weights_gives_their_disk_space_back() {
    let mut server = Server::start();
    let [kept, large] = [(); 2].map(|()| server.empty_model());
    server.learn(&kept, and());
    server.call("SetWeights", weights(&large, 500_000));
    let (file, expected) =
        (server.export(json!({"model": large}), &large), server.predict(&kept, and()));
    while server.metric("disk_used_bytes") < 50e6 {
        server.try_stream("ImportModel", file.clone()).unwrap();
    }

    server.call("DeleteModel", json!({"name": large}));

    eventually(|| server.metric("disk_used_bytes") < 5e6);
    server.empty_model();
    server.restart();
    assert_eq!(server.predict(&kept, and()), expected);
    assert_eq!(server.metric("models"), 2.0);
}

#[test]
fn an_unreadable_page_of_weights_stops_neither_backups_nor_deletes() {
    for victim in 0..3 {
        let (mut server, shell) = (Server::start(), Shell::new());
        let (models, row) =
            ([(); 3].map(|()| server.empty_model()), json!([{"values": vec![1; 100_000]}]));
        for (model, mark) in models.iter().zip([250.0, 500.0, 750.0]) {
            let mut weights = vec![0.0; 100_000];
            weights[50_000..50_100].fill(mark);
            server.call("SetWeights", json!({"model": model, "planes": [{"weights": weights}]}));
        }
        // Damage to the latest writes would look like lost commits, and stop the server.
        let planes = json!([{"weights": vec![1; 450_000]}]);
        for _ in 0..3 {
            server.call("SetWeights", json!({"model": server.empty_model(), "planes": planes}));
        }
        server.restart();
        server.kill();
        let path = server.data_dir().join("sled/db");
        let (bytes, mark) = (fs::read(&path).unwrap(), packed(&[250.0 * (victim + 1) as f32; 50]));
        let damaged =
            (0..bytes.len()).map(|at| bytes[at] ^ u8::from(bytes[at..].starts_with(&mark)));
        fs::write(path, Vec::from_iter(damaged)).unwrap();
        server.restart();
        let others_answer = |server: &Server| {
            for other in (0..3).filter(|&other| other != victim) {
                assert_eq!(
                    server.predict(&models[other], row.clone())["values"][0],
                    25_000.0 * (other + 1) as f64
                );
            }
        };

        shell.fails(
            &format!("backup file --server {}", server.address),
            &[&models[victim], "file.damaged"],
        );
        others_answer(&Server::from_backup(&shell.0.path().join("file.damaged")));
        assert_refused(server.try_predict(&models[victim], row.clone()), Code::DataLoss, &[]);
        server.call("DeleteModel", json!({"name": models[victim]}));
        server.restart();
        others_answer(&server);
        others_answer(&server.restored());
    }
}
