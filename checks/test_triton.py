"""Triton's own client, against the Open Inference Protocol."""

import numpy as np
import pandas as pd
import pytest
import tritonclient.grpc as triton
from scipy import sparse
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((200, 3)).astype(np.float32)
TEXTS = RANDOM.choice(["free prize", "see you at lunch", "無料の賞品", ""], 200).astype(object)
Y = np.where((X[:, 0] > 0) & (TEXTS != "see you at lunch"), "迷惑", "ham")


@pytest.fixture
def peer(server):
    with triton.InferenceServerClient(server.address) as peer:
        yield peer


def infer(peer, model, tensors, outputs=(), **options):
    inputs = [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array
        )
        for name, array in tensors.items()
    ]
    return peer.infer(
        model, inputs, outputs=list(map(triton.InferRequestedOutput, outputs)), **options
    )


def described(tensors):
    return [(tensor.name, tensor.datatype, list(tensor.shape)) for tensor in tensors]


TABLE = pd.DataFrame({"size": X[:, 0], "note": TEXTS, "count": np.arange(200) % 7})
CASES = {
    "numeric": (X, {"input__0": X}, [("values", "FP64", [-1, 3])]),
    "text": (TEXTS, {"text": TEXTS.reshape(-1, 1)}, [("text", "BYTES", [-1])]),
    "mixed": (
        TABLE,
        {name: TABLE[name].to_numpy() for name in ("count", "note", "size")},
        [("size", "FP64", [-1]), ("note", "BYTES", [-1]), ("count", "FP64", [-1])],
    ),
    "by position": (
        pd.DataFrame(X, columns=["z", "a", "m"]),
        {"x": X.astype(np.float64)},
        [(name, "FP64", [-1]) for name in "zam"],
    ),
    "sparse": (sparse.csr_array(X * (X > 0)), {"x": X * (X > 0)}, [("sparse", "FP64", [-1, -1])]),
}


@pytest.mark.parametrize("case", CASES)
def test_metadata_and_answers_equal_to_predict_s(client, peer, case):
    x, tensors, inputs = CASES[case]
    client.train("m", x, Y)
    expected = client.predict("m", x, all_classes=True)

    metadata, result = peer.get_model_metadata("m"), infer(peer, "m", tensors, request_id="7")

    assert peer.is_model_ready("m") and described(metadata.inputs) == inputs
    assert described(metadata.outputs)[::3] == [
        ("label", "BYTES", [-1]),
        ("probabilities", "FP64", [-1, 2]),
    ]
    assert (result.get_response().id, result.get_response().model_version) == ("7", "1")
    assert [label.decode() for label in result.as_numpy("label")] == list(expected.labels)
    assert (result.as_numpy("score") == expected.scores).all()
    assert (result.as_numpy("probability") == expected.probabilities).all()
    every = infer(peer, "m", tensors, ["predict_proba"]).as_numpy("predict_proba")
    assert (every == expected.class_probabilities).all()


def test_the_server_and_each_version_of_a_regression(client, peer):
    assert peer.is_server_live() and peer.is_server_ready() and not peer.is_model_ready("m")
    assert peer.get_server_metadata().name == "perceptd"
    for l2 in (1, 1000):
        client.train("m", X, X[:, 1], algorithm="ridge", l2=l2)

    assert list(peer.get_model_metadata("m").versions) == ["1", "2"]
    for version in (1, 2):
        values = infer(peer, "m", {"x": X}, model_version=str(version)).as_numpy("value")
        assert (values == client.predict("m", X, version=version).values).all()
    with pytest.raises(InferenceServerException, match="width 3"):
        infer(peer, "m", {"x": X[:, :2]})


@pytest.mark.parametrize("teach", ["train", "learn"])
def test_columns_by_position_keep_the_order_that_they_were_taught_in(client, peer, teach):
    table = pd.DataFrame(X, columns=["z", "a", "m"])
    getattr(client, teach)("m", table, Y)
    expected = client.predict("m", table).scores
    if teach == "train":
        client.upload("m", table[["m", "a", "z"]], Y)

    assert (infer(peer, "m", {"x": X}).as_numpy("score") == expected).all()
    with pytest.raises(InferenceServerException, match="absent"):
        infer(peer, "m", {"z": X[:3, 0]})


def test_retraining_on_moved_columns_does_not_move_them_for_callers(client, peer):
    rows = pd.DataFrame({"b": [0.0, 1.0], "a": [1.0, 0.0]})
    for columns in (["b", "a"], ["a", "b"]):
        client.train("m", rows[columns], ["no", "yes"])
        assert [tensor.name for tensor in peer.get_model_metadata("m").inputs] == ["b", "a"]


def test_parameters_that_would_change_the_meaning_are_refused(client, peer):
    client.learn("m", ["red", "blue"], ["no", "yes"])
    words = triton.InferInput("text", [1], "BYTES").set_data_from_numpy(np.array(['"red"'], object))
    assert peer.infer("m", [words]).get_response().model_version == ""

    with pytest.raises(triton.InferenceServerException, match="class_count"):
        peer.infer("m", [words], outputs=[triton.InferRequestedOutput("score", class_count=1)])
    words._get_tensor().parameters["content_type"].string_param = "pd_json"
    with pytest.raises(triton.InferenceServerException, match="pd_json"):
        peer.infer("m", [words])
