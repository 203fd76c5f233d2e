"""Measures one server with 10,000 small models, and disk use over 700 retrainings. Linux only."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from server import Json, Server, columns, serve

MODELS = 10_000
RETRAININGS = 700


def rows(seed: int, count: int, width: int) -> Json:
    x = np.random.default_rng(seed).standard_normal((count, width), dtype=np.float32)
    return columns(x, x[:, 0] > x[:, 1])


def for_each_model(work: Callable[[int], object]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(8) as clients:
        list(clients.map(work, range(MODELS)))
    return time.perf_counter() - start


def teach(server: Server, number: int) -> None:
    server.call("CreateModel", name=f"m{number}")
    server.call("Learn", model=f"m{number}", columns=rows(number, 50, 20))


def predict(server: Server, number: int) -> None:
    if server.call("Predict", model=f"m{number}", columns=rows(0, 1, 20)).learned_rows != 50:
        raise RuntimeError(f"model {number} has lost rows")


def many_models() -> None:
    with tempfile.TemporaryDirectory() as data_dir:
        with serve(data_dir) as server:
            seconds = for_each_model(partial(teach, server)) + for_each_model(
                partial(predict, server)
            )
            print(f"Made, taught and served in {seconds:.0f} s and {server.mebibytes()} MiB")
        start = time.perf_counter()
        with serve(data_dir) as server:
            predict(server, 0)
            seconds = time.perf_counter() - start
            for_each_model(partial(predict, server))
            print(f"Restarted in {seconds:.2f} s; served all in {server.mebibytes()} MiB")


def retrainings() -> None:
    with tempfile.TemporaryDirectory() as data_dir, serve(data_dir) as server:
        server.call("CreateModel", name="m", retention={"versions": 5, "jobs": 5})
        server.call("AddSamples", model="m", columns=rows(0, 8, 50_000), commit=True)
        for number in range(1, RETRAININGS + 1):
            server.train("m", algorithm="ALGORITHM_PERCEPTRON", seed=number)
            if number % 100 == 0:
                size = sum(path.stat().st_blocks * 512 for path in Path(data_dir).rglob("*"))
                print(f"After {number} retrainings of 50,000 weights: {size >> 20} MiB on disk")


if __name__ == "__main__":
    many_models()
    retrainings()
