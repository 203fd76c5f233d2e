//! All that clients can see of a model, in a form that two servers can agree on.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

/// Replies, by what was asked. Empty if there is no such model.
pub type Snapshot = BTreeMap<String, Value>;

/// Waits for the model's jobs, which must succeed. So the server dies under a job at most once.
pub fn snapshot(server: &Server, model: &str) -> Snapshot {
    let (mut snapshot, request) = (Snapshot::new(), json!({"model": model}));
    let jobs = match server.try_call("ListJobs", request.clone()) {
        Err(status) if status.code() == Code::NotFound => return snapshot,
        reply => reply.unwrap(),
    };
    for job in items(&jobs["jobs"]) {
        let end = json!({"id": job["id"], "afterSequence": u64::MAX});
        let mut job = server.call("WatchJob", end)["job"].take();
        // These depend on whether a Learn or the job ended first.
        for field in ["replayedRows", "skippedRows", "message"] {
            job[field].take();
        }
        assert_eq!(job["state"], "JOB_STATE_SUCCEEDED", "{job}");
        snapshot.insert(format!("the job of version {}", job["version"]), job);
    }
    for version in items(&server.call("ListVersions", request.clone())["versions"]) {
        let number = &version["number"];
        let weights = server.call("GetWeights", json!({"model": model, "version": number}));
        snapshot.insert(format!("version {number}"), json!([version, weights]));
    }
    snapshot.insert("the model".into(), server.model(model));
    snapshot.insert("the uploads".into(), server.call("ListUploads", request.clone()));
    match server.try_call("GetWeights", request) {
        Err(status) if status.code() == Code::FailedPrecondition => {}
        weights => {
            snapshot.insert("the live weights".into(), weights.unwrap());
            snapshot.insert("the predictions".into(), server.predict(model, mixed(0, 5)));
        }
    }
    snapshot.values_mut().for_each(drop_what_is_chance);
    snapshot
}

/// Times, UUIDs, and the running metrics, which depend on whether a Learn or a job ended first.
fn drop_what_is_chance(value: &mut Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(drop_what_is_chance),
        Value::Object(members) => members.retain(|name, member| {
            drop_what_is_chance(member);
            let is_uuid = member.as_str().is_some_and(|text| uuid::Uuid::parse_str(text).is_ok());
            !(is_uuid || name.ends_with("Time") || name == "overall" || name == "recent")
        }),
        _ => {}
    }
}

/// Shows only the first part that differs.
#[track_caller]
pub fn assert_same(found: &Snapshot, expected: &Snapshot, context: &str) {
    for part in found.keys().chain(expected.keys()) {
        let [found, expected] = [found, expected].map(|all| all.get(part).unwrap_or(&Value::Null));
        assert!(found == expected, "{context}: {part}\n   found {found}\nexpected {expected}");
    }
}
