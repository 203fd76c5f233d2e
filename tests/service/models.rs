//! Creating, listing and deleting models; health and reflection.

use futures_util::stream;
use serde_json::json;
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1 as reflection;

use crate::harness::*;

#[test]
fn models_are_listed_by_name_a_page_at_a_time() {
    let server = Server::start();
    for name in ["b", "../c", "a", "迷惑メール"] {
        server.call("CreateModel", json!({"name": name}));
    }

    let first = server.call("ListModels", json!({"pageSize": 3}));
    let second = server.call("ListModels", json!({"pageToken": first["nextPageToken"]}));

    assert_eq!(each(&first["models"], "name"), json!(["../c", "a", "b"]));
    assert_eq!(each(&second["models"], "name"), json!(["迷惑メール"]));
    assert_refused(
        server.try_call("CreateModel", json!({"name": "a"})),
        Code::AlreadyExists,
        &["\"a\""],
    );
    for name in ["", " a", "a\nb", &"a".repeat(201)] {
        assert_refused(
            server.try_call("CreateModel", json!({"name": name})),
            Code::InvalidArgument,
            &["name"],
        );
    }
}

#[test]
fn a_deleted_name_starts_afresh() {
    let server = Server::start();
    let name = server.model_with(xor());
    server.train(&name, json!({}));
    let (old, job) = (server.model(&name), server.try_start(&name, endless()).unwrap());
    let watcher = server.watch(&job);
    let (messages, upload) = server.begin("AddSamples");
    assert_refused(
        server.try_call("DeleteModel", json!({"name": name, "onlyIfEmpty": true})),
        Code::FailedPrecondition,
        &["not empty"],
    );

    server.call("DeleteModel", json!({"name": name}));

    assert_eq!(watcher.last().unwrap()["job"]["state"], "JOB_STATE_CANCELLED");
    assert_refused(server.try_call("GetJob", json!({"id": job})), Code::NotFound, &["no job"]);
    messages.send(json!({"model": name, "rows": and(), "commit": true})).unwrap();
    drop(messages);
    assert_refused(server.runtime.block_on(upload).unwrap(), Code::NotFound, &["no model"]);
    let new = server.call("CreateModel", json!({"name": name}))["model"].take();
    assert_ne!(new["id"], old["id"]);
    assert_eq!(new["rows"], 0);
    assert_refused(server.try_predict(&name, and()), Code::FailedPrecondition, &["no version"]);
}

#[test]
fn declared_columns_roles_and_labels_are_kept_to() {
    let server = Server::start();
    let columns = json!([{"name": "age", "kind": "COLUMN_KIND_NUMBER"}, {"name": "note", "kind": "COLUMN_KIND_STRING", "role": "STRING_ROLE_TEXT"}]);
    server.call("CreateModel", json!({"name": "m", "columns": columns, "labels": ["3.1", "3.10"]}));
    let row = |fields, label| json!({"fields": fields, "label": label});
    let good = [row(json!({"age": 1, "note": "a"}), "3.1"), row(json!({"note": "b"}), "3.10")];
    let refusals = [
        (row(json!({"height": 1}), "3.1"), "row 3, column \"height\": is not declared"),
        (row(json!({"age": 1}), "3.2"), "row 3, label \"3.2\": is not declared"),
    ];
    for (bad, phrase) in refusals {
        assert_refused(
            server.try_add("m", [&good[..], &[bad]].concat()),
            Code::InvalidArgument,
            &[phrase],
        );
    }
    assert_refused(
        server.try_add("m", [json!({"fields": {"age": 1}, "target": 1})]),
        Code::InvalidArgument,
        &["classifies"],
    );

    server.try_add("m", good.clone()).unwrap();
    server.train("m", standard("PERCEPTRON", json!({})));

    assert_eq!(server.model("m")["serving"]["columns"], columns);
    assert_eq!(server.predict("m", good)["labels"], json!(["3.1", "3.10"]));
}

#[test]
fn health_and_reflection_answer() {
    let server = Server::start();
    server.runtime.block_on(async {
        let request = HealthCheckRequest { service: "perceptd.v1.PredictionService".into() };
        let health = HealthClient::new(server.channel.clone()).check(request).await.unwrap();
        assert_eq!(health.into_inner().status(), ServingStatus::Serving);

        let symbol = reflection::server_reflection_request::MessageRequest::FileContainingSymbol(
            "perceptd.v1.TrainingService".into(),
        );
        let request = reflection::ServerReflectionRequest {
            host: String::new(),
            message_request: Some(symbol),
        };
        let mut client = reflection::server_reflection_client::ServerReflectionClient::new(
            server.channel.clone(),
        );
        let reply = client
            .server_reflection_info(stream::iter([request]))
            .await
            .unwrap()
            .into_inner()
            .message()
            .await;
        assert_mentions(&format!("{reply:?}"), &["FileDescriptorResponse"]);
    });
}
