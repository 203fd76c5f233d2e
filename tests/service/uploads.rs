//! Uploads are all or nothing, and bad rows are named.

use perceptd::proto as pb;
use serde_json::json;
use tonic::Code;
use tonic_types::StatusExt;

use crate::harness::*;

#[test]
fn a_stream_without_commit_or_cancelled_midway_stores_nothing() {
    let server = Server::start();
    let (model, rows) = (server.empty_model(), separable(1, 100, 2));
    let first_half = json!({"model": model, "requestId": "r", "rows": rows[..50]});

    assert_refused(
        server.try_call("AddSamples", first_half.clone()),
        Code::Aborted,
        &["commit", "nothing was stored"],
    );
    let (messages, call) = server.begin("AddSamples");
    messages.send(first_half.clone()).unwrap();
    assert_eq!(server.model(&model)["rows"], 0);
    call.abort();
    server
        .try_stream(
            "AddSamples",
            vec![first_half, json!({"rows": rows[50..]}), json!({"commit": true})],
        )
        .unwrap();

    assert_eq!(server.model(&model)["rows"], 100);
}

#[test]
fn a_bad_row_is_named_with_its_column_and_nothing_is_stored() {
    let server = Server::start();
    let model = server.empty_model();
    let good = json!({"values": [1, 2], "fields": {"age": 3}, "label": "1"});
    let refusals = [
        (
            json!({"values": [1, 2, 3]}),
            "column \"values\": is a vector of width 3; send a vector of width 2",
        ),
        (json!({"values": [1, "Infinity"]}), "column \"values\": holds inf"),
        (json!({"fields": {"age": 1e200}}), "column \"age\": holds 1e200"),
        (json!({"fields": {"age": "old"}}), "column \"age\": is a string; send a number"),
        (json!({"fields": {"tags": ["a"]}}), "column \"tags\": is a list"),
        (json!({"fields": {"values": [1, 2]}}), "column \"values\": is given twice"),
        (
            json!({"sparse": {"indices": [1, 2], "values": [1]}}),
            "column \"sparse\": has 2 indices but 1 values",
        ),
        (json!({"sparse": {"indices": [1], "values": ["NaN"]}}), "column \"sparse\": is missing"),
        (json!({"label": null}), "label: is missing"),
        (json!({"label": "1.0"}), "label \"1.0\": is the same number as the label \"1\""),
        (json!({"target": 1}), "target: labels and targets are mixed"),
        (json!({"weight": -1}), "weight: is -1"),
    ];
    for (fault, phrase) in refusals {
        let messages = vec![
            json!({"model": model, "rows": [good, good]}),
            json!({"rows": [good, merged(good.clone(), fault)], "commit": true}),
        ];

        let reply = server.try_stream("AddSamples", messages);

        let details = reply.as_ref().unwrap_err().get_details_bad_request().unwrap();
        assert!(details.field_violations[0].field.starts_with("rows[3]."));
        assert_refused(reply, Code::InvalidArgument, &[&format!("row 4, {phrase}")]);
    }
    assert_eq!(server.model(&model)["rows"], 0);
}

#[test]
fn a_malformed_stream_is_refused() {
    let server = Server::start();
    let model = server.empty_model();
    let first = json!({"model": model, "rows": and()});
    let refusals = [
        (vec![], "no message"),
        (vec![json!({"model": model, "commit": true})], "there are none"),
        (vec![json!({"model": model, "rows": [{"label": "a"}], "commit": true})], "no columns"),
        (vec![first.clone(), json!({"model": "other", "commit": true})], "changes to \"other\""),
        (
            vec![merged(first.clone(), json!({"commit": true})), first.clone()],
            "followed by another",
        ),
        (vec![merged(first, json!({"columns": {}}))], "beside `rows`"),
    ];
    for (messages, phrase) in refusals {
        assert_refused(server.try_stream("AddSamples", messages), Code::InvalidArgument, &[phrase]);
    }
}

