"""Compares `perceptd train` with gradient boosting on real tables, all with their defaults.

PERCEPTD_REAL_DATA/tables has NAME.train.csv.gz and NAME.test.csv.gz, whose target is `label`, and
tasks.json, which maps each name to its task. Arguments, if there are any, name the tables to run.
It needs `pip install catboost lightgbm`. With --quick it leaves out CatBoost, which takes minutes.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import catboost
import grpc
import lightgbm
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from comparison import seconds
from perceptd.connection import message_class
from perceptd.table import Table
from server import BINARY, Server, serve

FOLDER = Path(os.environ["PERCEPTD_REAL_DATA"], "tables")
BATCH_ROWS = 1000


@dataclass
class Result:
    # Log loss or RMSE, on the test rows.
    loss: float
    seconds: float
    # To predict a row, in batches.
    cpu_seconds: float


def file(name: str, part: str) -> Path:
    return FOLDER / f"{name}.{part}.csv.gz"


def read(name: str, part: str) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(file(name, part))
    return table.drop(columns="label"), table.label


def cpu_for_a_row(predict: Callable[[], object], clock: Callable[[], float]) -> float:
    predict()
    start = clock()
    for _ in range(50):
        predict()
    return (clock() - start) / (50 * BATCH_ROWS)


def peer(library: Any, name: str, task: str) -> Result:
    start = time.perf_counter()
    x, y = read(name, "train")
    strings = x.select_dtypes(exclude="number").columns
    kinds = {column: pd.CategoricalDtype(x[column].fillna("").unique()) for column in strings}

    def prepared(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.fillna(dict.fromkeys(strings, ""))
        rows = rows.astype(kinds if library is lightgbm else dict.fromkeys(strings, object))
        # LightGBM refuses some characters in names.
        return rows.set_axis([f"x{position}" for position in range(rows.shape[1])], axis=1)

    kind = "Classifier" if task == "classification" else "Regressor"
    if library is lightgbm:
        model = getattr(lightgbm, f"LGBM{kind}")(n_jobs=2, verbose=-1)
    else:
        categories = [x.columns.get_loc(column) for column in strings]
        model = getattr(catboost, f"CatBoost{kind}")(
            thread_count=2, verbose=0, cat_features=categories, allow_writing_files=False
        )
    model.fit(prepared(x), y)
    took = time.perf_counter() - start

    x, y = read(name, "test")
    if task == "classification":
        predict = model.predict_proba
        loss = log_loss(y, predict(prepared(x)), labels=model.classes_)
    else:
        predict = model.predict
        loss = root_mean_squared_error(y, predict(prepared(x)))
    batch = prepared(x.sample(BATCH_ROWS, replace=True, random_state=0))
    one_thread = {"num_threads" if library is lightgbm else "thread_count": 1}
    cpu = cpu_for_a_row(lambda: predict(batch, **one_thread), time.process_time)
    return Result(loss, took, cpu)


def server_cpu(server: Server, rows: pd.DataFrame) -> float:
    """For each row. Calls of one row overlap, as a busy server's do, so that it does not sleep."""
    [(_, columns)] = Table(rows, dict).chunks()
    request = message_class("PredictRequest")(model="m", columns=columns).SerializeToString()
    with grpc.insecure_channel(server.address) as channel:
        predict = channel.unary_unary("/perceptd.v1.PredictionService/Predict")
        overlapping = 1 if len(rows) > 1 else 50

        def calls() -> None:
            for call in [predict.future(request) for _ in range(overlapping)]:
                call.result()

        return cpu_for_a_row(calls, server.cpu_seconds) * BATCH_ROWS / (overlapping * len(rows))


def ours(name: str, task: str) -> tuple[Result, float]:
    """Also the server's CPU time for a call of one row."""
    with tempfile.TemporaryDirectory() as data_dir:
        command = [BINARY, "train", "m", file(name, "train"), "--label", "label", "--task", task]
        run = partial(subprocess.run, check=True, capture_output=True)
        took = seconds(lambda: run([*command, "--data-dir", data_dir]))
        with serve(data_dir) as server:
            x, y = read(name, "test")
            metrics = server.evaluate("m", x, y)
            batch = x.sample(BATCH_ROWS, replace=True, random_state=0)
            cpu, calls = (server_cpu(server, rows) for rows in (batch, batch[:1]))
    return Result(metrics.rmse or metrics.log_loss, took, cpu), calls


def median(results: list[Result]) -> Result:
    times = statistics.median(result.seconds for result in results)
    return Result(results[0].loss, times, statistics.median(r.cpu_seconds for r in results))


def main(arguments: list[str]) -> None:
    warnings.simplefilter("ignore")
    tasks = json.loads((FOLDER / "tasks.json").read_text())
    names = [name for name in arguments if name != "--quick"] or list(tasks)
    print(
        "| Table | Loss ÷ CatBoost's | ÷ LightGBM's | Time | ÷ CatBoost's | ÷ LightGBM's "
        "| CPU a row | ÷ CatBoost's | ÷ LightGBM's | CPU a call |\n|---" + "|--:" * 9 + "|"
    )
    table = []
    for name in names:
        runs = [(ours(name, tasks[name]), peer(lightgbm, name, tasks[name])) for _ in range(3)]
        own, light = median([own for (own, _), _ in runs]), median([light for _, light in runs])
        unknown = Result(float("nan"), float("nan"), float("nan"))
        cat = unknown if "--quick" in arguments else peer(catboost, name, tasks[name])
        figures = [own.loss / cat.loss, own.loss / light.loss]
        figures += [own.seconds, own.seconds / cat.seconds, own.seconds / light.seconds]
        figures += [1e6 * own.cpu_seconds]
        figures += [own.cpu_seconds / other.cpu_seconds for other in (cat, light)]
        table.append([*figures, 1e6 * statistics.median(call for (_, call), _ in runs)])
        show(name, table[-1])
    show(
        "Geometric mean", [statistics.geometric_mean(column) for column in zip(*table, strict=True)]
    )


def show(name: str, figures: list[float]) -> None:
    line = "{:.3f} | {:.3f} | {:.2f} s | {:.2f} | {:.1f} | {:.1f} µs | {:.2f} | {:.2f} | {:.0f} µs"
    print(f"| {name} | {line.format(*figures)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
