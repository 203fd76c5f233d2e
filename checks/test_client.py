"""perceptd.Client."""

import threading
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import perceptd
from conftest import Server

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3000, 8))
Y = np.where(X[:, 0] > X[:, 1], "up", "down")
RAW = {"algorithm": "perceptron", "features": "raw", "max_epochs": 3}


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(perceptd.table, "CHUNK_BYTES", 10_000)


def weights(client, model):
    return list(client.call("GetWeights", model=model).planes[0].weights)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.csr_array,
        sparse.coo_matrix,
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.int16),
        lambda x: pd.DataFrame(x).astype("Int64"),
        lambda x: pd.DataFrame(x, index=np.arange(len(x))[::-1]).astype(object),
    ],
)
def test_every_form_of_the_same_numbers_learns_the_same(client, small_chunks, form):
    x = np.round(4 * X)
    client.train("plain", x, Y, **RAW)
    client.train("other", form(x), Y, **RAW)

    assert weights(client, "other") == weights(client, "plain")
    assert np.allclose(
        client.predict("other", form(x)).scores, client.predict("plain", x).scores, atol=1e-3
    )


def test_a_table_with_gaps_is_matched_by_name(client):
    job = pd.Series(RANDOM.choice(["clerk", "大工", None], 400), dtype="category")
    table = pd.DataFrame({"age": pd.array([*range(399), None], "Int64"), "job": job})
    table["note"] = np.where(table.index % 2, "paid in full", None)
    y = (table.job == "大工").to_numpy()
    client.train("m", table, y)

    assert client.evaluate("m", table[["note", "job", "age"]], y).accuracy == 1
    blank = pd.DataFrame({"age": [None], "job": ["大工"], "note": [np.nan]})
    assert list(client.predict("m", blank).labels) == ["True"]


def test_texts_give_labels_and_every_class_s_probability(client):
    texts, labels = ["red apple", "green pear", "青い ぶどう"] * 30, [3, 1.0, 2] * 30
    client.train("m", texts, labels, algorithm="logistic")

    prediction = client.predict("m", texts * 2, all_classes=True)

    assert list(prediction.labels[:3]) == ["3", "1", "2"]
    assert prediction.classes == ["1", "2", "3"]
    assert list(prediction.class_probabilities.argmax(axis=1)[:3]) == [2, 0, 1]
    assert np.allclose(prediction.class_probabilities.max(axis=1), prediction.probabilities)
    assert len(client.predict("m", []).labels) == 0


def test_fractions_are_amounts_and_many_whole_numbers_need_a_task(client):
    client.train("fractions", X, 3 * X[:, 0], algorithm="ridge", l2=1e-6)
    assert np.allclose(client.predict("fractions", X).values, 3 * X[:, 0], atol=1e-2)

    with pytest.raises(ValueError, match="task="):
        client.train("whole", X, np.arange(len(X)))
    assert client.model("whole") is None


def test_an_error_names_its_row_among_all_and_stores_nothing(client, small_chunks):
    bad = X.copy()
    bad[2500, 3] = np.inf
    client.train("m", X, Y, **RAW)

    for call in (lambda: client.upload("m", bad, Y), lambda: client.predict("m", bad)):
        with pytest.raises(perceptd.InvalidInput, match="row 2501,"):
            call()
    with pytest.raises(perceptd.InvalidInput, match="margin"):
        client.train("m", X, Y, margin=1)
    with pytest.raises(ValueError, match="choose from"):
        client.train("m", X, Y, algorithm="forest")
    with pytest.raises(TypeError, match="complex"):
        client.upload("m", pd.DataFrame({"wave": [1j]}), ["up"])
    assert client.model("m").rows == len(X)


def test_a_job_that_diverges_raises(client):
    with pytest.raises(perceptd.JobFailed, match="learning_rate") as failure:
        client.train("m", X, Y, algorithm="adaline", learning_rate=10)
    assert failure.value.code == "DIVERGED"


@pytest.mark.parametrize("call", ["upload", "learn"])
def test_a_restart_in_mid_call_loses_and_doubles_nothing(server, client, small_chunks, call):
    x, y = np.tile(X, (40, 1)), np.tile(Y, 40)
    samples = server.folder / "perceptd-data/samples"
    results = []
    caller = threading.Thread(target=lambda: results.append(getattr(client, call)("m", x, y)))
    caller.start()
    while not any(samples.iterdir()):
        pass
    server.kill()
    assert not results
    time.sleep(0.2)
    server.start()
    caller.join()

    model = client.model("m")
    assert results and model.rows + model.learned_samples == len(x)


def test_a_wrong_address_or_token_fails_at_once(tmp_path, monkeypatch):
    server = Server(tmp_path, PERCEPTD_TOKENS="a-token-of-some-length admin")
    try:
        with pytest.raises(perceptd.PerceptdError, match="valid token"):
            perceptd.Client(server.address).model("m")
        monkeypatch.setenv("PERCEPTD_TOKEN", "a-token-of-some-length")
        assert perceptd.Client(server.address).model("m") is None
    finally:
        server.kill()
    with pytest.raises(perceptd.PerceptdError, match="cannot reach"):
        perceptd.Client(server.address, patience=1e9).model("m")


def test_long_work_shows_a_bar(server, capsys):
    with perceptd.Client(server.address, progress=True) as client:
        client.upload("m", X, RANDOM.integers(0, 2, len(X)))
        cancel = lambda: client.call("CancelJob", id=client.call("GetJob", model="m").job.id)  # noqa: E731
        threading.Timer(2.5, cancel).start()
        with pytest.raises(perceptd.JobFailed, match="cancelled"):
            client.train("m", algorithm="perceptron", max_epochs=10**9)

    assert "training: 00:0" in capsys.readouterr().err


def test_training_again_on_the_same_rows_stores_nothing_new(client):
    for y in (Y, Y, Y[::-1]):
        client.train("m", X, y, **RAW)
    assert client.model("m").rows == 2 * len(X)


def test_a_column_keeps_its_kind_whatever_one_batch_holds(client):
    rows = [[1, 0.5], ["4+", 1.5], [None, 2.5]] * 10
    for model, form in (("list", list), ("frame", pd.DataFrame)):
        client.train(model, form(rows), ["a", "b", "c"] * 10)
        assert [client.predict(model, form([row])).labels[0] for row in rows[:3]] == ["a", "b", "c"]
