//! Slow work on one model holds up neither other models nor, where it can be helped, its own calls.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

/// Until the returned process is killed, each of the server's syncs takes half a minute.
fn stall_syncs(server: &Server) -> Child {
    let mut strace = Command::new("strace");
    strace.args(["-f", "-o", "/dev/null", "-e", "inject=fdatasync:delay_enter=30s"]);
    let strace = strace.args(["-p", &server.id().to_string()]).stderr(Stdio::piped());
    let mut strace = strace.spawn().unwrap();
    let mut notes = BufReader::new(strace.stderr.take().unwrap()).lines();
    assert_mentions(&notes.next().unwrap().unwrap(), &["attached"]);
    std::thread::spawn(move || notes.count());
    strace
}

#[test]
#[ignore = "needs strace"]
fn readers_wait_for_no_sync_and_callers_of_one_model_stall_no_other() {
    let mut server = Server::start();
    let [slow, other] = [(); 2].map(|()| server.model_with(and()));
    for _ in 0..2 {
        server.train(&other, raw("PERCEPTRON", json!({})));
    }
    server.restart();
    server.learn(&slow, and());
    let mut strace = stall_syncs(&server);

    let begin = |rpc, request| {
        let (messages, call) = server.begin(rpc);
        messages.send(merged(request, json!({"model": slow}))).unwrap();
        call
    };
    let mut calls = vec![begin("SetRetention", json!({}))];
    calls.extend((0..700).map(|_| begin("Learn", json!({"rows": and()}))));
    calls.extend((0..700).map(|_| begin("SetRetention", json!({}))));
    std::thread::sleep(Duration::from_secs(2));
    for model in [&other, &slow] {
        server.predict(model, and());
        server.model(model);
        for list in ["ListVersions", "ListJobs", "ListUploads"] {
            server.call(list, json!({"model": model}));
        }
    }
    server.call("Predict", json!({"model": other, "version": 1, "rows": and()}));

    assert!(calls.iter().all(|call| !call.is_finished()));
    strace.kill().unwrap();
    strace.wait().unwrap();
    for call in calls {
        server.runtime.block_on(call).unwrap().unwrap();
    }
    assert_eq!(server.model(&slow)["learnedSamples"], 4 * 701);
}

/// A trained model that has learned 40,000 rows, and whose checkpoint takes several commits.
fn taught(server: &Server) -> String {
    let row = |number: usize| {
        let words = (0..20).map(|nth| format!("w{}", (number * 31 + nth * 17) % 2000));
        json!({"text": Vec::from_iter(words).join(" "), "label": format!("c{}", number % 100)})
    };
    let rows = Vec::from_iter((0..2000).map(row));
    let model = server.model_with(rows.clone());
    server.train(&model, raw("PERCEPTRON", json!({"maxEpochs": 1})));
    for _ in 0..20 {
        server.learn(&model, rows.clone());
    }
    model
}

fn lesson(number: usize) -> Value {
    json!([{"text": format!("w{number} w7"), "label": format!("c{}", number % 100)}])
}

/// Teaches one row after another while a call runs. Returns the call's reply and those of Learn.
fn learning_during(
    server: &Server,
    model: &str,
    call: impl FnOnce() -> Value,
) -> (Value, Vec<Value>) {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let lessons = (0..).take_while(|_| !is_over.load(SeqCst));
        let teacher = scope.spawn(|| lessons.map(|nth| server.learn(model, lesson(nth))).collect());
        let reply = call();
        is_over.store(true, SeqCst);
        (reply, teacher.join().unwrap())
    })
}

#[test]
fn a_promotion_takes_each_row_that_is_learned_beside_it_once() {
    let (mut server, witness) = (Server::start(), Server::start());
    let (model, _) = (taught(&server), taught(&witness));
    let order = json!({"model": model, "uploadIds": [1], "spec": raw("PERCEPTRON", json!({"maxEpochs": 2}))});
    let promote =
        |server: &Server| server.wait(&server.call("StartJob", order.clone())["job"]["id"]).job;

    let (job, replies) = learning_during(&server, &model, || promote(&server));

    let replayed_rows = number(&job["replayedRows"]) as usize;
    let on_the_old = replies.iter().filter(|reply| reply["version"] == 1).count();
    assert_eq!(replayed_rows, 40_000 + on_the_old);
    promote(&witness);
    for nth in 0..replies.len() {
        witness.learn(&model, lesson(nth));
    }
    let expected = witness.predict(&model, lesson(3));
    assert_eq!(server.predict(&model, lesson(3)), expected);
    let live = server.model(&model);
    server.restart();
    assert_eq!((server.predict(&model, lesson(3)), server.model(&model)), (expected, live));
}

#[test]
fn a_model_learns_while_a_version_is_taught_its_rows() {
    let server = Server::start();
    let model = taught(&server);
    let request = json!({"model": model, "version": 1, "keepLearnedRows": true});

    let (_, replies) =
        learning_during(&server, &model, || server.call("SetServingVersion", request));

    // The running figures begin again with the new state.
    let on_the_old = replies.iter().filter(|reply| number(&reply["overall"]["rows"]) > 40_000.0);
    assert!(on_the_old.count() > 3);
    assert_eq!(server.predict(&model, lesson(3))["learnedRows"], 40_000 + replies.len());
}

#[test]
fn a_rollback_and_a_deletion_account_for_the_rows_that_are_learned_beside_them() {
    let mut server = Server::start();
    let model = taught(&server);
    let in_use =
        |server: &Server| server.model(&model)["learnedSamples"].as_u64().unwrap() as usize;

    let rollback = || server.call("SetServingVersion", json!({"model": model, "version": 1}));
    let (reply, replies) = learning_during(&server, &model, rollback);
    let before = replies.iter().filter(|reply| number(&reply["learnedRows"]) > 40_000.0).count();
    assert_eq!(reply["setAsideRows"], 40_000 + before);
    assert_eq!(in_use(&server), replies.len() - before);

    let logged = 40_000 + replies.len();
    let everything = json!({"model": model, "endTime": "2200-01-01T00:00:00Z"});
    let (reply, replies) =
        learning_during(&server, &model, || server.call("DeleteLearnedRows", everything));
    let expected = server.predict(&model, lesson(3));
    server.restart();
    assert_eq!(in_use(&server), logged + replies.len() - number(&reply["rows"]) as usize);
    assert_eq!(server.predict(&model, lesson(3)), expected);
}

#[test]
fn a_rewrite_keeps_what_is_committed_beside_it() {
    let mut server = Server::start();
    let (model, unwanted) = (taught(&server), server.empty_model());
    for _ in 0..8 {
        server.train(&model, raw("PERCEPTRON", json!({"maxEpochs": 1})));
    }
    let expected = server.predict(&model, lesson(3));
    server.call("DeleteModel", json!({"name": unwanted}));

    // The rewrite that is owed begins with the server.
    server.restart();
    let mut created = 0;
    while server.data_dir().join("erasure-due").exists() {
        server.empty_model();
        created += 1;
    }
    server.restart();

    assert!(created > 1);
    let listed = server.call("ListModels", json!({"pageSize": 1000}));
    assert_eq!(items(&listed["models"]).len(), (1 + created).min(1000));
    assert_eq!(server.predict(&model, lesson(3)), expected);
}
