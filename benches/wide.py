"""Milliseconds for each algorithm, shape, interface and format, to show what is out of line."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tritonclient.grpc as triton
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from comparison import seconds
from server import BINARY, Server, serve
from words import texts

RANDOM = np.random.default_rng(1)
RULES = ["perceptron", "novikoff", "relaxation", "adaline", "passive-aggressive", "sgd"]
SOLVERS = ["logistic", "svm", "ridge", "auto"]


def labelled(x: Any, classes: int = 2) -> tuple[Any, Any]:
    scores = x @ RANDOM.standard_normal((x.shape[1], classes), np.float32)
    return x, (scores + scores.std() * RANDOM.standard_normal(scores.shape) / 2).argmax(axis=1)


def dense(rows: int, width: int, classes: int = 2) -> tuple[Any, Any]:
    return labelled(RANDOM.standard_normal((rows, width), np.float32), classes)


def table(rows: int) -> tuple[Any, Any]:
    x, y = dense(rows, 20)
    frame = pd.DataFrame(x.round(3)).add_prefix("x")
    return frame.assign(
        **{name: "c" + (4 * frame[name]).astype(int).astype(str) for name in list(frame)[:5]}
    ), y


def documents(count: int, length: int) -> tuple[Any, Any]:
    rows = texts(count, length)
    return rows, [row.count("e") % 2 for row in rows]


SHAPES: dict[str, Callable[[], tuple[Any, Any]]] = {
    "100 × 20": partial(dense, 100, 20),
    "2,000,000 × 5": partial(dense, 2_000_000, 5),
    "100,000 × 100": partial(dense, 100_000, 100),
    "2,000 × 5,000": partial(dense, 2000, 5000),
    "20,000 × 100, 150 classes": partial(dense, 20_000, 100, 150),
    "500,000 × 20, with categories": partial(table, 500_000),
    "200,000 × 50, sparse": lambda: labelled(
        sparse.random_array((200_000, 50_000), density=1e-3, rng=RANDOM, format="csr")
    ),
    "100,000 short texts": partial(documents, 100_000, 15),
    "500 long texts": partial(documents, 500, 3000),
}


def line(name: str, works: Iterator[Callable[[], object]]) -> None:
    print(
        f"| {name} |", " | ".join(f"{1000 * seconds(work):,.0f}" for work in works), "|", flush=True
    )


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}")


def through_python(server: Server, name: str, x: Any, y: Any) -> Iterator[Callable[[], object]]:
    yield partial(server.upload, name, x, y, task="classification")
    yield partial(server.train, name, algorithm="perceptron", features="raw", max_epochs=5)
    yield from (partial(server.train, name, algorithm=rule, max_epochs=5) for rule in RULES)
    yield from (partial(server.train, name, algorithm=solver) for solver in SOLVERS)
    yield partial(server.predict, name, x)
    yield partial(server.learn, f"{name}, taught", x, y, task="classification")


def through_files(server: Server, path: Path) -> Iterator[Callable[[], object]]:
    def run(*words: str) -> None:
        subprocess.run(
            [BINARY, *words, str(path), "--server", server.address], check=True, capture_output=True
        )

    yield partial(run, "train", "--algorithm", "perceptron", "--epochs", "1", path.name)
    yield from (partial(run, command, path.name) for command in ("evaluate", "predict", "learn"))


def through_calls(server: Server, rows: int) -> Iterator[Callable[[], object]]:
    x, _ = dense(rows, 100)
    model, loose, peer = "100,000 × 100", x.tolist(), triton.InferenceServerClient(server.address)
    tensor = triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)
    calls = (
        lambda: server.call("Predict", model=model, rows=[{"values": row} for row in loose]),
        lambda: server.predict(model, x),
        lambda: peer.infer(model, [tensor]),
    )
    yield from (partial(lambda call: [call() for _ in range(100)], call) for call in calls)


def main() -> None:
    with serve() as server, tempfile.TemporaryDirectory() as scratch:
        header("From Python", "upload", "raw", *RULES, *SOLVERS, "predict", "learn")
        for name, make in SHAPES.items():
            line(name, through_python(server, name, *make()))

        header("100 predictions of", "rows", "columns", "tensors")
        for rows in (1, 100, 1000):
            line(f"{rows:,} × 100", through_calls(server, rows))

        header("500,000 × 20 in", "train", "evaluate", "predict", "learn")
        (x, y), folder = table(500_000), Path(scratch)
        x.assign(label=y).to_csv(folder / "rows.csv", index=False)
        x.assign(label=y).to_json(
            folder / "rows.jsonl", orient="records", lines=True, double_precision=3
        )
        dump_svmlight_file(x.iloc[:, 5:], y, str(folder / "rows.svm"))
        subprocess.run(["gzip", "-1k", folder / "rows.csv"], check=True)
        for path in sorted(folder.iterdir()):
            line(f"{path.name}, {path.stat().st_size / 1e6:.0f} MB", through_files(server, path))

        header("A thousand uploads of 10 × 20", "upload", "train")
        uploads = partial(lambda: [server.upload("tiny", *dense(10, 20)) for _ in range(1000)])
        line("", iter([uploads, partial(server.train, "tiny", algorithm="svm")]))


if __name__ == "__main__":
    main()
