//! Reading and setting weights.

use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

#[test]
fn weights_are_named_and_every_plane_names_its_class() {
    let server = Server::start();
    let row = |label, job| json!({"values": [1], "text": "Free", "fields": {"x10": 1, "x2": 2, "job": job}, "label": label});
    let model = server.model_with([row("c", "clerk"), row("a", "nurse"), row("b", "nurse")]);
    server.train(&model, raw("PERCEPTRON", json!({"maxEpochs": 1})));

    let reply = server.call("GetWeights", json!({"model": model}));
    let chosen = server.call("GetWeights", json!({"model": model, "names": ["job = nurse"]}));

    assert_eq!(
        each(&reply["features"], "name"),
        json!(["values[0]", "x2", "x10", "job = clerk", "job = nurse", "word: free"])
    );
    assert_eq!(each(&reply["planes"], "label"), json!(["a", "b", "c"]));
    assert_eq!(chosen["planes"][1]["weights"], json!([reply["planes"][1]["weights"][4]]));
}

#[test]
fn weights_in_original_units_make_a_raw_model_that_scores_alike() {
    let server = Server::start();
    let complete = |mut row: Value| {
        row["fields"]["age"] = json!(40.0 + 10.0 * number(&row["values"][0]).powi(3));
        merged(row, json!({"text": null}))
    };
    let rows: Vec<_> = mixed(1, 200).into_iter().map(complete).collect();
    let (model, copy) = (server.model_with(rows.clone()), server.empty_model());
    server.train(&model, standard("ADALINE", json!({})));

    let read = server.call("GetWeights", json!({"model": model, "units": "UNITS_ORIGINAL"}));
    server.call("SetWeights", json!({"model": copy, "labels": read["labels"], "features": read["features"], "planes": read["planes"]}));

    let (theirs, ours) = (server.predict(&model, rows.clone()), server.predict(&copy, rows));
    assert_eq!(ours["labels"], theirs["labels"]);
    assert_close(&numbers(&ours["scores"]), &numbers(&theirs["scores"]), 1e-5);
}

#[test]
fn a_million_weights_survive_a_kill_and_are_read_with_a_default_client() {
    let mut server = Server::start();
    let (model, weights) = (server.empty_model(), Vec::from_iter((0..1_000_000).map(f64::from)));
    server.call("SetWeights", json!({"model": model, "planes": [{"weights": weights}]}));
    server.restart();

    let (mut read, mut request) = (
        Vec::new(),
        perceptd::proto::GetWeightsRequest { model: model.clone(), ..Default::default() },
    );
    let mut client =
        perceptd::proto::model_service_client::ModelServiceClient::new(server.channel.clone());
    while read.is_empty() || !request.page_token.is_empty() {
        let page =
            server.runtime.block_on(client.get_weights(request.clone())).unwrap().into_inner();
        read.extend_from_slice(&page.planes[0].weights);
        request.page_token = page.next_page_token;
        // Later pages stay on the first page's version.
        server.call("SetWeights", json!({"model": model, "planes": [{"weights": [1]}]}));
    }

    assert!(read == weights);
}

#[test]
fn a_few_weights_cannot_claim_a_huge_model() {
    let server = Server::start();
    let (labels, planes) =
        (Vec::from_iter((0..64).map(|label| label.to_string())), vec![json!({"weights": [1]}); 64]);
    let request = json!({"model": server.empty_model(), "labels": labels, "planes": planes, "features": [{"column": "v", "position": 1_000_000}]});

    assert_refused(
        server.try_call("SetWeights", request),
        Code::InvalidArgument,
        &["sparse column"],
    );
}

#[test]
fn unnamed_weights_follow_the_models_columns_and_the_labels_order() {
    let server = Server::start();
    let model = server.model_with([json!({"fields": {"b": 0, "a": 0}, "label": "x"})]);
    let planes = [[1, 0], [0, 1], [-1, -1]].map(|weights| json!({"weights": weights}));

    server.call("SetWeights", json!({"model": model, "labels": ["z", "x", "y"], "planes": planes}));

    let rows = [[2, 1], [1, 2], [-1, -1]].map(|[a, b]| json!({"fields": {"a": a, "b": b}}));
    assert_eq!(server.predict(&model, rows)["labels"], json!(["z", "x", "y"]));
}

#[test]
fn weights_that_do_not_fit_are_refused() {
    let server = Server::start();
    let model = server.model_with(and());
    let good = merged(example("gates/and-weights"), json!({"model": model}));
    let refusals = [
        (json!({"planes": []}), "no weights"),
        (json!({"planes": [{"weights": [1]}]}), "hold 2 numbers"),
        (json!({"planes": [{"weights": [1, "NaN"]}]}), "finite"),
        (json!({"planes": [{"weights": [1, 1]}, {"weights": [1, 1]}]}), "2 were sent, not 1"),
        (json!({"labels": ["0", "0"]}), "distinct"),
        (json!({"labels": []}), "classifies"),
        (json!({"features": [{"column": "a", "derived": true}, {"column": "b"}]}), "by hand"),
        (json!({"features": [{"column": "a"}, {"column": "a"}]}), "repeat"),
        (json!({"features": [{"column": "values"}, {"column": "a"}]}), "send a vector of width 2"),
    ];
    for (fault, phrase) in refusals {
        assert_refused(
            server.try_call("SetWeights", merged(good.clone(), fault)),
            Code::InvalidArgument,
            &[phrase],
        );
    }
    assert_eq!(server.model(&model).get("servingVersion"), None);
}

#[test]
fn a_curve_gives_the_scores_of_a_binned_number() {
    let server = Server::start();
    let model = server.model_with(uniform(1, 500, 1, |x, _| json!({"target": (3.0 * x[0]).sin()})));
    server.train(&model, standard("RIDGE", json!({"bins": 16})));

    let reply = server.call("GetCurves", json!({"model": model}));

    let rows =
        Value::from_iter(items(&reply["knots"]).iter().map(|knot| json!({"values": [knot]})));
    let bias = *server.weights(&model).last().unwrap();
    let scores =
        Vec::from_iter(numbers(&reply["curves"][0]["scores"]).iter().map(|score| score + bias));
    assert!(reply["input"] == "values[0]" && scores.len() > 16);
    assert_close(&scores, &numbers(&server.predict(&model, rows)["values"]), 1e-5);
}
