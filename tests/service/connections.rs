//! What one call, or one signal, must not do to the others.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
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
#[ignore = "needs strace"]
fn callers_that_wait_for_one_model_do_not_stall_another() {
    let server = Server::start();
    let [slow, other] = [(); 2].map(|()| server.empty_model());
    server.learn(&slow, and());
    let mut strace = Command::new("strace");
    strace.args(["-f", "-o", "/dev/null", "-e", "inject=fdatasync:delay_enter=30s"]);
    let strace = strace.args(["-p", &server.id().to_string()]).stderr(Stdio::piped());
    let mut strace = strace.spawn().unwrap();
    let mut notes = BufReader::new(strace.stderr.take().unwrap()).lines();
    assert_mentions(&notes.next().unwrap().unwrap(), &["attached"]);
    std::thread::spawn(move || notes.count());

    let learn = |_| {
        let (messages, call) = server.begin("Learn");
        messages.send(json!({"model": slow, "rows": and()})).unwrap();
        call
    };
    let calls: Vec<_> = (0..700).map(learn).collect();
    std::thread::sleep(Duration::from_secs(2));
    server.model(&other);

    assert!(calls.iter().all(|call| !call.is_finished()));
    strace.kill().unwrap();
    strace.wait().unwrap();
    for call in calls {
        server.runtime.block_on(call).unwrap().unwrap();
    }
    assert_eq!(server.model(&slow)["learnedSamples"], 4 * 701);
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