#[test]
fn malformed_bulk_columns_are_refused() {
    use pb::column::Values;
    let server = Server::start();
    let model = server.empty_model();
    let sparse = |offsets: &[u32]| {
        let indices = Some(pb::sparse_vectors::Indices::IndicesU32(packed(&[1u32, 2])));
        Values::Sparse(pb::SparseVectors {
            offsets: packed(offsets),
            indices,
            values: doubles(&[1.0, 2.0]),
        })
    };
    let refusals = [
        (Values::Numbers(doubles(&[1.0]).unwrap()), "has 1 values where row_count calls for 2"),
        (
            Values::Numbers(pb::Numbers {
                encoding: Some(pb::numbers::Encoding::F32(packed(&[0u8; 7]))),
            }),
            "7 bytes",
        ),
        (Values::Vectors(pb::Vectors { width: 0, numbers: None }), "at least 1"),
        (
            Values::Strings(pb::Strings { values: vec!["a".into()], codes: packed(&[0u32, 1]) }),
            "the code 1",
        ),
        (sparse(&[0, 3, 2]), "offsets must rise"),
        (sparse(&[]), "offsets must rise"),
        (sparse(&[0, 2]), "offsets has 2 values"),
    ];
    for (values, phrase) in refusals {
        let columns = vec![pb::Column { name: "x".into(), values: Some(values) }];
        let columns = bulk(&pb::Columns {
            row_count: 2,
            columns,
            targets: doubles(&[1.0, 2.0]),
            ..Default::default()
        });
        let reply = server
            .try_call("AddSamples", json!({"model": model, "columns": columns, "commit": true}));
        assert_refused(reply, Code::InvalidArgument, &["column \"x\"", phrase]);
    }
}

#[test]
fn the_schema_grows_with_uploads_and_shrinks_when_they_are_deleted() {
    let server = Server::start();
    let model = server.model_with(and());
    let row = |age| json!({"values": [1, 1], "fields": {"age": age}, "label": "2"});
    let second =
        server.try_add(&model, [row(json!(31)), row(json!(null))]).unwrap()["upload"].take();
    assert_eq!(second["missing"], json!([{"column": "age", "values": 1}]));
    assert_eq!(each(&server.model(&model)["columns"], "name"), json!(["age", "values"]));
    server.train(&model, json!({}));
    assert_mentions(
        server.run(&model, raw("PERCEPTRON", json!({}))).message(),
        &["row 1, column \"age\": is missing"],
    );
    assert_refused(
        server.try_add(&model, [row(json!("old"))]),
        Code::InvalidArgument,
        &["send a number"],
    );

    server.call("DeleteUpload", json!({"model": model, "id": 2}));

    assert_eq!(
        server.model(&model)["labels"],
        json!([{"label": "0", "rows": 3}, {"label": "1", "rows": 1}])
    );
    server.try_add(&model, [row(json!("old"))]).unwrap();
    let first = server.call("ListUploads", json!({"model": model, "pageSize": 1}));
    let rest =
        server.call("ListUploads", json!({"model": model, "pageToken": first["nextPageToken"]}));
    assert_eq!(
        (each(&first["uploads"], "id"), each(&rest["uploads"], "id")),
        (json!([1]), json!([3]))
    );
}

#[test]
fn uploads_at_the_same_time_are_all_kept() {
    let server = Server::start();
    let model = server.empty_model();

    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..5).for_each(|_| drop(server.try_add(&model, and()).unwrap())));
        }
    });

    assert_eq!(server.train(&model, json!({})).job["rows"], 160);
}

#[test]
fn sparse_indices_are_names_in_any_order_and_repeats_add_up() {
    let server = Server::start();
    let learned = |indices, values| {
        let other = json!({"fields": {"sparse": {"indices": [u64::MAX.to_string()], "values": [1]}}, "label": "b"});
        let model = server.model_with([
            json!({"sparse": {"indices": indices, "values": values}, "label": "a"}),
            other,
        ]);
        server.train(&model, raw("ADALINE", json!({})));
        server.call("GetWeights", json!({"model": model}))
    };

    let repeated = learned(json!([7, 2, 7]), json!([1, 1, 1]));

    assert_eq!(repeated, learned(json!([2, 7]), json!([1, 2])));
    assert_eq!(each(&repeated["features"], "index"), json!([2, 7, u64::MAX]));
}
