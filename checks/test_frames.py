"""Data frames and Parquet files give what the same values would give in a CSV file."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import perceptd
from perceptd.estimators import Classifier

RANDOM = np.random.default_rng(0)
ROWS = 3000
A, B = RANDOM.standard_normal((2, ROWS))
LABELS = np.where(A > 0, "up", "down")
DAYS = [datetime.date(2022, 1, 1) + datetime.timedelta(n // 5) for n in range(ROWS)]
DECIMAL = pd.ArrowDtype(pa.decimal128(6, 2))


def roles(client, model):
    """Each column's kind and role, as numbers."""
    return {c.name: (c.kind, c.role) for c in client.model(model).serving.columns}


NUMBER, CATEGORY, DATE = (1, 0), (2, 1), (2, 4)


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(server, client, frame):
    x, swapped = frame({"a": A, "b": B}), frame({"b": B, "a": A})
    client.upload("m", x, LABELS)
    client.train("m")

    assert (client.predict("m", swapped).labels == LABELS).mean() > 0.98
    assert Classifier(server.address).fit(x, LABELS).score(swapped, LABELS) > 0.98


@pytest.mark.parametrize("frame", [lambda x: x, pa.Table.from_pandas])
def test_dates_and_decimals_keep_their_meaning_and_an_index_is_left_out(client, frame):
    times = pd.to_datetime(DAYS)
    x = pd.DataFrame(
        {
            "amount": pd.array([Decimal(f"{a:.2f}") for a in A], DECIMAL),
            "day": DAYS,
            "time": times,
            "local": times.tz_localize("Asia/Tokyo"),
        },
        index=RANDOM.permutation(ROWS),
    )
    client.upload("m", frame(x), LABELS)
    client.train("m")

    assert roles(client, "m") == {"amount": NUMBER, "day": DATE, "time": DATE, "local": DATE}


def test_a_period_is_a_date(client):
    client.upload("m", pd.DataFrame({"a": A, "month": pd.PeriodIndex(DAYS, freq="M")}), LABELS)
    client.train("m")

    assert roles(client, "m")["month"] == DATE


def test_strangers_are_warned_of(client):
    client.upload("m", pd.DataFrame({"a": A, "side": LABELS}), LABELS)
    client.train("m")

    with pytest.warns(perceptd.UnfamiliarValues, match="'sideways' in row 2.*out of range"):
        client.predict("m", pd.DataFrame({"a": [0, 0, 1e6], "side": ["UP", "sideways", "up"]}))


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip", "lz4"])
def test_parquet_trains_and_predicts_as_its_csv_does(server, compression):
    x = pd.DataFrame(
        {
            "a": np.where(RANDOM.random(ROWS) < 0.1, np.nan, A),
            "count": pd.array(RANDOM.choice([-1, 2, None], ROWS), "Int32"),
            "big": RANDOM.integers(2**31, 2**32, ROWS).astype(np.uint32),
            "price": [Decimal(f"{b:.2f}") for b in B],
            "town": pd.Categorical(RANDOM.choice(["Bath", "東京", None], ROWS)),
            "flag": B > 0,
            "day": DAYS,
            "time": pd.to_datetime(DAYS) + pd.to_timedelta(np.arange(ROWS) % 24, "h"),
            "label": np.where(np.arange(ROWS) % 100 == 7, None, LABELS),
        },
        index=RANDOM.permutation(ROWS),
    )
    x.to_parquet(server.folder / "x.parquet", compression=compression, row_group_size=700)
    x.to_csv(server.folder / "x.csv", index=False)

    outputs = []
    for name in ("x.parquet", "x.csv"):
        assert b"--skip-unlabelled" in server.run("train", name, name).stderr
        trained = server.run("train", name, name, "--skip-unlabelled", "--json")
        assert json.loads(trained.stdout)["job"]["rows"] in (2970, "2970"), trained.stderr
        outputs.append(server.run("predict", name, name).stdout)

    assert outputs[0] == outputs[1] and outputs[0].count(b"\n") == ROWS + 1


def test_a_parquet_file_that_cannot_be_read_is_refused_by_its_cause(server):
    path = server.folder / "x.parquet"
    pq.write_table(pa.table({"a": A, "list": [["x"]] * ROWS, "label": LABELS}), path)

    assert b'"list": it holds lists' in server.run("train", "m", path).stderr
    assert server.run("train", "m", path, "--ignore", "list").returncode == 0
    path.write_bytes(path.read_bytes()[:-100])
    assert server.run("train", "other", path).returncode == 1


def test_parquet_lists_of_numbers_are_vectors(server, client):
    vectors = [None if n % 50 == 3 else [a, b] for n, (a, b) in enumerate(zip(A, B, strict=True))]
    x = pa.table({"vector": vectors})
    pq.write_table(x.append_column("side", [LABELS]), server.folder / "x.parquet")
    pq.write_table(pa.table({"vector": [[1.0, 2.0], [1.0]]}), server.folder / "ragged.parquet")

    assert server.run("train", "m", "x.parquet").returncode == 0
    lines = server.run("predict", "m", "x.parquet").stdout.decode().splitlines()[1:]

    labels = [line.split(",")[0] for line in lines]
    assert labels == list(client.predict("m", x).labels) and (labels == LABELS).mean() > 0.97
    assert b"lists of 1 and of 2" in server.run("predict", "m", "ragged.parquet").stderr


@pytest.mark.parametrize("zone", ["America/New_York", "+09:00"])
def test_parquet_takes_no_index_for_the_label_and_reads_local_clocks(server, zone):
    ends = [datetime.date(9999, 12, 31), *DAYS[1:]]
    hours = pd.to_timedelta(np.arange(ROWS) % 24, "h")
    times = (pd.to_datetime(DAYS) + hours).tz_localize("UTC").tz_convert(zone)
    sides = np.where(times.hour < 9, "early", "late")
    x = pd.DataFrame({"key": B, "end": ends, "time": times, "side": sides}).set_index("key")
    x.to_parquet(server.folder / "x.parquet")
    x.to_csv(server.folder / "x.csv")

    trained = server.run("train", "m", "x.parquet")

    assert b'label "side"' in trained.stderr
    answers = [server.run("predict", "m", name).stdout for name in ("x.parquet", "x.csv")]
    assert answers[0] == answers[1] and answers[0].count(b"early") == (sides == "early").sum()
