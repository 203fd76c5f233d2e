"""Training on a cluster of two real executors."""

import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors

import perceptd
from cluster import cluster
from conftest import BINARY
from perceptd.spark import fit
from perceptd.spark.partitions import Partition


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with cluster(BINARY, local_dir=str(tmp_path_factory.mktemp("spark"))) as session:
        yield session


def people(rows, seed):
    random = np.random.default_rng(seed)
    age, job = random.normal(40, 10, rows), random.integers(0, 3, rows)
    label = np.array(["a", "b", "c"])[np.digitize(age + 10 * job, [45, 55])]
    jobs = np.array(["clerk", "nurse", "pilot"])[job]
    return pd.DataFrame({"age": age, "job": jobs, "label": label})


def leftovers(spark):
    """The temporary servers that are running, and their folders."""
    commands = []
    for process in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            commands.append(process.read_bytes())
        except OSError:
            continue
    running = [line for line in commands if line.startswith(f"{BINARY}\0serve\0--temp".encode())]
    folders = Path(spark.conf.get("spark.local.dir")).rglob("perceptd-*")
    return [*running, *folders, *Path(tempfile.gettempdir()).glob("perceptd-" + "[0-9a-f]" * 16)]


def test_the_order_and_partitions_of_the_input_do_not_matter(spark, client):
    rows, test = people(3000, 0), people(1000, 1)
    rows.loc[0, "label"] = "rare"
    sorted_ = spark.createDataFrame(rows.sort_values("label")).repartitionByRange(6, "label")
    options = {"server": client, "partitions": 4, "max_rounds": 4, "sample_rows": 100}

    result = fit(spark.createDataFrame(rows), model="a", algorithm="perceptron", **options)
    fit(sorted_.union(sorted_.where("rand() < 0")), model="b", algorithm="perceptron", **options)

    assert client.export("a") == client.export("b")
    assert client.model("a").serving.labels == ["a", "b", "c", "rare"]
    assert client.evaluate("a", test[["age", "job"]], test.label).accuracy > 0.85
    assert client.predict("a", test[["age", "job"]]).probabilities.size == 1000
    assert 2800 < result.rows < 3000 and len(result.losses) == 4
    assert leftovers(spark) == []


def test_regression_on_spark_vectors_with_more_partitions_than_rows(spark, client):
    points = [(a, b) for a in range(3) for b in range(2)]
    vectors = [Vectors.sparse(2, {0: a}) if b == 0 else Vectors.dense(a, b) for a, b in points]
    rows = [(vector, 2 * a - b + 0.5, 1.0) for vector, (a, b) in zip(vectors, points, strict=True)]
    frame = spark.createDataFrame([*rows, (vectors[0], 99.5, 0.0)], ["features", "y", "w"])

    fit(frame, model="m", label="y", weight="w", server=client, partitions=8, max_rounds=12, l2=0)

    assert client.predict("m", [[0, 1], [2, 0]]).values == pytest.approx([-0.5, 4.5], abs=0.3)


def test_few_distinct_rows_give_their_true_rates(spark, client):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.choice(["p", "q"], (8000, 2)), columns=["a.b", "c"])
    chances = np.where(rows["a.b"] == rows.c, 0.8, 0.1)
    frame = spark.createDataFrame(rows.assign(label=random.random(8000) < chances))

    fit(frame, model="m", server=client, partitions=4, max_rounds=4)

    assert client.predict("m", rows).probabilities == pytest.approx(chances, abs=0.1)


@pytest.mark.parametrize("victim", [b"CoarseGrainedExecutorBackend", b"--temporary"])
def test_a_kill_in_mid_round_changes_nothing(spark, client, monkeypatch, tmp_path, victim):
    frame, mark = spark.createDataFrame(people(2000, 0)), tmp_path / "killed"
    options = {"server": client, "algorithm": "sgd", "partitions": 4, "max_rounds": 3}
    fit(frame, model="calm", **options)

    def train_and_kill(partition, start, settings):
        trained = type(partition).train(partition, start, settings)
        if (partition.number, settings["seed"]) == (1, 2) and not mark.exists():
            line = [os.getpid()]
            while line[-1] > 1:
                status = Path(f"/proc/{line[-1]}/stat").read_text()
                line.append(int(status.rpartition(")")[2].split()[1]))
            folder = str(partition.sidecars.folder()).encode()
            for process in Path("/proc").glob("[0-9]*"):
                command = (process / "cmdline").read_bytes() if process.exists() else b""
                if victim in command and (int(process.name) in line or folder in command):
                    mark.touch()
                    os.kill(int(process.name), signal.SIGKILL)
        return trained

    monkeypatch.setattr(Partition, "train", train_and_kill)
    fit(frame, model="struck", **options)

    assert mark.exists() and client.export("struck") == client.export("calm")
    assert leftovers(spark) == []


def test_bad_rows_and_settings_get_a_short_error_and_leave_nothing(spark, client):
    frame = spark.createDataFrame([(1.0, "a"), (2.0, None), (3.0, "b")], ["x", "label"])
    options = {"model": "m", "server": client, "partitions": 2}

    with pytest.raises(perceptd.InvalidInput, match=r"^label: is missing"):
        fit(frame, **options)
    with pytest.raises(ValueError, match="no rows"):
        fit(frame.where("x > 9"), **options)
    with pytest.raises(ValueError, match="one column 'y'"):
        fit(frame, label="y", **options)
    with pytest.raises(perceptd.InvalidInput, match="sgd, perceptron"):
        fit(frame, algorithm="svm", **options)
    with pytest.raises(TypeError, match="column 'bytes' is binary"):
        fit(frame.selectExpr("*", "X'00' as bytes"), **options)

    client.learn("words", pd.DataFrame({"x": ["one"]}), ["a"])
    with pytest.raises(ValueError, match="'x' does not fit"):
        fit(frame.dropna(), **options | {"model": "words"})

    assert client.model("m") is None and leftovers(spark) == []


def test_conditions_find_columns_that_act_together(spark, client):
    x = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (8000, 3)), columns=["a", "b", "c"])
    labels = np.where(x.a * x.b > 0, "same", "other")
    frame = spark.createDataFrame(x.assign(label=labels)[:6000])

    fit(frame, model="m", server=client, partitions=2, max_rounds=3)

    assert client.model("m").serving.spec.conditions > 0
    assert client.evaluate("m", x[6000:], labels[6000:]).accuracy > 0.97


def test_dates_give_a_calendar(spark, client):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=700).date})
    labels = np.where(pd.to_datetime(days.day).dt.weekday > 4, "shut", "open")
    frame = spark.createDataFrame(days.assign(label=labels))

    fit(frame, model="m", server=client, partitions=2, max_rounds=5)

    assert client.evaluate("m", days, labels).accuracy == 1
