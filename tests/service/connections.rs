//! What one call, or one signal, must not do to the others.

use std::time::Duration;

use perceptd::client::{Client, Credentials};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::*;

#[test]
fn cancelling_many_calls_at_once_ends_only_those() {
    let server = Server::start();
    let model = server.empty_model();
    let (messages, upload) = server.begin("AddSamples");
    messages.send(json!({"model": model, "rows": and()})).unwrap();
    eventually(|| server.metric("streams") == 1.0);

    // While it is stopped, each call and its cancellation arrive together.
    server.signal("STOP");
    let call = |_| {
        let mut health = HealthClient::new(server.channel.clone());
        let check = async move { health.check(HealthCheckRequest::default()).await };
        async { tokio::time::timeout(Duration::from_millis(200), check).await }
    };
    let calls = server.runtime.block_on(futures_util::future::join_all((0..300).map(call)));
    std::thread::sleep(Duration::from_millis(100));
    server.signal("CONT");

    assert!(calls.iter().all(Result::is_err));
    messages.send(json!({"commit": true})).unwrap();
    drop(messages);
    server.runtime.block_on(upload).unwrap().unwrap();
    assert_eq!(server.model(&model)["rows"], 4);
}

#[test]
fn an_error_about_many_long_names_fits_in_the_trailers_of_any_client() {
    let server = Server::start();
    let names = (0..9).map(|nth| format!("{nth}{}", "売上高".repeat(20)));
    let fields: serde_json::Map<_, _> = names.map(|name| (name, json!(1))).collect();
    let rows = ["a", "b"].map(|label| json!({"fields": fields, "label": label}));
    let model = server.model_with(rows);
    server.train(&model, standard("SVM", json!({})));

    let refusals = [
        server.try_predict(&model, [json!({"fields": {"x": 1}})]),
        server.try_start(&model, json!({"ignoredColumns": ["x"]})),
    ];

    for refusal in refusals {
        let status = refusal.unwrap_err();
        assert_mentions(status.message(), &["売上高", "more"]);
        let mut trailers = tonic::codegen::http::HeaderMap::new();
        status.add_header(&mut trailers).unwrap();
        let bytes: usize = trailers.values().map(|value| value.len()).sum();
        assert!(bytes < 7500, "{bytes}");
    }
}

#[test]
fn a_hang_up_does_not_end_the_server() {
    let mut server = Server::start();

    server.signal("HUP");

    server.empty_model();
    assert!(server.terminate().success());
}

#[test]
fn grpc_web_is_refused_and_not_run() {
    let server = Server::start();
    // One message of three bytes, which names the model "a".
    let rest =
        "content-type: application/grpc-web+proto\r\ncontent-length: 8\r\n\r\n\0\0\0\0\x03\n\x01a";

    let reply = server.http("POST /perceptd.v1.ModelService/CreateModel", rest);

    assert_mentions(&reply, &["415"]);
    assert!(items(&server.call("ListModels", json!({}))["models"]).is_empty());
}

#[test]
fn the_inference_service_has_its_own_health() {
    let server = Server::start();
    let request = HealthCheckRequest { service: "inference.GRPCInferenceService".into() };

    let health = server.runtime.block_on(HealthClient::new(server.channel.clone()).check(request));

    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
}

#[test]
fn a_connection_past_the_limit_is_told_so_and_the_others_go_on() {
    let server = Server::with_flags(&["--limit", "connections=2"]);
    let model = server.empty_model();
    let connect =
        || server.runtime.block_on(Client::connect(&server.address, Credentials::default()));
    let find = |client: &Client| server.runtime.block_on(client.find_model(&model));
    let second = connect().unwrap();
    find(&second).unwrap();

    let refusal = find(&connect().unwrap()).unwrap_err();

    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert_mentions(refusal.message(), &["`connections`"]);
    server.model(&model);
    drop(second);
    eventually(|| connect().is_ok_and(|client| find(&client).is_ok()));
}

fn set_open_files(server: &Server, most: Option<u64>) {
    let limit = Rlimit { current: most, ..getrlimit(Resource::Nofile) };
    prlimit(Pid::from_raw(server.id() as i32), Resource::Nofile, limit).unwrap();
}

#[test]
fn without_file_descriptors_calls_are_refused_clearly_and_jobs_wait() {
    let mut server = Server::start();
    let [model, unwanted] = [(); 2].map(|()| server.model_with(and()));
    set_open_files(&server, Some(0));

    assert_refused(server.try_add(&model, and()), Code::ResourceExhausted, &["files"]);
    let job = server.try_start(&model, raw("PERCEPTRON", json!({}))).unwrap();
    assert!(server.watch(&job).any(|event| event.to_string().contains("short of memory or files")));
    set_open_files(&server, getrlimit(Resource::Nofile).current);
    assert_eq!(server.wait(&job).job["state"], "JOB_STATE_SUCCEEDED");

    // The rewrite that this owes is tried at shutdown.
    server.call("DeleteModel", json!({"name": unwanted}));
    set_open_files(&server, Some(0));
    assert!(server.terminate().success());
    assert!(!server.data_dir().join("sled.new").exists());
    server.restart();
    assert_eq!(server.accuracy(&model, and()), 1.0);
}

#[test]
fn commands_reach_a_server_whose_socket_has_a_long_path() {
    let shell = Shell::new();
    let data_dir = shell.0.path().join("d".repeat(200));
    let line = format!("serve --listen 127.0.0.1:0 --data-dir {}", data_dir.display());
    let mut server = shell.command(&line).spawn().unwrap();
    eventually(|| data_dir.join("socket").exists());

    let listed = shell.command(&format!("models list --data-dir {}", data_dir.display())).status();

    server.kill().unwrap();
    server.wait().unwrap();
    assert!(listed.unwrap().success());
}
