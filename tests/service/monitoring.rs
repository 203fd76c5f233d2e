//! Metrics and the log.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn metrics_count_calls_rows_and_jobs() {
    let server = Server::start();
    let model = server.model_with(and());
    server.train(&model, json!({}));
    server.predict(&model, xor());
    server.predict(&model, xor());
    server.learn(&model, and());
    server.try_predict("absent", Value::Null).unwrap_err();
    server.try_start(&server.model_with(xor()), endless()).unwrap();

    for (name, expected) in [
        (r#"calls_total{method="Predict",code="OK"}"#, 2),
        (r#"calls_total{method="Predict",code="NOT_FOUND"}"#, 1),
        (r#"call_duration_seconds_count{method="WatchJob"}"#, 1),
        (r#"rows_total{action="predicted"}"#, 8),
        (r#"rows_total{action="uploaded"}"#, 8),
        (r#"rows_total{action="learned"}"#, 4),
        (r#"jobs_total{state="succeeded"}"#, 1),
        ("jobs_running", 1),
        ("models", 2),
        ("streams", 0),
    ] {
        eventually(|| server.metric(name) == f64::from(expected));
    }
    for name in ["resident_bytes", "model_bytes", "disk_used_bytes", "disk_free_bytes"] {
        assert!(server.metric(name) > 1000.0, "{name}");
    }
}

#[test]
fn a_web_page_cannot_make_a_call() {
    let server = Server::start();

    let reply = server.http(
        "POST /perceptd.v1.ModelService/CreateModel",
        "content-type: text/plain\r\ncontent-length: 8\r\n\r\n\0\0\0\0\x03\n\x01a",
    );

    assert_mentions(&reply, &["415"]);
    assert_eq!(server.call("ListModels", json!({})), json!({}));
}

#[test]
fn the_log_is_json_without_rows_or_tokens_and_metrics_need_a_token() {
    let (shell, token) = (Shell::new(), "a-token-of-some-length");
    let path = shell.0.path().join("log");
    let script = format!(
        r#"PERCEPTD_LOG=perceptd=trace PERCEPTD_TOKENS='{token} admin' exec "$@" 2>{}"#,
        path.display()
    );
    let mut server = Server::launched(&["sh", "-c", &script, "sh"], &["--log-format", "json"]);
    assert_mentions(&server.http("GET /metrics", "\r\n"), &["401"]);
    server.token = Some(format!("{token}-but-wrong"));
    server.try_call("ListModels", json!({})).unwrap_err();
    server.token = Some(token.into());
    let model = server.model_with(
        json!([{"text": "secret", "label": "secret a"}, {"text": "other", "label": "secret b"}]),
    );
    server.train(&model, json!({}));
    let refusal =
        server.try_add(&model, json!([{"fields": {"secret": [true]}, "label": "a"}])).unwrap_err();
    assert_eq!(server.metric("models"), 1.0);
    server.terminate();

    let log = std::fs::read_to_string(path).unwrap();
    assert!(
        refusal.message().contains("secret") && !log.contains("secret") && !log.contains(token)
    );
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["model"] == model && line["state"] == "succeeded"));
    assert!(
        lines
            .iter()
            .any(|line| line["method"] == "ListModels" && line["code"] == "UNAUTHENTICATED")
    );
}

#[test]
fn a_health_watcher_is_told_of_a_shutdown_and_let_go() {
    use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};
    let mut server = Server::start();
    let mut health = tonic_health::pb::health_client::HealthClient::new(server.channel.clone());
    let watch = health.watch(tonic_health::pb::HealthCheckRequest::default());
    let mut changes = server.runtime.block_on(watch).unwrap().into_inner();
    let mut next = |server: &Server| {
        server.runtime.block_on(changes.message()).unwrap().map(|reply| reply.status())
    };
    assert_eq!(next(&server), Some(Serving));

    server.terminate();

    assert_eq!([next(&server), next(&server)], [Some(NotServing), None]);
}
