//! Learn, Predict, jobs and rollbacks at once, under kill -9, against a calm replay of the same.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::harness::*;

const MODEL: &str = "busy";
const LEARNERS: usize = 3;

/// The rows of the nth Learn call. A word in the first tells it from every other.
fn lesson(call: usize) -> Value {
    let mut rows = mixed(call as u64, 1 + call % 3);
    rows[0]["text"] = json!(format!("{} call{call}", rows[0]["text"].as_str().unwrap()));
    json!({"model": MODEL, "rows": rows, "requestId": format!("learn {call}")})
}

fn begin(server: &Server) {
    server.call("CreateModel", json!({"name": MODEL}));
    server.try_add(MODEL, mixed(1_000_000, 60)).unwrap();
    server.train(MODEL, standard("SVM", json!({})));
}

/// The Learn calls that the served version trained on, in any order, and those learned on top of it.
fn calls_in_effect(server: &Server) -> (Vec<usize>, Vec<usize>) {
    let calls = |version: Value| -> Vec<usize> {
        let features =
            server.call("GetWeights", json!({"model": MODEL, "version": version}))["features"]
                .take();
        items(&features)
            .iter()
            .filter_map(|feature| feature["word"].as_str()?.strip_prefix("call")?.parse().ok())
            .collect()
    };
    let trained = calls(server.model(MODEL)["servingVersion"].take());
    let learned = calls(json!(null))[trained.len()..].into();
    (trained, learned)
}

/// What has been acknowledged, and what is to be sent again.
#[derive(Default)]
struct Clients {
    next_call: AtomicUsize,
    unanswered: Mutex<Vec<usize>>,
    answered: AtomicUsize,
}

impl Clients {
    /// Runs until this many more calls have been answered, and then kills the server under them.
    fn run(&self, server: &Server, calls: usize, changes: &[(&str, Value)]) {
        let goal = self.answered.load(SeqCst) + calls;
        let teach = || loop {
            let call = self.next_call.fetch_add(1, SeqCst);
            if server.try_call("Learn", lesson(call)).is_err() {
                break self.unanswered.lock().unwrap().push(call);
            }
            if self.answered.fetch_add(1, SeqCst) + 1 == goal {
                server.kill_soon();
            }
        };
        let predict = || {
            while let Ok(reply) = server.try_predict(MODEL, mixed(7, 3)) {
                assert!(numbers(&reply["scores"]).iter().all(|score| score.is_finite()));
            }
        };
        std::thread::scope(|scope| {
            (0..LEARNERS).for_each(|_| drop(scope.spawn(teach)));
            scope.spawn(predict);
            scope.spawn(|| {
                changes
                    .iter()
                    .try_for_each(|(rpc, request)| server.try_call(rpc, request.clone()).map(drop))
            });
        });
    }
}

#[test]
fn the_end_state_is_that_of_a_replay_of_what_was_acknowledged() {
    let (mut server, clients, mut random) = (Server::start(), Clients::default(), Random::new(4));
    begin(&server);
    // The calls that are samples, in order, and how many rows the server should have set aside.
    let (mut history, mut set_aside) = (Vec::<usize>::new(), 0);
    let rows_of = |calls: &[usize]| calls.iter().map(|call| 1 + call % 3).sum::<usize>();

    for round in 0..12 {
        let job = (
            "StartJob",
            json!({"model": MODEL, "spec": standard("SVM", json!({})), "requestId": format!("job {round}")}),
        );
        let base = server.model(MODEL)["servingVersion"].take();
        let rollback = (
            "SetServingVersion",
            json!({"model": MODEL, "version": base, "requestId": format!("back {round}")}),
        );
        let changes = if round % 3 == 1 { vec![job, rollback] } else { vec![job] };
        let (first_call, trained_before) =
            (clients.next_call.load(SeqCst), calls_in_effect(&server).0);
        clients.run(&server, 5 + random.below(40), &changes);

        server.restart();
        for call in clients.unanswered.lock().unwrap().drain(..) {
            server.call("Learn", lesson(call));
        }
        let replies: Vec<_> =
            changes.iter().map(|(rpc, request)| server.call(rpc, request.clone())).collect();
        server.wait(&replies[0]["job"]["id"]);

        let mut all = logged_calls(&server);
        let new = all.split_off(first_call);
        let mut sorted = new.clone();
        sorted.sort();
        assert_eq!(
            sorted,
            Vec::from_iter(first_call..clients.next_call.load(SeqCst)),
            "a call was lost or doubled"
        );
        history.extend(new);
        if let Some(reply) = replies.get(1) {
            let mut rows = number(&reply["setAsideRows"]) as usize;
            set_aside += rows;
            while rows > 0 {
                rows -= rows_of(&[history.remove(trained_before.len())]);
            }
        }
        assert_eq!(server.model(MODEL)["learnedSamples"], rows_of(&history));
    }

    let ((trained, learned), calm) = (calls_in_effect(&server), Server::start());
    assert!(set_aside > 0 && !trained.is_empty());
    assert_eq!(learned, history[trained.len()..]);
    begin(&calm);
    history[..trained.len()].iter().for_each(|&call| drop(calm.call("Learn", lesson(call))));
    calm.train(MODEL, standard("SVM", json!({})));
    learned.iter().for_each(|&call| drop(calm.call("Learn", lesson(call))));
    assert_eq!(calm.weights(MODEL), server.weights(MODEL));
}

/// Concurrent calls have no order but the one that the server gave them, which its log shows.
fn logged_calls(server: &Server) -> Vec<usize> {
    let files = std::fs::read_dir(server.data_dir().join("samples")).unwrap();
    let text: String = files
        .map(|file| {
            String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).into_owned()
        })
        .collect();
    text.split(" call")
        .skip(1)
        .map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap())
        .collect()
}

#[test]
fn predictions_on_two_models_each_come_from_one_version_while_one_retrains() {
    let server = Server::start();
    let rows = clusters(1, 40, 8, 4, 1.0);
    let models = [(); 2].map(|()| server.model_with(rows.clone()));
    models.iter().for_each(|model| drop(server.train(model, raw("PERCEPTRON", json!({})))));

    let replies = std::thread::scope(|scope| {
        let trainer = scope.spawn(|| {
            (1..30).for_each(|seed| {
                drop(server.train(&models[0], raw("PERCEPTRON", json!({"seed": seed}))))
            })
        });
        let mut replies = Vec::new();
        while replies.is_empty() || !trainer.is_finished() {
            replies.extend(models.iter().map(|model| (model, server.predict(model, rows.clone()))));
        }
        replies
    });

    for (model, reply) in replies {
        assert_eq!(
            server.call(
                "Predict",
                json!({"model": model, "rows": rows, "version": reply["version"]})
            ),
            reply
        );
    }
}
