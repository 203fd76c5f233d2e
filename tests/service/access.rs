//! Tokens, TLS and gzip.

use perceptd::proto::{self as pb, model_service_client::ModelServiceClient};
use serde_json::{Value, json};
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::harness::*;

const TOKENS: &str = "\u{feff}# Three rights, and one team.\r
predict-0123456789 predict\r
teach-0123456789ab   teach\r
\r
admin-0123456789ab admin\r
team-0123456789abc admin team/\r
";

fn guarded(shell: &Shell, more: &[&str]) -> Server {
    shell.write("tokens", TOKENS);
    let path = shell.0.path().join("tokens");
    Server::with_flags(&[&["--tokens-file", path.to_str().unwrap()], more].concat())
}

fn token(name: &str) -> Option<String> {
    TOKENS.split_whitespace().find(|word| word.starts_with(&format!("{name}-"))).map(Into::into)
}

#[test]
fn every_call_refuses_a_missing_wrong_weak_or_out_of_scope_token() {
    let mut server = guarded(&Shell::new(), &[]);
    server.token = token("admin");
    let model = server.model_with(and());
    let job = server.train(&model, json!({})).job["id"].take();
    let for_predicting = [
        "Predict",
        "PredictStream",
        "Evaluate",
        "GetModel",
        "ListModels",
        "GetVersion",
        "ServerMetadata",
        "ModelReady",
        "ModelMetadata",
        "ModelInfer",
    ];
    let methods: Vec<_> =
        POOL.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect();
    assert!(methods.len() > 25);

    for method in methods {
        let (rpc, has) = (method.name(), |field| method.input().get_field_by_name(field).is_some());
        let request = match rpc {
            "PredictStream" => json!({"request": {"model": model}}),
            "ServerLive" | "ServerReady" => {
                server.token = None;
                server.call(rpc, json!({}));
                continue;
            }
            "ListModels" | "Backup" | "ServerMetadata" => json!({}),
            "ModelInfer" => json!({"modelName": model}),
            _ if rpc.ends_with("Job") && has("id") => json!({"id": job}),
            _ if has("name") => json!({"name": model}),
            _ => json!({"model": model}),
        };
        let mut code = |token| {
            server.token = token;
            server.try_call(rpc, request.clone()).err().map(|status| status.code())
        };
        for wrong in [
            None,
            Some(String::new()),
            Some("admin-0123456789a".into()),
            Some("admin-0123456789aB".into()),
        ] {
            assert_eq!(code(wrong), Some(Code::Unauthenticated), "{rpc}");
        }
        let may_teach = for_predicting.contains(&rpc) || ["Learn", "AddSamples"].contains(&rpc);
        for (name, is_allowed) in [
            ("predict", for_predicting.contains(&rpc)),
            ("teach", may_teach),
            ("team", ["ListModels", "ServerMetadata"].contains(&rpc)),
        ] {
            assert_eq!(
                code(token(name)) == Some(Code::PermissionDenied),
                !is_allowed,
                "{rpc} as {name}"
            );
        }
    }
}

#[test]
fn a_scoped_token_sees_only_its_own_models_and_health_needs_none() {
    let mut server = guarded(&Shell::new(), &[]);
    server.token = token("admin");
    for name in ["a", "team/", "team/b", "team0"] {
        server.call("CreateModel", json!({"name": name}));
    }
    server.token = token("team");
    server.learn("team/b", and());

    assert_eq!(
        each(&server.call("ListModels", json!({}))["models"], "name"),
        json!(["team/", "team/b"])
    );
    assert_refused(
        server.try_call("WatchJob", json!({"model": "a"})),
        Code::PermissionDenied,
        &["\"team/\""],
    );
    let switching =
        ["team/b", "a"].map(|model| json!({"request": {"model": model, "rows": and()}}));
    let replies: Vec<Result<Value, _>> =
        server.open("PredictStream", futures_util::stream::iter(switching)).collect();
    assert_eq!(replies.last().unwrap().as_ref().unwrap_err().code(), Code::PermissionDenied);
    let mut health = HealthClient::new(server.channel.clone());
    server.runtime.block_on(health.check(HealthCheckRequest::default())).unwrap();
}

#[test]
fn another_address_than_loopback_needs_tokens_and_tls_and_a_bad_file_is_never_echoed() {
    let shell = Shell::new();
    shell.write("tokens", "a-secret-of-some-length root\n");

    shell.fails("serve --listen 0.0.0.0:0", &["tokens", "loopback"]);
    shell.write("sound", TOKENS);
    shell.fails("serve --listen 0.0.0.0:0 --tokens-file sound", &["--tls-cert", "--plaintext"]);
    let output = shell.command("serve --listen 127.0.0.1:0 --tokens-file tokens").output().unwrap();

    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.contains("line 1") && !message.contains("a-secret") && !output.status.success()
    );
    assert!(!shell.0.path().join("perceptd-data").exists());
}

#[test]
fn commands_use_tls_and_a_token_and_the_owners_socket_needs_neither() {
    let shell = Shell::new();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    shell.write("cert.pem", issued.cert.pem());
    shell.write("key.pem", issued.signing_key.serialize_pem());
    let path = |name| shell.0.path().join(name).display().to_string();
    let server = guarded(&shell, &["--tls-cert", &path("cert.pem"), "--tls-key", &path("key.pem")]);
    let list = format!("models list --server {}", server.address);
    let succeeds = |line: &str| {
        shell
            .command(line)
            .env("PERCEPTD_TOKEN", token("predict").unwrap())
            .output()
            .unwrap()
            .status
            .success()
    };

    assert!(succeeds(&format!("{list} --ca-cert cert.pem")));
    assert!(!succeeds(&list) && !succeeds(&list.replace("127", "https://127")));
    shell.fails(&format!("{list} --ca-cert cert.pem"), &["valid token"]);
    shell.run(&format!("models list --data-dir {}", server.data_dir().display()));
}

#[test]
fn a_token_goes_in_the_clear_only_to_loopback_or_after_http() {
    let (shell, secret) = (Shell::new(), token("admin").unwrap());
    let server = guarded(&shell, &[]);
    // The same server, by a name that is not known for loopback.
    let elsewhere = server.address.replace("127.0.0.1", "127.1");

    let succeeds = |address: &str| {
        let mut command = shell.command(&format!("models list --server {address}"));
        command.env("PERCEPTD_TOKEN", &secret).output().unwrap().status.success()
    };

    assert!(succeeds(&server.address) && succeeds(&format!("http://{elsewhere}")));
    assert!(!succeeds(&elsewhere));
}

#[test]
fn a_request_may_be_gzipped() {
    let server = Server::start();
    let mut client = ModelServiceClient::new(server.channel.clone())
        .send_compressed(tonic::codec::CompressionEncoding::Gzip);

    server
        .runtime
        .block_on(
            client.create_model(pb::CreateModelRequest {
                name: "small".into(),
                ..Default::default()
            }),
        )
        .unwrap();

    assert_eq!(server.model("small")["name"], "small");
}
