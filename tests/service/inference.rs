//! The Open Inference Protocol with typed contents, and what it refuses. Raw contents are checked
//! with Triton's own client.

use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::harness::*;

fn tensor(name: &str, datatype: &str, shape: Value, list: &str, elements: Value) -> Value {
    json!({"name": name, "datatype": datatype, "shape": shape, "contents": {list: elements}})
}

fn infer(server: &Server, model: &str, inputs: Value) -> Result<Value, Status> {
    server.try_call("ModelInfer", json!({"modelName": model, "inputs": inputs}))
}

/// y = a + 10b + 100c.
fn adder(server: &Server) -> String {
    let model = server.empty_model();
    let features = json!([{"column": "a"}, {"column": "b"}, {"column": "c"}]);
    server.call(
        "SetWeights",
        json!({"model": model, "features": features, "planes": [{"weights": [1, 10, 100]}]}),
    );
    model
}

#[test]
fn every_type_of_number_fills_the_columns_by_position_or_by_name() {
    let server = Server::start();
    let model = adder(&server);
    let values = |inputs| {
        numbers(&infer(&server, &model, inputs).unwrap()["outputs"][0]["contents"]["fp64Contents"])
    };

    for (datatype, list) in [
        ("FP32", "fp32Contents"),
        ("FP64", "fp64Contents"),
        ("INT8", "intContents"),
        ("INT64", "int64Contents"),
        ("UINT16", "uintContents"),
        ("UINT64", "uint64Contents"),
    ] {
        assert_eq!(
            values(json!([tensor("x", datatype, json!([2, 3]), list, json!([1, 2, 3, 4, 5, 6]))])),
            [321.0, 654.0]
        );
    }
    assert_eq!(
        values(json!([tensor(
            "x",
            "BOOL",
            json!([1, 3]),
            "boolContents",
            json!([true, false, true])
        )])),
        [101.0]
    );
    let named = [("c", json!([2])), ("a", json!([2, 1])), ("b", json!([2]))].into_iter().zip(1..);
    let named =
        named.map(|((name, shape), x)| tensor(name, "INT32", shape, "intContents", json!([x, 0])));
    assert_eq!(values(named.collect()), [132.0, 0.0]);
}

#[test]
fn a_tensor_that_does_not_fit_is_explained() {
    let server = Server::start();
    let model = adder(&server);
    let doubles =
        |name, shape, count| tensor(name, "FP64", shape, "fp64Contents", json!(vec![1; count]));

    for (inputs, phrase) in [
        (json!([]), "at least one"),
        (json!([doubles("x", json!([3]), 3)]), "send 3"),
        (json!([doubles("x", json!([1, 2]), 2)]), r#""a", "b", "c""#),
        (json!([doubles("x", json!([2, 3]), 5)]), "5 elements"),
        (json!([doubles("x", json!([-1, 3]), 3)]), "shape"),
        (json!([doubles("x", json!([1u64 << 40, 0]), 0)]), "shape"),
        (json!([doubles("x", json!([1u64 << 62, 4]), 0)]), "shape"),
        (json!([doubles("a", json!([2]), 2), doubles("b", json!([3]), 3)]), "same rows"),
        (json!([doubles("a", json!([1]), 1), doubles("b", json!([1]), 1)]), r#""c""#),
        (json!([tensor("x", "FP16", json!([1]), "intContents", json!([1]))]), "FP16"),
        (json!([tensor("a", "BYTES", json!([1]), "bytesContents", json!(["/w=="]))]), "UTF-8"),
    ] {
        assert_refused(infer(&server, &model, inputs), Code::InvalidArgument, &[phrase]);
    }
    let cut_short = json!({"modelName": model, "inputs": [{"name": "x", "datatype": "BYTES", "shape": [1]}], "rawInputContents": ["/////w=="]});
    assert_refused(
        server.try_call("ModelInfer", cut_short),
        Code::InvalidArgument,
        &["within an element"],
    );
}

#[test]
fn a_model_is_ready_once_it_has_that_version() {
    let server = Server::start();
    let (model, empty) = (adder(&server), server.empty_model());
    let is_ready = |name: &str, version: &str| {
        server.call("ModelReady", json!({"name": name, "version": version}))["ready"] == true
    };

    assert!(is_ready(&model, "") && is_ready(&model, "1"));
    assert!(
        ![(&model[..], "2"), (&model, "v1"), (&empty, ""), ("absent", "")]
            .iter()
            .any(|(name, version)| is_ready(name, version))
    );
}

#[test]
fn unseen_and_wild_values_are_told_of_in_the_parameters() {
    let server = Server::start();
    let model = server.model_with(uniform(1, 50, 1, |x, _| json!({"target": x[0]})));
    server.train(&model, json!({}));

    let inputs = json!([tensor("x", "FP64", json!([2, 1]), "fp64Contents", json!([0, 99]))]);
    let parameters = infer(&server, &model, inputs).unwrap()["parameters"].take();

    assert_mentions(&parameters["out_of_range"].to_string(), &["values", "99", "row 2"]);
    assert_eq!(parameters.get("unseen"), None);
}
