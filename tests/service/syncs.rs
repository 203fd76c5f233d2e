//! Reads from the server's system calls that a reply comes only after the sync. kill -9 cannot show
//! this, because the page cache outlives it.

mod strace;

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use self::strace::{Action, Event, Place, Tracer};
use crate::harness::*;

/// Long enough for a write that a call has left for later to show.
const PAUSE: Duration = Duration::from_millis(50);

#[test]
#[ignore = "needs strace"]
fn every_change_is_synced_before_its_reply() {
    let mut server = Server::start();
    let tracer = Tracer::attach(&server);
    let steps = make_every_change(&server);
    server.kill();
    let trace = tracer.finish();

    let replies: Vec<_> =
        (0..trace.len()).filter(|&at| trace[at].action == Action::Reply).collect();
    assert_eq!(replies.len(), steps.iter().map(|step| step.rpcs.len() + 1).sum::<usize>());
    let (mut replies, mut start) = (replies.into_iter(), 0);
    for step in &steps {
        let own: Vec<_> = replies.by_ref().take(step.rpcs.len()).map(|at| &trace[at]).collect();
        let fence = replies.next().unwrap();
        step.check(&trace[start..fence], &own);
        start = fence;
    }
}

fn make_every_change(server: &Server) -> Vec<Step> {
    use Place::{Database, Directory, Samples};
    const RECORDS: &[Place] = &[Database];
    const NEW_FILE: &[Place] = &[Database, Directory, Samples];
    let mut client = Client { server, steps: Vec::new() };
    let on_gate = |request| merged(request, json!({"model": "gate"}));

    client.change("CreateModel", json!({"name": "gate"}), RECORDS);
    client.change("AddSamples", on_gate(json!({"rows": and(), "commit": true})), NEW_FILE);
    let job = client.job(on_gate(json!({"spec": raw("PERCEPTRON", json!({}))})), "WatchJob");
    assert_eq!(job["state"], "JOB_STATE_SUCCEEDED");
    client.change("Learn", on_gate(json!({"rows": and()})), NEW_FILE);
    let between = prost_types::Timestamp::from(SystemTime::now()).to_string();
    client.change("Learn", on_gate(json!({"rows": and()})), &[Samples]);
    client.change("DeleteLearnedRows", on_gate(json!({"endTime": between})), NEW_FILE);
    client.change("SetWeights", on_gate(example("gates/and-weights")), RECORDS);
    let file = client.export("gate");
    client.change("ImportModel", file.clone(), RECORDS);
    client.change("ImportModel", merged(file, json!({"model": "copy"})), RECORDS);
    client.change("SetServingVersion", on_gate(json!({"version": 2})), RECORDS);
    client.change("DeleteVersion", on_gate(json!({"version": 3})), RECORDS);
    client.change("SetRetention", on_gate(json!({"retention": {"versions": 1}})), RECORDS);
    client.change("DeleteJob", json!({"id": job["id"]}), RECORDS);
    client.change("DeleteUpload", on_gate(json!({"id": 1})), RECORDS);
    client.change("DeleteModel", json!({"name": "gate"}), RECORDS);

    // Slow epochs make few events. So sled stays within its first segment, and its background
    // thread has nothing to compact.
    let rows = clusters(1, 2000, 20, 200, 5.0);
    client.change("CreateModel", json!({"name": "slow"}), RECORDS);
    client.change("AddSamples", json!({"model": "slow", "rows": rows, "commit": true}), NEW_FILE);
    let job = client.job(json!({"model": "slow", "spec": endless()}), "CancelJob");
    assert_eq!(job["state"], "JOB_STATE_CANCELLED");
    client.steps
}

struct Client<'a> {
    server: &'a Server,
    steps: Vec<Step>,
}

impl Client<'_> {
    fn change(&mut self, rpc: &'static str, request: Value, places: &'static [Place]) {
        self.server.call(rpc, request);
        self.end_step(vec![rpc], places);
    }

    /// Starts a job, and sees it end by `WatchJob` or `CancelJob`.
    fn job(&mut self, request: Value, ending: &'static str) -> Value {
        let mut request = json!({"id": self.server.call("StartJob", request)["job"]["id"]});
        if ending == "WatchJob" {
            // Only the final event.
            request["afterSequence"] = u64::MAX.into();
        }
        let job = self.server.call(ending, request)["job"].take();
        self.end_step(vec!["StartJob", ending], &[Place::Database]);
        job
    }

    fn export(&mut self, model: &str) -> Value {
        let file = self.server.export(json!({"model": model}), model).remove(0);
        self.end_step(vec!["ExportModel"], &[]);
        file
    }

    /// The reply to a call that changes nothing is a fence between two steps in the trace.
    fn end_step(&mut self, rpcs: Vec<&'static str>, places: &'static [Place]) {
        std::thread::sleep(PAUSE);
        self.server.call("ListModels", json!({}));
        self.steps.push(Step { rpcs, places });
    }
}

/// Calls before and after which the server is at rest, so that all the writes between are theirs.
struct Step {
    rpcs: Vec<&'static str>,
    /// Where it must be seen to write.
    places: &'static [Place],
}

impl Step {
    fn check(&self, events: &[Event], replies: &[&Event]) {
        let writes_to = |place| {
            let is_there = move |event: &&Event| event.action == Action::Write(place);
            events.iter().filter(is_there)
        };
        let assert_synced = |write: &Event, deadline: &Event| {
            let is_between = |sync: &Event| write.ended < sync.began && sync.ended < deadline.began;
            let mut syncs = events.iter().filter(|event| event.action == Action::Sync);
            assert!(
                syncs.any(|sync| sync.path == write.path && is_between(sync)),
                "{:?}: {write:?} is not synced before {deadline:?}",
                self.rpcs
            );
        };
        let next_commit =
            |write: &Event| writes_to(Place::Database).find(|commit| commit.began > write.began);

        for &place in self.places {
            assert!(writes_to(place).next().is_some(), "{:?} left {place:?} alone", self.rpcs);
        }
        for write in events.iter().filter(|event| matches!(event.action, Action::Write(_))) {
            assert_synced(write, replies.last().unwrap());
        }
        if self.rpcs[0] == "StartJob" {
            // The later writes are the running job's, which the first reply need not wait for.
            assert_synced(writes_to(Place::Database).next().unwrap(), replies[0]);
        }
        for naming in writes_to(Place::Directory) {
            assert_synced(naming, next_commit(naming).expect("a new file must be committed"));
        }
        for write in writes_to(Place::Samples) {
            match next_commit(write) {
                Some(commit) => assert_synced(write, commit),
                None => assert_eq!(self.rpcs, ["Learn"], "only a log grows after its commit"),
            }
        }
    }
}
