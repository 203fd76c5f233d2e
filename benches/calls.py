"""Learn, Predict and uploads. serving.rs makes the calls, since Python could not keep up."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
from river import linear_model, preprocessing
from sklearn.linear_model import LogisticRegression

from comparison import Comparison, seconds
from server import ROOT, serve


def rows(count: int) -> tuple[np.ndarray, np.ndarray]:
    """As the Rust programs make them."""
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (count, 100)).astype(np.float32)
    return x, (x @ random.uniform(-1, 1, 100) > 0) ^ (random.random(count) < 0.1)


def river() -> tuple[float, float]:
    """Seconds a row, and the accuracy of its prediction before each."""
    x, y = rows(20_000)
    lessons = [
        (dict(enumerate(row)), label) for row, label in zip(x.tolist(), y.tolist(), strict=True)
    ]
    model, right = preprocessing.StandardScaler() | linear_model.LogisticRegression(), []

    def learn() -> None:
        for row, label in lessons:
            right.append(model.predict_one(row) == label)
            model.learn_one(row, label)

    return seconds(learn) / len(y), float(np.mean(right))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def mlserver() -> Iterator[tuple[str, int]]:
    """Its address and process id. It is quickest in one process, without logs or metrics."""
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        joblib.dump(LogisticRegression().fit(*rows(1000)), f"{folder}/model.joblib")
        settings = {
            "host": "127.0.0.1",
            "grpc_port": port,
            "http_port": free_port(),
            "parallel_workers": 0,
            "debug": False,
            "metrics_endpoint": None,
        }
        model = {
            "name": "bench",
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": "./model.joblib"},
        }
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        command = [os.environ.get("MLSERVER", "mlserver"), "start", "."]
        env = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        with subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                yield f"127.0.0.1:{port}", process.pid
            finally:
                process.terminate()


def calls() -> Iterator[Comparison]:
    with mlserver() as (address, pid):
        command = ["cargo", "bench", "--quiet", "--bench", "serving", "--", address, str(pid)]
        found = json.loads(subprocess.check_output(command, cwd=ROOT))
    each, accuracy = river()
    ours = f"{found['learn accuracy']:.2%}"
    yield Comparison(
        "Durable `Learn`, a row", "River, in process", each, found["learn"], f"{accuracy:.2%}", ours
    )
    for size in ("1", "1,000"):
        yield Comparison(f"Server CPU to predict {size} × 100", "MLServer", *found[f"infer {size}"])
    yield Comparison(
        "`Predict` of 1 × 100, a call", "A handler that does nothing", *found["predict"]
    )
    sink, disk, upload = found["upload"]
    yield Comparison(
        "Durable upload of 400 MB",
        "A tonic sink" if sink > disk else "A synced file",
        max(sink, disk),
        upload,
    )


def idle() -> str:
    with tempfile.TemporaryDirectory() as data_dir:
        with serve(data_dir) as server:
            for number in range(10):
                server.train(f"m{number}", *rows(1000), algorithm="logistic")
        began = time.perf_counter()
        with serve(data_dir) as server:
            server.predict("m0", rows(1)[0])
            took = time.perf_counter() - began
            for number in range(10):
                server.predict(f"m{number}", rows(1)[0])
            memory = server.mebibytes("VmRSS")
    return f"Started with ten models, it answers in {took * 1000:.0f} ms and idles in {memory} MiB."
